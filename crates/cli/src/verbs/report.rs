use std::process::ExitCode;

use vmscope_recording::Bodies;
use vmscope_report::{Report, json, text};

use crate::reading::{Format, Input, Loaded, Rendering};
use crate::runtimes;

/// Show where the time went and what to change, as text, JSON or HTML
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    rendering: Rendering,

    #[command(flatten)]
    input: Input,
}

pub fn run(Args { rendering, input }: Args) -> anyhow::Result<ExitCode> {
    let format = rendering.format()?;
    let bodies = if format == Format::Html { Bodies::All } else { Bodies::Sampled };
    let loaded @ Loaded { profile, metric, findings, .. } = &input.load(bodies)?;
    let dialects = &runtimes::dialects();
    let report = Report { profile, findings, dialects, metric: *metric, top: rendering.top };
    rendering.write(|out| match format {
        Format::Text => out.write_all(text::report(&report, rendering.has_colour()).as_bytes()),
        Format::Json => json::write(out, &report),
        Format::Html => loaded.write_html(out),
    })?;
    Ok(ExitCode::SUCCESS)
}
