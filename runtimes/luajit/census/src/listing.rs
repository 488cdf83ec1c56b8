//! The set of a state's objects that no path has reached yet.

use vmscope_luajit_vm::structures::*;
use vmscope_target::memory::Image;

use crate::vm::Vm;

/// Of every object's address.
const ALIGNMENT: usize = 8;

/// A bit for each place in the image where an object can start.
#[derive(Clone)]
pub struct Unreached<'a> {
    image: &'a Image,
    bits: Vec<u64>,
}

#[inline(always)]
fn reference(bytes: &[u8]) -> usize {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]) as usize,
        _ => bytes.try_into().map_or(0, usize::from_le_bytes),
    }
}

impl<'a> Unreached<'a> {
    /// All objects, dead or alive.
    pub fn list(vm: Vm<'a>, collector: Collector<'_>) -> Option<Self> {
        let bits = vec![0; vm.image.bytes().div_ceil(64 * ALIGNMENT)];
        let (mut all, memory) = (Self { image: vm.image, bits }, vm.memory());
        all.add_chain(memory, collector.first_object()?);
        all.add_chain(memory, collector.last_to_finalise()?);
        let ((table, chains), width) = (vm.global().string_chains()?, vm.shape.reference_bytes());
        let table = vm.image.slice(table..table.checked_add(chains * width)?);
        // The lowest bit of a chain's head says how its strings are hashed.
        all.add_strings(width, table.chunks_exact(width).map(|head| reference(head) & !1));
        Some(all)
    }

    /// It ends at null, or where it comes to an object for the second time.
    fn add_chain(&mut self, memory: Heap<'_>, mut address: usize) -> Option<()> {
        loop {
            let kind = object_type(memory, address)?;
            self.add(address)?;
            if kind == object::THREAD {
                let mut upvalue = Thread { address, memory }.open_upvalues()?;
                while self.add(upvalue).is_some() {
                    upvalue = Object { address: upvalue, memory }.next()?;
                }
            }
            address = Object { address, memory }.next()?;
        }
    }

    /// Strings lie all over the heap. With many chains at once, and a loop that does nothing but
    /// read their `nextgc`, the processor waits for many of them together.
    fn add_strings(&mut self, width: usize, heads: impl Iterator<Item = usize>) {
        const CHAINS_AT_ONCE: usize = 256;
        let (mut heads, mut strings) = (heads.filter(|head| *head != 0), Vec::new());
        let (image, mut links) = (self.image, Vec::new());
        loop {
            strings.extend(heads.by_ref().take(CHAINS_AT_ONCE - strings.len()));
            if strings.is_empty() {
                return;
            }
            strings.retain(|address| self.add(*address).is_some());
            links.extend(strings.drain(..).map(|address| image.slice(address..address + width)));
            strings.extend(links.drain(..).map(reference));
            strings.retain(|address| *address != 0);
        }
    }

    #[inline]
    fn bit(&self, address: usize) -> Option<(usize, u64)> {
        address.is_multiple_of(ALIGNMENT).then_some(())?;
        let place = self.image.offset(address)? / ALIGNMENT;
        Some((place / 64, 1 << (place % 64)))
    }

    #[inline]
    fn add(&mut self, address: usize) -> Option<()> {
        let (word, bit) = self.bit(address).filter(|(word, bit)| self.bits[*word] & bit == 0)?;
        self.bits[word] |= bit;
        Some(())
    }

    #[inline]
    pub fn has(&self, address: usize) -> bool {
        self.bit(address).is_some_and(|(word, bit)| self.bits[word] & bit != 0)
    }

    /// `None` if it is no object, or has been taken before.
    #[inline]
    pub fn take(&mut self, address: usize) -> Option<()> {
        let (word, bit) = self.bit(address).filter(|(word, bit)| self.bits[*word] & bit != 0)?;
        self.bits[word] &= !bit;
        Some(())
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = usize> + use<'a> {
        let (image, words) = (self.image, std::mem::take(&mut self.bits).into_iter().enumerate());
        words.filter(|(_, bits)| *bits != 0).flat_map(move |(word, bits)| {
            let set = (0..64).filter(move |bit| bits >> bit & 1 == 1);
            set.filter_map(move |bit| image.address((64 * word + bit) * ALIGNMENT))
        })
    }
}
