//! Erlang terms as the 64-bit VM lays them out. Whatever they point to is read with a guard.

use super::memory::{WORD, Window, read_array, read_word};

pub type Term = usize;

pub const NIL: Term = 0b11_1011;
/// The low bits of an atom, and of the first word of a tuple or a binary.
pub const TAG_BITS: u32 = 6;

pub fn is_local_pid(term: Term) -> bool {
    term & 0xf == 0b0011
}

pub fn is_local_port(term: Term) -> bool {
    term & 0xf == 0b0111
}

pub fn small_integer(term: Term) -> Option<isize> {
    (term & 0xf == 0xf).then_some(term as isize >> 4)
}

/// The address of a list's head, which its tail follows.
pub fn list_cell(term: Term) -> Option<usize> {
    (term & 0b11 == 0b01).then_some(term & !0b111)
}

/// The address of the first word of a tuple, a binary or the like.
pub fn boxed(term: Term) -> Option<usize> {
    (term & 0b11 == 0b10).then_some(term & !0b111)
}

/// A list that has been freed may have no end.
pub fn list_items(mut rest: Term) -> impl Iterator<Item = Term> {
    const MOST: usize = 64;
    let next = move || {
        let [head, tail] = read_array(list_cell(rest)?)?;
        rest = tail;
        Some(head)
    };
    std::iter::from_fn(next).take(MOST)
}

/// The elements of a tuple of this size.
pub fn tuple<const N: usize>(term: Term) -> Option<[Term; N]> {
    let address = boxed(term).filter(|&at| read_word(at) == Some(N << TAG_BITS))?;
    read_array(address + WORD)
}

/// The string that the term at this address is, in UTF-8.
pub fn read_string(address: usize, buffer: &mut [u8]) -> &[u8] {
    let (mut length, mut cells) = (0, <Window>::new());
    let mut rest = read_word(address);
    while let Some(cell) = rest.and_then(list_cell)
        && let Some(number) = cells.word(cell).and_then(small_integer)
        && length + 4 <= buffer.len()
    {
        let character = char::from_u32(number as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        length += character.encode_utf8(&mut buffer[length..]).len();
        rest = cells.word(cell + WORD);
    }
    &buffer[..length]
}
