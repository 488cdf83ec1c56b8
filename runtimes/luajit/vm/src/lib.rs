//! Reads a LuaJIT: its structures and stacks, and the records that describe them to the decoder.
//! All is a function of a memory, which may be our own, another process's or a fixture.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

pub mod arch;
pub mod describe;
pub mod protocol;
pub mod raw;
pub mod structures;
pub mod variables;
pub mod walk;
