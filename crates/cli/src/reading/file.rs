//! Reading a profile from a file or standard input, whatever its format.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::Once;

use anyhow::{Context, Result};
use vmscope_model::Profile;
use vmscope_recording::{Bodies, HEADER_BYTES, is_recording};
use vmscope_target::own_heap;

use super::progress::Progress;
use crate::error::Help;

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// How messages speak of an input.
pub fn name_of(path: &Path) -> String {
    if is_standard_stream(path) { "standard input".into() } else { path.display().to_string() }
}

/// A recording, or anything that can be imported. Its content tells which.
pub fn read_profile(path: &Path, bodies: Bodies) -> Result<Profile> {
    let name = name_of(path);
    let (input, size): (Box<dyn Read>, _) = if is_standard_stream(path) {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path).with_context(|| format!("cannot open {name}"));
        let file = file.help("name a recording, or leave the name out for the newest one here")?;
        let size = file.metadata().ok().map(|metadata| metadata.len());
        (Box::new(file), size)
    };
    static IS_PREPARED: Once = Once::new();
    IS_PREPARED.call_once(own_heap::prefer_huge_pages);
    let is_typed = is_standard_stream(path) && io::stdin().is_terminal();
    let progress = if is_typed { Progress::none() } else { Progress::start("Reading", size) };
    parse(progress.counting(input), &name, bodies).with_context(|| format!("cannot read {name}"))
}

fn parse(mut input: impl Read, name: &str, bodies: Bodies) -> Result<Profile> {
    let start = first_bytes(&mut input)?;
    let input = start.as_slice().chain(input);
    Ok(match is_recording(&start) {
        true => vmscope_recording::read(input, bodies)?,
        false => vmscope_formats::import(input, name)?,
    })
}

pub fn first_bytes(input: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(HEADER_BYTES as u64).read_to_end(&mut start)?;
    Ok(start)
}
