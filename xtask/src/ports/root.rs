//! A folder that programs get as their root, with nothing of this system in it but its kernel.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

const ENTER: &str =
    r#"mount --rbind /dev "$0/dev" && exec unshare --root="$0" --wd=/work --mount-proc "$@""#;

pub struct Root(PathBuf);

impl Root {
    pub fn new(folder: &Path) -> Result<Self> {
        for inside in ["dev", "proc", "tmp", "work", "usr/local"] {
            fs::create_dir_all(folder.join(inside))?;
        }
        Ok(Self(folder.into()))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where a path of its own is seen from outside. The folder above it is made.
    pub fn place(&self, path: &str) -> Result<PathBuf> {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().context("no parent folder")?)?;
        Ok(path)
    }

    /// A file, or a whole folder.
    pub fn copy(&self, from: &Path, to: &str) -> Result<()> {
        shell::run(Command::new("cp").arg("-RHT").arg(from).arg(self.place(to)?))
    }

    /// It starts in `/work`, and has no network. What it leaves running ends with it.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "--pid", "--net", "--fork", "--kill-child"]);
        command.args(["/bin/sh", "-c", ENTER]).arg(&self.0).arg(program);
        command.env_clear().env("HOME", "/work").env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command
    }
}
