//! A file per verb, each with `Args`, whose doc comment is its help, and `run`.

use std::ffi::OsStr;
use std::process::ExitCode;

use crate::error::{FAILED, FAILED_TO_RUN};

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

macro_rules! verbs {
    ($($verb:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Verb {
            $($verb(Box<$module::Args>),)*
        }

        impl Verb {
            pub fn run(self) -> anyhow::Result<ExitCode> {
                match self {
                    $(Self::$verb(args) => $module::run(*args),)*
                }
            }
        }
    };
}

// In the order of `--help`.
verbs! {
    Record => record,
    Report => report,
    View => view,
    Export => export,
    Diff => diff,
    Check => check,
    Tune => tune,
    Merge => merge,
    Push => push,
    Top => top,
    Heap => heap,
    Install => install,
    Completions => completions,
    Man => man,
}

/// The exit status for vmscope's own errors.
pub fn failure_status(verb: Option<&OsStr>) -> u8 {
    match verb.and_then(OsStr::to_str) {
        Some("record") => FAILED_TO_RUN,
        _ => FAILED,
    }
}
