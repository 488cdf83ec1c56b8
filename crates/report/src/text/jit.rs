//! The tables that come from a JIT compiler's log.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_analysis::{Position, abort_rows};
use vmscope_model::*;

use super::page::{Column, DIM, PLAIN, Page, Table};
use super::{Scale, pid, units};
use crate::Report;

/// How many of a trace's exits are listed, unless the user asks for more rows than usual.
const EXITS: usize = 4;

pub fn write(page: &mut Page, report: &Report<'_>, scale: Option<Scale<'_>>) {
    write_traces(page, report, scale);
    write_stitches(page, report);
    write_aborts(page, report);
    write_blacklistings(page, report);
    write_flushes(page, report);
}

/// `12 traces, 3 aborts, 1 flush`, or nothing.
pub fn counts(profile: &Profile) -> String {
    let counts = [
        (profile.traces.len(), "trace"),
        (profile.aborts.values().map(|abort| abort.attempts.len()).sum(), "abort"),
        (profile.blacklistings.len(), "blacklisting"),
        (profile.flushes.len(), "flush"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    counts.map(|(count, noun)| units::counted(count as u64, noun)).collect::<Vec<_>>().join(", ")
}

fn write_traces(page: &mut Page, report: &Report<'_>, scale: Option<Scale<'_>>) {
    let profile = report.profile;
    if profile.traces.is_empty() {
        return;
    }
    let costs = FxHashMap::from_iter(report.hot().traces());
    let cost = |id| costs.get(&id).map(|states| states.sum()).unwrap_or_default();
    let mut traces = Vec::from_iter(profile.traces.iter());
    // Most have no sample, and need no sorting.
    let unsampled = Vec::from_iter(traces.extract_if(.., |(id, _)| cost(*id).amount == 0.0));
    traces.order_by(|a, b| cost(b.0).amount.total_cmp(&cost(a.0).amount));
    traces.extend(unsampled);

    let label = scale.map(|scale| scale.label() + "; ").unwrap_or_default();
    let reused = if profile.flushes.is_empty() { "" } else { "; a flush restarts the numbers" };
    page.list_heading(
        "Traces",
        report.rows(),
        traces.len(),
        &format!("{label}exits are counted{reused}"),
    );
    let words = [Column::text("begins as"), Column::text("then"), Column::place("at")];
    let mut table = Table::new(&["self", "", "pid", "trace"], words);
    for (id, trace) in traces.into_iter().take(report.rows()) {
        let figures = scale.map(|scale| [scale.share(cost(id)), scale.amount(cost(id))]);
        table.row(figures.unwrap_or_default().into_iter().chain([
            pid(profile, profile.process_of(trace.thread)),
            trace.number.to_string(),
            beginning(profile, trace.origin),
            ending(profile, id),
            Position::of_place(profile, trace.start).to_string(),
        ]));
        let mut exits: Vec<_> = trace.exits.iter().collect();
        let onward = |exit: &Exit| exit.to.map_or(0, |to| cost(to).amount as u64);
        exits.order_by_key(|exit| Reverse((onward(exit), exit.count)));
        let most = report.top.unwrap_or(0).max(EXITS);
        exits.iter().take(most).for_each(|exit| table.note(exit_note(profile, exit)));
        if exits.len() > most {
            table.note(format!("and {}", units::counted((exits.len() - most) as u64, "more exit")));
        }
    }
    page.table(table);
}

fn beginning(profile: &Profile, origin: Origin) -> String {
    match origin {
        Origin::Root => "root".into(),
        Origin::Side { parent, exit } => {
            format!("side trace of {}, exit {exit}", profile.traces[parent].number)
        }
        Origin::Stitch { parent } => format!("stitch after {}", profile.traces[parent].number),
    }
}

fn ending(profile: &Profile, id: TraceId) -> String {
    let Link { kind, trace, callee } = profile.traces[id].link;
    match (callee, trace.filter(|linked| *linked != id)) {
        (Some(callee), _) => format!("{kind} at {}", profile.functions[callee].name),
        (None, Some(linked)) => format!("trace {}", profile.traces[linked].number),
        (None, None) => kind.to_string(),
    }
}

fn exit_note(profile: &Profile, exit: &Exit) -> String {
    let count = units::count(exit.count);
    let taken = match (exit.to.map(|to| profile.traces[to].number), exit.exact) {
        (Some(side), false) => format!("{count}, then side trace {side}"),
        (Some(side), true) => format!("{count}, to side trace {side}"),
        (None, false) => format!("at least {count}"),
        (None, true) => count,
    };
    format!("exit {}: {taken}", exit.number)
}

fn write_stitches(page: &mut Page, report: &Report<'_>) {
    let profile = report.profile;
    let mut callees = FxHashMap::<&str, (u64, &Trace)>::default();
    for trace in profile.traces.values() {
        if let Some(callee) = trace.link.callee {
            callees.entry(&profile.functions[callee].name).or_insert((0, trace)).0 += 1;
        }
    }
    if callees.is_empty() {
        return;
    }
    let mut callees: Vec<_> = callees.into_iter().collect();
    callees.order_by_key(|(name, (count, _))| (Reverse(*count), *name));
    let note = "calls that end a trace, since they are not compiled";
    page.list_heading("Stitches", report.rows(), callees.len(), note);
    let mut table =
        Table::new(&["traces"], [Column::text("callee"), Column::place("first trace at")]);
    for (name, (count, first)) in callees.into_iter().take(report.rows()) {
        let place = Position::of_place(profile, first.start).to_string();
        table.row([units::count(count), name.into(), place]);
    }
    page.table(table);
}

fn write_aborts(page: &mut Page, report: &Report<'_>) {
    let profile = report.profile;
    let mut rows = abort_rows(profile);
    if rows.is_empty() {
        return;
    }
    let note = "attempts to compile that failed; a count is not a cost";
    page.list_heading("Aborts", report.rows(), rows.len(), note);
    rows.truncate(report.rows());
    let mut table = Table::new(&["count"], [Column::text("reason"), Column::place("at")]);
    for row in &rows {
        table.row([units::count(row.count), row.first.reason.clone(), row.place.to_string()]);
        match (row.start != row.place, row.blacklisted) {
            (true, true) => table.note(format!("began at {}; blacklisted", row.start)),
            (true, false) => table.note(format!("began at {}", row.start)),
            (false, true) => table.note("blacklisted".into()),
            (false, false) => {}
        }
    }
    page.table(table);
    let mut explained = FxHashSet::default();
    for abort in rows.iter().map(|row| row.first).filter(|abort| explained.insert(abort.code)) {
        let runtime = profile.process_of(abort.thread).runtime;
        let dialect = report.dialects.iter().find(|dialect| runtime == dialect.runtime());
        if let Some(meaning) = dialect.and_then(|it| it.explain(Term::AbortCode(&abort.code))) {
            page.paragraph((PLAIN, "  * "), DIM, &format!("{}: {meaning}", abort.reason));
        }
    }
}

fn write_blacklistings(page: &mut Page, report: &Report<'_>) {
    let profile = report.profile;
    let events = &profile.blacklistings;
    if events.is_empty() {
        return;
    }
    let note = "inferred; the VM will not try these again";
    page.list_heading("Blacklistings", report.rows(), events.len(), note);
    let mut table = Table::new(&["time", "pid"], [Column::place("at"), Column::text("last abort")]);
    for event in events.iter().take(report.rows()) {
        let abort = &profile.aborts[event.abort];
        table.row([
            units::time(event.at_ns as f64),
            pid(profile, profile.process_of(abort.thread)),
            Position::of_place(profile, event.place).to_string(),
            format!("{}, at {}", abort.reason, Position::of_place(profile, abort.place)),
        ]);
    }
    page.table(table);
}

fn write_flushes(page: &mut Page, report: &Report<'_>) {
    let profile = report.profile;
    if profile.flushes.is_empty() {
        return;
    }
    let note = "the VM threw away all its traces; causes are inferred";
    page.list_heading("Flushes", report.rows(), profile.flushes.len(), note);
    let mut table = Table::new(&["time", "pid", "traces", "machine code"], [Column::text("cause")]);
    let mut flushes: Vec<_> = profile.flushes.iter().collect();
    flushes.order_by_key(|flush| flush.at_ns);
    for flush in flushes.into_iter().take(report.rows()) {
        table.row([
            units::time(flush.at_ns as f64),
            pid(profile, profile.process_of(flush.thread)),
            units::count(flush.traces.into()),
            units::bytes(flush.machine_bytes as f64),
            flush.reason.clone(),
        ]);
    }
    page.table(table);
}
