//! The page that compares two profiles.

use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;
use vmscope_analysis::{Change, Diff, FunctionChange, Hot, Position, Side, SpanRow, Tally};
use vmscope_model::{FunctionId, Numbering, Order};

use super::page::Page;
use super::shape::index;
use super::{Limits, overview};
use crate::text::jit_counts;

fn change(change: Change) -> impl Serialize {
    object! { old: change.old.amount, new: change.new.amount, noise: change.is_noise() }
}

pub fn write(
    page: &mut Page<'_>,
    diff: &Diff<'_>,
    files: [&str; 2],
    limits: &Limits,
) -> io::Result<()> {
    let frames = Frames::new(diff);
    let kept = frames.widest(limits.stack_rows);
    if kept.len() < frames.totals.len() {
        let count = frames.totals.len() - kept.len();
        page.omit(format!("The flame graph lacks its {count} narrowest frames."));
    }
    let renumbered = |frame| kept.binary_search(&frame).ok();
    let block = object! {
        files: files,
        runs: [diff.old, diff.new].map(|side| overview::run(side.profile)),
        jit: [diff.old, diff.new].map(|side| jit_counts(side.profile)),
        caveats: diff.caveats().into_iter().map(|caveat| caveat.message).collect::<Vec<_>>(),
        metric: diff.metric().map_or("", |metric| &metric.name),
        unit: diff.metric().map_or("", |metric| &metric.unit),
        total: change(diff.total),
        per: diff.per,
        spans: columns!(for span in &diff.spans => {
            name: span.name.as_str(),
            count: change(span.of(|row| row.count() as f64)),
            mean: change(span.of(SpanRow::mean_ns)),
        }),
        holders: columns!(for (path, total) in &diff.holders => {
            path: path,
            change: change(*total),
        }),
        metrics: columns!(for (metric, total) in &diff.metrics => {
            name: &metric.name,
            unit: &metric.unit,
            change: change(*total),
        }),
        states: columns!(for (state, total) in &diff.states => {
            state: *state as u8,
            change: change(*total),
        }),
        activities: columns!(for (activity, total) in &diff.activities => {
            name: activity.as_str(),
            change: change(*total),
        }),
        functions: columns!(for function in &diff.functions => {
            name: diff.describe(function).0,
            position: diff.defined_at(function),
            is_native: diff.function(function).is_native_frame(),
            own: change(function.own),
            total: change(function.total),
        }),
        findings: columns!(for (pair, (profile, finding)) in
            diff.findings.iter().map(|pair| (pair, diff.latest(*pair))) => {
            status: pair.status(),
            title: &finding.title,
            advice: &finding.advice,
            position: Position::of_finding(profile, finding).to_string(),
            old: pair.before().map(|finding| finding.share),
            new: pair.after().map(|finding| finding.share),
        }),
        aborts: columns!(for (pair, (profile, row)) in
            diff.aborts_by_line.iter().map(|pair| (pair, diff.latest(*pair))) => {
            status: pair.status(),
            reason: &row.first.reason,
            position: Position::of_place(profile, row.first.place).to_string(),
            start: row.start.to_string(),
            old: pair.before().map(|row| row.count),
            new: pair.after().map(|row| row.count),
        }),
        opcodes: columns!(for (measure, (opcode, amounts)) in diff.opcodes.iter().flat_map(|all| {
            all.opcodes.iter().map(|row| (all.measure, row))
        }) => {
            measure: measure,
            opcode: opcode.as_str(),
            change: change(*amounts),
        }),
        frames: columns!(for frame in kept.iter().map(|frame| *frame as usize) => {
            caller: frames.nodes.values()[frame].0.and_then(renumbered),
            function: frames.nodes.values()[frame].1,
            change: change(frames.totals[frame]),
        }),
    };
    page.add("diff", &block)
}

/// Both call trees as one, by matched function. A caller comes before its callees.
#[derive(Default)]
struct Frames {
    /// A caller, and a position in [`Diff::functions`].
    nodes: Numbering<(Option<u32>, usize)>,
    totals: Vec<Change>,
}

impl Frames {
    fn new(diff: &Diff<'_>) -> Self {
        let mut frames = Self::default();
        frames.add(diff, diff.old, |function| &function.old, |change| &mut change.old);
        frames.add(diff, diff.new, |function| &function.new, |change| &mut change.new);
        for (frame, (caller, _)) in frames.nodes.values().iter().enumerate().rev() {
            if let Some(caller) = caller {
                let Change { old, new } = frames.totals[frame];
                frames.totals[*caller as usize].old += old;
                frames.totals[*caller as usize].new += new;
            }
        }
        frames
    }

    fn add(
        &mut self,
        diff: &Diff<'_>,
        Side { profile, metric, .. }: Side<'_>,
        ids: fn(&FunctionChange) -> &[FunctionId],
        tally: fn(&mut Change) -> &mut Tally,
    ) {
        let rows: FxHashMap<FunctionId, usize> = (diff.functions.iter().enumerate())
            .flat_map(|(row, function)| ids(function).iter().map(move |id| (*id, row)))
            .collect();
        let mut numbers: Vec<Option<u32>> = Vec::with_capacity(profile.stacks.len());
        for stack in profile.stacks.values() {
            let caller = stack.caller.and_then(|id| numbers[index(&profile.stacks, id) as usize]);
            let row = rows.get(&stack.frame.function);
            numbers.push(row.map(|row| self.nodes.number(&(caller, *row))));
        }
        self.totals.resize(self.nodes.values().len(), Change::default());
        for sample in Hot::new(profile, metric).samples() {
            let stack = sample.context.stack.map(|id| index(&profile.stacks, id) as usize);
            if let Some(frame) = stack.and_then(|stack| numbers[stack]) {
                *tally(&mut self.totals[frame as usize]) += Tally::of(sample);
            }
        }
    }

    /// In their order. A caller is at least as wide as its callees, so none loses its caller.
    fn widest(&self, most: usize) -> Vec<u32> {
        let width = |frame: &u32| {
            let Change { old, new } = self.totals[*frame as usize];
            old.amount + new.amount
        };
        let mut frames: Vec<u32> = (0..self.totals.len() as u32).collect();
        frames.order_by(|a, b| width(b).total_cmp(&width(a)));
        frames.truncate(most);
        frames.order();
        frames
    }
}
