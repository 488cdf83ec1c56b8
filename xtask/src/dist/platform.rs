//! The systems that there is an archive for.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use vmscope_testkit::tool;

use crate::ports::root::Root;
use crate::ports::{glibc, musl};
use crate::{emulate, shell};

pub struct Platform {
    /// As the archive's name has it.
    pub name: &'static str,
    /// Builds with these arguments, and gives the folder of the release profile.
    build: fn(&[&str]) -> Result<PathBuf>,
    /// Checks the binary and the shared library.
    pub check: fn(&[PathBuf]) -> Result<()>,
    /// Prepares the folder that the archive is tried in, as `usr/local` and `work`.
    pub furnish: fn(&Root) -> Result<()>,
    /// Runs a program of the archive there, by its path in `usr/local`.
    pub command: fn(&Root, &str) -> Result<Command>,
    /// Compiles a program for it.
    pub compiler: fn() -> Result<Command>,
}

pub const X86_64: Platform = Platform {
    name: "x86_64-linux-glibc2.28",
    build: |arguments| {
        let mut cargo = shell::cargo(arguments);
        glibc::use_oldest(cargo.args(["--target", glibc::X86_64]), glibc::X86_64)?;
        build_in(&mut cargo, &shell::target_folder(), glibc::X86_64)
    },
    check: glibc::check,
    furnish: glibc::furnish,
    command: inside,
    compiler: || glibc::compiler("cc", glibc::X86_64),
};

pub const MUSL: Platform = Platform {
    name: "x86_64-linux-musl",
    build: |arguments| build_in(&mut musl::cargo(arguments)?, &musl::target_folder(), musl::TRIPLE),
    check: musl::check,
    furnish: musl::furnish,
    command: inside,
    compiler: musl::compiler,
};

/// It is tried on the emulated Debian, whose glibc is newer.
pub const AARCH64: Platform = Platform {
    name: "aarch64-linux-glibc2.28",
    build: |arguments| {
        build_in(&mut emulate::cargo(arguments)?, &emulate::target_folder(), emulate::TARGET)
    },
    check: glibc::check,
    furnish: |_| Ok(()),
    command: |root, program| {
        let mut command = emulate::command_with(root.folder())?;
        command.current_dir(root.place("work")?).arg(root.place("usr/local")?.join(program));
        Ok(command)
    },
    compiler: || glibc::compiler(tool("gcc-aarch64").file, emulate::TARGET),
};

fn build_in(cargo: &mut Command, target_folder: &Path, triple: &str) -> Result<PathBuf> {
    shell::run(cargo)?;
    Ok(target_folder.join(triple).join("release"))
}

fn inside(root: &Root, program: &str) -> Result<Command> {
    Ok(root.command(&format!("/usr/local/{program}")))
}

impl Platform {
    /// Gives the folder with the binary and the C libraries.
    pub fn build_release(&self) -> Result<PathBuf> {
        let packages = ["-p", "vmscope", "-p", "vmscope-sdk-c"];
        let release = (self.build)(&[&["build", "--release", "--locked"][..], &packages].concat())?;
        (self.check)(&["vmscope", "libvmscope.so"].map(|file| release.join(file)))?;
        Ok(release)
    }
}
