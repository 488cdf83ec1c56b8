//! Drains journals through their runtime's decoder. Used by the CLI and by the drop-ins.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod decoder;
mod launch;
mod runtime;

pub use decoder::*;
pub use launch::*;
pub use runtime::*;
