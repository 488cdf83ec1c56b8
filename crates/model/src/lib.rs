//! The one model: what every VM and every importer yields. Plain data, no IO.
//!
//! A producer describes a run to a [`Builder`], which turns it into a stream of [`Fact`]s.
//! A recording stores that stream, and [`Profile::apply`] folds it into a [`Profile`].
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod builder;
mod check;
mod coarsen;
mod code;
mod dialect;
mod execution;
mod fact;
mod flow;
mod jit;
mod level;
mod merge;
mod name;
mod numbering;
mod order;
mod profile;
mod renumber;
mod run;
mod sample;
mod span;
mod table;
mod timing;

pub use builder::*;
pub use check::*;
pub use code::*;
pub use dialect::*;
pub use execution::*;
pub use fact::*;
pub use flow::*;
pub use jit::*;
pub use level::*;
pub use merge::*;
pub use name::*;
pub use numbering::*;
pub use order::*;
pub use profile::*;
pub use run::*;
pub use sample::*;
pub use span::*;
pub use table::*;
pub use timing::*;
