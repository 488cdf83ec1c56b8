//! The size of the heap over time, who holds it, and what grew.

use vmscope_analysis::*;
use vmscope_model::{Gauge, MetricId, Profile};

use super::page::{Column, Page, Table};
use super::sparkline::sparkline;
use super::{Scale, costs, pid, places, units};
use crate::Report;

/// A tree needs more rows than a list does.
const HOLDERS: usize = 25;
/// Unless the user asks for more rows, or fewer.
const GROWING: usize = 5;
/// Smaller shares are shown only if the user asks for a number of rows.
const LEAST_GROWTH: f64 = 0.01;
const LEAST_HELD: f64 = 0.001;

pub fn write(page: &mut Page, report: &Report<'_>, lines: &OwnLines<'_>) {
    let profile = report.profile;
    write_sizes(page, report);
    for metric in levels(profile) {
        write_growth(page, report, &growth(lines, metric), metric);
        let level = Report { metric: Some(metric), ..*report };
        match Scale::of(&level) {
            Some(scale) if level.is_census() => write_holders(page, report, metric, scale),
            Some(scale) if report.metric != level.metric => {
                costs::write_lines(page, &level, scale, "Lines whose memory stays", false);
            }
            _ => {}
        }
    }
}

fn write_sizes(page: &mut Page, report: &Report<'_>) {
    let profile = report.profile;
    let mut heaps = Series::all(profile, Gauge::HEAP);
    heaps.retain(|series| series.points.len() > 1);
    if heaps.is_empty() {
        return;
    }
    let note = "the VM's own figure for its heap, garbage included";
    page.list_heading("Memory", report.rows(), heaps.len(), note);
    let mut table = Table::new(&["first", "most", "last", "pid"], [Column::text("over the run")]);
    for series in heaps.iter().take(report.rows()) {
        let sizes =
            [series.first(), series.peak(), series.last()].map(|it| units::bytes(it as f64));
        let pid = pid(profile, &profile.processes[series.process]);
        table.row(sizes.into_iter().chain([pid, over_time(&series.points)]));
    }
    page.table(table);
}

fn over_time(points: &[(u64, u64)]) -> String {
    sparkline(points, points[0].0, points[points.len() - 1].0)
}

pub fn holder(profile: &Profile, holder: Holder) -> String {
    match holder {
        Holder::Line(place) => places::words(profile, place),
        Holder::Path(stack) => holder_path(profile, stack),
        Holder::Unknown => "(outside your code)".into(),
    }
}

fn write_growth(page: &mut Page, report: &Report<'_>, rows: &[Growth], metric: MetricId) {
    if rows.is_empty() {
        return;
    }
    let (profile, most) = (report.profile, report.top.unwrap_or(GROWING));
    let label = Scale::new(profile, metric).label();
    let whole: f64 = rows.iter().map(Growth::bytes).sum();
    let is_shown = |row: &&Growth| {
        row.is_steady || report.top.is_some() || row.bytes() >= LEAST_GROWTH * whole
    };
    let shown: Vec<_> = rows.iter().filter(is_shown).take(most).collect();
    let note = format!("{label}; from the first reading to the last");
    page.list_heading("What grew", shown.len(), rows.len(), &note);
    let mut table = Table::new(&["by", "to"], ["", "", ""].map(Column::text));
    for row in shown {
        let [by, to] = [row.bytes(), row.last.amount].map(units::bytes);
        let trend = if row.is_steady { "keeps rising" } else { "" };
        table.row([by, to, over_time(&row.points), trend.into(), holder(profile, row.holder)]);
    }
    page.table(table);
}

fn write_holders(page: &mut Page, report: &Report<'_>, metric: MetricId, scale: Scale<'_>) {
    let note = format!("{}; a row includes those indented below it", scale.label());
    page.heading("Who holds the memory", &note);
    let mut table = Table::new(&["held", "", "count"], [Column::text("path")]);
    for HolderRow { depth, steps, tally, .. } in
        holder_tree(report.profile, metric, report.top.unwrap_or(HOLDERS))
    {
        if report.top.is_none() && tally.share_of(scale.whole) < LEAST_HELD {
            continue;
        }
        let objects = if tally.count > 0 { units::count(tally.count) } else { String::new() };
        table.row([scale.share(tally), scale.amount(tally), objects, "  ".repeat(depth) + &steps]);
    }
    page.table(table);
}
