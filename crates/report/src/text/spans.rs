//! Requests, frames and captured calls: how long they take, and why some take longer.

use vmscope_analysis::{Cause, Doing, OwnLines, Slow, SpanRow, Tally, Waits, spans};
use vmscope_model::{Clock, Order, Profile, SourcePlace};

use super::page::{BOLD, Column, PLAIN, Page, Table, shortened};
use super::{places, units};
use crate::Report;

/// Of a span's time. The largest part is named whatever its size.
const NOTABLE_PART: f64 = 0.15;
const MOST_PARTS: usize = 3;
/// Unless the user asks for more rows, or fewer.
const SLOW_NAMES: usize = 3;

/// The `most` names that take the most time in all, slowest first.
pub fn slowest(profile: &Profile, most: usize) -> (Vec<SpanRow<'_>>, usize) {
    let mut rows = spans(profile);
    let all = rows.len();
    rows.truncate(most);
    rows.order_by(|a, b| b.mean_ns().total_cmp(&a.mean_ns()));
    (rows, all)
}

pub fn write<'a>(page: &mut Page, report: &Report<'a>, lines: &OwnLines<'a>) {
    let profile = report.profile;
    let (rows, all) = slowest(profile, report.rows());
    if rows.is_empty() {
        return;
    }
    let note = "slowest first; CPU and waiting are those of the mean";
    page.list_heading("Spans", rows.len(), all, note);
    let figures = ["mean", "p50", "p99", "max", "count", "CPU", "waiting"].map(Column::figure);
    let mut table = Table::new(&[], [Column::text("span")].into_iter().chain(figures));
    let knows_waiting =
        profile.run.clock == Clock::Wall || rows.iter().any(|it| !it.waited().is_empty());
    for row in &rows {
        let times =
            [row.mean_ns(), row.percentile_ns(50.0), row.percentile_ns(99.0), row.timing.max_ns];
        let waited = if knows_waiting { each(row, row.waited()) } else { String::new() };
        let others = [units::count(row.count()), each(row, row.cpu()), waited];
        table.row([row.name.to_string()].into_iter().chain(times.map(units::time)).chain(others));
        parts(profile, row, lines).into_iter().for_each(|part| table.note(format!("  {part}")));
    }
    page.table(table);

    let slow = with_slow_ones(&rows, lines);
    if !slow.is_empty() {
        page.heading("Slow spans", "what they did that the others of their name did not");
    }
    for (position, (row, slow)) in slow.iter().take(report.top.unwrap_or(SLOW_NAMES)).enumerate() {
        if position > 0 {
            page.blank_line();
        }
        write_slow(page, profile, row, slow);
    }
}

fn each(row: &SpanRow<'_>, tally: Tally) -> String {
    units::time((tally.amount / row.count() as f64).round())
}

/// Such as `waits 21.0 ms on receive at app.lua:12 in users`, largest first.
pub fn parts<'a>(profile: &Profile, row: &SpanRow<'a>, lines: &OwnLines<'a>) -> Vec<String> {
    let waits = Waits::new(lines).among(row.samples.iter().copied()).into_iter().take(MOST_PARTS);
    let waits = waits.map(|wait| {
        let words = format!(" on {}{}", shortened(wait.on, 60), places::at(profile, wait.place));
        (wait.tally, "waits", words)
    });
    let running = row.running_lines(lines).into_iter().take(MOST_PARTS);
    let running = running.map(|(place, tally)| (tally, "runs", places::at(profile, Some(place))));
    let runnable = (row.runnable(), "waits", " for a CPU".to_owned());
    let mut parts: Vec<_> = waits.chain(running).chain([runnable]).collect();
    parts.order_by(|a, b| b.0.amount.total_cmp(&a.0.amount));
    let least = (NOTABLE_PART * row.timing.total_ns).min(parts[0].0.amount);
    parts.retain(|(tally, ..)| tally.amount >= least && tally.amount > 0.0);
    let words = |(tally, verb, rest)| format!("{verb} {}{rest}", each(row, tally));
    parts.into_iter().take(MOST_PARTS).map(words).collect()
}

/// The names whose slow spans have a cause. Those that lost most to it come first.
pub fn with_slow_ones<'r, 'a>(
    rows: &'r [SpanRow<'a>],
    lines: &OwnLines<'a>,
) -> Vec<(&'r SpanRow<'a>, Slow<'a>)> {
    let mut slow: Vec<_> =
        rows.iter().filter_map(|row| Some((row, Slow::of(row, lines)?))).collect();
    slow.retain(|(_, slow)| !slow.causes.is_empty());
    let lost = |slow: &Slow<'_>| slow.main_cause().map_or(0.0, Cause::explained_ns);
    slow.order_by(|a, b| lost(&b.1).total_cmp(&lost(&a.1)));
    slow
}

fn write_slow(page: &mut Page, profile: &Profile, row: &SpanRow<'_>, slow: &Slow<'_>) {
    let [above, median] = [slow.above_ns, row.percentile_ns(50.0)].map(units::time);
    let [longest, start] =
        [row.kept[0].total_ns, row.kept[0].at_ns].map(|ns| units::time(ns as f64));
    let kept = units::counted(slow.count as u64, "kept span");
    let facts = format!(
        ": {kept} took over {above}; the median is {median}, the slowest {longest} at {start}"
    );
    page.line(&[(PLAIN, "  "), (BOLD, &shortened(&row.name, 80)), (PLAIN, &facts)]);
    let mut table = Table::new(&["spans", "each", "others"], [Column::text("")]);
    for cause in &slow.causes {
        let [mean, others] = [cause.mean_ns, cause.others_mean_ns.round()].map(units::time);
        table.row([units::count(cause.spans as u64), mean, others, doing(profile, cause)]);
        if let Some(text) = cause.place.and_then(|it| places::quoted(profile, it)) {
            table.note(text);
        }
        if let Some((place, share)) = cause.hottest {
            let path = path(profile, [place].iter().chain(&cause.through));
            table.note(format!("{} of it at {path}", units::whole_percent(share)));
        }
        if !cause.callers.is_empty() {
            table.note(format!("called from {}", path(profile, cause.callers.iter())));
        }
    }
    page.table(table);
}

fn path<'p>(profile: &Profile, places: impl Iterator<Item = &'p SourcePlace>) -> String {
    Vec::from_iter(places.map(|place| places::words(profile, *place))).join(" < ")
}

pub fn doing(profile: &Profile, cause: &Cause<'_>) -> String {
    doing_words(profile, cause) + &places::at(profile, cause.place)
}

/// Without the place.
pub fn doing_words(profile: &Profile, cause: &Cause<'_>) -> String {
    match cause.doing {
        Doing::Running if cause.place.is_none() => "running outside your code".into(),
        Doing::Running => "running".into(),
        Doing::Spread => "running, spread over many lines".into(),
        Doing::Collecting => "collecting garbage".into(),
        Doing::Waiting(on) => format!("waiting on {}", shortened(on, 60)),
        Doing::Runnable => "ready to run, but not on a CPU".into(),
        Doing::Unsampled if profile.run.clock == Clock::Cpu => {
            "in no sample: probably off the CPU, which --wall shows".into()
        }
        Doing::Unsampled => "in no sample".into(),
    }
}
