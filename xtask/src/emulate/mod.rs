//! Builds for aarch64, and runs the result on an arm64 kernel under QEMU.

mod guest;
mod newer_otp;
mod tools;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use vmscope_testkit::tool;

pub use self::guest::run as in_guest;
use crate::ports::glibc;
use crate::{install, shell};

pub const TARGET: &str = "aarch64-unknown-linux-gnu";

/// The arguments of `cargo test`.
#[rustfmt::skip]
const SUITES: &[(&str, &[&str])] = &[
    ("machine", &["-p", "vmscope-target", "-p", "vmscope-agent", "-p", "vmscope-tracer", "-p", "vmscope-modules", "-p", "vmscope-journal", "--tests"]),
    ("sdk", &["-p", "vmscope-sdk", "-p", "vmscope-sdk-c", "--tests"]),
    ("luajit", &["-p", "vmscope", "--test", "luajit"]),
    ("findings", &["-p", "vmscope", "--test", "advice", "rules::"]),
    ("beam", &["-p", "vmscope", "--test", "beam"]),
    ("beam-exact", &["-p", "vmscope", "--test", "beam_exact"]),
];

pub fn run(names: &[&str]) -> Result<()> {
    shell::each(SUITES, names, |arguments| {
        shell::run(cargo(&["test", "--release", "--no-fail-fast"])?.args(*arguments))
    })
}

/// The crates that have code of their own for aarch64. None of them needs a C compiler.
#[rustfmt::skip]
const PORTED: &[&str] = &["target", "agent", "tracer", "luajit-vm", "luajit-agent", "beam-agent"];

pub fn lint() -> Result<()> {
    let mut clippy = cargo_without_linker(&["clippy"])?;
    clippy.args(PORTED.iter().map(|name| format!("--package=vmscope-{name}")));
    shell::run(clippy.args(["--", "-Dwarnings"]))
}

/// Runs its arguments in a system that may write this folder.
pub fn command_with(folder: &Path) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["emulate", "run"]).env(guest::EXTRA_FOLDER, folder);
    Ok(command)
}

/// Enough for `check` and `clippy`, of crates without C. It is not the compiler that built xtask,
/// so it has a target folder of its own.
fn cargo_without_linker(arguments: &[&str]) -> Result<Command> {
    install::run(&["rust-aarch64"])?;
    let mut cargo = tool("rust-aarch64").command("cargo");
    shell::forget_package(&mut cargo);
    cargo.env_remove("CARGO").env_remove("RUSTC").env_remove("LD_LIBRARY_PATH");
    cargo.env("CARGO_BUILD_TARGET", TARGET).env("CARGO_BUILD_TARGET_DIR", target_folder());
    cargo.env_remove("CARGO_TARGET_DIR").env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc");
    cargo.args(arguments);
    Ok(cargo)
}

/// Each program that it runs gets a newly booted system.
pub fn cargo(arguments: &[&str]) -> Result<Command> {
    install::run(&["gcc-aarch64"])?;
    let (mut cargo, key) = (cargo_without_linker(arguments)?, TARGET.replace('-', "_"));
    let of_target = |name| format!("CARGO_TARGET_{}_{name}", key.to_uppercase());
    cargo.env(of_target("LINKER"), tool("gcc-aarch64").file);
    cargo.env(of_target("RUNNER"), format!("{} emulate run", env::current_exe()?.display()));
    glibc::use_oldest(&mut cargo, TARGET)?;
    cargo.env(guest::TARGET_FOLDER, shell::target_folder());
    Ok(cargo)
}

pub fn target_folder() -> PathBuf {
    let outer = env::var_os(guest::TARGET_FOLDER).map_or_else(shell::target_folder, Into::into);
    outer.join("aarch64")
}
