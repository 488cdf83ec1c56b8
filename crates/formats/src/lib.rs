//! Other tools' formats: [`import`] reads them into a profile, and [`FORMATS`] write one out.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod export;
mod import;
mod proto;
mod row;
mod tree;

pub use export::pprof::{Part, PartLimits, pprof_parts};
pub use export::{FORMATS, Format, Needs};
pub use import::{ImportError, import};
