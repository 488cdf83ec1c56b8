//! The native half of the Erlang module `vmscope_nif`: a sampler and a call tracer.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.

mod beam_file;
#[cfg(target_os = "linux")]
mod recorder;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_sampler.rs"
)]
mod sampler;
mod session;
mod tracer;
pub mod wire;

pub use session::Session;

rustler::init!("vmscope_nif");
