//! Reads that cannot fault, in as few system calls as possible.

use vmscope_probe::memory::read_into;

pub const WORD: usize = size_of::<usize>();

/// Fills `words` from `address` as far as memory can be read, and gives that part.
pub fn read_words(address: usize, words: &mut [usize]) -> &[usize] {
    // SAFETY: any bytes are valid words, and the slice covers the same memory.
    let bytes =
        unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), size_of_val(words)) };
    let length = read_into(address, bytes) / WORD;
    &words[..length]
}

pub fn read_array<const N: usize>(address: usize) -> Option<[usize; N]> {
    let mut words = [0; N];
    (read_words(address, &mut words).len() == N).then_some(words)
}

pub fn read_word(address: usize) -> Option<usize> {
    read_array(address).map(|[word]| word)
}

/// A copy of the stretch of a stack that was last asked for.
pub struct Window {
    start: usize,
    length: usize,
    words: [usize; 256],
}

impl Window {
    pub fn new() -> Self {
        Self { start: 0, length: 0, words: [0; _] }
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        /// A frame's saved registers lie just below its return address.
        const BEHIND: usize = 8 * WORD;
        if !address.is_multiple_of(WORD) {
            return None;
        }
        if address.wrapping_sub(self.start) / WORD >= self.length {
            self.start = address.checked_sub(BEHIND)?;
            self.length = read_words(self.start, &mut self.words).len();
        }
        self.words[..self.length].get((address - self.start) / WORD).copied()
    }
}
