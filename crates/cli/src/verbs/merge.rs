use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use vmscope_model::{Checker, Profile};
use vmscope_recording::{Bodies, write_profile};

use crate::error::{Help, fail, warn};
use crate::reading::{
    Filters, Findings, Readers, read_profile, replace, require_distinct_inputs, write_to,
};

/// Add up the recordings of many workers, hosts or runs
#[derive(clap::Args)]
pub struct Args {
    /// Recordings, collapsed stacks or pprof; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The recording to write; - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    filters: Filters,
}

pub fn run(Args { files, output, force, filters }: Args) -> anyhow::Result<ExitCode> {
    if !force && output.is_file() {
        let message = format!("{} already exists", output.display());
        return fail(message, "choose another name, or add --force to replace it");
    }
    require_distinct_inputs(files.iter().map(PathBuf::as_path))?;
    let profiles = files.iter().map(|file| read_profile(file, Bodies::All));
    let profiles = profiles.collect::<anyhow::Result<Vec<_>>>()?;
    for (file, profile) in files.iter().zip(&profiles) {
        if !profile.complete {
            warn(format_args!("{} is not complete, so the result is not", file.display()));
        }
        let mut metrics = profile.metrics.values();
        if !metrics.any(|metric| profiles[0].metric(&metric.name).is_some()) && *file != files[0] {
            let (file, first) = (file.display(), files[0].display());
            warn(format_args!("{file} and {first} share no metric; choose one with --metric"));
        }
    }
    let profile = filters.apply(&output, Profile::merge(profiles), Findings::Skipped)?.profile;
    let profile = Checker::check_whole(profile)
        .context("the result would not fit into a recording")
        .help("merge fewer files")?;
    match output == Path::new("-") {
        true => write_to(None, &[], Readers::Owner, |out| write_profile(out, profile))?,
        false => replace(&output, Readers::Owner, |out| write_profile(out, profile))?,
    }
    Ok(ExitCode::SUCCESS)
}
