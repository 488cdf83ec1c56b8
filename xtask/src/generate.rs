//! Files that are committed although a program writes them, so that installing needs only Rust.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{self, Step, files};

/// The git pathspecs of a generator's files, and the step that writes them in place.
type Generator = (&'static [&'static str], Step);

#[rustfmt::skip]
const GENERATORS: &[(&str, Generator)] = &[
    ("c-header", (&["crates/sdk-c/include"], crate::sdk::write_header)),
    ("beam", (&["runtimes/beam/apps/compiled/*"], compile_erlang)),
    ("recording", (&["crates/recording/src/stored.rs"], compile_schema)),
    ("viewer", (&["crates/report/src/html/generated/*"], || shell::npm_script("viewer", "build"))),
];

/// For its package alone, Cargo would choose other features than for the tests, and build anew.
fn compile_schema() -> Result<()> {
    shell::run(&mut shell::cargo(&["build", "--quiet", "--workspace", "--example=generate"]))?;
    shell::run(&mut Command::new(shell::target_folder().join("debug/examples/generate")))
}

/// The releases are those that `start.script` lists.
fn compile_erlang() -> Result<()> {
    ["otp25", "otp28"].into_iter().try_for_each(|release| {
        shell::run(shell::program(release, "escript")?.arg("runtimes/beam/apps/compile.escript"))
    })
}

pub fn run(names: &[&str]) -> Result<()> {
    shell::each(GENERATORS, names, |(_, write)| write())
}

fn contents(pathspecs: &[&str]) -> Result<BTreeMap<String, Vec<u8>>> {
    files(pathspecs)?.into_iter().map(|file| Ok((file.clone(), fs::read(file)?))).collect()
}

/// Leaves the files as it found them.
pub fn check(names: &[&str]) -> Result<()> {
    shell::each(GENERATORS, names, |(pathspecs, write)| {
        let before = contents(pathspecs)?;
        let written = write();
        let after = contents(pathspecs)?;
        let mut stale = Vec::new();
        for file in after.keys().filter(|file| !before.contains_key(*file)) {
            fs::remove_file(file)?;
            stale.push(file.as_str());
        }
        for (file, bytes) in before.iter().filter(|(file, bytes)| after.get(*file) != Some(bytes)) {
            fs::write(file, bytes)?;
            stale.push(file);
        }
        written?;
        ensure!(stale.is_empty(), "run cargo xtask generate; stale: {}", stale.join(", "));
        Ok(())
    })
}
