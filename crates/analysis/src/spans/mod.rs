//! Requests, frames, zones and captured calls, by name.

mod per;
mod slow;

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::*;

pub use self::per::per_span;
pub use self::slow::{Cause, Doing, Slow};
use crate::{OwnLines, Tally, costliest_first, is_beside_time};

/// All the spans of one name.
#[derive(Clone, Debug)]
pub struct SpanRow<'a> {
    pub name: Name,
    pub timing: Timing,
    /// Those that measure its time, on a CPU or off it.
    pub samples: Vec<&'a Sample>,
    /// Slowest first.
    pub kept: Vec<&'a KeptSpan>,
}

/// Sorted, with those that only samples know since none of their spans has ended.
pub fn span_names(profile: &Profile) -> Vec<Name> {
    let paths: FxHashSet<_> = profile.every_sample().filter_map(|it| it.context.span).collect();
    let tallied: FxHashSet<_> = profile.span_tallies.iter().map(|tally| tally.name).collect();
    let sampled = paths.into_iter().flat_map(SpanPath::names).map(Name::new);
    distinct(sampled.chain(tallied).collect())
}

/// Whether a metric is a part of how long a span takes.
pub fn is_duration(metric: &Metric) -> bool {
    is_beside_time(metric) || (metric.name == Metric::TIME && metric.unit == "ns")
}

/// The name whose spans took longest in all comes first.
pub fn spans(profile: &Profile) -> Vec<SpanRow<'_>> {
    let (mut positions, mut rows) = (FxHashMap::default(), Vec::new());
    for &SpanTally { name, ref timing, .. } in &profile.span_tallies {
        let position = *positions.entry(name).or_insert_with(|| {
            let (timing, samples, kept) = Default::default();
            rows.push(SpanRow { name, timing, samples, kept });
            rows.len() - 1
        });
        rows[position].timing.merge(timing);
    }
    let mut paths = FxHashMap::<SpanPath, Vec<usize>>::default();
    for sample in &profile.samples {
        let Some(path) = sample.context.span else { continue };
        if is_duration(&profile.metrics[sample.metric]) {
            let named = || path.names().filter_map(|it| positions.get(&Name::new(it)).copied());
            let named = paths.entry(path).or_insert_with(|| named().collect());
            named.iter().for_each(|position| rows[*position].samples.push(sample));
        }
    }
    for span in &profile.kept_spans {
        positions.get(&span.name).into_iter().for_each(|at| rows[*at].kept.push(span));
    }
    rows.retain(|row| row.count() > 0);
    rows.iter_mut().for_each(|row| row.kept.order_by_key(|it| std::cmp::Reverse(it.total_ns)));
    rows.order_by(|a, b| b.timing.total_ns.total_cmp(&a.timing.total_ns).then(a.name.cmp(&b.name)));
    rows
}

impl SpanRow<'_> {
    pub fn count(&self) -> u64 {
        self.timing.buckets.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    pub fn mean_ns(&self) -> f64 {
        self.timing.total_ns / self.count() as f64
    }

    pub fn percentile_ns(&self, percent: f64) -> f64 {
        self.timing.percentile(percent).unwrap_or(0.0).round()
    }

    fn sum(&self, counts: impl Fn(State) -> bool) -> Tally {
        self.samples.iter().filter(|it| counts(it.context.state)).map(|it| Tally::of(it)).sum()
    }

    pub fn cpu(&self) -> Tally {
        self.sum(State::is_on_cpu)
    }

    /// With the time that it was runnable.
    pub fn waited(&self) -> Tally {
        self.sum(|state| !state.is_on_cpu())
    }

    pub fn runnable(&self) -> Tally {
        self.sum(|state| state == State::Runnable)
    }

    /// Its CPU time by the nearest line of the user's, costliest first.
    pub fn running_lines(&self, lines: &OwnLines<'_>) -> Vec<(SourcePlace, Tally)> {
        let running = self.samples.iter().filter(|sample| sample.context.state.is_on_cpu());
        by_line(running.copied(), |sample| lines.of_time(&sample.context))
    }
}

fn by_line<'s>(
    samples: impl IntoIterator<Item = &'s Sample>,
    line: impl Fn(&Sample) -> Option<SourcePlace>,
) -> Vec<(SourcePlace, Tally)> {
    let mut sums = FxHashMap::<_, Tally>::default();
    for (place, sample) in samples.into_iter().filter_map(|it| Some((line(it)?, it))) {
        *sums.entry(place).or_default() += Tally::of(sample);
    }
    costliest_first(sums)
}
