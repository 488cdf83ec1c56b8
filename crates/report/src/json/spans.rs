use serde::Serialize;
use vmscope_analysis::{Cause, Doing, OwnLines, Slow, SpanRow, spans};
use vmscope_model::Profile;

use super::{Amount, PlaceRow};

/// Unless the user asks for more, or fewer.
const SLOWEST: usize = 10;

#[derive(Serialize)]
pub struct Row<'a> {
    name: &'static str,
    #[serde(flatten)]
    figures: Figures,
    cpu_ns: Amount,
    waited_ns: Amount,
    slowest: Vec<KeptRow>,
    slow_causes: Vec<CauseRow<'a>>,
}

#[derive(Serialize)]
pub struct Figures {
    count: u64,
    total_ns: Amount,
    p50_ns: Amount,
    p99_ns: Amount,
    max_ns: Amount,
}

impl Figures {
    pub fn of(row: &SpanRow<'_>) -> Self {
        let [total_ns, p50_ns, p99_ns, max_ns] = [
            row.timing.total_ns,
            row.percentile_ns(50.0),
            row.percentile_ns(99.0),
            row.timing.max_ns,
        ]
        .map(Amount);
        Self { count: row.count(), total_ns, p50_ns, p99_ns, max_ns }
    }
}

#[derive(Serialize)]
struct KeptRow {
    at_ns: u64,
    total_ns: u64,
}

#[derive(Serialize)]
struct CauseRow<'a> {
    doing: &'static str,
    on: Option<&'a str>,
    #[serde(flatten)]
    place: PlaceRow<'a>,
    spans: usize,
    mean_ns: Amount,
    others_mean_ns: Amount,
}

pub fn rows<'a>(profile: &'a Profile, lines: &OwnLines<'a>, top: Option<usize>) -> Vec<Row<'a>> {
    let row = |row: SpanRow<'a>| Row {
        name: row.name.as_str(),
        figures: Figures::of(&row),
        cpu_ns: Amount(row.cpu().amount),
        waited_ns: Amount(row.waited().amount),
        slowest: (row.kept.iter().take(top.unwrap_or(SLOWEST)))
            .map(|span| KeptRow { at_ns: span.at_ns, total_ns: span.total_ns })
            .collect(),
        slow_causes: (Slow::of(&row, lines).into_iter().flat_map(|slow| slow.causes))
            .map(|cause| cause_row(profile, cause))
            .collect(),
    };
    spans(profile).into_iter().take(top.unwrap_or(usize::MAX)).map(row).collect()
}

fn cause_row<'a>(profile: &'a Profile, cause: Cause<'a>) -> CauseRow<'a> {
    let (doing, on) = match cause.doing {
        Doing::Running | Doing::Spread => ("running", None),
        Doing::Collecting => ("gc", None),
        Doing::Waiting(on) => ("waiting", Some(on)),
        Doing::Runnable => ("runnable", None),
        Doing::Unsampled => ("unsampled", None),
    };
    let [mean_ns, others_mean_ns] =
        [cause.mean_ns, cause.others_mean_ns].map(|it| Amount(it.round()));
    CauseRow {
        doing,
        on,
        place: PlaceRow::of(profile, cause.place),
        spans: cause.spans,
        mean_ns,
        others_mean_ns,
    }
}
