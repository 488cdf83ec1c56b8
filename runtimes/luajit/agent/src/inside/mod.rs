//! The part that runs in the VM's process. It needs x86-64 Linux with glibc.

mod agent;
mod allocator;
pub mod api;
mod attach;
mod calibrate;
mod code;
mod counting;
mod ctype;
mod detour;
mod events;
mod exact;
mod exits;
mod flush_loop;
mod hearing;
mod hooks;
mod layout;
mod memory;
mod natives;
mod output;
mod sample;
mod stack;
mod stack_limit;
mod state;
pub mod subscription;
mod threads;
mod thunks;
mod trace;
mod waiting;
mod witness;

pub use hooks::inject;
