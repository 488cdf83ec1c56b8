//! The NIF library of the OTP applications beside this file: the agent, and what it takes to
//! write a recording from inside the node.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.

mod recording;

pub use vmscope_beam_agent::Session;
