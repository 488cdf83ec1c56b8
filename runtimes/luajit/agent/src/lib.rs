//! Records a stock LuaJIT from inside its process: it copies raw facts into a journal.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.

#[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
pub mod inside;
pub mod protocol;
pub mod raw;
