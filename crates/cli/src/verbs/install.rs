use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use vmscope_collect::DropIn;

use crate::error::{Help, fail};
use crate::{bundle, runtimes};

/// Write the drop-in libraries, for use without `vmscope record`, or the SDK
#[derive(clap::Args)]
pub struct Args {
    /// The language whose libraries to write
    #[arg(value_parser = PossibleValuesParser::new(drop_ins().map(|drop_in| drop_in.name)))]
    language: String,

    /// The folder to write to. It is made if need be, and older copies in it are replaced
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
}

fn drop_ins() -> impl Iterator<Item = DropIn> {
    runtimes::ALL.iter().filter_map(|runtime| runtime.drop_in()).chain([C_SDK])
}

const C_SDK: DropIn = DropIn { name: "c", usage: compiler_line };

fn compiler_line(folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    let sdk = shlex::try_quote(&folder).unwrap_or_default();
    format!(
        "To build a VM with it:\ncc -O2 -I {sdk}/include vm.c -L {sdk}/lib -lvmscope -Wl,-rpath,{sdk}/lib -o vm"
    )
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let drop_in = drop_ins().find(|drop_in| drop_in.name == args.language);
    let files: Vec<_> = bundle::folder(&args.language).collect();
    let Some(drop_in) = drop_in.filter(|_| !files.is_empty()) else {
        return fail(
            format!("this build has no libraries for {}", args.language),
            "they need Linux on x86-64 or aarch64",
        );
    };
    for (inside, file) in &files {
        let path = args.dir.join(inside);
        std::fs::create_dir_all(path.parent().unwrap_or(&args.dir))
            .and_then(|()| file.write(&path))
            .with_context(|| format!("cannot write {}", path.display()))
            .help("choose a folder that you can write to")?;
    }
    let folder = std::path::absolute(&args.dir)?;
    let usage = (drop_in.usage)(&folder);
    let (count, folder) = (files.len(), folder.display());
    writeln!(io::stdout(), "Wrote {count} files to {folder}.\n{}", usage.trim_end())?;
    Ok(ExitCode::SUCCESS)
}
