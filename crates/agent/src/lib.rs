//! What every agent inside a process needs, whatever its VM: journals that follow forks, a timer
//! for each thread, a stack of its own, and detours. [`start`] sets them to work.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

pub mod arch;
pub mod detour;
mod hooks;
pub mod libraries;
pub mod loader;
pub mod output;
mod process;
mod quick_clock;
pub mod stack;
pub mod threads;
pub mod timer;

pub use hooks::{Hooks, settings};
pub use process::*;
pub use quick_clock::QuickClock;
