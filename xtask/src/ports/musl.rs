//! Builds for x86-64 Linux with musl.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::root::Root;
use crate::shell;

pub const TRIPLE: &str = "x86_64-unknown-linux-musl";
const TOOL: &str = "rust-musl";
/// Without it no error of LuaJIT's is caught. Rust asks for it, but Debian's musl-gcc does not.
const FRAME_INDEX: &str = "-Wl,--eh-frame-hdr";

pub fn cargo(arguments: &[&str]) -> Result<Command> {
    let mut cargo = super::cargo_of(TOOL, TRIPLE, arguments)?;
    cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_UNSTABLE_BUILD_STD", "std,panic_unwind");
    let compiler = shell::installed("musl-gcc")?;
    cargo.env(format!("CC_{TRIPLE}"), &compiler).env(super::of_target(TRIPLE, "LINKER"), compiler);
    super::add_options(&mut cargo, TRIPLE, &unwinder_options()?);
    cargo.env(format!("CFLAGS_{TRIPLE}"), unwinder_options()?.join(" ") + " " + FRAME_INDEX);
    Ok(cargo)
}

pub fn target_folder() -> PathBuf {
    shell::target_folder().join(TOOL)
}

pub fn compiler() -> Result<Command> {
    let mut compiler = Command::new(shell::installed("musl-gcc")?);
    compiler.args(unwinder_options()?).arg(FRAME_INDEX);
    Ok(compiler)
}

/// Fails if these files, or the agents inside them, ask for a symbol of glibc.
pub fn check(files: &[PathBuf]) -> Result<()> {
    let search = Command::new("grep").args(["-aqE", r"GLIBC_2\.[0-9]"]).args(files).status()?;
    ensure!(search.code() == Some(1), "{files:?} are linked to glibc");
    Ok(())
}

/// As on Alpine, all share `libgcc_s`: LuaJIT's errors unwind through the agent's frames.
fn unwinder_options() -> Result<[String; 3]> {
    let libgcc = shell::installed("libgcc")?;
    let folder = libgcc.parent().context("no parent folder")?.display();
    Ok([format!("-L{folder}"), "-Wl,--allow-shlib-undefined".into(), "-lgcc_s".into()])
}

/// Makes it a system with musl, and no glibc.
pub fn furnish(root: &Root) -> Result<()> {
    // Our `libgcc_s` was built for glibc. It names that loader, and musl's finds two symbols missing.
    let mut stand_in = Command::new(shell::installed("musl-gcc")?);
    stand_in.args(["-shared", "-fPIC", "xtask/src/ports/libgcc_needs.c", "-o"]);
    shell::run(stand_in.arg(root.place("lib/ld-linux-x86-64.so.2")?))?;
    root.copy(Path::new("/lib/ld-musl-x86_64.so.1"), "lib/ld-musl-x86_64.so.1")?;
    root.copy(&shell::installed("libgcc")?, "usr/lib/libgcc_s.so.1")
}
