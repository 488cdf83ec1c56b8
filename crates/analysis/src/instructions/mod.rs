//! Which instructions ran, how often and for how long: by instruction, by opcode and by loop.

mod loops;
mod rows;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use vmscope_model::{Jump, Level, Method, Metric, MetricId, Name, Order, Profile};

pub use self::loops::LoopRow;
pub use self::rows::InstructionRow;

/// All of a profile's executions, added up. Lists are costliest first: by count, and loops by
/// time and then iterations.
#[derive(Clone, Debug)]
pub struct Instructions {
    pub summary: ExecutionSummary,
    pub rows: Vec<InstructionRow>,
    pub opcodes: Vec<OpcodeRow>,
    pub pairs: Vec<PairRow>,
    pub loops: Vec<LoopRow>,
    /// In the order of function, source and target.
    pub jumps: Vec<Jump>,
}

#[derive(Clone, Debug)]
pub struct ExecutionSummary {
    /// The lowest, where processes differ.
    pub level: Level,
    pub instructions: u64,
    pub unique_instructions: usize,
    /// How long the profiler was on, added up over threads and processes.
    pub elapsed_ns: u64,
    pub per_second: Option<f64>,
    pub overhead_ns: Option<u64>,
    pub clock_floor_ns: Option<f64>,
    /// Counted: every execution was timed. Estimated: a random few were. Sampled: the times
    /// are those of timer samples. `None`: there are no times.
    pub time_method: Option<Method>,
}

#[derive(Clone, Debug)]
pub struct OpcodeRow {
    pub opcode: Name,
    pub count: u64,
    pub total_ns: Option<f64>,
    pub costs: Vec<(MetricId, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PairRow {
    pub first: Name,
    pub second: Name,
    pub count: u64,
}

impl Instructions {
    /// `None` if no instructions were counted.
    pub fn of(profile: &Profile) -> Option<Self> {
        let level = profile.executions.iter().map(|execution| execution.level).min()?;
        let times = amounts_by_stack(profile, profile.metric(Metric::TIME));
        let mut rows = rows::merged(profile, &times);
        let jumps = merged_jumps(profile);
        let loops = loops::find(profile, &rows, &jumps, &times);
        rows.order_by_key(|row| Reverse(row.count));
        let summary = summarize(profile, level, &rows);
        Some(Self { summary, opcodes: by_opcode(&rows), pairs: pairs(profile), rows, loops, jumps })
    }

    /// The instructions that took any time, by their total.
    pub fn slowest(&self) -> Vec<&InstructionRow> {
        let time = |row: &InstructionRow| row.total_ns.unwrap_or(0.0);
        let mut rows: Vec<_> = self.rows.iter().filter(|row| time(row) > 0.0).collect();
        rows.order_by(|left, right| time(right).total_cmp(&time(left)));
        rows
    }
}

type StackTimes = BTreeMap<vmscope_model::StackId, f64>;

fn amounts_by_stack(profile: &Profile, metric: Option<MetricId>) -> StackTimes {
    let mut times = StackTimes::new();
    for sample in profile.samples.iter().filter(|sample| Some(sample.metric) == metric) {
        if let Some(stack) = sample.context.stack {
            *times.entry(stack).or_default() += sample.amount;
        }
    }
    times
}

fn summarize(profile: &Profile, level: Level, rows: &[InstructionRow]) -> ExecutionSummary {
    let executions = || profile.executions.iter();
    let instructions = rows.iter().map(|row| row.count).fold(0, u64::saturating_add);
    let elapsed_ns = executions().map(|run| run.elapsed_ns).fold(0, u64::saturating_add);
    let methods = || rows.iter().filter_map(InstructionRow::time_method);
    ExecutionSummary {
        level,
        instructions,
        unique_instructions: rows.len(),
        elapsed_ns,
        per_second: (elapsed_ns > 0).then(|| instructions as f64 * 1e9 / elapsed_ns as f64),
        overhead_ns: executions().filter_map(|run| run.overhead_ns).reduce(u64::saturating_add),
        clock_floor_ns: executions().filter_map(|run| run.clock_floor_ns).reduce(f64::max),
        time_method: methods().reduce(|all, one| if all == one { all } else { Method::Estimated }),
    }
}

fn add_costs(sums: &mut Vec<(MetricId, f64)>, costs: &[(MetricId, f64)]) {
    for (metric, amount) in costs {
        match sums.iter_mut().find(|(known, _)| known == metric) {
            Some((_, sum)) => *sum += amount,
            None => sums.push((*metric, *amount)),
        }
    }
}

fn by_opcode(rows: &[InstructionRow]) -> Vec<OpcodeRow> {
    let mut opcodes = BTreeMap::new();
    for row in rows {
        let empty = OpcodeRow { opcode: row.opcode, count: 0, total_ns: None, costs: Vec::new() };
        let sum = opcodes.entry(row.opcode).or_insert(empty);
        sum.count = sum.count.saturating_add(row.count);
        if let Some(ns) = row.total_ns {
            *sum.total_ns.get_or_insert(0.0) += ns;
        }
        add_costs(&mut sum.costs, &row.costs);
    }
    let mut opcodes: Vec<_> = opcodes.into_values().collect();
    opcodes.order_by_key(|row| Reverse(row.count));
    opcodes
}

fn summed<Key: Ord>(counts: impl Iterator<Item = (Key, u64)>) -> impl Iterator<Item = (Key, u64)> {
    let mut sums = BTreeMap::new();
    for (key, count) in counts {
        let sum: &mut u64 = sums.entry(key).or_default();
        *sum = sum.saturating_add(count);
    }
    sums.into_iter()
}

fn pairs(profile: &Profile) -> Vec<PairRow> {
    let all = profile.executions.iter().flat_map(|execution| &execution.pairs);
    let mut pairs: Vec<_> = summed(all.map(|(first, second, count)| ((*first, *second), *count)))
        .map(|((first, second), count)| PairRow { first, second, count })
        .collect();
    pairs.order_by_key(|pair| Reverse(pair.count));
    pairs
}

fn merged_jumps(profile: &Profile) -> Vec<Jump> {
    let all = profile.executions.iter().flat_map(|execution| &execution.jumps);
    summed(all.map(|jump| ((jump.function, jump.from, jump.to), jump.count)))
        .map(|((function, from, to), count)| Jump { function, from, to, count })
        .collect()
}
