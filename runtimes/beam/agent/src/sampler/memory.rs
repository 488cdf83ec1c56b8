//! Reads that cannot fault, in as few system calls as possible.

use std::ops::Range;

use vmscope_target::memory::{Process, Source, is_readable};

pub const WORD: usize = size_of::<usize>();
/// The smallest. Where pages are larger, each is a whole number of these.
const PAGE: usize = 4096;

/// Memory that cannot go away while the handler runs. Only a read beyond it costs a system call.
#[derive(Clone)]
pub struct Mapped(Range<usize>);

impl Mapped {
    pub const NOTHING: Self = Self(0..0);

    /// The whole pages from `first` to `last`.
    ///
    /// # Safety
    /// They stay readable as long as the result is used.
    pub unsafe fn pages(first: usize, last: usize) -> Self {
        Self(first & !(PAGE - 1)..(last | (PAGE - 1)).saturating_add(1))
    }

    pub fn holds(&self, address: usize, bytes: usize) -> bool {
        self.0.contains(&address) && bytes <= self.0.end - address
    }

    /// Fills `buffer` from `address` as far as memory can be read, and gives that part.
    pub fn bytes<'a>(&self, address: usize, buffer: &'a mut [u8]) -> &'a [u8] {
        if !self.holds(address, buffer.len()) {
            // Most words that are tried as addresses, and are none, are small numbers.
            let length = if address < PAGE { 0 } else { Process::own().read_into(address, buffer) };
            return &buffer[..length];
        }
        // SAFETY: the source is readable, and the buffer is as long.
        unsafe { std::ptr::copy(address as *const u8, buffer.as_mut_ptr(), buffer.len()) };
        buffer
    }

    pub fn words<'a>(&self, address: usize, words: &'a mut [usize]) -> &'a [usize] {
        // SAFETY: any bytes are valid words, and the slice covers the same memory.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), size_of_val(words))
        };
        let length = self.bytes(address, bytes).len() / WORD;
        &words[..length]
    }

    pub fn array<const N: usize>(&self, address: usize) -> Option<[usize; N]> {
        let mut words = [0; N];
        (self.words(address, &mut words).len() == N).then_some(words)
    }

    pub fn word(&self, address: usize) -> Option<usize> {
        self.words(address, &mut [0]).first().copied()
    }

    /// Takes in more of this thread's C stack, from `base` down to `top`. The guard page below a
    /// stack stops it, so an address on some other stack adds nothing that could be freed.
    ///
    /// # Safety
    /// `base` is on the stack of the only thread that uses this.
    pub unsafe fn follow_stack(&mut self, top: usize, base: usize) {
        const FARTHEST: usize = 64 << 10;
        if self.0.is_empty() {
            // SAFETY: a stack lasts as long as its thread.
            *self = unsafe { Self::pages(base, base) };
        }
        while top < self.0.start && base - top < FARTHEST && is_readable(self.0.start - PAGE) {
            self.0.start -= PAGE;
        }
    }
}

pub fn read_array<const N: usize>(address: usize) -> Option<[usize; N]> {
    Mapped::NOTHING.array(address)
}

pub fn read_word(address: usize) -> Option<usize> {
    Mapped::NOTHING.word(address)
}

/// Reads a stack or a list, which may run up or down. Beyond its known part, it keeps a copy of the
/// block that was last asked for.
pub struct Window<const WORDS: usize = 256> {
    known: Mapped,
    start: usize,
    length: usize,
    words: [usize; WORDS],
    /// How many more blocks it may copy.
    pub reads_left: usize,
}

impl<const WORDS: usize> Window<WORDS> {
    pub fn new() -> Self {
        Self { known: Mapped::NOTHING, start: 0, length: 0, words: [0; _], reads_left: usize::MAX }
    }

    pub fn reset(&mut self, known: Mapped) {
        (self.known, self.length) = (known, 0);
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        if !address.is_multiple_of(WORD) {
            return None;
        }
        if self.known.holds(address, WORD) {
            return self.known.word(address);
        }
        if address.wrapping_sub(self.start) / WORD >= self.length {
            self.reads_left = self.reads_left.checked_sub(1)?;
            self.start = address - address % size_of_val(&self.words);
            self.length = Mapped::NOTHING.words(self.start, &mut self.words).len();
        }
        self.words[..self.length].get((address - self.start) / WORD).copied()
    }
}

#[cfg(test)]
mod tests {
    use vmscope_target::perf::page_bytes;

    use super::*;

    /// Three pages, of which the middle one cannot be read.
    fn pages_around_a_hole() -> usize {
        let (both, private) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), 3 * page_bytes(), both, private, -1, 0);
            assert_eq!(libc::mprotect(start.add(page_bytes()), page_bytes(), libc::PROT_NONE), 0);
            start as usize
        }
    }

    #[test]
    fn a_read_that_leaves_the_known_pages_is_guarded() {
        let start = pages_around_a_hole();
        // SAFETY: the page is never unmapped.
        let known = unsafe { Mapped::pages(start + 9, start + page_bytes() - 10) };
        assert_eq!(known.bytes(start + page_bytes() - 8, &mut [1; 8]), [0; 8]);
        assert_eq!(known.bytes(start + page_bytes() - 7, &mut [1; 8]), [0; 7]);
        assert_eq!(known.word(start + page_bytes()), None);
    }

    #[test]
    fn a_window_reads_up_to_either_side_of_a_hole() {
        let (hole, mut window) = (pages_around_a_hole() + page_bytes(), <Window>::new());
        let end = hole + page_bytes();
        let read = [end, end - WORD, hole, hole - WORD, 0].map(|at| window.word(at));
        assert_eq!(read, [Some(0), None, None, Some(0), None]);
    }

    #[test]
    fn a_window_that_is_out_of_reads_has_only_its_last_block() {
        let (start, mut window) = (pages_around_a_hole(), Window::<2>::new());
        window.reads_left = 1;
        let read = [0, 2, 1].map(|index| window.word(start + index * WORD));
        assert_eq!(read, [Some(0), None, Some(0)]);
    }

    #[test]
    fn a_stack_is_not_followed_past_its_guard() {
        let (start, mut known) = (pages_around_a_hole(), Mapped::NOTHING);
        // SAFETY: the pages are never unmapped.
        unsafe { known.follow_stack(start, start + 2 * page_bytes() + 8) };
        assert_eq!(known.0, start + 2 * page_bytes()..start + 2 * page_bytes() + PAGE);
    }
}
