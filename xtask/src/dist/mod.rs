//! The packages of a release. Each is installed outside the checkout and tried.

mod archive;
mod licences;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::repository;

use crate::shell::{self, Step, cargo};

const PACKAGES: &[(&str, Step)] = &[
    ("archive", archive::build),
    ("wheel", wheel::build),
    ("crates", || shell::run(&mut cargo(&["package", "--workspace", "--locked"]))),
    ("git", install_from_git),
];

pub fn run(names: &[&str]) -> Result<()> {
    fs::create_dir_all(output_folder())?;
    shell::each(PACKAGES, names, |package| package())
}

fn output_folder() -> PathBuf {
    shell::target_folder().join("dist")
}

/// Gives the folder with the binary and the C libraries.
fn build_release() -> Result<PathBuf> {
    shell::run(&mut cargo(&[
        "build",
        "--release",
        "--locked",
        "-p",
        "vmscope",
        "-p",
        "vmscope-sdk-c",
    ]))?;
    Ok(shell::target_folder().join("release"))
}

/// The minor version of the oldest glibc 2 that has every symbol which these files ask for.
/// Searching their bytes also covers the agents inside the binary.
fn glibc_needed(files: &[PathBuf]) -> Result<u32> {
    let found = shell::read(Command::new("grep").args(["-aohE", r"GLIBC_2\.[0-9]+"]).args(files))?;
    let minors = found.lines().filter_map(|version| version.rsplit('.').next()?.parse().ok());
    minors.max().context("nothing links to glibc")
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
    fs::write(folder.join("trial.lua"), include_str!("trial.lua"))?;
    let vmscope = |arguments: &[&str]| {
        let mut command = Command::new(binary);
        command.env_clear().env("HOME", folder).env("PATH", folder).current_dir(folder);
        shell::read(command.args(arguments))
    };
    vmscope(&["record", "--quiet", "trial.lua"])?;
    let report = vmscope(&["report"])?;
    ensure!(report.contains("trial.lua:2"), "the report lacks the hot function:\n{report}");
    Ok(())
}

/// Builds what is committed, and keeps no package.
fn install_from_git() -> Result<()> {
    elsewhere(|folder| {
        let url = format!("file://{}", repository().display());
        let commit = shell::read(Command::new("git").args(["rev-parse", "HEAD"]))?;
        let mut install = cargo(&["install", "--git", &url, "--rev", commit.trim(), "vmscope"]);
        install.args(["--locked", "--target-dir"]).arg(shell::target_folder().join("dist-git"));
        shell::run(install.arg("--root").arg(folder).current_dir(folder))?;
        try_binary(&folder.join("bin/vmscope"), folder)
    })
}
