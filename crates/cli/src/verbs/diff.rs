use std::path::PathBuf;
use std::process::ExitCode;

use vmscope_recording::Bodies;
use vmscope_report::{html, json, text};

use crate::reading::{Comparison, Filters, Findings, Format, Rendering, require_distinct_inputs};

/// Show what changed between two profiles
#[derive(clap::Args)]
pub struct Args {
    /// The profile from before the change; - for standard input
    old: PathBuf,

    /// The profile from after it
    new: PathBuf,

    #[command(flatten)]
    comparison: Comparison,

    #[command(flatten)]
    rendering: Rendering,

    #[command(flatten)]
    filters: Filters,
}

pub fn run(Args { old, new, comparison, rendering, filters }: Args) -> anyhow::Result<ExitCode> {
    let format = rendering.format()?;
    require_distinct_inputs([&*old, &*new])?;
    let files = [&*old.to_string_lossy(), &*new.to_string_lossy()];
    let side = |path| comparison.side(filters.load(path, Bodies::Sampled, Findings::Wanted)?);
    let (old, new) = (side(&old)?, side(&new)?);
    let diff = comparison.of(&old, &new)?;
    let (top, colour) = (rendering.top, rendering.has_colour());
    rendering.write(&[&old.path, &new.path], |out| match format {
        Format::Text => out.write_all(text::diff(&diff, files, top, colour).as_bytes()),
        Format::Json => json::write_diff(out, &diff, files, top),
        Format::Html => html::write_diff(out, &diff, files),
    })?;
    Ok(ExitCode::SUCCESS)
}
