//! Listens to the JIT beside the program's own listeners, and guards old builds against that.

mod abort_guard;
pub mod dispatch;
mod events;
mod exits;
mod handlers;
mod stack_limit;
mod steps;

pub use handlers::*;
