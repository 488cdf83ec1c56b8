//! A file per verb, each with `Args`, whose doc comment is its help, and `run`.

use std::ffi::OsStr;
use std::process::ExitCode;

use clap::{ArgMatches, Args, Command, FromArgMatches};

mod check;
mod completions;
mod diff;
mod export;
mod heap;
mod install;
mod man;
mod merge;
mod push;
mod record;
mod report;
mod top;
mod tune;
mod view;

struct Verb {
    name: &'static str,
    add_arguments: fn(Command) -> Command,
    run: fn(&ArgMatches) -> anyhow::Result<ExitCode>,
}

macro_rules! verbs {
    ($($module:ident),*) => {
        &[$(Verb {
            name: stringify!($module),
            add_arguments: $module::Args::augment_args,
            run: |matches| $module::run(FromArgMatches::from_arg_matches(matches)?),
        }),*]
    };
}

/// In the order of `--help`.
const VERBS: &[Verb] = verbs! {
    record, report, view, export, diff, check, tune, merge, push, top, heap, install, completions, man
};

fn named(name: Option<&OsStr>) -> Option<&'static Verb> {
    VERBS.iter().find(|verb| name == Some(verb.name.as_ref()))
}

/// The command line with only this verb, which is much quicker to build. If there is none, with all.
pub fn command(chosen: Option<&OsStr>) -> Command {
    let verbs = named(chosen).map_or(VERBS, std::slice::from_ref);
    Command::new("vmscope")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Shows where a program on a language VM spends its time, and what to change")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(verbs.iter().map(|verb| (verb.add_arguments)(Command::new(verb.name))))
}

pub fn run(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let (name, arguments) = matches.subcommand().expect("a verb is required");
    (named(Some(name.as_ref())).expect("it was parsed").run)(arguments)
}
