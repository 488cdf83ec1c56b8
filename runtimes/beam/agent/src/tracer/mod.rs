//! The exact mode: an `erl_tracer` that keeps a call tree for each process, and sends no messages.
//!
//! A node has one tracer, whatever the number of runs, because before OTP 27 a process can have
//! only one. Each run that follows a process has a view of its own on it. `vmscope_server` sets
//! the trace flags and patterns.
//!
//! A run's locks may be taken while a tracee's is held, never the other way round, and nothing
//! is sent under either.

mod callbacks;
mod capture;
mod durations;
mod encoder;
mod event;
mod filter;
mod following;
mod increment;
mod layout;
mod nifs;
mod rows;
mod run;
mod stack;
mod stream;
mod terms;
mod tracees;
mod tree;
mod view;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use run::Run;

/// A panic may have left a profile wrong, which is no reason to fail each later event.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
