//! Other tools' formats: [`import`] reads them into a profile, and [`FORMATS`] write one out.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod export;
mod import;
mod proto;
mod row;
mod tree;

use std::io::{self, BufWriter, Write};

pub use export::pprof::{Part, PartLimits, pprof_parts};
pub use export::{FORMATS, Format, Needs};
pub use import::{ImportError, import};

pub type Writing<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

/// Not generic, so that it is optimised whoever calls it.
pub fn buffered(out: &mut dyn Write, write: Writing<'_>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    write(&mut out)?;
    out.flush()
}
