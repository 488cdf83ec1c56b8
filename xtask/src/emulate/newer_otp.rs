//! Debian 13's OTP for the emulated Debian 12. It signs return addresses, and brings its own glibc.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::apt::Apt;
use crate::shell;

pub const TOOL: &str = "otp27";
const INSTALLED_IN: &str = "/usr/lib/erlang";

pub fn unpack(packages: &[&str], folder: &Path) -> Result<()> {
    let root = folder.join("root");
    Apt::for_arm64_of("trixie")?.unpack(packages, &root)?;
    let (libraries, otp) = (root.join("usr/lib/aarch64-linux-gnu"), root.join(&INSTALLED_IN[1..]));
    let mut find = std::process::Command::new("find");
    let programs = shell::read(find.arg(&otp).args(["-type", "f", "-path", "*/bin/*"]))?;
    for program in programs.lines() {
        let bytes = fs::read(program)?;
        if bytes.starts_with(b"\x7fELF") {
            let mut patchelf = shell::program("patchelf", "patchelf")?;
            patchelf.arg("--set-interpreter").arg(libraries.join("ld-linux-aarch64.so.1"));
            shell::run(
                patchelf.args(["--force-rpath", "--set-rpath"]).arg(&libraries).arg(program),
            )?;
        } else if bytes.starts_with(b"#!") {
            let moved = String::from_utf8(bytes)?.replace(INSTALLED_IN, &otp.to_string_lossy());
            fs::write(program, moved)?;
        }
    }
    let _first_time = fs::remove_file(folder.join("bin"));
    Ok(std::os::unix::fs::symlink(otp.join("bin"), folder.join("bin"))?)
}
