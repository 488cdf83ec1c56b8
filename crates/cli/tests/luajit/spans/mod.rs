//! `--wall` and `--capture`: requests, calls, suspended coroutines, and time in the run queue.

mod calls;
mod requests;
mod waits;

use vmscope_model::*;

/// The times of all spans of a name.
fn timing(profile: &Profile, name: &str) -> Timing {
    let mut all = Timing::default();
    let tallies = profile.span_tallies.iter().filter(|tally| tally.name == name);
    tallies.for_each(|tally| all.merge(&tally.timing));
    all
}

fn is_in(sample: &Sample, span: &str) -> bool {
    sample.context.span.is_some_and(|path| path.has(span.into()))
}
