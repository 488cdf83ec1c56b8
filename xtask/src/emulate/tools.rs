//! The emulated system's own cache of tools: arm64 builds of the rows that are only unpacked.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use vmscope_testkit::{Source, cache, tool};

use super::newer_otp;
use crate::apt::Apt;

const TOOLS: &[&str] = &["luajit-debian", "luajit2", "nginx", "wrk", "puc-lua", newer_otp::TOOL];

pub fn folder() -> PathBuf {
    cache().join("arm64")
}

pub fn install() -> Result<()> {
    let mut apt = None;
    for name in TOOLS {
        let Source::Unpacked(packages) = tool(name).source else { bail!("{name} is not unpacked") };
        let (folder, wanted) = (folder().join(name), packages.join(" "));
        let stamp = folder.join(".installed");
        if fs::read_to_string(&stamp).is_ok_and(|it| it == wanted) {
            continue;
        }
        eprintln!("xtask: installing {name} into {}", folder.display());
        match &apt {
            _ if *name == newer_otp::TOOL => newer_otp::unpack(packages, &folder),
            Some(apt) => Apt::unpack(apt, packages, &folder),
            None => apt.insert(Apt::for_arm64()?).unpack(packages, &folder),
        }?;
        fs::write(stamp, wanted)?;
    }
    Ok(())
}
