use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use vmscope_recording::Bodies;
use vmscope_report::html;

use crate::reading::{Findings, Input, Readers, open_page, write_to};
use crate::runtimes;

/// Write the HTML report and open it in a browser
#[derive(clap::Args)]
pub struct Args {
    /// Where to write the page [default: FILE's name and .html, in the current folder]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    #[command(flatten)]
    input: Input,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let loaded = args.input.load(Bodies::All, Findings::Wanted)?;
    let page = args.output.unwrap_or_else(|| {
        let name = loaded.path.file_name().filter(|name| *name != "-");
        let mut name = name.unwrap_or("profile".as_ref()).to_owned();
        name.push(".html");
        name.into()
    });
    let dialects = runtimes::dialects();
    let write = |out: &mut dyn Write| html::write(out, &loaded.report(&dialects));
    write_to(Some(&page), &[&loaded.path], Readers::Owner, write)?;
    if page != Path::new("-") {
        open_page(&page);
    }
    Ok(ExitCode::SUCCESS)
}
