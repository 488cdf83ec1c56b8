//! Samples the threads of other processes, with no code in them.
//!
//! A perf clock sends a thread SIGURG or SIGWINCH while it runs its own code, so that no system call is cut
//! short. `ptrace` stops the thread at that signal, and keeps the signal from it. The signal's
//! default is to be ignored, and so a process survives the tracer's death at any moment.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod arch;
mod family;
mod kernel_clock;
mod pace;
mod pause;
mod ptrace;
mod thread;
mod tracer;
mod waking;

pub use family::*;
pub use pace::Pace;
pub use pause::{Pause, while_paused};
pub use thread::{Moment, Tick, Timing};
pub use tracer::*;
pub use waking::become_tracer;
