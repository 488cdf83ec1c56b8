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

fn main() -> ExitCode {
    let verb = std::env::args_os().nth(1);
    #[cfg(can_record)]
    if verb.as_ref().is_some_and(|verb| verb == session::outside::VERB) {
        return session::outside::serve(&Vec::from_iter(std::env::args().skip(2)));
    }
    // The exit status for vmscope's own errors.
    let is_record = verb.as_ref().is_some_and(|verb| verb == "record");
    let failure = if is_record { error::FAILED_TO_RUN } else { error::FAILED };
    match verbs::command(verb.as_deref()).try_get_matches() {
        Ok(matches) => verbs::run(&matches).unwrap_or_else(|error| error::report(&error, failure)),
        Err(usage) => {
            let _ = usage.print();
            ExitCode::from(if usage.use_stderr() { failure } else { 0 })
        }
    }
}
