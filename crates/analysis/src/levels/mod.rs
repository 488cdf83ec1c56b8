//! Memory and mailboxes over time: what is held, by whom, and what grew.

mod growth;
mod holders;
mod rise;

use std::collections::BTreeMap;

use vmscope_model::*;

pub use self::growth::{Growth, Holder, growth};
pub(crate) use self::holders::{FOLDED, is_garbage, path_words};
pub use self::holders::{HolderRow, holder_path, holder_tree};

/// The readings of one gauge, in the order of time and one for each moment.
#[derive(Clone, Debug)]
pub struct Series {
    pub process: ProcessId,
    pub thread: Option<ThreadId>,
    /// Times and values. Never empty.
    pub points: Vec<(u64, u64)>,
}

impl Series {
    /// The one with the highest peak comes first.
    pub fn all(profile: &Profile, name: &str) -> Vec<Self> {
        let mut readings = BTreeMap::<_, BTreeMap<_, _>>::new();
        for gauge in profile.gauges.iter().filter(|gauge| gauge.name == name) {
            readings
                .entry((gauge.process, gauge.thread))
                .or_default()
                .insert(gauge.at_ns, gauge.value);
        }
        let series =
            |((process, thread), points)| Self { process, thread, points: Vec::from_iter(points) };
        let mut all: Vec<_> = readings.into_iter().map(series).collect();
        all.sort_by_cached_key(|series| std::cmp::Reverse(series.peak()));
        all
    }

    pub fn peak(&self) -> u64 {
        self.points.iter().map(|(_, value)| *value).max().unwrap_or(0)
    }

    pub fn first(&self) -> u64 {
        self.points[0].1
    }

    pub fn last(&self) -> u64 {
        self.points[self.points.len() - 1].1
    }
}

/// The metrics that come from inventories.
pub fn levels(profile: &Profile) -> impl Iterator<Item = MetricId> {
    profile.metrics.iter().map(|(id, _)| id).filter(|id| profile.is_level(*id))
}

/// Whether a metric's stacks are the paths that hold its bytes, and not calls.
pub fn is_census(metric: &Metric) -> bool {
    metric.name == Metric::RETAINED
}
