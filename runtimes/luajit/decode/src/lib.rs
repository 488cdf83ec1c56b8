//! Decodes the journals of LuaJIT's agent, and lists and explains the result.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod code;
pub mod glossary;
mod journal;
pub mod listing;
mod vocabulary;

pub use code::inference;
pub use journal::LuaJitDecoder;
pub use vocabulary::activities;
pub use vocabulary::bytecode::operands_of;
