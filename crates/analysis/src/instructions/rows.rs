use std::collections::BTreeMap;

use vmscope_model::{
    Branch, FunctionId, FunctionKind, InstructionStats, Method, MetricId, Name, Profile, Timing,
};

use super::{StackTimes, add_costs};

/// One instruction, over all threads and processes. Its operands are in its function's `code`.
#[derive(Clone, Debug)]
pub struct InstructionRow {
    pub function: FunctionId,
    pub pc: u32,
    /// `?` where the function has no such instruction listed.
    pub opcode: Name,
    pub line: Option<u32>,
    pub count: u64,
    /// From `timing`, or else from timer samples. It includes the built-ins that it called.
    pub total_ns: Option<f64>,
    pub timing: Option<Timing>,
    pub branch: Option<Branch>,
    pub reads: Option<u64>,
    pub writes: Option<u64>,
    pub costs: Vec<(MetricId, f64)>,
}

impl InstructionRow {
    pub fn mean_ns(&self) -> Option<f64> {
        self.total_ns.map(|total| total / self.count.max(1) as f64)
    }

    pub fn percentile_ns(&self, percent: f64) -> Option<f64> {
        self.timing.as_ref()?.percentile(percent)
    }

    pub(super) fn time_method(&self) -> Option<Method> {
        Some(match &self.timing {
            Some(timing) if timing.timed >= self.count => Method::Counted,
            Some(_) => Method::Estimated,
            None => self.total_ns.map(|_| Method::Sampled)?,
        })
    }

    fn new(profile: &Profile, function: FunctionId, pc: u32) -> Self {
        let listed = profile.functions[function].instruction(pc);
        Self {
            function,
            pc,
            opcode: listed.map_or_else(|| Name::new("?"), |listed| listed.opcode),
            line: listed.and_then(|listed| listed.line),
            count: 0,
            total_ns: None,
            timing: None,
            branch: None,
            reads: None,
            writes: None,
            costs: Vec::new(),
        }
    }

    fn add(&mut self, stats: &InstructionStats) {
        let sum =
            |left: Option<u64>, right| left.into_iter().chain(right).reduce(u64::saturating_add);
        self.count = self.count.saturating_add(stats.count);
        if let Some(timing) = &stats.timing {
            self.timing.get_or_insert_default().merge(timing);
        }
        if let Some(branch) = stats.branch {
            let all = self.branch.get_or_insert_default();
            all.taken = all.taken.saturating_add(branch.taken);
            all.not_taken = all.not_taken.saturating_add(branch.not_taken);
        }
        self.reads = sum(self.reads, stats.reads);
        self.writes = sum(self.writes, stats.writes);
        add_costs(&mut self.costs, &stats.costs);
    }
}

/// In the order of function and pc.
pub(super) fn merged(profile: &Profile, times: &StackTimes) -> Vec<InstructionRow> {
    let sampled = sampled_times(profile, times);
    let mut rows = BTreeMap::new();
    for stats in profile.executions.iter().flat_map(|execution| &execution.instructions) {
        let new = || InstructionRow::new(profile, stats.function, stats.pc);
        rows.entry((stats.function, stats.pc)).or_insert_with(new).add(stats);
    }
    // A process at level counts has no samples either: its times are unknown, not zero.
    let is_sampled = rows.iter().any(|(at, row)| row.timing.is_none() && sampled.contains_key(at));
    for (at, row) in &mut rows {
        let from_samples = is_sampled.then(|| sampled.get(at).copied().unwrap_or(0.0));
        row.total_ns = row.timing.as_ref().map(|timing| timing.total_ns).or(from_samples);
    }
    rows.into_values().filter(|row| row.count > 0).collect()
}

fn sampled_times(profile: &Profile, times: &StackTimes) -> BTreeMap<(FunctionId, u32), f64> {
    let mut sampled = BTreeMap::new();
    for (stack, ns) in times {
        let script = (profile.frames(Some(*stack)))
            .find(|frame| profile.functions[frame.function].kind == FunctionKind::Script);
        if let Some((function, Some(pc))) = script.map(|frame| (frame.function, frame.pc)) {
            *sampled.entry((function, pc)).or_default() += ns;
        }
    }
    sampled
}
