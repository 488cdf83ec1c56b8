//! A stock `luajit` executable, which the `vmscope` binary carries for machines that have none.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

/// Where the build left `luajit` and `jit/*.lua`, for tests. It finds those modules with
/// `LUA_PATH=FOLDER/?.lua`.
pub const FOLDER: &str = concat!(env!("OUT_DIR"), "/files");
