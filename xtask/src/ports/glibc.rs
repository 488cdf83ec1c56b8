//! Links against the oldest glibc that the packages support, whatever this machine has.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::root::Root;
use crate::shell;

pub const X86_64: &str = "x86_64-unknown-linux-gnu";
/// Its minor version.
pub const OLDEST: u32 = 28;

fn sysroot(triple: &str) -> Result<PathBuf> {
    shell::installed(if triple == X86_64 { "glibc-2.28" } else { "glibc-2.28-aarch64" })
}

/// For a Cargo that builds for this triple with gcc.
pub fn use_oldest(cargo: &mut Command, triple: &str) -> Result<()> {
    super::add_options(cargo, triple, &options(triple)?);
    Ok(())
}

pub fn compiler(gcc: &str, triple: &str) -> Result<Command> {
    let mut compiler = Command::new(gcc);
    compiler.args(options(triple)?);
    Ok(compiler)
}

fn options(triple: &str) -> Result<[String; 5]> {
    let sysroot = sysroot(triple)?.display().to_string();
    // Debian's gcc looks in its own folders before those of a sysroot.
    Ok([
        format!("--sysroot={sysroot}"),
        format!("-isystem{sysroot}/usr/include"),
        format!("-B{sysroot}/usr/lib64"),
        format!("-L{sysroot}/usr/lib64"),
        // This machine's libgcc_s asks for a newer glibc. The user's asks for theirs.
        "-Wl,--allow-shlib-undefined".into(),
    ])
}

/// Fails if these files ask for a symbol of a newer glibc. Searching their bytes also covers the
/// agents inside the binary.
pub fn check(files: &[PathBuf]) -> Result<()> {
    let found = shell::read(Command::new("grep").args(["-aohE", r"GLIBC_2\.[0-9]+"]).args(files))?;
    let minors = found.lines().filter_map(|version| version.rsplit('.').next()?.parse().ok());
    let needed: u32 = minors.max().context("nothing links to glibc")?;
    ensure!(needed <= OLDEST, "{files:?} need glibc 2.{needed}, and may need only 2.{OLDEST}");
    Ok(())
}

/// Makes it a system with the oldest glibc.
pub fn furnish(root: &Root) -> Result<()> {
    root.copy(&sysroot(X86_64)?.join("lib64"), "lib64")?;
    root.copy(&shell::installed("libgcc")?, "lib64/libgcc_s.so.1")?;
    Ok(std::os::unix::fs::symlink("../lib64", root.place("usr/lib64")?)?)
}
