//! What is hottest, and so stays in a page that cannot hold everything.

use vmscope_model::{AbortId, Finding, Id, Order, Profile, SourceId, Table, TraceId};

use super::Limits;
use super::shape::index;

pub struct Ranking {
    /// By position: the stack's share of every metric, added up, with its callees'.
    pub stack_heat: Vec<f64>,
    pub sources: Vec<SourceId>,
    /// The page knows a trace by its place in this list, and an abort by its place in the next.
    pub traces: Vec<TraceId>,
    pub aborts: Vec<AbortId>,
    /// How many of `traces` have a sample or a finding, or lead to one that has.
    pub warm_traces: usize,
    trace_ranks: Vec<Option<u32>>,
}

impl Ranking {
    pub fn new(profile: &Profile, findings: &[Finding], limits: &Limits) -> Self {
        let (mut stack_heat, mut trace_heat) = own_heat(profile);
        let mut source_heat = vec![0.0; profile.sources.len()];
        for (position, stack) in profile.stacks.values().enumerate().rev() {
            if let Some(caller) = stack.caller {
                stack_heat[index(&profile.stacks, caller) as usize] += stack_heat[position];
            }
            if let Some(source) = profile.functions[stack.frame.function].source {
                source_heat[index(&profile.sources, source) as usize] += stack_heat[position];
            }
        }
        for finding in findings {
            for trace in &finding.traces {
                trace_heat[index(&profile.traces, *trace) as usize] += finding.share;
            }
        }
        // A side trace makes no sense without its parent.
        for (position, trace) in profile.traces.values().enumerate().rev() {
            if let Some(parent) = trace.origin.parent() {
                let parent = index(&profile.traces, parent) as usize;
                trace_heat[parent] = trace_heat[parent].max(trace_heat[position]);
            }
        }
        let traces = hottest(&profile.traces, &trace_heat, limits.trace_rows);
        let mut trace_ranks = vec![None; profile.traces.len()];
        for (rank, trace) in traces.iter().enumerate() {
            trace_ranks[index(&profile.traces, *trace) as usize] = Some(rank as u32);
        }
        let attempts: Vec<f64> =
            profile.aborts.values().map(|abort| abort.attempts.len() as f64).collect();
        Self {
            stack_heat,
            sources: hottest(&profile.sources, &source_heat, usize::MAX),
            warm_traces: trace_heat.iter().filter(|heat| **heat > 0.0).count().min(traces.len()),
            traces,
            aborts: hottest(&profile.aborts, &attempts, limits.abort_rows),
            trace_ranks,
        }
    }

    /// `None` for a trace that the page leaves out.
    pub fn trace(&self, profile: &Profile, trace: Option<TraceId>) -> Option<u32> {
        self.trace_ranks[profile.traces.position(trace?)?]
    }
}

fn own_heat(profile: &Profile) -> (Vec<f64>, Vec<f64>) {
    let mut totals = vec![0.0; profile.metrics.len()];
    for sample in profile.every_sample() {
        totals[index(&profile.metrics, sample.metric) as usize] += sample.amount;
    }
    let mut stacks = vec![0.0; profile.stacks.len()];
    let mut traces = vec![0.0; profile.traces.len()];
    for sample in profile.every_sample().filter(|sample| sample.amount > 0.0) {
        let share = sample.amount / totals[index(&profile.metrics, sample.metric) as usize];
        if let Some(stack) = sample.context.stack {
            stacks[index(&profile.stacks, stack) as usize] += share;
        }
        if let Some(site) = sample.context.site {
            traces[index(&profile.traces, site.trace) as usize] += share;
        }
    }
    (stacks, traces)
}

/// Equally hot rows keep their order.
fn hottest<I: Id, T>(table: &Table<I, T>, heat: &[f64], most: usize) -> Vec<I> {
    let mut rows: Vec<(I, &f64)> = table.iter().map(|(id, _)| id).zip(heat).collect();
    rows.order_by(|a, b| b.1.total_cmp(a.1));
    rows.into_iter().take(most).map(|(id, _)| id).collect()
}
