//! The lines of the closing summary that are about spans, waits and memory.

use vmscope_analysis::*;
use vmscope_model::{Gauge, Metric, Order, Profile};

use super::page::shortened;
use super::{memory, overview, places, spans, units, waits};
use crate::Report;

/// The slowest span is sought among the names that take the most time.
const SPAN_NAMES: usize = 10;
/// Of the metric `time`.
const NOTABLE_WAIT: f64 = 0.05;
const MOST_HOLDERS: usize = 3;
const NOTABLE_HOLDER: f64 = 0.01;

/// Labels and texts, the most telling first.
pub fn all(report: &Report<'_>) -> Vec<(&'static str, String)> {
    let profile = report.profile;
    if report.is_census() {
        return census(report);
    }
    let lines = report.own_lines();
    let (rows, _) = spans::slowest(profile, SPAN_NAMES);
    let pointers = [
        ("runnable", throttling(profile).first().map(|sentence| sentence.to_string())),
        ("slow", slow(profile, &rows, &lines)),
        ("span", rows.first().map(|row| span(profile, row, &lines))),
        ("wait", wait(profile, &lines)),
        ("memory", heap(profile, &lines)),
    ];
    pointers.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}

fn span<'a>(profile: &Profile, row: &SpanRow<'a>, lines: &OwnLines<'a>) -> String {
    let [mean, p99] = [row.mean_ns(), row.percentile_ns(99.0)].map(units::time);
    let part = spans::parts(profile, row, lines).first().map(|it| format!("; {it}"));
    let (name, count) = (shortened(&row.name, 60), units::count(row.count()));
    format!("{name}: {count} × {mean}, p99 {p99}{}", part.unwrap_or_default())
}

fn slow<'a>(profile: &Profile, rows: &[SpanRow<'a>], lines: &OwnLines<'a>) -> Option<String> {
    let (row, slow) = spans::with_slow_ones(rows, lines).into_iter().next()?;
    let cause = slow.main_cause()?;
    let (name, count) = (shortened(&row.name, 60), units::counted(cause.spans as u64, "span"));
    let inner = cause.through.last().map(|it| format!(" > {}", places::function(profile, *it)));
    let (time, doing) = (units::time(cause.mean_ns), spans::doing(profile, cause));
    Some(format!("{name}: {count} spent {time} {doing}{}", inner.unwrap_or_default()))
}

fn wait(profile: &Profile, lines: &OwnLines<'_>) -> Option<String> {
    let waits = Waits::new(lines);
    let least_ns = NOTABLE_WAIT * Hot::time(profile).total().amount;
    let wait = *waits.all().first().filter(|wait| wait.tally.amount >= least_ns)?;
    let states = waits.servers().get(wait.on).map(waits::server_states).unwrap_or_default();
    let state = states.first().map(|state| format!(" (itself {state})")).unwrap_or_default();
    let (time, on) = (units::time(wait.tally.amount), shortened(wait.on, 60));
    Some(format!("{time} on {on}{state}{}", places::at(profile, wait.place)))
}

fn heap(profile: &Profile, lines: &OwnLines<'_>) -> Option<String> {
    let live = profile.metric(Metric::LIVE)?;
    let mut parts = vec![format!("{} live", units::bytes(Hot::new(profile, live).total().amount))];
    let heap: f64 = Series::all(profile, Gauge::HEAP).iter().map(|it| it.last() as f64).sum();
    parts.extend((heap > 0.0).then(|| format!(" in a heap of {}", units::bytes(heap))));
    parts.extend(growth(lines, live).first().map(|row| {
        format!("; {} grew by {}", memory::holder(profile, row.holder), units::bytes(row.bytes()))
    }));
    Some(parts.concat())
}

fn census(report: &Report<'_>) -> Vec<(&'static str, String)> {
    let (profile, whole) = (report.profile, report.hot().total());
    let tree =
        report.metric.map(|it| holder_tree(profile, it, 2 * MOST_HOLDERS)).unwrap_or_default();
    let holds_none = |at: &usize| tree.get(at + 1).is_none_or(|next| next.depth <= tree[*at].depth);
    let mut ends: Vec<_> = (0..tree.len()).filter(holds_none).map(|at| &tree[at]).collect();
    ends.retain(|row| row.tally.share_of(whole) >= NOTABLE_HOLDER);
    ends.order_by(|a, b| b.tally.amount.total_cmp(&a.tally.amount));
    let holders = ends.into_iter().take(MOST_HOLDERS).map(|HolderRow { stack, tally, .. }| {
        let (share, size) =
            (units::whole_percent(tally.share_of(whole)), units::bytes(tally.amount));
        ("holds", format!("{share:>3}  {size}  {}", shortened(&holder_path(profile, *stack), 160)))
    });
    let mut facts = overview::census_facts(profile);
    facts.retain(|fact| fact.starts_with("paused") || fact.starts_with("resident"));
    holders.chain(facts.into_iter().map(|fact| ("census", fact))).collect()
}
