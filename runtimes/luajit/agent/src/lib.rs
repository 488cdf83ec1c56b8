//! Records a stock LuaJIT from inside its process: it hooks the VM, and listens to its JIT.
//! Each module imports only those that are declared before it.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

pub mod api;
#[macro_use]
mod arch;
mod patches;

mod calibrate;

mod agent;

mod state;

mod sampling;
mod spans;

mod exact;
mod jit;

mod live;

mod allocator;
mod detach;

mod join;
mod ticks;

mod startup;
mod tuning;

mod hooks;

pub mod subscription;

pub use hooks::{Vm, inject};
