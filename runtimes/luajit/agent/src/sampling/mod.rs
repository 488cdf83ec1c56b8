//! Gives each thread that runs Lua a timer and, for `--wall`, a watcher.

mod coroutines;
mod threads;
mod waiting;

pub use threads::*;
