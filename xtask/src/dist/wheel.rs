//! maturin's wheel of the Python module, with the binary and the licences added.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{elsewhere, licences, output_folder, platform, try_binary};
use crate::ports::glibc;
use crate::shell::{self, program};

pub fn build() -> Result<()> {
    let binary = platform::X86_64.build_release()?.join("vmscope");
    let [built, unpacked, packed] =
        ["built", "unpacked", "packed"].map(|it| format!("dist-wheel/{it}"));
    let (built, unpacked, packed) = (
        shell::empty_folder(&built)?,
        shell::empty_folder(&unpacked)?,
        shell::empty_folder(&packed)?,
    );
    let mut maturin = program("packaging", "maturin")?;
    maturin
        .args(["build", "--release", "--locked", "--target", glibc::X86_64, "--out"])
        .arg(&built);
    glibc::use_oldest(&mut maturin, glibc::X86_64)?;
    shell::run(maturin.current_dir("runtimes/python/module"))?;
    shell::read(wheel("unpack")?.arg(only_entry(&built)?).arg("--dest").arg(&unpacked))?;

    let root = only_entry(&unpacked)?;
    let name = format!("vmscope-{}", env!("CARGO_PKG_VERSION"));
    let [scripts, notices] =
        ["data/scripts", "dist-info/licenses"].map(|it| root.join(format!("{name}.{it}")));
    [&scripts, &notices].into_iter().try_for_each(fs::create_dir_all)?;
    fs::copy(&binary, scripts.join("vmscope"))?;
    fs::copy("LICENSE", notices.join("LICENSE"))?;
    fs::write(notices.join(licences::FILE_NAME), licences::text(&["vmscope", "vmscope-python"])?)?;
    shell::read(wheel("pack")?.arg(&root).arg("--dest-dir").arg(&packed))?;

    // maturin chose the tag for the module alone.
    glibc::check(&[root.join("vmscope/_native.abi3.so")])?;
    let platform = format!("manylinux_2_{}_x86_64", glibc::OLDEST);
    let mut retag = wheel("tags")?;
    let file = shell::read(
        retag.args(["--remove", "--platform-tag", &platform]).arg(only_entry(&packed)?),
    )?;
    let file = output_folder().join(file.trim_end());
    fs::rename(only_entry(&packed)?, &file)?;
    elsewhere(|folder| try_wheel(&file, folder))?;
    println!("{}", file.display());
    Ok(())
}

fn wheel(verb: &str) -> Result<Command> {
    let mut wheel = program("packaging", "wheel")?;
    wheel.arg(verb);
    Ok(wheel)
}

fn only_entry(folder: &Path) -> Result<PathBuf> {
    let entry = fs::read_dir(folder)?.next();
    Ok(entry.with_context(|| format!("{} is empty", folder.display()))??.path())
}

fn try_wheel(wheel: &Path, folder: &Path) -> Result<()> {
    shell::run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    let python = |arguments: &[&str]| {
        let mut python = Command::new(folder.join("bin/python"));
        python.args(arguments).current_dir(folder);
        python
    };
    let install = ["-m", "pip", "install", "--quiet", "--no-index", "--disable-pip-version-check"];
    shell::run(python(&install).arg(wheel))?;
    shell::run(&mut python(&["-c", "import vmscope._native"]))?;
    try_binary(&folder.join("bin/vmscope"), folder)
}
