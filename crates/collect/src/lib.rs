//! Drains journals through their runtime's decoder. Used by the CLI and by the drop-ins.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

pub mod census;
mod collector;
mod decoder;
mod definition;
mod launch;
mod periods;
mod runtime;
mod transcript;
mod tuner;

pub use collector::*;
pub use decoder::*;
pub use definition::{Definition, needed_by};
pub use launch::*;
pub use periods::*;
pub use runtime::*;
pub use transcript::Transcript;
pub use tuner::*;
