//! `vmscope record` on real Erlang VMs.
#![cfg(can_record)]

mod attach;
mod launch;
mod node;
mod sampling;
mod support;
