//! Records running LuaJITs from outside, by reading alone, and writes the journals that the agent
//! would. One thread stops the targets for their stacks; another does all that may take longer.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![forbid(unsafe_code)]

mod census;
mod discovery;
mod follow;
mod greeting;
mod inference;
mod jit;
mod problem;
mod search;
mod survey;
mod target;
mod ticks;

pub use census::take_census;
pub use follow::follow;
