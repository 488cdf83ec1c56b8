use std::ffi::OsString;
use std::process::ExitCode;

/// Run a command many times, and find the VM's settings that make it faster
#[derive(clap::Args)]
#[command(override_usage = "vmscope tune [OPTIONS] -- COMMAND [ARG]...
       vmscope tune [OPTIONS] SCRIPT.lua [ARG]...")]
pub struct Args {
    /// A command that ends by itself and may be repeated, or a script and its arguments
    #[arg(trailing_var_arg = true, required = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    /// The runs of each candidate; more of them can show a smaller gain
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=1000))]
    runs: u16,

    /// The form of the result
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[cfg(can_record)]
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    use vmscope_report::{json, text};

    use crate::reading::{Readers, has_colour, write_to};

    let (tuning, status) = crate::tuning::tune(args.command, args.runs.into())?;
    let colour = has_colour(&std::io::stdout());
    write_to(None, &[], Readers::Anyone, |out| match args.format {
        Format::Text => out.write_all(text::tuning(&tuning, colour).as_bytes()),
        Format::Json => json::write_tuning(out, &tuning),
    })?;
    Ok(status)
}

#[cfg(not(can_record))]
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::target::unsupported()
}
