//! The JSON report. Its keys are a contract: docs/json.md lists them.

mod costs;
mod diff;
mod instructions;
mod jit;
mod layout;
mod memory;
mod spans;
mod tuning;
mod waits;

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use vmscope_analysis::Position;
use vmscope_model::*;

pub use self::diff::write_diff;
pub use self::tuning::write_tuning;
use crate::Report;

const SCHEMA: u32 = 1;

pub fn write(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    let profile = report.profile;
    let top = report.top.unwrap_or(usize::MAX);
    let lines = report.own_lines();
    let document = Document {
        schema: SCHEMA,
        complete: profile.complete,
        command: &profile.run.command,
        labels: Object(profile.run.labels.clone()),
        mode: if profile.run.mode == Mode::Exact { "exact" } else { "sample" },
        clock: if profile.run.clock == Clock::Wall { "wall" } else { "cpu" },
        duration_ns: (profile.duration_ns > 0).then_some(profile.duration_ns),
        metrics: profile.metrics.values().map(MetricRow::of).collect(),
        warnings: warnings(&profile.warnings),
        findings: report
            .findings
            .iter()
            .take(top)
            .map(|row| FindingRow::of(profile, row))
            .collect(),
        costs: costs::Costs::of(report, top),
        spans: spans::rows(profile, &lines, report.top),
        waiting: waits::Waiting::of(profile, &lines, top),
        memory: memory::Memory::of(profile, &lines, report.top),
        jit: jit::Jit::of(profile, top),
        instructions: instructions::Executed::of(profile, top),
    };
    layout::write(out, &document)
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    complete: bool,
    command: &'a [String],
    labels: Object<String, String>,
    mode: &'static str,
    clock: &'static str,
    duration_ns: Option<u64>,
    metrics: Vec<MetricRow<'a>>,
    warnings: Vec<WarningRow<'a>>,
    findings: Vec<FindingRow<'a>>,
    #[serde(flatten)]
    costs: costs::Costs<'a>,
    spans: Vec<spans::Row<'a>>,
    #[serde(flatten)]
    waiting: waits::Waiting<'a>,
    #[serde(flatten)]
    memory: memory::Memory<'a>,
    #[serde(flatten)]
    jit: jit::Jit<'a>,
    #[serde(flatten)]
    instructions: instructions::Executed<'a>,
}

/// An object whose keys keep their order.
struct Object<K, V>(Vec<(K, V)>);

impl<K: Serialize, V: Serialize> Serialize for Object<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// A number that is written as an integer if it is one.
#[derive(Clone, Copy)]
struct Amount(f64);

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 as i64 {
            whole if whole as f64 == self.0 => serializer.serialize_i64(whole),
            _ => serializer.serialize_f64(self.0),
        }
    }
}

/// A line of the user's. All is null where there is none.
#[derive(Serialize)]
struct PlaceRow<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    function: Option<&'a str>,
}

impl<'a> PlaceRow<'a> {
    fn of(profile: &'a Profile, place: Option<SourcePlace>) -> Self {
        let Position { file, line } =
            place.map(|it| Position::of_source(profile, it)).unwrap_or_default();
        Self { file, line, function: place.map(|it| profile.functions[it.function].name.as_str()) }
    }
}

#[derive(Serialize)]
struct MetricRow<'a> {
    name: &'a str,
    unit: &'a str,
    method: &'static str,
}

impl<'a> MetricRow<'a> {
    fn of(Metric { name, unit, method }: &'a Metric) -> Self {
        Self { name, unit, method: method.name() }
    }
}

#[derive(Serialize)]
struct WarningRow<'a> {
    code: &'a str,
    message: &'a str,
}

fn warnings(warnings: &[Warning]) -> Vec<WarningRow<'_>> {
    warnings.iter().map(|Warning { code, message }| WarningRow { code, message }).collect()
}

#[derive(Serialize)]
struct FindingRow<'a> {
    rule: &'static str,
    title: &'a str,
    share: f64,
    file: Option<&'a str>,
    line: Option<u32>,
    evidence: &'a [String],
    advice: &'a str,
    related: Vec<RelatedRow<'a>>,
    traces: Vec<u32>,
    remedy: Option<RemedyRow<'a>>,
}

#[derive(Serialize)]
struct RemedyRow<'a> {
    settings: &'a [String],
}

#[derive(Serialize)]
struct RelatedRow<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    note: &'a str,
}

impl<'a> FindingRow<'a> {
    fn of(profile: &'a Profile, finding: &'a Finding) -> Self {
        let Position { file, line } = Position::of_finding(profile, finding);
        let related = finding.related.iter().map(|(place, note)| {
            let Position { file, line } = Position::of_source(profile, *place);
            RelatedRow { file, line, note }
        });
        Self {
            rule: finding.rule,
            title: &finding.title,
            share: finding.share,
            file,
            line,
            evidence: &finding.evidence,
            advice: &finding.advice,
            related: related.collect(),
            traces: finding.traces.iter().map(|trace| trace.0).collect(),
            remedy: (!finding.settings.is_empty())
                .then_some(RemedyRow { settings: &finding.settings }),
        }
    }
}
