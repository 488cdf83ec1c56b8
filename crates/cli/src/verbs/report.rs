use std::process::ExitCode;

use vmscope_recording::Bodies;
use vmscope_report::{Report, Sort, html, json, text};

use crate::reading::{Findings, Format, Input, Rendering};
use crate::runtimes;

/// Show where the time went and what to change, as text, JSON or HTML
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    rendering: Rendering,

    /// Rank functions by their own cost, or with what they call
    #[arg(long, value_enum, default_value_t, value_name = "BY")]
    sort: SortBy,

    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum SortBy {
    #[default]
    #[value(name = "self")]
    Own,
    Total,
}

pub fn run(Args { rendering, sort, input }: Args) -> anyhow::Result<ExitCode> {
    let format = rendering.format()?;
    let bodies = if format == Format::Html { Bodies::All } else { Bodies::Sampled };
    let loaded = input.load(bodies, Findings::Wanted)?;
    let dialects = &runtimes::dialects();
    let sort = match sort {
        SortBy::Own => Sort::Own,
        SortBy::Total => Sort::Total,
    };
    let report = Report { top: rendering.top, sort, ..loaded.report(dialects) };
    rendering.write(&[&loaded.path], |out| match format {
        Format::Text => out.write_all(text::report(&report, rendering.has_colour()).as_bytes()),
        Format::Json => json::write(out, &report),
        Format::Html => html::write(out, &report),
    })?;
    // The process ends sooner than a large profile is freed.
    std::mem::forget(loaded);
    Ok(ExitCode::SUCCESS)
}
