//! What `vmscope tune` found. docs/json.md lists the keys.

use std::io::{self, Write};

use serde::Serialize;
use vmscope_analysis::trials::{Dropped, Gain, Trial, Tuning, Usage};

use super::{SCHEMA, layout};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    complete: bool,
    status: u8,
    trials: Vec<TrialRow<'a>>,
    dropped: Vec<DroppedRow<'a>>,
    best: Option<Best<'a>>,
}

#[derive(Serialize)]
struct TrialRow<'a> {
    settings: &'a [String],
    speedup: f64,
    low: f64,
    high: f64,
    runs: usize,
    fresh: bool,
    #[serde(flatten)]
    own: UsageRow,
    plain: UsageRow,
}

#[derive(Serialize)]
struct UsageRow {
    wall_ns: u64,
    cpu_ns: u64,
    peak_bytes: u64,
}

#[derive(Serialize)]
struct DroppedRow<'a> {
    settings: &'a [String],
    reason: &'static str,
    status: Option<u8>,
}

#[derive(Serialize)]
struct Best<'a> {
    #[serde(flatten)]
    trial: TrialRow<'a>,
    apply: &'a str,
    place: &'a str,
}

fn trial_row(trial: &Trial<Vec<String>>) -> Option<TrialRow<'_>> {
    let Gain { speedup, low, high } = trial.gain()?;
    let [plain, own] = trial.usage().map(|Usage { wall_ns, cpu_ns, peak_bytes }| UsageRow {
        wall_ns: wall_ns as u64,
        cpu_ns: cpu_ns as u64,
        peak_bytes: peak_bytes as u64,
    });
    let (settings, runs, fresh) = (&*trial.candidate, trial.rounds.len(), trial.is_final);
    Some(TrialRow { settings, speedup, low, high, runs, fresh, own, plain })
}

fn dropped_row(trial: &Trial<Vec<String>>) -> Option<DroppedRow<'_>> {
    let (reason, status) = match trial.dropped? {
        Dropped::Status(status) => ("status", Some(status)),
        Dropped::TooSlow(_) => ("too-slow", None),
    };
    Some(DroppedRow { settings: &trial.candidate, reason, status })
}

pub fn write_tuning(out: &mut dyn Write, tuning: &Tuning) -> io::Result<()> {
    let Tuning { search, status, keep } = tuning;
    let best = search.best.and_then(|at| trial_row(&search.trials[at])).zip(keep.as_ref());
    let document = Document {
        schema: SCHEMA,
        complete: search.is_complete,
        status: *status,
        trials: search.trials.iter().filter_map(trial_row).collect(),
        dropped: search.trials.iter().filter_map(dropped_row).collect(),
        best: best.map(|(trial, (apply, place))| Best { trial, apply, place }),
    };
    layout::write(out, &document)
}
