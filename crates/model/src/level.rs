//! What is read at a moment, and must not be added to the reading of another moment.

use rustc_hash::FxHashMap;

use crate::{MetricId, Name, Order, ProcessId, Profile, Sample, ThreadId, distinct};

/// One point of a series over time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gauge {
    pub at_ns: u64,
    pub process: ProcessId,
    pub thread: Option<ThreadId>,
    pub name: Name,
    pub value: u64,
}

impl Gauge {
    /// The bytes that the VM says it holds.
    pub const HEAP: &str = "heap";
    /// The bytes that a process has allocated so far.
    pub const ALLOCATED: &str = "allocated";
    /// The messages that wait for a thread.
    pub const MAILBOX: &str = "mailbox";
}

/// All that a process holds of a metric such as `live`, by stack.
#[derive(Clone, Debug, PartialEq)]
pub struct Inventory {
    pub at_ns: u64,
    pub process: ProcessId,
    pub metric: MetricId,
    /// All have this metric.
    pub samples: Vec<Sample>,
}

impl Profile {
    /// Whether the metric's samples come from inventories.
    pub fn is_level(&self, metric: MetricId) -> bool {
        self.inventories.iter().any(|inventory| inventory.metric == metric)
    }

    /// Makes each process's last inventory of a metric its samples of that metric, so that every
    /// view works on it. To be called again when the inventories have changed.
    pub fn settle_levels(&mut self) {
        self.drop_levels();
        let mut last = FxHashMap::default();
        for (position, Inventory { at_ns, process, metric, .. }) in
            self.inventories.iter().enumerate()
        {
            let latest = last.entry((*process, *metric)).or_insert((*at_ns, position));
            *latest = (*at_ns, position).max(*latest);
        }
        let mut positions: Vec<usize> = last.into_values().map(|(_, position)| position).collect();
        positions.order();
        for Inventory { at_ns, samples, .. } in
            positions.into_iter().map(|it| &self.inventories[it])
        {
            self.samples.extend(samples.iter().map(|sample| Sample { at_ns: *at_ns, ..*sample }));
        }
    }

    /// Undoes [`Profile::settle_levels`].
    pub fn drop_levels(&mut self) {
        let levels = distinct(self.inventories.iter().map(|it| it.metric).collect());
        if !levels.is_empty() {
            self.samples.retain(|sample| !levels.contains(&sample.metric));
        }
    }
}
