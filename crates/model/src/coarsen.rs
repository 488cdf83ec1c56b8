use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Profile, Sample, SpanTally};

/// A timeline keeps at least this many intervals.
const FEWEST_INTERVALS: u64 = 32;

impl Profile {
    /// How many samples, buckets and readings it has: all that grows with the length of a run.
    pub fn bulk(&self) -> usize {
        self.samples.len()
            + self.gauges.len()
            + self.span_tallies.iter().map(|it| 1 + it.timing.buckets.len()).sum::<usize>()
            + self.kept_spans.iter().map(|it| 1 + it.samples.len()).sum::<usize>()
            + self.inventories.iter().map(|it| 1 + it.samples.len()).sum::<usize>()
    }

    /// Lengthens the intervals until the [`Profile::bulk`] is at most `most`, or the timeline
    /// would become useless. No total changes, nor the first or last reading of a level.
    pub fn coarsen(&mut self, most: usize) {
        let are_settled = self.samples.last().is_some_and(|sample| self.is_level(sample.metric));
        self.drop_levels();
        self.add_up_samples();
        while self.bulk() > most
            && (1..=self.duration_ns / FEWEST_INTERVALS / 2).contains(&self.resolution_ns)
        {
            self.resolution_ns *= 2;
            self.add_up_samples();
            self.add_up_tallies();
            self.thin_out();
        }
        if are_settled {
            self.settle_levels();
        }
    }

    fn add_up_tallies(&mut self) {
        let interval_ns = SpanTally::interval_ns(self.resolution_ns);
        let mut positions = FxHashMap::default();
        for mut tally in std::mem::take(&mut self.span_tallies) {
            tally.at_ns -= tally.at_ns % interval_ns;
            let key = (tally.at_ns, tally.process, tally.name);
            let position = *positions.entry(key).or_insert(self.span_tallies.len());
            match self.span_tallies.get_mut(position) {
                Some(sum) => sum.timing.merge(&tally.timing),
                None => self.span_tallies.push(tally),
            }
        }
    }

    /// Leaves each interval its slowest span of a name, its highest reading and its last inventory.
    fn thin_out(&mut self) {
        let every_ns = self.resolution_ns;
        thin(&mut self.kept_spans, every_ns, |it| (it.name, it.at_ns, it.total_ns));
        thin(&mut self.gauges, every_ns, |it| {
            ((it.process, it.thread, it.name), it.at_ns, it.value)
        });
        thin(&mut self.inventories, every_ns, |it| ((it.process, it.metric), it.at_ns, it.at_ns));
    }

    /// Leaves one sample for each interval, context and metric.
    fn add_up_samples(&mut self) {
        let mut positions = FxHashMap::default();
        let mut sums: Vec<Sample> = Vec::new();
        for sample in &self.samples {
            let at_ns = sample.at_ns - sample.at_ns % self.resolution_ns.max(1);
            let key = (at_ns, sample.context, sample.metric);
            let position = *positions.entry(key).or_insert_with(|| {
                sums.push(Sample { at_ns, count: 0, amount: 0.0, ..*sample });
                sums.len() - 1
            });
            let sum = &mut sums[position];
            sum.count = sum.count.saturating_add(sample.count);
            sum.amount += sample.amount;
        }
        self.samples = sums;
    }
}

/// `describe` gives a row's series, time and rank. A series keeps its first row, its last, and the
/// highest of each interval.
fn thin<T, K: Copy + Eq + Hash>(
    rows: &mut Vec<T>,
    every_ns: u64,
    describe: fn(&T) -> (K, u64, u64),
) {
    let (mut highest, mut ends) = (FxHashMap::default(), FxHashMap::default());
    for (position, (series, at_ns, rank)) in rows.iter().map(describe).enumerate() {
        let known = highest.entry((series, at_ns / every_ns)).or_insert((rank, position));
        *known = (rank, position).max(*known);
        let this = (at_ns, position);
        let (first, last) = ends.entry(series).or_insert((this, this));
        (*first, *last) = (this.min(*first), this.max(*last));
    }
    let ends = ends.into_values().flat_map(|(first, last)| [first, last]);
    let kept: FxHashSet<_> =
        ends.chain(highest.into_values()).map(|(_, position)| position).collect();
    let mut positions = 0..;
    rows.retain(|_| positions.next().is_some_and(|position| kept.contains(&position)));
}
