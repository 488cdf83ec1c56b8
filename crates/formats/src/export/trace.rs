//! Chrome's trace events, as Perfetto reads them. Their times are in microseconds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::{self, Write};

use serde_json::{Value, json};
use vmscope_model::*;

use super::{NO_STACK, printable, title};

/// Of a span's stacks, among its arguments.
const MOST_STACKS: usize = 5;
const MOST_FRAMES: usize = 6;

pub fn write(profile: &Profile, _: Option<MetricId>, out: &mut dyn Write) -> io::Result<()> {
    let pids = pids(profile);
    let processes = profile.processes.iter().map(|(id, process)| {
        let name = Some(process.command.join(" ")).filter(|it| !it.is_empty());
        let name = name.map_or_else(|| title(profile), |it| printable(&it));
        json!({ "ph": "M", "ts": 0, "name": "process_name", "pid": pids[id], "args": { "name": name } })
    });
    let counter = |process, at_ns, name: String, unit: &str, value: f64| {
        let (pid, ts) = (pids[process], microseconds(at_ns));
        json!({ "ph": "C", "name": printable(&name), "pid": pid, "ts": ts, "args": { unit: value } })
    };
    let gauges = profile.gauges.iter().map(|Gauge { at_ns, process, thread, name, value }| {
        let of = thread.map(|id| format!(" of {}", profile.threads[id].name)).unwrap_or_default();
        let unit = if *name == Gauge::MAILBOX { "count" } else { "bytes" };
        counter(*process, *at_ns, format!("{name}{of}"), unit, *value as f64)
    });
    let levels = profile.inventories.iter().map(|Inventory { at_ns, process, metric, samples }| {
        let total = samples.iter().fold(0.0, |sum, sample| sum + sample.amount);
        counter(*process, *at_ns, profile.metrics[*metric].name.clone(), "bytes", total)
    });

    out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
    for (nth, event) in
        processes.chain(spans(profile, &pids)).chain(gauges).chain(levels).enumerate()
    {
        write!(out, "{}\n{event}", if nth == 0 { "" } else { "," })?;
    }
    out.write_all(b"\n]}\n")
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

/// The real ones, unless some are unknown or are there twice, as on two hosts.
fn pids(profile: &Profile) -> Table<ProcessId, u32> {
    let real: BTreeMap<_, _> =
        profile.processes.iter().filter_map(|(id, it)| Some((it.pid?, id))).collect();
    match real.len() == profile.processes.len() {
        true => real.into_iter().map(|(pid, id)| (id, pid)).collect(),
        false => profile.processes.iter().map(|(id, _)| id).zip(1..).collect(),
    }
}

/// Events of one track must nest, and requests overlap freely. So each name has as many tracks as
/// it has spans at once, which are made-up threads.
fn spans(profile: &Profile, pids: &Table<ProcessId, u32>) -> impl Iterator<Item = Value> {
    let mut spans: Vec<_> = profile.kept_spans.iter().collect();
    spans.order_by_key(|span| (profile.threads[span.thread].process, span.name, span.at_ns));
    // A thread whose number is a pid would be taken for that process's main thread.
    let mut tids = (1u32..).filter(|tid| pids.values().all(|pid| pid != tid));
    let mut tracks = BTreeMap::<_, BinaryHeap<Reverse<(u64, u32)>>>::new();
    spans.into_iter().flat_map(move |span| {
        let (pid, name) = (pids[profile.threads[span.thread].process], printable(&span.name));
        let tracks = tracks.entry((pid, span.name)).or_default();
        let is_free = tracks.peek().is_some_and(|Reverse((end_ns, _))| *end_ns < span.at_ns);
        let free = is_free.then(|| tracks.pop()).flatten().map(|Reverse((_, tid))| tid);
        let tid = free.or_else(|| tids.next()).unwrap_or_default();
        tracks.push(Reverse((span.at_ns.saturating_add(span.total_ns), tid)));
        let track = free.is_none().then(|| {
            json!({ "ph": "M", "ts": 0, "name": "thread_name", "pid": pid, "tid": tid, "args": { "name": name } })
        });
        track.into_iter().chain([json!({
            "ph": "X", "cat": "span", "name": name, "pid": pid, "tid": tid,
            "ts": microseconds(span.at_ns), "dur": microseconds(span.total_ns),
            "args": arguments(profile, span),
        })])
    })
}

fn arguments(profile: &Profile, span: &KeptSpan) -> Value {
    let (mut cpu_ms, mut waited_ms, mut stacks) = (0.0, 0.0, BTreeMap::<_, f64>::new());
    let timed = span.samples.iter().filter(|sample| profile.metrics[sample.metric].unit == "ns");
    for Sample { context, amount, .. } in timed {
        *(if context.state.is_on_cpu() { &mut cpu_ms } else { &mut waited_ms }) += amount / 1e6;
        *stacks.entry(stack_words(profile, context)).or_default() += amount / 1e6;
    }
    let mut stacks = Vec::from_iter(stacks);
    stacks.order_by(|a, b| b.1.total_cmp(&a.1));
    let stacks = stacks.iter().take(MOST_STACKS).map(|(words, ms)| format!("{ms:.2} ms {words}"));
    json!({
        "thread": printable(&profile.threads[span.thread].name),
        "cpu_ms": cpu_ms,
        "waited_ms": waited_ms,
        "stacks": stacks.collect::<Vec<_>>(),
    })
}

/// `waiting: receive < users (app.lua:12)`
fn stack_words(profile: &Profile, context: &Context) -> String {
    let frames = profile.frames(context.stack).take(MOST_FRAMES).map(|frame| {
        let name = &profile.functions[frame.function].name;
        match profile.file(frame.function).zip(profile.lines(frame)) {
            Some((file, lines)) => format!("{name} ({file}:{})", lines.first),
            None => name.clone(),
        }
    });
    let frames: Vec<_> = frames.chain(context.stack.is_none().then(|| NO_STACK.into())).collect();
    let state = if context.state.is_on_cpu() { "running" } else { context.state.name() };
    let on = context.awaited().map(|it| format!(" on {it}")).unwrap_or_default();
    printable(&format!("{state}{on}: {}", frames.join(" < ")))
}
