//! What the agent keeps for each Lua state, and who may touch it.
//!
//! A [`Visit`] gives any thread or signal handler the shared parts. A [`Running`] is for the
//! thread that runs the state, and gives the rest too.

mod attempt;
mod counters;
mod exit_queue;
mod exits;
pub mod last_entry;
mod listeners;
pub mod live;
mod registry;
mod running;
mod shared;
pub mod tap;
mod thunks;

pub use attempt::{Attempt, LuaFrame};
pub use counters::Entry;
pub use listeners::*;
pub use registry::*;
pub use running::{Moment, Running, view};
pub use shared::{Allocations, State};
