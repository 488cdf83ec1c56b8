//! Reports for a terminal. No control character of the users' text reaches it.

mod activities;
mod callers;
mod costs;
mod diff;
mod findings;
mod gates;
mod instructions;
mod jit;
mod memory;
mod overview;
mod page;
mod places;
mod pointers;
mod spans;
mod sparkline;
mod summary;
mod threads;
mod tuning;
mod waits;

pub use vmscope_analysis::units;
use vmscope_analysis::{Hot, Tally};
use vmscope_model::{Metric, Process, Profile};

pub use self::activities::activity_parts;
pub use self::diff::diff;
pub use self::gates::Outcome;
pub(crate) use self::jit::counts as jit_counts;
pub use self::overview::runtime;
use self::page::Page;
pub(crate) use self::page::is_unprintable;
pub use self::page::{BOLD, DIM, PLAIN, printable, shortened};
pub(crate) use self::spans::doing_words;
pub use self::summary::summary;
pub use self::tuning::tuning;
use crate::Report;

/// The rows of a list, unless the user asks for more or fewer.
const DEFAULT_ROWS: usize = 10;

pub fn report(report: &Report<'_>, colour: bool) -> String {
    let mut page = Page::new(colour);
    let scale = Scale::of(report);
    overview::write(&mut page, report, scale);
    findings::write(&mut page, report);
    let lines = report.own_lines();
    if !report.is_level() {
        spans::write(&mut page, report, &lines);
        waits::write(&mut page, report, &lines);
    }
    memory::write(&mut page, report, &lines);
    if let Some(scale) = scale.filter(|_| !report.is_census()) {
        costs::write(&mut page, report, scale);
    }
    threads::write(&mut page, report, scale);
    if !report.is_level() {
        instructions::write(&mut page, report);
        jit::write(&mut page, report, scale);
    }
    page.blank_line();
    let hint = "--top N shows more rows. `vmscope view` shows everything, beside the source.";
    page.paragraph((PLAIN, ""), DIM, hint);
    page.finish()
}

impl Report<'_> {
    fn rows(&self) -> usize {
        self.top.unwrap_or(DEFAULT_ROWS)
    }
}

/// Empty where there is only one process.
fn pid(profile: &Profile, process: &Process) -> String {
    process
        .pid
        .filter(|_| profile.processes.len() > 1)
        .map(|pid| pid.to_string())
        .unwrap_or_default()
}

/// The metric that rows are ranked by, and the whole that their shares are of.
#[derive(Clone, Copy)]
struct Scale<'a> {
    metric: &'a Metric,
    whole: Tally,
}

impl<'a> Scale<'a> {
    /// `None` if nothing was measured.
    fn of(report: &Report<'a>) -> Option<Self> {
        let scale = Self::new(report.profile, report.metric?);
        (scale.whole.amount > 0.0).then_some(scale)
    }

    fn new(profile: &'a Profile, metric: vmscope_model::MetricId) -> Self {
        Self { metric: &profile.metrics[metric], whole: Hot::new(profile, metric).total() }
    }

    fn amount(self, tally: Tally) -> String {
        units::amount(self.metric, tally.amount)
    }

    fn share(self, tally: Tally) -> String {
        units::percent(tally.share_of(self.whole))
    }

    /// `time, sampled`
    fn label(self) -> String {
        format!("{}, {}", self.metric.name, self.metric.method.name())
    }
}
