//! Finds the VMs and tools that tests need. A missing one is a panic, never a skipped test.
//!
//! [`TOOLS`] lists them, and `cargo xtask test` installs from the same table.
//!
//! ```no_run
//! use vmscope_testkit::{LuaJit, command, stdout, tool};
//!
//! for luajit in LuaJit::stock() {
//!     assert_eq!(stdout(luajit.command().args(["-e", "print(1)"])), "1\n");
//! }
//! stdout(command("nvim").arg("--version"));
//! stdout(tool("otp28").command("erlc").arg("hello.erl"));
//! ```
#![forbid(unsafe_code)]

/// The name of Debian's folders of libraries for this processor.
#[cfg(not(target_arch = "aarch64"))]
macro_rules! multiarch {
    () => {
        "x86_64-linux-gnu"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! multiarch {
    () => {
        "aarch64-linux-gnu"
    };
}

mod chance;
mod lua;
mod otp;
mod process;
mod table;
mod tool;

pub use chance::*;
pub use lua::*;
pub use otp::{OTP_RELEASES, nearest_otp};
pub use process::*;
pub use table::*;
pub use tool::*;
