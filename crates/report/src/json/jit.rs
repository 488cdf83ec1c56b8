//! The lists that come from a JIT compiler's log.

use serde::Serialize;
use vmscope_analysis::{Hot, Position, abort_rows};
use vmscope_model::*;

use super::Amount;
use super::costs::Times;

#[derive(Serialize)]
pub struct Jit<'a> {
    traces: Vec<TraceRow<'a>>,
    aborts: Vec<AbortRow<'a>>,
    flushes: Vec<FlushRow<'a>>,
}

#[derive(Serialize)]
struct TraceRow<'a> {
    id: u32,
    process: u32,
    number: u32,
    at_ns: u64,
    kind: &'static str,
    parent: Option<u32>,
    link: Option<u32>,
    link_kind: &'static str,
    callee: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    self_ns: Option<Amount>,
    exits: Vec<ExitRow>,
}

#[derive(Serialize)]
struct ExitRow {
    exit: u16,
    count: u64,
    exact: bool,
    to: Option<u32>,
}

#[derive(Serialize)]
pub struct AbortRow<'a> {
    code: &'static str,
    reason: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    start_file: Option<&'a str>,
    start_line: Option<u32>,
    count: u64,
    blacklisted: bool,
}

#[derive(Serialize)]
struct FlushRow<'a> {
    process: u32,
    at_ns: u64,
    code: &'static str,
    reason: &'a str,
}

impl<'a> Jit<'a> {
    pub fn of(profile: &'a Profile, top: usize) -> Self {
        let mut flushes: Vec<_> = profile.flushes.iter().collect();
        flushes.order_by_key(|flush| flush.at_ns);
        let flushes = flushes.into_iter().take(top).map(|flush| FlushRow {
            process: profile.threads[flush.thread].process.0,
            at_ns: flush.at_ns,
            code: flush.code.as_str(),
            reason: &flush.reason,
        });
        Self {
            traces: traces(profile, top),
            aborts: abort_rows(profile).iter().take(top).map(AbortRow::of).collect(),
            flushes: flushes.collect(),
        }
    }
}

/// The costliest, in the order of their compilation.
fn traces(profile: &Profile, top: usize) -> Vec<TraceRow<'_>> {
    let times = Times::new(profile, Hot::traces);
    let mut traces: Vec<_> = profile.traces.iter().collect();
    if traces.len() > top {
        let time = |id| times.get(id).map_or(0.0, |time| time.0);
        traces.order_by(|a, b| time(b.0).total_cmp(&time(a.0)));
        traces.truncate(top);
    }
    traces.order_by_key(|(id, trace)| (trace.at_ns, *id));
    let rows = traces.into_iter().map(|(id, trace)| {
        let Position { file, line } = Position::of_place(profile, trace.start);
        let exits = trace.exits.iter().map(|&Exit { number, count, exact, to }| ExitRow {
            exit: number,
            count,
            exact,
            to: to.map(Id::number),
        });
        TraceRow {
            id: id.0,
            process: profile.threads[trace.thread].process.0,
            number: trace.number,
            at_ns: trace.at_ns,
            kind: trace.origin.kind(),
            parent: trace.origin.parent().map(Id::number),
            link: trace.link.trace.map(Id::number),
            link_kind: trace.link.kind.as_str(),
            callee: trace.link.callee.map(|callee| profile.functions[callee].name.as_str()),
            file,
            line,
            self_ns: times.get(id),
            exits: exits.collect(),
        }
    });
    rows.collect()
}

impl<'a> AbortRow<'a> {
    pub fn of(row: &vmscope_analysis::AbortRow<'a>) -> Self {
        Self {
            code: row.first.code.as_str(),
            reason: &row.first.reason,
            file: row.place.file,
            line: row.place.line,
            start_file: row.start.file,
            start_line: row.start.line,
            count: row.count,
            blacklisted: row.blacklisted,
        }
    }
}
