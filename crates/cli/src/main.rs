//! The `vmscope` command.
#![forbid(unsafe_code)]
#![cfg_attr(not(can_record), allow(dead_code, unused_variables))]

mod bundle;
mod duration;
mod error;
#[cfg(can_record)]
mod live;
mod options;
mod reading;
#[cfg(can_record)]
mod recorder;
mod runtimes;
#[cfg(can_record)]
mod session;
mod target;
#[cfg(can_record)]
mod tuning;
mod verbs;

use std::process::ExitCode;

use clap::Parser;

/// Shows where a program on a language VM spends its time, and what to change.
#[derive(Parser)]
#[command(name = "vmscope", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    verb: verbs::Verb,
}

fn main() -> ExitCode {
    #[cfg(can_record)]
    if std::env::args_os().nth(1).is_some_and(|verb| verb == session::outside::VERB) {
        return session::outside::serve(&Vec::from_iter(std::env::args().skip(2)));
    }
    let failure = verbs::failure_status(std::env::args_os().nth(1).as_deref());
    match Cli::try_parse() {
        Ok(cli) => cli.verb.run().unwrap_or_else(|error| error::report(&error, failure)),
        Err(usage) => {
            let _ = usage.print();
            ExitCode::from(if usage.use_stderr() { failure } else { 0 })
        }
    }
}
