//! A prototype's `varinfo`: the names and the extents of its local variables.

use vmscope_journal::Cursor;

pub struct Variable {
    /// Empty for the hidden variables of a `for`.
    pub name: String,
    pub start: u32,
    pub end: u32,
}

pub fn read_variables(mut cursor: Cursor<'_>) -> Vec<Variable> {
    /// Lower first bytes are not names: they end the list, or stand for a hidden variable.
    const FIRST_LETTER: u8 = 7;
    fn number(cursor: &mut Cursor<'_>) -> Option<u32> {
        let length = cursor.0.iter().position(|byte| *byte < 0x80)? + 1;
        Some(
            cursor.take(length)?.iter().rfold(0, |value, byte| value << 7 | u32::from(byte & 0x7f)),
        )
    }
    let mut start = 0u32;
    let next = || {
        let first = *cursor.0.first().filter(|first| **first != 0)?;
        let length =
            if first < FIRST_LETTER { 0 } else { cursor.0.iter().position(|byte| *byte == 0)? };
        let name = String::from_utf8_lossy(&cursor.take(length + 1)?[..length]).into_owned();
        start = start.saturating_add(number(&mut cursor)?);
        Some(Variable { name, start, end: start.saturating_add(number(&mut cursor)?) })
    };
    std::iter::from_fn(next).collect()
}
