//! The outcomes of `check`, each as a line for an editor or a CI log.

use vmscope_analysis::{Compilation, Diff, Increase, Position, Verdict};
use vmscope_model::{Finding, Profile};

use super::diff::{old_to_new, per};
use super::{printable, units};

pub struct Outcome<'a> {
    pub passed: bool,
    position: Position<'a>,
    message: String,
}

impl<'a> Outcome<'a> {
    /// One for each finding above `bound`, a fraction; or one that passes.
    pub fn of_findings(profile: &'a Profile, findings: &[Finding], bound: f64) -> Vec<Self> {
        let limit = limit(bound);
        let failures = findings.iter().filter(|finding| finding.share > bound).map(|finding| {
            let Finding { title, rule, share, .. } = finding;
            let (share, stake) = (units::percent(*share), finding.stake());
            let message =
                format!("{title} ({share} of the {stake}; the limit is {limit}) [{rule}]");
            Self { passed: false, position: Position::of_finding(profile, finding), message }
        });
        let mut outcomes: Vec<_> = failures.collect();
        if outcomes.is_empty() {
            let message = format!("no finding is above {limit}");
            outcomes.push(Self { passed: true, position: Position::default(), message });
        }
        outcomes
    }

    pub fn of_compilation(profile: &Profile, compilation: &Compilation<'a>) -> Self {
        let Compilation { name, position, verdict, abort } = *compilation;
        let interpreted = |share| format!("{} of its time is interpreted", units::percent(share));
        let (passed, reason) = match verdict {
            Verdict::Compiled(Some(share)) => (true, interpreted(share)),
            Verdict::Compiled(None) => (true, "it has few samples, but is in a trace".into()),
            Verdict::Interpreted(share) => (false, interpreted(share)),
            Verdict::Blacklisted => (false, "it is blacklisted".into()),
            Verdict::InNoTrace => (false, "it is in no trace".into()),
        };
        let mut message =
            format!("{name} is {}compiled: {reason}", if passed { "" } else { "not " });
        if let Some(abort) = abort.filter(|_| !passed) {
            let place = Position::of_place(profile, abort.place);
            message += &format!("; compiling aborted at {place}: {}", abort.reason);
        }
        Self { passed, position, message }
    }

    /// A total that has grown is placed at the function that grew most.
    pub fn of_increase(diff: &Diff<'a>, increase: &Increase<'_>, bound: f64) -> Self {
        let Increase { measure, opcode, change, exceeds } = *increase;
        let metric = diff.metrics.iter().map(|(metric, _)| *metric).find(|it| it.name == measure);
        let unit = if measure == Increase::DURATION { "ns" } else { "" };
        let amounts = old_to_new(metric.map_or(unit, |metric| &metric.unit), change);
        let of = opcode.map(|opcode| format!(" of opcode {opcode}")).unwrap_or_default();
        let mut message =
            format!("{measure}{of}{}: {amounts}; the limit is +{}", per(diff), limit(bound));
        let mut position = Position::default();
        if exceeds && change.is_noise() {
            message += "; this may be sampling noise, so record for longer";
        }
        let grown = diff.functions.iter().max_by(|a, b| a.own.delta().total_cmp(&b.own.delta()));
        if let Some(function) =
            grown.filter(|it| exceeds && opcode.is_none() && it.own.delta() > 0.0)
            && metric == diff.metric()
        {
            let (name, place) = diff.describe(function);
            let path = diff.holders.iter().find(|(_, it)| it.delta() > 0.0).map(|it| &*it.0);
            message += &format!("; {} grew most", path.unwrap_or(name));
            position = place;
        }
        Self { passed: !exceeds, position, message }
    }

    /// A failure is `file:line: message`. One that has no place is put at the `recording`.
    pub fn line(&self, recording: &str) -> String {
        let Self { passed, position, message } = self;
        let (file, line) = (position.file.unwrap_or(recording), position.line.unwrap_or(1).max(1));
        printable(&match passed {
            true => format!("ok: {message}"),
            false => format!("{file}:{line}: {message}"),
        })
    }
}

fn limit(bound: f64) -> String {
    format!("{}%", units::in_unit("", (bound * 1e8).round() / 1e6))
}
