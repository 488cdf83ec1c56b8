//! The packages of a release. Each is installed outside the checkout and tried.

mod archive;
mod licences;
pub mod platform;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use vmscope_testkit::repository;

use crate::shell::{self, Step, cargo};

const PACKAGES: &[(&str, Step)] = &[
    ("archive", || archive::build(&platform::X86_64)),
    ("archive-aarch64", || archive::build(&platform::AARCH64)),
    ("archive-musl", || archive::build(&platform::MUSL)),
    ("wheel", wheel::build),
    ("crates", verify_crates),
    ("git", install_from_git),
];

pub fn run(names: &[&str]) -> Result<()> {
    fs::create_dir_all(output_folder())?;
    shell::each(PACKAGES, names, |package| package())
}

fn output_folder() -> PathBuf {
    shell::target_folder().join("dist")
}

/// Does `trial` in an empty folder outside the checkout.
fn elsewhere(trial: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = PathBuf::from(shell::read(Command::new("mktemp").arg("-d"))?.trim_end());
    let outcome = trial(&folder);
    fs::remove_dir_all(folder)?;
    outcome
}

/// It must record and report with no LuaJIT on `PATH`, and with nothing cached.
fn try_binary(binary: &Path, folder: &Path) -> Result<()> {
    try_command(folder, || {
        let mut command = Command::new(binary);
        command.env_clear().env("HOME", folder).env("PATH", folder).current_dir(folder);
        Ok(command)
    })
}

/// `vmscope` runs in `folder`.
fn try_command(folder: &Path, vmscope: impl Fn() -> Result<Command>) -> Result<()> {
    fs::write(folder.join("trial.lua"), include_str!("trial.lua"))?;
    shell::read(vmscope()?.args(["record", "--quiet", "trial.lua"]))?;
    let report = shell::read(vmscope()?.arg("report"))?;
    ensure!(report.contains("trial.lua:2"), "the report lacks the hot function:\n{report}");
    Ok(())
}

/// Keeps no package. Cargo knows the crates by their folder and version, so in one that it has used
/// before it would build each against an earlier commit's others.
fn verify_crates() -> Result<()> {
    elsewhere(|folder| {
        shell::run(cargo(&["package", "--workspace", "--locked", "--target-dir"]).arg(folder))
    })
}

/// Builds what is committed, and keeps no package.
fn install_from_git() -> Result<()> {
    elsewhere(|folder| {
        let url = format!("file://{}", repository().display());
        let commit = shell::read(Command::new("git").args(["rev-parse", "HEAD"]))?;
        let mut install = cargo(&["install", "--git", &url, "--rev", commit.trim(), "vmscope"]);
        // Cargo would take an earlier commit's build for this one's.
        install.args(["--locked", "--target-dir"]).arg(shell::empty_folder("dist-git")?);
        shell::run(install.arg("--root").arg(folder).current_dir(folder))?;
        try_binary(&folder.join("bin/vmscope"), folder)
    })
}
