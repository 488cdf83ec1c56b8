//! Finds who holds each object in a copy of a LuaJIT's heap.
//!
//! It lists the objects as the collector would sweep them, and then follows references from the
//! roots, breadth first. An object is charged to the first path that reaches it. Only what is on
//! the list counts as an object, so a stale or half-written reference does no harm.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![forbid(unsafe_code)]

mod code;
mod listing;
mod names;
mod overhead;
mod paths;
mod roots;
mod rows;
mod stacks;
mod tables;
mod vm;
mod walk;

pub use paths::Paths;
pub use roots::count;
pub use rows::Frames;
pub use vm::Vm;
