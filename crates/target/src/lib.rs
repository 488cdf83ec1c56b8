//! The process that is profiled: its memory, registers, clocks and unwind tables.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.

pub mod arch;
#[cfg(target_os = "linux")]
pub mod cancellation;
pub mod clock;
pub mod memory;
pub mod off_cpu;
pub mod own_heap;
#[cfg(target_os = "linux")]
pub mod perf;
#[cfg(target_os = "linux")]
pub mod proc;
#[cfg(target_os = "linux")]
pub mod sandbox;
#[cfg(target_os = "linux")]
pub mod spawn;
pub mod unwind;
