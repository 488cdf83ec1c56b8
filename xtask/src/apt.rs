//! Unpacks Debian's packages with lists of its own, so that the system's stay as they are.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use vmscope_testkit::cache;

use crate::shell;

const EMPTY_ARM64: [&str; 3] =
    ["APT::Architecture=arm64", "APT::Architectures=arm64", "Dir::State::status=/dev/null"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// This system's mirror of Debian, and its release.
fn debian_source() -> Result<(String, String)> {
    let format = ["indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Label: Debian"];
    let sources =
        shell::read(Apt::for_this_system()?.command().args(format).stdout(Stdio::piped()))?;
    let first = sources.lines().find_map(|line| line.split_once(' '));
    let (mirror, release) = first.context("apt has no mirror of Debian")?;
    Ok((mirror.into(), release.into()))
}

pub struct Apt {
    /// Has the lists of packages.
    state: PathBuf,
    options: Vec<String>,
}

impl Apt {
    pub fn for_this_system() -> Result<Self> {
        Self::new("apt", &[])
    }

    /// For a system on which nothing is installed.
    pub fn for_arm64() -> Result<Self> {
        Self::new("apt-arm64", &EMPTY_ARM64)
    }

    /// As [`Apt::for_arm64`], with another release of Debian.
    pub fn for_arm64_of(release: &str) -> Result<Self> {
        Self::with_one_source(&format!("apt-arm64-{release}"), "deb", release, &EMPTY_ARM64)
    }

    /// For the source packages of this system's release.
    pub fn for_sources() -> Result<Self> {
        Self::with_one_source("apt-sources", "deb-src", &debian_source()?.1, &[])
    }

    fn with_one_source(name: &str, kind: &str, release: &str, more: &[&str]) -> Result<Self> {
        let (list, mirror) = (cache().join(format!("{name}.list")), debian_source()?.0);
        fs::write(&list, format!("{kind} [signed-by={KEYRING}] {mirror} {release} main\n"))?;
        let list = format!("Dir::Etc::sourcelist={}", list.display());
        Self::new(name, &[&[&list, "Dir::Etc::sourceparts=-"], more].concat())
    }

    fn new(name: &str, more: &[&str]) -> Result<Self> {
        let state = cache().join(name);
        fs::create_dir_all(state.join("lists/partial"))?;
        let places = [
            format!("Dir::State::lists={}/lists", state.display()),
            format!("Dir::Cache={}", state.display()),
        ];
        let fixed = ["APT::Sandbox::User=root", "Debug::NoLocking=true"].iter().chain(more);
        let apt = Self { options: fixed.map(|it| it.to_string()).chain(places).collect(), state };
        // Where one source cannot be reached, the others may have all that is needed.
        apt.command().arg("update").status()?;
        Ok(apt)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("apt-get");
        command.args(["-qq", "--yes"]).args(self.options.iter().flat_map(|it| ["-o", it]));
        command.stdout(Stdio::null());
        command
    }

    /// Without their dependencies.
    pub fn unpack(&self, packages: &[&str], folder: &Path) -> Result<()> {
        self.unpack_downloads(folder, |downloads| {
            shell::run(self.command().arg("download").args(packages).current_dir(downloads))
        })
    }

    /// With the dependencies that are not installed.
    pub fn unpack_all(&self, packages: &[&str], folder: &Path) -> Result<()> {
        let download = ["install", "--download-only", "--reinstall", "--no-install-recommends"];
        self.unpack_downloads(folder, |_| shell::run(self.command().args(download).args(packages)))
    }

    /// As its authors have released it.
    pub fn unpack_source(&self, package: &str, folder: &Path) -> Result<()> {
        self.unpack_downloads(folder, |downloads| {
            let download = ["source", "--download-only", package];
            shell::run(self.command().args(download).current_dir(downloads))?;
            let unpack = ["-c", r#"tar --strip-components=1 -C "$0" -xf *.orig.tar.*"#];
            shell::run(Command::new("sh").args(unpack).arg(folder).current_dir(downloads))
        })
    }

    fn unpack_downloads(&self, folder: &Path, get: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let downloads = self.state.join("archives");
        for stale in [folder, &downloads].into_iter().filter(|it| it.exists()) {
            fs::remove_dir_all(stale)?;
        }
        fs::create_dir_all(folder)?;
        fs::create_dir_all(downloads.join("partial"))?;
        get(&downloads)?;
        for entry in fs::read_dir(&downloads)? {
            let package = entry?.path();
            if package.extension().is_some_and(|it| it == "deb") {
                shell::run(Command::new("dpkg").arg("-x").arg(package).arg(folder))?;
            }
        }
        Ok(fs::remove_dir_all(downloads)?)
    }
}
