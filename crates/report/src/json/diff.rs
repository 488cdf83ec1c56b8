//! The JSON of `diff`. Its keys are a contract: docs/json.md lists them.

use std::io::{self, Write};

use serde::Serialize;
use vmscope_analysis::{Change, Diff, Pair, Position};
use vmscope_model::Profile;

use super::jit::AbortRow;
use super::spans::Figures;
use super::{Amount, FindingRow, MetricRow, Object, SCHEMA, WarningRow, layout, warnings};

/// `files` are the names of the old and the new profile.
pub fn write_diff(
    out: &mut dyn Write,
    diff: &Diff<'_>,
    files: [&str; 2],
    top: Option<usize>,
) -> io::Result<()> {
    let top = top.unwrap_or(usize::MAX);
    let (old, new) = (diff.old.profile, diff.new.profile);
    let caveats = diff.caveats();
    let functions = diff.functions.iter().take(top).map(|function| {
        let (name, Position { file, line }) = diff.describe(function);
        let library = diff.function(function).library.as_deref();
        let (own, total) = (function.own.into(), function.total.into());
        FunctionRow { name, file, line, library, own, total }
    });
    let activities = (diff.activities.iter().take(top)).map(|(activity, change)| ActivityRow {
        activity: activity.as_str(),
        change: (*change).into(),
    });
    let opcodes = diff.opcodes.iter().flat_map(|changes| {
        changes.opcodes.iter().take(top).map(|(opcode, change)| OpcodeRow {
            opcode: opcode.as_str(),
            measure: changes.measure,
            change: (*change).into(),
        })
    });
    let findings =
        diff.findings.iter().take(top).map(|pair| {
            PairRow::of(*pair, |it| FindingRow::of(old, it), |it| FindingRow::of(new, it))
        });
    let abort = |row| AbortRow::of(&row);
    let document = Document {
        schema: SCHEMA,
        old: SideRow::of(old, files[0]),
        new: SideRow::of(new, files[1]),
        warnings: warnings(&caveats),
        metric: diff.metric().map(MetricRow::of),
        per: diff.per,
        total: diff.total.into(),
        totals: Object(
            diff.metrics.iter().map(|(it, change)| (&*it.name, (*change).into())).collect(),
        ),
        by_state: Object(
            diff.states.iter().map(|(it, change)| (it.name(), (*change).into())).collect(),
        ),
        findings: findings.collect(),
        functions: functions.collect(),
        activities: activities.collect(),
        aborts: diff.aborts.iter().take(top).map(|pair| PairRow::of(*pair, abort, abort)).collect(),
        opcodes: opcodes.collect(),
        spans: (diff.spans.iter().take(top))
            .map(|span| {
                let [old, new] = [&span.old, &span.new].map(|row| row.as_ref().map(Figures::of));
                SpanRow { name: span.name.as_str(), old, new }
            })
            .collect(),
        holders: (diff.holders.iter().take(top))
            .map(|(path, change)| HolderRow { path, change: (*change).into() })
            .collect(),
    };
    layout::write(out, &document)
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    old: SideRow<'a>,
    new: SideRow<'a>,
    warnings: Vec<WarningRow<'a>>,
    metric: Option<MetricRow<'a>>,
    per: Option<&'a str>,
    total: ChangeRow,
    totals: Object<&'a str, ChangeRow>,
    by_state: Object<&'static str, ChangeRow>,
    findings: Vec<PairRow<FindingRow<'a>>>,
    functions: Vec<FunctionRow<'a>>,
    activities: Vec<ActivityRow>,
    aborts: Vec<PairRow<AbortRow<'a>>>,
    opcodes: Vec<OpcodeRow<'a>>,
    spans: Vec<SpanRow>,
    holders: Vec<HolderRow<'a>>,
}

#[derive(Serialize)]
struct SpanRow {
    name: &'static str,
    old: Option<Figures>,
    new: Option<Figures>,
}

#[derive(Serialize)]
struct HolderRow<'a> {
    path: &'a str,
    #[serde(flatten)]
    change: ChangeRow,
}

#[derive(Serialize)]
struct SideRow<'a> {
    file: &'a str,
    complete: bool,
    warnings: Vec<WarningRow<'a>>,
}

impl<'a> SideRow<'a> {
    fn of(profile: &'a Profile, file: &'a str) -> Self {
        Self { file, complete: profile.complete, warnings: warnings(&profile.warnings) }
    }
}

#[derive(Serialize)]
struct ChangeRow {
    old: Amount,
    new: Amount,
    delta: Amount,
    noise: bool,
}

impl From<Change> for ChangeRow {
    fn from(change: Change) -> Self {
        let [old, new, delta] = [change.old.amount, change.new.amount, change.delta()].map(Amount);
        Self { old, new, delta, noise: change.is_noise() }
    }
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    library: Option<&'a str>,
    #[serde(rename = "self")]
    own: ChangeRow,
    total: ChangeRow,
}

#[derive(Serialize)]
struct ActivityRow {
    activity: &'static str,
    #[serde(flatten)]
    change: ChangeRow,
}

#[derive(Serialize)]
struct OpcodeRow<'a> {
    opcode: &'static str,
    measure: &'a str,
    #[serde(flatten)]
    change: ChangeRow,
}

#[derive(Serialize)]
struct PairRow<Row> {
    status: &'static str,
    old: Option<Row>,
    new: Option<Row>,
}

impl<Row> PairRow<Row> {
    fn of<T: Copy>(pair: Pair<T>, old: impl Fn(T) -> Row, new: impl Fn(T) -> Row) -> Self {
        Self { status: pair.status(), old: pair.before().map(old), new: pair.after().map(new) }
    }
}
