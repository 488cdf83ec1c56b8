//! Questions over a [`Profile`](vmscope_model::Profile). No IO.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

pub mod instructions;
