//! OTP for musl: the emulator is built from Debian's source package, and the rest is this machine's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use vmscope_testkit::cache;

use crate::apt::Apt;
use crate::ports::root::Root;
use crate::shell;

const HOME: &str = "usr/lib/erlang";
const PROGRAMS: [&str; 5] = ["beam.jit", "epmd", "erl_child_setup", "erlexec", "inet_gethost"];

pub fn install(root: &Root) -> Result<()> {
    let (built, erl) = (built()?, fs::canonicalize(shell::installed("otp25")?)?);
    root.copy(&Path::new("/").join(HOME), HOME)?;
    root.copy(&erl, "usr/bin/erl")?;
    let mut folders = fs::read_dir(root.place(HOME)?)?.flatten().map(|entry| entry.path());
    let erts =
        folders.find(|it| it.join("bin/beam.smp").exists()).context("OTP has no emulator")?;
    for program in PROGRAMS {
        fs::copy(built.join(program), erts.join("bin").join(program.replace(".jit", ".smp")))?;
    }
    Ok(())
}

/// Gives the folder of the programs.
fn built() -> Result<PathBuf> {
    let folder = cache().join("otp-musl");
    let programs = folder.join("bin/x86_64-pc-linux-musl");
    if !PROGRAMS.iter().all(|program| programs.join(program).exists()) {
        eprintln!("xtask: building OTP for musl in {}", folder.display());
        Apt::for_sources()?.unpack_source("erlang", &folder)?;
        let mut build = Command::new("sh");
        build.args(["-ec", include_str!("build_otp.sh")]).env("ZIG", shell::installed("zig")?);
        shell::read(build.current_dir(&folder))?;
    }
    Ok(programs)
}
