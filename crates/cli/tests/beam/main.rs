//! `vmscope record` on real Erlang VMs.
#![cfg(can_record)]

mod advice;
mod attach;
mod builtins;
mod launch;
mod memory;
mod names;
mod native;
mod node;
mod pid;
mod releases;
mod sampling;
mod support;
mod waits;
