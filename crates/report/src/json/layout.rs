//! JSON with one row to a line, which suits `grep` and `diff` as well as a parser.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

/// Containers deeper than this stay on their line.
const BROKEN_LEVELS: usize = 2;
const NEXT_LINE: &[u8; 2 + 2 * BROKEN_LEVELS] = b",\n    ";

pub fn write(mut out: impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut out, Layout::default()))?;
    out.write_all(b"\n")
}

#[derive(Default)]
struct Layout {
    depth: usize,
    just_opened: bool,
}

impl Layout {
    fn open<W: ?Sized + Write>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth += 1;
        self.just_opened = true;
        out.write_all(bracket)
    }

    fn item<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.just_opened = false;
        match (self.depth <= BROKEN_LEVELS, first) {
            (true, _) => out.write_all(&NEXT_LINE[usize::from(first)..2 + 2 * self.depth]),
            (false, false) => out.write_all(b", "),
            (false, true) => Ok(()),
        }
    }

    fn close<W: ?Sized + Write>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth -= 1;
        if !std::mem::take(&mut self.just_opened) && self.depth < BROKEN_LEVELS {
            write!(out, "\n{:1$}", "", 2 * self.depth)?;
        }
        out.write_all(bracket)
    }
}

impl Formatter for Layout {
    fn begin_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"[")
    }

    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.item(out, first)
    }

    fn end_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"]")
    }

    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"{")
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.item(out, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    fn end_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"}")
    }

    /// JSON allows more in a string than a terminal should be sent.
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        match text.bytes().all(|byte| byte <= b'~') {
            true => out.write_all(text.as_bytes()),
            false => write_escaped(out, text),
        }
    }
}

#[cold]
fn write_escaped<W: ?Sized + Write>(out: &mut W, text: &str) -> io::Result<()> {
    let mut written = 0;
    for (at, character) in text.char_indices().filter(|(_, c)| crate::text::is_unprintable(*c)) {
        write!(out, "{}\\u{:04x}", &text[written..at], u32::from(character))?;
        written = at + character.len_utf8();
    }
    out.write_all(&text.as_bytes()[written..])
}
