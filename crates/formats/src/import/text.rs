//! Lines of text, in the encodings and with the line ends that files are saved with.

use std::io::Read;

use super::{ImportError, Limit};

const TEXT_BYTES: Limit = Limit { most: 2 << 30, what: "2 GiB of text" };
const LINES: Limit = Limit { most: 100_000_000, what: "100 million lines" };
const LINE_BYTES: Limit = Limit { most: 16 << 20, what: "16 MiB in one line" };
const BLOCK_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub enum Encoding {
    /// UTF-8, or Latin-1 in a line that is not valid UTF-8.
    Bytes,
    Utf16(fn([u8; 2]) -> u16),
}

impl Encoding {
    /// `None` for what is not text.
    pub fn of(head: &[u8]) -> Option<Self> {
        let zeros = |first| head.iter().skip(first).step_by(2).filter(|byte| **byte == 0).count();
        // Without a byte-order mark, UTF-16 shows in the zero halves of its ASCII characters.
        match (head, zeros(0), zeros(1)) {
            ([0xff, 0xfe, ..], ..) => Some(Self::Utf16(u16::from_le_bytes)),
            ([0xfe, 0xff, ..], ..) => Some(Self::Utf16(u16::from_be_bytes)),
            (_, even, odd) if odd > 3 * even + head.len() / 16 => {
                Some(Self::Utf16(u16::from_le_bytes))
            }
            (_, even, odd) if even > 3 * odd + head.len() / 16 => {
                Some(Self::Utf16(u16::from_be_bytes))
            }
            _ => is_mostly_text(head).then_some(Self::Bytes),
        }
    }
}

/// A crash or another program's output may leave a few control characters, or zeros at the end.
fn is_mostly_text(head: &[u8]) -> bool {
    let length = head.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let controls = head[..length].iter().filter(|byte| matches!(byte, 0..=7 | 14..=25 | 28..=31));
    controls.count() * 16 < length
}

/// Gives each line that is not empty, with its number. Returns the first that was not UTF-8.
pub fn for_each_line(
    input: &mut dyn Read,
    encoding: Encoding,
    mut line: impl FnMut(usize, &str) -> Result<(), ImportError>,
) -> Result<Option<usize>, ImportError> {
    let (mut number, mut first_latin1) = (1, None);
    let mut give = |number: usize, bytes: &[u8]| match str::from_utf8(bytes) {
        Ok("") => Ok(()),
        Ok(text) => line(number, text),
        Err(_) => {
            first_latin1.get_or_insert(number);
            line(number, &bytes.iter().copied().map(char::from).collect::<String>())
        }
    };
    let (mut buffer, mut undecoded) = (Vec::new(), Vec::new());
    let (mut total, mut follows_return) = (0usize, false);
    loop {
        let searched = buffer.len();
        let read = match encoding {
            Encoding::Bytes => input.take(BLOCK_BYTES).read_to_end(&mut buffer)?,
            Encoding::Utf16(unit) => {
                let read = input.take(BLOCK_BYTES).read_to_end(&mut undecoded)?;
                decode_utf16(&mut undecoded, unit, &mut buffer);
                read
            }
        };
        total = total.saturating_add(read);
        TEXT_BYTES.check(total)?;
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', &buffer[searched..]).map(|at| at + searched) {
            if !(follows_return && start == end && buffer[end] == b'\n') {
                give(number, &buffer[start..end])?;
                number += 1;
            }
            follows_return = buffer[end] == b'\r';
            start = end + 1;
        }
        buffer.drain(..start);
        LINES.check(number)?;
        LINE_BYTES.check(buffer.len())?;
        if read == 0 {
            give(number, &buffer)?;
            return Ok(first_latin1);
        }
    }
}

/// Moves whole characters from `bytes` to `utf8`.
fn decode_utf16(bytes: &mut Vec<u8>, unit: fn([u8; 2]) -> u16, utf8: &mut Vec<u8>) {
    let mut units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    units.pop_if(|last| (0xd800..0xdc00).contains(last));
    utf8.extend_from_slice(String::from_utf16_lossy(&units).as_bytes());
    bytes.drain(..units.len() * 2);
}
