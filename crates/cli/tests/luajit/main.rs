//! Recordings of real LuaJIT programs, on every supported build.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod activities;
mod attach;
mod c_hosts;
mod coexistence;
mod detaching;
mod embedded;
mod events;
mod exact;
mod hosts;
mod jdump;
mod memory;
mod modules;
mod names;
mod native;
mod refusals;
mod samples;
mod spans;
mod stack_limit;
mod stress;
mod support;
mod without_steps;
mod yardstick;
