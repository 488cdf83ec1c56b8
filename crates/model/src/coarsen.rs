use rustc_hash::FxHashMap;

use crate::{Profile, Sample};

/// A timeline keeps at least this many intervals.
const FEWEST_INTERVALS: u64 = 32;

impl Profile {
    /// Lengthens the samples' intervals until at most `most` samples are left, or the timeline
    /// would become useless. No total changes.
    pub fn coarsen(&mut self, most: usize) {
        self.add_up_samples();
        while self.samples.len() > most
            && (1..=self.duration_ns / FEWEST_INTERVALS / 2).contains(&self.resolution_ns)
        {
            self.resolution_ns *= 2;
            self.add_up_samples();
        }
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
