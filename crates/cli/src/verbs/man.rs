use std::io::{self, Write};
use std::process::ExitCode;

use clap_mangen::Man;

/// Print the man page
#[derive(clap::Args)]
pub struct Args {}

/// One page, with a section for each verb.
pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    let mut command = super::command(None).disable_help_subcommand(true);
    command.build();
    let mut page = Vec::new();
    let whole = Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    for verb in command.get_subcommands() {
        let (man, mut sections) = (Man::new(verb.clone()), Vec::new());
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        writeln!(page, ".SH VMSCOPE {}", verb.get_name().to_uppercase())?;
        page.extend(String::from_utf8(sections)?.replace("\n.SH ", "\n.SS ").bytes());
    }
    page.extend(include_bytes!("man_ending.roff"));
    io::stdout().write_all(&page)?;
    Ok(ExitCode::SUCCESS)
}
