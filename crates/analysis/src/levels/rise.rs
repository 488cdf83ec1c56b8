//! Tells a level that keeps rising from one that has filled up or only wavers.

use crate::Tally;

const LEAST_BYTES: f64 = 256.0 * 1024.0;
/// Standard deviations of sampling.
const NOISE_DEVIATIONS: f64 = 3.0;
/// A step is a new high by this part of the whole rise.
const STEP: f64 = 0.05;
const FEWEST_SAMPLED_STEPS: usize = 4;
const FEWEST_COUNTED_STEPS: usize = 2;
/// A table that doubles pauses twice as long each time. A level that is full pauses for good.
const LONGEST_PAUSE: f64 = 1.9;
const RECENT_PAUSES: usize = 3;
/// Of the rise. An even one has half, and a cache that is getting full less and less.
const LEAST_IN_SECOND_HALF: f64 = 0.3;
/// Of the rise: how far below its peak the level may end.
const MOST_FALL: f64 = 0.25;

#[derive(Clone, Copy)]
pub struct Point {
    pub at_ns: f64,
    /// The CPU time so far where that is known, since an idle program leaks nothing. Else `at_ns`.
    pub work: f64,
    /// The bytes allocated so far where those are known. Else `work`.
    pub allocated: f64,
    pub level: Tally,
}

pub fn is_steady(points: &[Point], is_sampled: bool) -> bool {
    let [first, .., last] = points else { return false };
    let rise = last.level.amount - first.level.amount;
    let variance = |it: Tally| Tally::new(it.amount, it.count).variance;
    let noise = NOISE_DEVIATIONS * (variance(first.level) + variance(last.level)).sqrt();
    if rise < LEAST_BYTES || (is_sampled && rise < noise) {
        return false;
    }
    let mut highs = vec![first];
    for point in points {
        if point.level.amount >= highs[highs.len() - 1].level.amount + STEP * rise {
            highs.push(point);
        }
    }
    let high = highs[highs.len() - 1];
    // What came before the first step may have been a wait for the work to begin.
    let pauses = highs[1..].windows(2).rev().take(RECENT_PAUSES).map(|it| it[1].work - it[0].work);
    let fewest_steps = if is_sampled { FEWEST_SAMPLED_STEPS } else { FEWEST_COUNTED_STEPS };
    // A leak slows its program down, and so rises more evenly with allocation than with time.
    let halfway = halfway(points, |it| it.work).min(halfway(points, |it| it.allocated));
    highs.len() > fewest_steps
        && last.work - high.work <= LONGEST_PAUSE * pauses.fold(0.0, f64::max)
        && high.at_ns >= first.at_ns.midpoint(last.at_ns)
        && high.level.amount - last.level.amount <= MOST_FALL * rise
        && last.level.amount - halfway >= LEAST_IN_SECOND_HALF * rise
}

/// The level when half of the work was done.
fn halfway(points: &[Point], work: fn(&Point) -> f64) -> f64 {
    let middle = work(&points[0]).midpoint(work(&points[points.len() - 1]));
    let after = points.partition_point(|point| work(point) <= middle).clamp(1, points.len() - 1);
    let [before, after] = [points[after - 1], points[after]];
    let part = (middle - work(&before)) / (work(&after) - work(&before)).max(1.0);
    before.level.amount + part * (after.level.amount - before.level.amount)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `megabytes` and `work` are of the part of the run that has passed.
    fn rises(megabytes: impl Fn(f64) -> f64, work: impl Fn(f64) -> f64) -> bool {
        rises_with(megabytes, &work, &work)
    }

    fn rises_with(
        megabytes: impl Fn(f64) -> f64,
        work: impl Fn(f64) -> f64,
        allocated: impl Fn(f64) -> f64,
    ) -> bool {
        let points = (0..=40).map(|step| {
            let part = f64::from(step) / 40.0;
            let count = (megabytes(part) * 16.0) as u64;
            let level = Tally::new(count as f64 * 65536.0, count);
            Point {
                at_ns: part * 1e10,
                work: work(part) * 1e10,
                allocated: allocated(part) * 1e9,
                level,
            }
        });
        is_steady(&points.collect::<Vec<_>>(), true)
    }

    #[test]
    fn a_leak_rises_evenly_or_by_doubling_or_for_as_long_as_there_is_work() {
        assert!(rises(|part| 5.0 * part, |part| part));
        assert!(rises(|part| 2f64.powf((1.0 + 90.0 * part).log2().floor()), |part| part));
        assert!(rises(|part| 5.0 * part.min(0.7), |part| part.min(0.7)));
        assert!(rises(|part| 5.0 * (part - 0.4).max(0.0), |part| part));
    }

    #[test]
    fn a_leak_may_slow_its_program_down() {
        assert!(rises_with(|part| 5.0 * part.cbrt(), |part| part, f64::cbrt));
        assert!(!rises_with(|part| 5.0 * part.cbrt(), |part| part, |part| part));
        assert!(!rises_with(|part| 100.0 * part.min(0.6), |part| part, |part| part.min(0.6)));
    }

    #[test]
    fn a_cache_that_fills_or_wavers_does_not() {
        let caches: [fn(f64) -> f64; 8] = [
            |_| 100.0,
            |part| 100.0 * part.min(0.1),
            |part| 100.0 * part.min(0.8),
            |part| 100.0 * (1.0 - (-3.0 * part).exp()),
            |part| 100.0 * (part - 0.6).clamp(0.0, 0.2),
            |part| 100.0 * (part * 3.9).fract(),
            |part| 100.0 + 5.0 * part,
            |part| if part > 0.9 { 100.0 } else { 0.0 },
        ];
        for (position, cache) in caches.into_iter().enumerate() {
            assert!(!rises(cache, |part| part), "cache {position}");
        }
        assert!(!rises(|part| 100.0 * part.min(0.3), |part| part.min(0.3)));
    }
}
