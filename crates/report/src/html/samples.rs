//! Samples, added up by tick.

use serde::Serialize;
use vmscope_analysis::levels;
use vmscope_model::{Order, Profile, Sample};

use super::contexts::Contexts;
use super::shape::index;

/// About one for each pixel of the timeline.
const MOST_TICKS: u64 = 1024;

struct Row {
    tick: u64,
    metric: u32,
    context: u32,
    amount: f64,
    count: u64,
}

pub struct Samples {
    /// Zero where samples have no times.
    pub tick_ns: u64,
    rows: Vec<Row>,
}

impl Samples {
    /// Without those of levels, which the page takes from their inventories.
    pub fn new(profile: &Profile, contexts: &mut Contexts<'_>, most: usize) -> Self {
        let tick_ns = finest_tick_ns(profile);
        let row = |sample: &Sample| Row {
            tick: sample.at_ns.min(profile.duration_ns).checked_div(tick_ns).unwrap_or(0),
            metric: index(&profile.metrics, sample.metric),
            context: contexts.number(sample),
            amount: sample.amount,
            count: sample.count,
        };
        let levels: Vec<_> = levels(profile).collect();
        let sums =
            profile.samples.iter().filter(|it| it.amount > 0.0 && !levels.contains(&it.metric));
        let mut samples = Self { tick_ns, rows: sums.map(row).collect() };
        samples.add_up();
        while samples.rows.len() > most && samples.rows.last().is_some_and(|row| row.tick > 15) {
            samples.tick_ns = samples.tick_ns.saturating_mul(2);
            samples.rows.iter_mut().for_each(|row| row.tick /= 2);
            samples.add_up();
        }
        samples
    }

    fn add_up(&mut self) {
        let key = |row: &Row| (row.tick, row.metric, row.context);
        self.rows.order_by_key(key);
        self.rows.dedup_by(|row, sum| {
            let same = key(row) == key(sum);
            if same {
                sum.amount += row.amount;
                sum.count = sum.count.saturating_add(row.count);
            }
            same
        });
    }

    pub fn tick(&self, at_ns: u64) -> u64 {
        at_ns.checked_div(self.tick_ns).unwrap_or(0)
    }

    pub fn columns(&self) -> impl Serialize {
        columns!(for row in &self.rows => {
            tick: row.tick,
            metric: row.metric,
            context: row.context,
            amount: row.amount,
            count: row.count,
        })
    }
}

/// A whole number of the recording's intervals, so that none is split between two ticks.
fn finest_tick_ns(profile: &Profile) -> u64 {
    let intervals = profile.duration_ns.checked_div(profile.resolution_ns).unwrap_or(0);
    profile.resolution_ns.saturating_mul(intervals / MOST_TICKS + 1)
}
