//! The distribution of one instruction's times, in bounded memory.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each doubling has 2⁶ buckets, so a bucket's middle is within 0.8% of all that it holds.
const MANTISSA_BITS: u32 = 6;
const SHIFT: u32 = f64::MANTISSA_DIGITS - 1 - MANTISSA_BITS;
/// Bucket 0 holds everything shorter.
const SHORTEST_NS: f64 = 0.125;
const LONGEST_NS: f64 = u64::MAX as f64;

/// The executions of one instruction that were timed, which may be a random few.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    pub timed: u64,
    /// For all executions: scaled up where only some were timed.
    pub total_ns: f64,
    pub min_ns: f64,
    pub max_ns: f64,
    /// Executions by bucket of a logarithmic histogram, scaled up like `total_ns`.
    pub buckets: BTreeMap<u16, u64>,
}

impl Timing {
    #[inline]
    pub fn bucket_of(ns: f64) -> u16 {
        if ns >= SHORTEST_NS {
            (((ns.min(LONGEST_NS).to_bits() - SHORTEST_NS.to_bits()) >> SHIFT) + 1) as u16
        } else {
            0
        }
    }

    /// The times that a bucket holds, in nanoseconds.
    fn bucket_bounds(bucket: u16) -> Range<f64> {
        let upper =
            |bucket: u16| f64::from_bits(SHORTEST_NS.to_bits() + (u64::from(bucket) << SHIFT));
        let bucket = bucket.min(Self::bucket_of(LONGEST_NS));
        bucket.checked_sub(1).map_or(0.0, upper)..upper(bucket)
    }

    /// The time that stands for all in a bucket.
    pub fn bucket_middle(bucket: u16) -> f64 {
        let bounds = Self::bucket_bounds(bucket);
        if bucket == 0 { 0.0 } else { bounds.start.midpoint(bounds.end) }
    }

    /// Adds one timed execution, which stands for `executions` in all.
    pub fn record(&mut self, ns: f64, executions: u64) {
        self.widen(ns, ns);
        self.timed += 1;
        self.total_ns += ns * executions as f64;
        *self.buckets.entry(Self::bucket_of(ns)).or_default() += executions;
    }

    pub fn merge(&mut self, other: &Self) {
        if other.timed > 0 {
            self.widen(other.min_ns, other.max_ns);
        }
        self.timed = self.timed.saturating_add(other.timed);
        self.total_ns += other.total_ns;
        for (bucket, executions) in &other.buckets {
            let sum = self.buckets.entry(*bucket).or_default();
            *sum = sum.saturating_add(*executions);
        }
    }

    fn widen(&mut self, min_ns: f64, max_ns: f64) {
        self.min_ns = if self.timed == 0 { min_ns } else { self.min_ns.min(min_ns) };
        self.max_ns = self.max_ns.max(max_ns);
    }

    /// The least time that `percent` of the executions did not exceed, within 1%.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let executions: f64 = self.buckets.values().map(|executions| *executions as f64).sum();
        let rank = (executions * percent / 100.0).ceil().min(executions);
        let mut seen = 0.0;
        let (bucket, _) = self.buckets.iter().find(|(_, executions)| {
            seen += **executions as f64;
            seen >= rank
        })?;
        Some(Self::bucket_middle(*bucket).max(self.min_ns).min(self.max_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timing(runs: &[(u64, f64)]) -> Timing {
        let mut timing = Timing::default();
        for (times, ns) in runs {
            (0..*times).for_each(|_| timing.record(*ns, 1));
        }
        timing
    }

    #[track_caller]
    fn assert_near(found: Option<f64>, expected: f64) {
        assert!((found.unwrap() / expected - 1.0).abs() < 0.01, "{found:?} is not {expected}");
    }

    #[test]
    fn one_outlier_moves_no_percentile() {
        let timing = timing(&[(10_000, 1e3), (1, 1e9)]);
        assert_near(timing.percentile(95.0), 1e3);
        assert_near(timing.percentile(99.0), 1e3);
        assert_near(timing.percentile(100.0), 1e9);
    }

    #[test]
    fn early_executions_count_as_much_as_late_ones() {
        assert_near(timing(&[(9_000, 1e5), (3_000, 1e3)]).percentile(50.0), 1e5);
    }

    #[test]
    fn merged_halves_give_the_percentiles_of_the_sorted_times() {
        let times: Vec<f64> = (0..50_000).map(|step| 1.0005_f64.powi(step)).collect();
        let mut halves = [Timing::default(), Timing::default()];
        times.iter().enumerate().for_each(|(at, ns)| halves[at % 2].record(*ns, 1));
        let [odd, mut all] = halves;
        all.merge(&odd);
        for percent in 1..=100 {
            assert_near(all.percentile(percent as f64), times[percent * 500 - 1]);
        }
        assert_eq!((all.min_ns, all.max_ns), (1.0, times[49_999]));
        assert!(all.buckets.len() < 2_400);
    }

    #[test]
    fn every_time_lies_within_its_bucket() {
        for ns in [0.0, 0.124, 0.125, 1.0, 999.9, 1e12] {
            assert!(Timing::bucket_bounds(Timing::bucket_of(ns)).contains(&ns), "{ns}");
        }
        assert_eq!(Timing::bucket_of(f64::NAN), 0);
        assert!(Timing::bucket_middle(u16::MAX).is_finite());
        assert_eq!(Timing::default().percentile(50.0), None);
    }
}
