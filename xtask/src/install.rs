//! Installs the rows of testkit's table.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use vmscope_testkit::{Source, TOOLS, Tool, cache, find_program, tool};

use crate::apt::Apt;
use crate::shell::{self, cargo};

/// Installs the named tools, or all, where they are missing or their row has changed.
pub fn run(names: &[&str]) -> Result<()> {
    let wanted: Vec<&Tool> = match names {
        [] => TOOLS.iter().collect(),
        _ => names.iter().map(|name| tool(name)).collect(),
    };
    let missing = wanted.into_iter().filter(|tool| !is_current(tool));
    let (conda, others): (Vec<_>, Vec<_>) =
        missing.partition(|tool| matches!(tool.source, Source::Conda(_)));
    thread::scope(|scope| {
        let conda = scope.spawn(|| conda.iter().try_for_each(|tool| install(tool)));
        install_system_packages(&others)?;
        others.iter().try_for_each(|tool| install(tool))?;
        conda.join().expect("installing does not panic")
    })
}

/// A file that is written once an installation is whole, and the text that it then holds.
fn stamp(tool: &Tool) -> Option<(PathBuf, String)> {
    let folder = tool.folder();
    match tool.source {
        Source::System(_) => None,
        Source::NpmProject(_) => {
            let lock = fs::read_to_string(folder.join("package-lock.json")).unwrap_or_default();
            Some((folder.join("node_modules/.installed"), lock))
        }
        source => Some((folder.join(".installed"), format!("{source:?}"))),
    }
}

fn is_current(tool: &Tool) -> bool {
    tool.find().is_some()
        && stamp(tool)
            .is_none_or(|(file, text)| fs::read_to_string(file).is_ok_and(|it| it == text))
}

fn install(tool: &Tool) -> Result<()> {
    let folder = tool.folder();
    let stamp = stamp(tool);
    if stamp.is_some() {
        eprintln!("xtask: installing {} into {}", tool.name, folder.display());
        fs::create_dir_all(cache())?;
    }
    match tool.source {
        Source::System(_) => Ok(()),
        Source::NpmProject(_) => shell::run(npm("ci")?.current_dir(&folder)),
        Source::Unpacked(packages) => unpack(packages, &folder),
        Source::Completed(packages) => Apt::for_this_system()?.unpack_all(packages, &folder),
        Source::Arm64Root(packages) => Apt::for_arm64()?.unpack_all(packages, &folder),
        Source::Conda(packages) => conda(packages, &folder),
        Source::Python(arguments) => python(arguments, &folder),
        Source::Npm(packages) => {
            shell::run(npm("install")?.arg("--prefix").arg(&folder).args(packages))
        }
        Source::Cargo(arguments) => {
            shell::run(cargo(&["install", "--root"]).arg(&folder).args(arguments))
        }
    }
    .with_context(|| format!("cannot install {}", tool.name))?;
    ensure!(tool.find().is_some(), "installing {} did not bring {}", tool.name, tool.file);
    Ok(stamp.map_or(Ok(()), |(file, text)| fs::write(file, text))?)
}

fn install_system_packages(tools: &[&Tool]) -> Result<()> {
    let mut packages = Vec::new();
    for tool in tools {
        if let Source::System(names) = tool.source {
            packages.extend_from_slice(names);
        }
    }
    if packages.is_empty() {
        return Ok(());
    }
    let list = packages.join(" ");
    ensure!(find_program("apt-get").is_some(), "install your system's equivalents of: {list}");
    eprintln!("xtask: installing SYSTEM packages with apt-get: {list}");
    shell::run(apt_get_as_root()?.arg("update"))?;
    shell::run(
        apt_get_as_root()?
            .args(["install", "--no-install-recommends", "--no-remove", "--no-upgrade"])
            .args(packages),
    )
}

fn apt_get_as_root() -> Result<Command> {
    let is_root = shell::read(Command::new("id").arg("-u"))?.trim() == "0";
    let words = ["sudo", "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "--yes"];
    let words = &words[usize::from(is_root)..];
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    Ok(command)
}

fn unpack(packages: &[&str], folder: &Path) -> Result<()> {
    let downloads = folder.join("downloads");
    fs::create_dir_all(&downloads)?;
    let mut download = Command::new("apt-get");
    download.args(["-qq", "-o", "APT::Sandbox::User=root", "download"]);
    download.args(packages).current_dir(&downloads);
    if shell::run(&mut download).is_err() {
        eprintln!("xtask: updating the SYSTEM's package lists, to try again");
        shell::run(apt_get_as_root()?.arg("update"))?;
        shell::run(&mut download)?;
    }
    for package in fs::read_dir(&downloads)? {
        shell::run(Command::new("dpkg").arg("-x").arg(package?.path()).arg(folder))?;
    }
    Ok(fs::remove_dir_all(downloads)?)
}

fn conda(packages: &[&str], folder: &Path) -> Result<()> {
    let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(find_program) else {
        bail!(
            "it comes from conda-forge, and none of micromamba, mamba and conda is on PATH. \
             micromamba is a single file; its manual, at mamba.readthedocs.io, says how to get it"
        );
    };
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    let create = ["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"];
    shell::run(Command::new(conda).args(create).arg("--prefix").arg(folder).args(packages))
}

fn python(arguments: &[&str], folder: &Path) -> Result<()> {
    shell::run(Command::new("python3").args(["-m", "venv"]).arg(folder))
        .context("this needs Python 3 with its venv module (Debian: python3-venv)")?;
    let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"];
    shell::run(Command::new(folder.join("bin/python")).args(install).args(arguments))
}

fn npm(verb: &str) -> Result<Command> {
    let mut npm = shell::program("npm", "npm")?;
    npm.args([verb, "--no-audit", "--no-fund", "--loglevel=error"]);
    Ok(npm)
}
