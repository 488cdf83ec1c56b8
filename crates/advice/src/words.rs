//! Phrases that several rules use.

use vmscope_analysis::{Tally, units};
use vmscope_model::{Size, State};

use super::survey::{SLIGHT, Stake, Survey};

/// `1 trace`, `2 traces`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: &[String]) -> String {
    match items {
        [before @ .., last] if !before.is_empty() => format!("{} and {last}", before.join(", ")),
        _ => items.concat(),
    }
}

/// `4,096 to 8,191`.
pub fn range(size: Size) -> String {
    let least = size.least();
    format!("{} to {}", units::count(least), units::count((2 * least).max(1) - 1))
}

impl Survey<'_> {
    pub fn percent(&self, time: Tally) -> String {
        match 100.0 * self.share(time) {
            percent if percent > 0.0 && percent < 1.0 => "under 1%".into(),
            percent => format!("{percent:.0}%"),
        }
    }

    /// What a stake is made of, as a sentence.
    pub fn breakdown(&self, stake: &Stake<'_>) -> String {
        let states = [
            (State::Interpreted, "in the interpreter"),
            (State::Compiled, "in compiled code"),
            (State::Native, "in built-ins and C functions"),
            (State::Gc, "in the garbage collector"),
            (State::Waiting, "waiting"),
        ];
        let parts = states.map(|(state, words)| (stake.time_in(state), words));
        let parts = parts.iter().filter(|(time, _)| self.share(*time) >= SLIGHT);
        let parts: Vec<_> =
            parts.map(|(time, words)| format!("{} {words}", self.percent(*time))).collect();
        format!("Of the run's time, this takes {}.", listed(&parts))
    }
}
