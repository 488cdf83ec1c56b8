//! Running commands, and working through tables.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::install;

pub fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    forget_package(command.args(arguments));
    command
}

/// `cargo run` sets these variables for xtask. Build scripts that watch them would run again.
pub fn forget_package(command: &mut Command) {
    for (key, _) in std::env::vars_os() {
        if key
            .to_str()
            .is_some_and(|k| k.starts_with("CARGO_PKG_") || k.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(key);
        }
    }
}

/// A program of one of testkit's tools, which is installed first if it is missing.
pub fn program(tool: &str, program: &str) -> Result<Command> {
    install::run(&[tool])?;
    Ok(vmscope_testkit::tool(tool).command(program))
}

/// The main file of one of testkit's tools, which is installed first if it is missing.
pub fn installed(tool: &str) -> Result<PathBuf> {
    install::run(&[tool])?;
    Ok(vmscope_testkit::tool(tool).path())
}

/// Runs a script of an npm project, whose folder has the name of its tool.
pub fn npm_script(project: &str, script: &str) -> Result<()> {
    install::run(&["node", "npm", project])?;
    run(vmscope_testkit::command("npm").args(["run", "--silent", script]).current_dir(project))
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", words(command)))?;
    ensure!(status.success(), "{} failed: {status}", words(command));
    Ok(())
}

/// What a command prints on standard output.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {}", words(command)))?;
    ensure!(output.status.success(), "{} failed: {}", words(command), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The start of a command line, for messages.
pub fn words(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args()).take(8);
    format!("`{}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}

/// The files that match these git pathspecs and are not ignored.
pub fn files(pathspecs: &[&str]) -> Result<Vec<String>> {
    let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"];
    let listed = read(Command::new("git").args(list).args(pathspecs))?;
    let present = listed.split_terminator('\0').filter(|file| Path::new(file).exists());
    Ok(present.map(String::from).collect())
}

/// Does `work` for the rows that are named, or for all, and goes on past those that fail.
pub fn each<Row>(
    table: &[(&str, Row)],
    names: &[&str],
    mut work: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    let known: Vec<&str> = table.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
        bail!("{unknown} is not one of: {}", known.join(", "));
    }
    let mut failed = Vec::new();
    for (name, row) in table.iter().filter(|(name, _)| names.is_empty() || names.contains(name)) {
        eprintln!("xtask: {name}");
        let started = Instant::now();
        match work(row) {
            Ok(()) => eprintln!("xtask: {name} took {:.1?}", started.elapsed()),
            Err(error) => {
                eprintln!("xtask: {name}: {error:#}");
                failed.push(*name);
            }
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

/// A row of a table that has nothing but its work.
pub type Step = fn() -> Result<()>;

pub fn target_folder() -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    vmscope_testkit::repository().join(target)
}

/// A folder in `target/`, without what an earlier run left there.
pub fn empty_folder(name: &str) -> Result<PathBuf> {
    let folder = target_folder().join(name);
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}
