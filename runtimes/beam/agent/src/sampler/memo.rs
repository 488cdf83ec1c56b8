//! What a thread has worked out about addresses in code that is never unloaded.

/// An entry stays until another address takes its slot.
pub struct Memo<T>(Box<[(usize, Option<T>)]>);

impl<T: Copy> Memo<T> {
    pub fn new(slots: usize) -> Self {
        Self(vec![(0, None); slots].into())
    }

    /// A failure is not kept.
    pub fn get(&mut self, address: usize, find: impl FnOnce() -> Option<T>) -> Option<T> {
        let slot = &mut self.0[(address ^ address >> 11) % self.0.len()];
        if slot.0 != address || slot.1.is_none() {
            *slot = (address, find());
        }
        slot.1
    }
}
