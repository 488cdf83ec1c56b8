use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser};
use vmscope_collect::Export;
use vmscope_formats::{FORMATS, Format, Needs};
use vmscope_model::{Profile, Sample};
use vmscope_recording::Bodies;

use crate::error::{fail, warn};
use crate::reading::{Findings, Input, Loaded, Readers, write_to};
use crate::runtimes;

/// Write a profile in another tool's format
#[derive(clap::Args)]
pub struct Args {
    /// The format [default: by the output's extension]
    #[arg(short, long, value_parser = format_names(), required_unless_present = "output")]
    format: Option<String>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    #[command(flatten)]
    input: Input,
}

/// Each with the name of its runtime.
fn runtime_exports() -> impl Iterator<Item = (&'static str, &'static Export)> {
    runtimes::ALL.iter().flat_map(|it| it.exports().iter().map(|export| (it.name(), export)))
}

fn format_names() -> PossibleValuesParser {
    let common = FORMATS.iter().map(|format| (format.name, format.about));
    let all = common.chain(runtime_exports().map(|(_, export)| (export.name, export.about)));
    all.map(|(name, about)| PossibleValue::new(name).help(about)).into()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let by_extension = || {
        let name = args.output.as_ref()?.to_string_lossy().to_lowercase();
        FORMATS.iter().find(|format| format.extensions.iter().any(|it| name.ends_with(it)))
    };
    let name = args.format.as_deref().or_else(|| Some(by_extension()?.name));
    if let Some(format) = FORMATS.iter().find(|format| Some(format.name) == name) {
        export_common(&args, format)?;
    } else if let Some((runtime, export)) = runtime_exports().find(|it| Some(it.1.name) == name) {
        export_for_runtime(&args, runtime, export)?;
    } else {
        return fail("the output's name does not tell its format", "choose one, as in: -f svg");
    }
    Ok(ExitCode::SUCCESS)
}

fn export_common(args: &Args, format: &Format) -> anyhow::Result<()> {
    let is_to_stdout = args.output.as_deref().is_none_or(|path| path == Path::new("-"));
    if format.is_binary && is_to_stdout && io::stdout().is_terminal() {
        return fail(format!("a terminal cannot show {}", format.name), "add -o FILE");
    }
    let loaded = args.input.load(Bodies::Sampled, Findings::Skipped)?;
    let Loaded { profile, metric, .. } = &loaded;
    let is_drawn = |sample: &Sample| Some(sample.metric) == *metric && sample.amount > 0.0;
    if format.needs == Needs::Events {
        let Profile { kept_spans, gauges, inventories, .. } = profile;
        if kept_spans.is_empty() && gauges.is_empty() && inventories.is_empty() {
            let help =
                "record with --wall, --capture or --heap; -f speedscope has samples in time order";
            return fail("there are no spans and no readings of memory to export", help);
        }
    } else if !profile.samples.iter().any(is_drawn) {
        if format.needs == Needs::Samples {
            let help = "record for longer or at a higher --rate, or loosen the filters";
            return fail("there are no samples to draw", help);
        }
        warn("there are no samples to export");
    }
    write(args, &loaded, |out| (format.write)(profile, *metric, out))
}

fn export_for_runtime(args: &Args, runtime: &str, export: &Export) -> anyhow::Result<()> {
    let loaded = args.input.load(Bodies::All, Findings::Skipped)?;
    if !loaded.profile.processes.values().any(|process| &*process.runtime == runtime) {
        let message = format!("{} is only for recordings of {runtime}", export.name);
        return fail(message, "choose another format; vmscope export --help lists them");
    }
    write(args, &loaded, |out| (export.write)(&loaded.profile, out))
}

/// Other formats have no place for warnings, so they go to standard error.
fn write(
    args: &Args,
    loaded: &Loaded,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    loaded.profile.warnings.iter().for_each(|warning| warn(&warning.message));
    write_to(args.output.as_deref(), &[&loaded.path], Readers::Anyone, write)
}
