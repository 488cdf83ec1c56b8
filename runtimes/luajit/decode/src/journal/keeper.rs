//! Counts the spans of a whole recording, and gives the slowest their own samples.
//!
//! Which span is slow shows only at its end, so the samples inside spans are kept for a while.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use vmscope_collect::{Capture, Definition, needed_by};
use vmscope_model::*;

const FIRST_KEPT: u64 = 256;
/// Of each name, between two chunks.
const SLOWEST_KEPT: usize = 4;
const SLOW_CALLS_KEPT: usize = 64;
const MOST_RECENT: usize = 1 << 17;
const LONGEST_SPAN_NS: u64 = 60_000_000_000;
const MOST_PATHS: usize = 4096;

/// The spans of one name that one request or coroutine runs. They differ only in their times.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Series {
    pub thread: ThreadId,
    pub name: Name,
    pub owner: u32,
}

#[derive(Clone, Copy)]
pub struct Ended {
    pub series: Series,
    pub end_ns: u64,
    pub total_ns: u64,
}

impl Ended {
    fn start_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.total_ns)
    }
}

struct Recent {
    series: Series,
    sample: Sample,
    /// Its call may yet be passed over, so it is in no total.
    is_held: bool,
}

#[derive(Default)]
struct Chosen {
    seen: u64,
    certain: Vec<Ended>,
    /// Slowest first.
    slowest: Vec<Ended>,
}

#[derive(Default)]
pub struct Keeper {
    paths: FxHashMap<(SpanPath, Name), SpanPath>,
    recent: VecDeque<Recent>,
    chosen: FxHashMap<Name, Chosen>,
    /// For `--slower-than`: when each series of calls has last ended, and its slow calls.
    calls: FxHashMap<Series, (u64, Vec<Ended>)>,
    slower_than_ns: u64,
    pub calls_seen: u64,
    calls_captured: u64,
}

impl Keeper {
    fn has_enough(&self, capture: &Capture) -> bool {
        capture.calls.is_some_and(|calls| self.calls_captured >= calls.into())
    }

    /// `spans` are those that it is in, outermost first.
    pub fn sample(
        &mut self,
        mut sample: Sample,
        spans: &[Series],
        capture: Option<&Capture>,
        out: &mut Builder,
    ) {
        let is_call = |series: &Series| capture.is_some_and(|it| series.name == &*it.function);
        if capture.is_some_and(|it| self.has_enough(it) || !spans.iter().any(is_call)) {
            return;
        }
        sample.context.span = spans.iter().fold(None, |path, it| Some(self.within(path, it.name)));
        let slower_than = capture.and_then(|capture| capture.slower_than);
        self.slower_than_ns = slower_than.map_or(0, |least| least.as_nanos() as u64);
        let is_held =
            slower_than.is_some() && sample.metric == out.metric(Metric::time(Method::Sampled));
        if !is_held {
            out.sample(sample);
        }
        for series in spans {
            let is_held = is_held && is_call(series);
            self.recent.push_back(Recent { series: *series, sample, is_held });
        }
        if self.recent.len() >= MOST_RECENT {
            self.flush(out);
            self.forget(self.recent.len().saturating_sub(MOST_RECENT / 2), out);
        }
    }

    fn within(&mut self, outer: Option<SpanPath>, name: Name) -> SpanPath {
        match outer {
            None => SpanPath(name),
            Some(outer) if self.paths.len() >= MOST_PATHS => {
                *self.paths.get(&(outer, name)).unwrap_or(&outer)
            }
            Some(path) => {
                *self.paths.entry((path, name)).or_insert_with(|| SpanPath::within(outer, name))
            }
        }
    }

    pub fn end(
        &mut self,
        process: ProcessId,
        span: Ended,
        capture: Option<&Capture>,
        out: &mut Builder,
    ) {
        let Ended { series, end_ns, total_ns } = span;
        if capture.is_some_and(|it| self.has_enough(it)) {
            return;
        }
        out.span(process, series.name, end_ns, total_ns);
        let mut is_slow = false;
        if let Some(Capture { slower_than, .. }) = capture.filter(|it| series.name == &*it.function)
        {
            is_slow = slower_than.is_some_and(|least| u128::from(total_ns) > least.as_nanos());
            self.calls_seen += 1;
            self.calls_captured += u64::from(is_slow || slower_than.is_none());
            if slower_than.is_some() {
                let (ended_ns, slow) = self.calls.entry(series).or_default();
                *ended_ns = end_ns;
                if is_slow {
                    // It covers the calls that it has made itself.
                    slow.truncate(slow.partition_point(|inner| inner.start_ns() < span.start_ns()));
                    slow.push(span);
                }
            }
        }
        let Chosen { seen, certain, slowest } = self.chosen.entry(series.name).or_default();
        *seen += 1;
        if *seen <= FIRST_KEPT || (is_slow && certain.len() < SLOW_CALLS_KEPT) {
            certain.push(span);
        } else if slowest.get(SLOWEST_KEPT - 1).is_none_or(|last| total_ns > last.total_ns) {
            slowest.insert(slowest.partition_point(|it| it.total_ns >= total_ns), span);
            slowest.truncate(SLOWEST_KEPT);
        }
    }

    pub fn flush(&mut self, out: &mut Builder) {
        self.release_ended_calls(out);
        self.keep_chosen(out);
        let newest_ns = self.recent.back().map_or(0, |it| it.sample.at_ns);
        let is_old = |it: &&Recent| it.sample.at_ns.saturating_add(LONGEST_SPAN_NS) < newest_ns;
        self.forget(self.recent.iter().take_while(is_old).count(), out);
    }

    pub fn finish(&mut self, out: &mut Builder) {
        self.flush(out);
        self.forget(self.recent.len(), out);
    }

    /// A call that has not ended is slow if it has been sampled for long enough.
    fn forget(&mut self, count: usize, out: &mut Builder) {
        let mut extents = FxHashMap::default();
        for Recent { series, sample, .. } in self.recent.iter().filter(|it| count > 0 && it.is_held)
        {
            extents.entry(*series).or_insert((sample.at_ns, 0)).1 = sample.at_ns;
        }
        for Recent { series, mut sample, .. } in self.recent.drain(..count).filter(|it| it.is_held)
        {
            let (first_ns, last_ns) = extents[&series];
            if last_ns.saturating_sub(first_ns) <= self.slower_than_ns {
                sample.metric = out.metric(Metric::quick(Method::Sampled));
            }
            out.sample(sample);
        }
    }

    fn release_ended_calls(&mut self, out: &mut Builder) {
        let calls = std::mem::take(&mut self.calls);
        for Recent { series, sample, is_held } in self.recent.iter_mut().filter(|it| it.is_held) {
            let ended = calls.get(series).filter(|(ended_ns, _)| sample.at_ns <= *ended_ns);
            let Some((_, slow)) = ended else { continue };
            let call = slow.get(slow.partition_point(|call| call.end_ns < sample.at_ns));
            if call.is_none_or(|call| sample.at_ns < call.start_ns()) {
                sample.metric = out.metric(Metric::quick(Method::Sampled));
            }
            out.sample(*sample);
            *is_held = false;
        }
    }

    fn keep_chosen(&mut self, out: &mut Builder) {
        let chosen = self.chosen.values_mut();
        let mut spans =
            Vec::from_iter(chosen.flat_map(|it| it.certain.drain(..).chain(it.slowest.drain(..))));
        spans.order_by_key(|span| span.end_ns);
        let mut samples: FxHashMap<Series, Vec<Sample>> =
            spans.iter().map(|span| (span.series, Vec::new())).collect();
        let earliest_ns = spans.iter().map(Ended::start_ns).min().unwrap_or(u64::MAX);
        for recent in self.recent.iter().filter(|it| it.sample.at_ns >= earliest_ns) {
            samples.entry(recent.series).and_modify(|own| own.push(recent.sample));
        }
        for span in spans {
            let (Series { thread, name, .. }, at_ns) = (span.series, span.start_ns());
            let own = samples[&span.series].iter();
            let samples = add_up(own.filter(|it| (at_ns..=span.end_ns).contains(&it.at_ns)));
            out.push(Fact::KeptSpan(KeptSpan {
                name,
                thread,
                at_ns,
                total_ns: span.total_ns,
                samples,
            }));
        }
    }

    pub fn held(&self, held: &mut Vec<Definition>) {
        held.extend(self.recent.iter().flat_map(|recent| needed_by(&recent.sample)));
        let spans = self.chosen.values().flat_map(|it| it.certain.iter().chain(&it.slowest));
        held.extend(spans.map(|span| Definition::from(span.series.thread)));
    }
}

/// One for each context and metric, at the time of its first.
fn add_up<'a>(samples: impl Iterator<Item = &'a Sample>) -> Vec<Sample> {
    let (mut positions, mut sums) = (FxHashMap::default(), Vec::<Sample>::new());
    for sample in samples {
        let position = *positions.entry((sample.context, sample.metric)).or_insert(sums.len());
        match sums.get_mut(position) {
            Some(sum) => (sum.count, sum.amount) = (sum.count + 1, sum.amount + sample.amount),
            None => sums.push(*sample),
        }
    }
    sums
}
