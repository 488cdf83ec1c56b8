//! Unpacks Debian's packages with lists of its own, so that the system's stay as they are.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use vmscope_testkit::cache;

use crate::shell;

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
        let empty = "Dir::State::status=/dev/null";
        Self::new("apt-arm64", &["APT::Architecture=arm64", "APT::Architectures=arm64", empty])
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
