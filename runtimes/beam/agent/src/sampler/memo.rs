//! What a thread has worked out about addresses.

/// An entry stays until another address takes its slot.
pub struct Memo<T> {
    /// Each is zero, or one more than the position of its entry.
    slots: Box<[u16]>,
    /// Most threads hardly run, so their room is never touched. It never grows beyond that.
    entries: Vec<(usize, Option<T>)>,
}

impl<T: Copy> Memo<T> {
    pub fn new(slots: u16) -> Self {
        Self { slots: vec![0; slots.into()].into(), entries: Vec::with_capacity(slots.into()) }
    }

    /// For code that is never unloaded. A failure is not kept.
    pub fn get(&mut self, address: usize, find: impl FnOnce() -> Option<T>) -> Option<T> {
        self.get_if(address, |_| true, find)
    }

    pub fn get_if(
        &mut self,
        address: usize,
        is_current: impl FnOnce(&T) -> bool,
        find: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let slot = self.slot(address);
        if slot.0 != address || !slot.1.as_ref().is_some_and(is_current) {
            *slot = (address, find());
        }
        slot.1
    }

    pub fn set(&mut self, address: usize, value: T) {
        *self.slot(address) = (address, Some(value));
    }

    fn slot(&mut self, address: usize) -> &mut (usize, Option<T>) {
        const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
        let slot = &mut self.slots[(address.wrapping_mul(GOLDEN_RATIO) >> 32) % self.slots.len()];
        if *slot == 0 {
            self.entries.push((0, None));
            *slot = self.entries.len() as u16;
        }
        &mut self.entries[usize::from(*slot) - 1]
    }
}

#[test]
fn a_memo_keeps_its_answers_and_never_allocates() {
    let mut memo = Memo::new(8);
    let room = memo.entries.capacity();
    for address in 0..100 {
        assert_eq!(memo.get(address, || Some(address)), Some(address));
        assert_eq!(memo.get(address, || None), Some(address));
    }
    assert_eq!((memo.entries.len(), memo.entries.capacity()), (8, room));
}
