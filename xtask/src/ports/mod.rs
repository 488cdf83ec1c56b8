//! Builds for the systems that this machine is not: older glibc, musl and macOS.

pub mod glibc;
pub mod macos;
pub mod musl;
pub mod on_musl;
pub mod root;

use std::process::Command;

use anyhow::Result;

use crate::shell;

/// The Cargo of one of testkit's tools, with a target folder of its own.
fn cargo_of(tool: &str, triple: &str, arguments: &[&str]) -> Result<Command> {
    let mut cargo = shell::program(tool, "cargo")?;
    shell::forget_package(&mut cargo);
    cargo.env_remove("CARGO").env_remove("RUSTC").env_remove("LD_LIBRARY_PATH");
    cargo.env("CARGO_TARGET_DIR", shell::target_folder().join(tool));
    cargo.env("CARGO_BUILD_TARGET", triple).args(arguments);
    cargo.env(of_target(glibc::X86_64, "LINKER"), "cc");
    Ok(cargo)
}

/// The variable for one of Cargo's settings of a target.
fn of_target(triple: &str, setting: &str) -> String {
    format!("CARGO_TARGET_{}_{setting}", triple.replace('-', "_").to_uppercase())
}

/// Gives options to the C compiler, both where it compiles and where it links Rust.
fn add_options(cargo: &mut Command, triple: &str, options: &[String]) {
    let for_rustc: Vec<_> = options.iter().map(|it| format!("-Clink-arg={it}")).collect();
    cargo.env(format!("CFLAGS_{triple}"), options.join(" "));
    cargo.env(of_target(triple, "RUSTFLAGS"), for_rustc.join(" "));
}
