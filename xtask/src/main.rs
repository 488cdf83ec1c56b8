//! Development tasks. Each module starts with the table that it works through.
#![forbid(unsafe_code)]

mod apt;
#[cfg(target_os = "linux")]
mod bench;
mod dist;
mod emulate;
mod generate;
mod install;
mod lint;
mod ports;
mod sdk;
mod shell;
mod test;

use std::process::ExitCode;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask TASK

    test [CARGO-TEST-ARG...]      install what is missing, then run every test
    install [NAME...]             install the VMs and tools that are missing
    lint [NAME...]                run every formatter's check, linter and type checker
    generate [--check] [NAME...]  write the generated files, or fail if they are stale
    bench [NAME...]               run the benchmarks
    stress [luajit|attach|beam]   take millions of samples of restless VMs, or attach a thousand times
    dist [NAME...]                build the packages into target/dist, and try them
    emulate [NAME...]             build for aarch64, and run the tests that need a VM in an emulated system
    emulate cargo ARG...          run Cargo for aarch64; what it runs, it runs there
    emulate run COMMAND...        run a command there
    musl [luajit|beam]            build for musl, and record VMs in a root folder without glibc
    macos                         build the command and its libraries for macOS
    revm                          test the revm example, which is slow to build";

fn run(arguments: &[&str]) -> Result<()> {
    let started_in = std::env::current_dir()?;
    std::env::set_current_dir(vmscope_testkit::repository())?;
    match arguments {
        ["test", arguments @ ..] => test::run(arguments),
        ["install", names @ ..] => install::run(names),
        ["lint", names @ ..] => lint::run(names),
        ["generate", "--check", names @ ..] => generate::check(names),
        ["generate", names @ ..] => generate::run(names),
        ["musl", names @ ..] => ports::on_musl::run(names),
        ["macos"] => ports::macos::build(),
        ["revm"] => sdk::test_revm(),
        #[cfg(target_os = "linux")]
        ["bench", names @ ..] => bench::run(names),
        #[cfg(target_os = "linux")]
        ["stress", names @ ..] => bench::stress(names),
        ["dist", names @ ..] => dist::run(names),
        ["emulate", "cargo", arguments @ ..] => shell::run(&mut emulate::cargo(arguments)?),
        ["emulate", "run", command @ ..] => emulate::in_guest(command, &started_in),
        ["emulate", names @ ..] => emulate::run(names),
        _ => bail!(USAGE),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
