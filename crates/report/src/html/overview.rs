//! The block that the page needs before it can draw: everything but listings.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashSet;
use serde::Serialize;
use vmscope_analysis::{Grouping, library_functions, library_of, throttling};
use vmscope_model::{
    Clock, Function, FunctionKind, Mode, Name, Order, Place, Profile, SourcePlace, Term,
};

use super::contexts::Contexts;
use super::page::Page;
use super::samples::Samples;
use super::shape::{index, line, lower_case};
use super::stacks::CallTree;
use super::{Subject, groups, levels, spans};
use crate::{Report, Sort};

const GAP_FRAME: &str = "(rare callers)";

pub fn write(page: &mut Page<'_>, subject: &Subject<'_>, report: &Report<'_>) -> io::Result<()> {
    let Subject { profile, ranking, limits, .. } = subject;
    let tree = CallTree::new(profile, &ranking.stack_heat, limits.stack_rows);
    let lines = report.own_lines();
    let mut contexts = Contexts::new(subject, &tree, &lines);
    let samples = Samples::new(profile, &mut contexts, limits.sample_rows);
    let levels = levels::block(profile, &lines, &mut contexts, limits);
    let spans = spans::block(page, profile, &lines, &mut contexts, limits);
    let gap = tree.shortened.then(|| Function::named(GAP_FRAME, FunctionKind::Marker));
    if tree.shortened {
        page.omit(format!(
            "The rarest call stacks have the frame {GAP_FRAME} in place of their middle frames. \
             Self amounts are exact; totals may be a little low."
        ));
    }
    for (what, all, kept) in [
        ("coldest traces", profile.traces.len(), ranking.traces.len()),
        ("rarest aborts", profile.aborts.len(), ranking.aborts.len()),
    ] {
        if kept < all {
            page.omit(format!("The {} {what}, of {all}, are not listed.", all - kept));
        }
    }
    let library = library_functions(profile, subject.dialects);
    let functions = (profile.functions.iter().map(|(id, it)| (it, library.contains(&id))))
        .chain(gap.iter().map(|gap| (gap, true)));
    let overview = object! {
        run: run(profile),
        first_metric: report.metric.map_or(0, |metric| index(&profile.metrics, metric)),
        sorts_by_total: report.sort == Sort::Total,
        noun: if report.is_census() { "holder" } else { Grouping::of(profile).noun() },
        groupings: groups::groupings(profile, gap.as_ref(), contexts.activities.values()),
        metrics: columns!(for metric in profile.metrics.values() => {
            name: &metric.name,
            unit: &metric.unit,
            method: metric.method.name(),
        }),
        threads: columns!(for thread in profile.threads.values() => {
            process: index(&profile.processes, thread.process),
            name: &thread.name,
            kind: &thread.kind,
            label: &thread.label,
            application: &thread.application,
        }),
        sources: columns!(for source in profile.sources.values() => {
            name: &source.name,
            lines: source.text.as_ref().map(|text| text.lines().count()),
        }),
        functions: columns!(for (function, is_library) in functions => {
            name: &function.name,
            kind: lower_case(function.kind),
            is_users: !is_library,
            library: function.library.as_ref().filter(|_| function.is_native_frame()),
            source: function.source.map(|source| index(&profile.sources, source)),
            first: function.lines.map(|lines| lines.first),
            last: function.lines.map(|lines| lines.last),
            instructions: function.code.len(),
            marks: function.marks.iter().map(|mark| mark.as_str()).collect::<Vec<_>>(),
        }),
        stacks: tree.columns(),
        tick_ns: samples.tick_ns,
        activities: columns!(for activity in contexts.activities.values() => {
            name: activity.as_str(),
            is_routine: library_of(*activity).is_none(),
        }),
        contexts: contexts.columns(),
        lines: contexts.lines(),
        awaited: contexts.awaited(),
        spans: spans,
        levels: levels,
        throttling: throttling(profile),
        samples: samples.columns(),
        jit: jit(subject, &samples),
        findings: findings(subject),
        glossary: glossary(subject),
    };
    page.add("overview", &overview)
}

pub fn run(profile: &Profile) -> impl Serialize {
    let run = &profile.run;
    object! {
        version: env!("CARGO_PKG_VERSION"),
        command: &run.command,
        started_ms: run.started_unix_ns / 1_000_000,
        exact: run.mode == Mode::Exact,
        wall: run.clock == Clock::Wall,
        rate_hz: run.rate_hz,
        labels: &run.labels,
        complete: profile.complete,
        duration_ns: profile.duration_ns,
        lost_samples: profile.lost_samples,
        warnings: profile.warnings.iter().map(|warning| &warning.message).collect::<Vec<_>>(),
        processes: columns!(for process in profile.processes.values() => {
            host: &process.host,
            pid: process.pid,
            runtime: process.runtime.as_str(),
            version: &process.version,
            command: &process.command,
            settings: &process.settings,
        }),
    }
}

fn jit<'a>(subject: &'a Subject<'_>, samples: &Samples) -> impl Serialize + use<'a> {
    let Subject { profile, ranking, .. } = subject;
    let rank = |trace| ranking.trace(profile, trace);
    let function = |function| index(&profile.functions, function);
    let place = |place: Place| (function(place.function), place.pc, profile.line(place));
    let traces = ranking.traces.iter().map(|id| &profile.traces[*id]);
    let exits = (traces.clone().enumerate())
        .flat_map(|(rank, trace)| trace.exits.iter().map(move |exit| (rank, exit)));
    let mut attempts = BTreeMap::new();
    for (rank, id) in ranking.aborts.iter().enumerate() {
        for attempt in &profile.aborts[*id].attempts {
            *attempts.entry((rank, samples.tick(attempt.at_ns))).or_insert(0u64) += 1;
        }
    }
    let blacklisted: FxHashSet<_> = profile.blacklistings.iter().map(|row| row.abort).collect();
    let aborts = ranking.aborts.iter().map(|id| (id, &profile.aborts[*id]));
    object! {
        traces: columns!(for trace in traces => {
            thread: index(&profile.threads, trace.thread),
            number: trace.number,
            at_us: trace.at_ns / 1000,
            kind: trace.origin.kind(),
            parent: rank(trace.origin.parent()),
            parent_exit: trace.origin.exit(),
            start: place(trace.start),
            link_kind: trace.link.kind.as_str(),
            link: rank(trace.link.trace),
            callee: trace.link.callee.map(function),
            ir_count: trace.ir_count,
            machine_bytes: trace.machine_bytes,
        }),
        exits: columns!(for (trace, exit) in exits => {
            trace: trace,
            number: exit.number,
            count: exit.count,
            exact: exit.exact,
            to: rank(exit.to),
        }),
        aborts: columns!(for (id, abort) in aborts => {
            thread: index(&profile.threads, abort.thread),
            code: abort.code.as_str(),
            reason: abort.reason.as_str(),
            parent: rank(abort.origin.parent()),
            parent_exit: abort.origin.exit(),
            start: place(abort.start),
            place: place(abort.place),
            blacklisted: blacklisted.contains(id),
            has_steps: !abort.steps.is_empty(),
        }),
        attempts: columns!(for ((abort, tick), count) in attempts => {
            abort: abort,
            tick: tick,
            count: count,
        }),
        flushes: columns!(for flush in &profile.flushes => {
            thread: index(&profile.threads, flush.thread),
            at_us: flush.at_ns / 1000,
            reason: flush.reason.as_str(),
            traces: flush.traces,
            machine_bytes: flush.machine_bytes,
        }),
    }
}

fn findings(subject: &Subject<'_>) -> impl Serialize {
    let Subject { profile, ranking, .. } = subject;
    let place = |place: SourcePlace| line(profile, place);
    columns!(for finding in subject.findings => {
        rule: finding.rule,
        title: &finding.title,
        evidence: &finding.evidence,
        advice: crate::advice(finding),
        share: finding.share,
        stake: finding.stake(),
        place: finding.place.map(place),
        related: finding.related.iter().map(|(at, note)| (place(*at), note)).collect::<Vec<_>>(),
        traces: (finding.traces.iter())
            .filter_map(|trace| ranking.trace(profile, Some(*trace)))
            .collect::<Vec<_>>(),
    })
}

/// The explanations of the words that this recording uses.
fn glossary(subject: &Subject<'_>) -> impl Serialize + use<> {
    let profile = subject.profile;
    let explain = |words: &mut dyn Iterator<Item = Name>,
                   term: fn(&'static str) -> Term<'static>| {
        let explanation = |word: Name| {
            let mut dialects = profile.processes.values().filter_map(|row| subject.dialect(row));
            Some((
                word.as_str(),
                dialects.find_map(|dialect| dialect.explain(term(word.as_str())))?,
            ))
        };
        let mut rows: Vec<_> =
            words.collect::<FxHashSet<_>>().into_iter().filter_map(explanation).collect();
        rows.order();
        rows
    };
    let bodies = profile.traces.values().filter_map(|trace| trace.body.as_deref());
    let patches =
        bodies.clone().flat_map(|body| &body.steps).filter_map(|step| Some(step.patch?.0));
    let code = profile.functions.values().flat_map(|function| &function.code);
    object! {
        opcodes: explain(&mut code.map(|row| row.opcode).chain(patches), Term::Opcode),
        ir: explain(&mut bodies.flat_map(|body| &body.ir).map(|row| row.opcode), Term::IrOpcode),
        aborts: explain(&mut profile.aborts.values().map(|row| row.code), Term::AbortCode),
    }
}
