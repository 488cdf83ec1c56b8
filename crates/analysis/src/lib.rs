//! Questions over a [`Profile`](vmscope_model::Profile): what is hot, what changed, and whether
//! it passes a gate. No IO.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod aborts;
mod activities;
mod callers;
mod contexts;
mod diff;
mod filter;
mod gates;
mod group;
mod hot;
pub mod instructions;
mod levels;
mod native;
mod own_lines;
mod position;
mod spans;
mod tally;
mod threads;
pub mod trials;
pub mod units;
mod waits;

pub use aborts::*;
pub use activities::*;
pub use callers::*;
pub use diff::*;
pub use filter::*;
pub use gates::*;
pub use group::*;
pub use hot::*;
pub use levels::*;
pub use native::*;
pub use own_lines::*;
pub use position::*;
pub use spans::*;
pub use tally::*;
pub use threads::*;
pub use waits::*;
