//! The arguments that choose a profile and a part of it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use vmscope_recording::Bodies;

use super::filters::{Filters, Findings, Loaded};
use crate::error::fail;

#[derive(clap::Args)]
pub struct Input {
    /// A recording, collapsed stacks or pprof; - for standard input [default: the newest
    /// recording in this folder]
    pub file: Option<PathBuf>,

    #[command(flatten)]
    pub filters: Filters,
}

impl Input {
    pub fn load(&self, bodies: Bodies, findings: Findings) -> Result<Loaded> {
        let path = self.file.clone().map_or_else(newest_recording, Ok)?;
        self.filters.load(&path, bodies, findings)
    }
}

fn newest_recording() -> Result<PathBuf> {
    let entries = fs::read_dir(".").context("cannot list the current folder")?;
    let recordings = entries.filter_map(|entry| {
        let path = PathBuf::from(entry.ok()?.file_name());
        path.extension().filter(|extension| *extension == "vmscope")?;
        Some((path.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?, path))
    });
    match recordings.max() {
        Some((_, path)) => Ok(path),
        None => fail(
            "no file was named, and the current folder has no .vmscope recording",
            "name a file, or make a recording with: vmscope record -- COMMAND",
        ),
    }
}
