//! The native library behind the Lua modules `jit.loom` and `vmscope`, which are in `lua/`.
//! It runs the agent and the decoder of `vmscope record` inside the program.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod bindings;
mod ending;
mod log;
mod session;
mod value;
