//! The native half of the Erlang module `vmscope_nif`: a sampler and a call tracer.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.

mod sampler;
mod session;
pub mod wire;

pub use session::Session;

rustler::init!("vmscope_nif");
