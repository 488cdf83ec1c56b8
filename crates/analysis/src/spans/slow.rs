//! What the slow spans of a name did that the others did not.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::*;

use super::{SpanRow, by_line, is_duration};
use crate::{OwnLines, Tally, awaited, costliest_first};

/// A slow span takes this many medians, and enough longer than one for samples to show why.
const SLOW_FACTOR: f64 = 2.0;
const LEAST_EXCESS_NS: f64 = 2e6;
/// A cause counts in the slow spans where it takes this many times as long as in the others.
const CLEARLY_LONGER: f64 = 1.25;
/// A function is peculiar to slow spans if its share of their running is this many times that of
/// the others', which must have samples enough to tell.
const PECULIAR_FACTOR: f64 = 4.0;
const FEWEST_OTHER_SAMPLES: u64 = 5;
/// Of all the time that the slow spans took beyond the median.
const LEAST_PART: f64 = 0.05;
const MOST_CAUSES: usize = 4;
const MOST_CALLERS: usize = 3;
/// How many frames of a recursion are searched for callers.
const CALLER_SEARCH: usize = 256;

#[derive(Clone, Debug)]
pub struct Slow<'a> {
    pub above_ns: f64,
    /// How many kept spans took longer than that.
    pub count: usize,
    /// The one that explains most comes first.
    pub causes: Vec<Cause<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Doing<'a> {
    Running,
    /// Running at lines of which none stands out.
    Spread,
    Collecting,
    Waiting(&'a str),
    Runnable,
    /// Time that no sample accounts for.
    Unsampled,
}

#[derive(Clone, Debug)]
pub struct Cause<'a> {
    pub doing: Doing<'a>,
    pub place: Option<SourcePlace>,
    /// The calls that lead there, innermost first.
    pub callers: Vec<SourcePlace>,
    /// Where the place calls other code of the user's: the costliest line there, with its share.
    pub hottest: Option<(SourcePlace, f64)>,
    /// The calls from the place to that line, innermost first.
    pub through: Vec<SourcePlace>,
    /// In how many slow spans it took clearly longer than in the others, and how long on average.
    pub spans: usize,
    pub mean_ns: f64,
    pub others_mean_ns: f64,
}

impl Cause<'_> {
    pub fn explained_ns(&self) -> f64 {
        self.spans as f64 * (self.mean_ns - self.others_mean_ns)
    }
}

/// A place without a line stands for a function with all that it calls.
type Key<'a> = (Doing<'a>, Option<SourcePlace>);

#[derive(Default)]
struct Evidence<'s> {
    /// For each slow span that has any.
    amounts_ns: Vec<f64>,
    samples: Vec<&'s Sample>,
    /// In all spans of the name.
    total_ns: f64,
}

impl<'a> Slow<'a> {
    /// `None` if no kept span is slow.
    pub fn of(row: &SpanRow<'a>, lines: &OwnLines<'a>) -> Option<Self> {
        let median_ns = row.percentile_ns(50.0);
        let above_ns = (median_ns * SLOW_FACTOR).max(median_ns + LEAST_EXCESS_NS);
        let slow = &row.kept[..row.kept.partition_point(|it| it.total_ns as f64 > above_ns)];
        if slow.is_empty() {
            return None;
        }
        let peculiar = peculiar_functions(row, slow, lines);
        let exact = |context: &Context| key(context, &peculiar, lines);
        let notable = causes(row, slow, lines, exact);
        let folded = |context: &Context| match exact(context) {
            key if context.state.is_on_cpu() && !notable.contains_key(&key) => {
                (Doing::Spread, None)
            }
            key => key,
        };
        let mut causes: Vec<_> = causes(row, slow, lines, folded).into_values().collect();
        causes.order_by(|a, b| b.explained_ns().total_cmp(&a.explained_ns()));
        causes.truncate(MOST_CAUSES);
        Some(Self { above_ns, count: slow.len(), causes })
    }

    /// The cause to name where there is room for one. On a busy machine, the program's own lines
    /// may come after the waiting for a CPU.
    pub fn main_cause(&self) -> Option<&Cause<'a>> {
        let is_machines = |it: &&Cause<'_>| matches!(it.doing, Doing::Runnable | Doing::Unsampled);
        let first = self.causes.first().filter(|it| !is_machines(it));
        first.or_else(|| self.causes.iter().find(|it| it.place.is_some()))
    }
}

fn timed<'s>(profile: &Profile, span: &'s KeptSpan) -> impl Iterator<Item = &'s Sample> {
    span.samples.iter().filter(|sample| is_duration(&profile.metrics[sample.metric]))
}

/// Those that explain a notable part of what the slow spans took beyond the median.
fn causes<'a>(
    row: &SpanRow<'a>,
    slow: &[&'a KeptSpan],
    lines: &OwnLines<'a>,
    key: impl Fn(&Context) -> Key<'a>,
) -> BTreeMap<Key<'a>, Cause<'a>> {
    let median_ns = row.percentile_ns(50.0);
    let excess_ns: f64 = slow.iter().map(|span| span.total_ns as f64 - median_ns).sum();
    let others = row.count().saturating_sub(slow.len() as u64).max(1) as f64;
    let causes = gather(row, slow, lines, key).into_iter().filter_map(|(key, mut evidence)| {
        let slow_ns: f64 = evidence.amounts_ns.iter().sum();
        let others_mean_ns = (evidence.total_ns - slow_ns).max(0.0) / others;
        evidence.amounts_ns.retain(|ns| *ns >= others_mean_ns * CLEARLY_LONGER + LEAST_EXCESS_NS);
        let spans = evidence.amounts_ns.len();
        let mean_ns = evidence.amounts_ns.iter().sum::<f64>() / spans as f64;
        let cause = (spans > 0).then(|| locate(key, &evidence.samples, lines))?;
        Some((key, Cause { spans, mean_ns, others_mean_ns, ..cause }))
    });
    causes.filter(|(_, cause)| cause.explained_ns() >= LEAST_PART * excess_ns).collect()
}

fn gather<'a>(
    row: &SpanRow<'a>,
    slow: &[&'a KeptSpan],
    lines: &OwnLines<'a>,
    key: impl Fn(&Context) -> Key<'a>,
) -> BTreeMap<Key<'a>, Evidence<'a>> {
    const UNSAMPLED: Key<'_> = (Doing::Unsampled, None);
    let (mut gathered, mut keys) = (BTreeMap::<_, Evidence<'_>>::new(), FxHashMap::default());
    let mut key = |it: &Sample| *keys.entry(it.context).or_insert_with(|| key(&it.context));
    for span in slow {
        let mut amounts = FxHashMap::<_, f64>::default();
        for sample in timed(lines.profile, span) {
            *amounts.entry(key(sample)).or_default() += sample.amount;
            gathered.entry(key(sample)).or_default().samples.push(sample);
        }
        let gap_ns = span.total_ns as f64 - amounts.values().sum::<f64>();
        // A smaller gap is within the error of sampling.
        amounts.extend((gap_ns > span.total_ns as f64 / 2.0).then_some((UNSAMPLED, gap_ns)));
        amounts
            .into_iter()
            .for_each(|(key, ns)| gathered.entry(key).or_default().amounts_ns.push(ns));
    }
    for sample in &row.samples {
        gathered.entry(key(sample)).and_modify(|it| it.total_ns += sample.amount);
    }
    let gap_ns = row.timing.total_ns - row.cpu().amount - row.waited().amount;
    gathered.entry(UNSAMPLED).and_modify(|it| it.total_ns = gap_ns);
    gathered
}

/// Running counts for the outermost peculiar function, or else for its own line.
fn key<'a>(context: &Context, peculiar: &FxHashSet<FunctionId>, lines: &OwnLines<'a>) -> Key<'a> {
    let own = lines.of_time(context);
    let outermost =
        || lines.outwards(context.stack).filter(|it| peculiar.contains(&it.function)).last();
    match context.state {
        State::Runnable => (Doing::Runnable, None),
        State::Waiting => (Doing::Waiting(awaited(lines.profile, context)), own),
        state => match outermost() {
            Some(place) => (Doing::Running, Some(SourcePlace { line: None, ..place })),
            None if state == State::Gc => (Doing::Collecting, None),
            None => (Doing::Running, own),
        },
    }
}

fn peculiar_functions(
    row: &SpanRow<'_>,
    slow: &[&KeptSpan],
    lines: &OwnLines<'_>,
) -> FxHashSet<FunctionId> {
    let (in_slow, slow) = totals(slow.iter().flat_map(|it| timed(lines.profile, it)), lines);
    let (in_all, all) = totals(row.samples.iter().copied(), lines);
    let others_ns = all.amount - slow.amount;
    let is_known = others_ns > 0.0
        && (all.count == 0 || all.count.saturating_sub(slow.count) >= FEWEST_OTHER_SAMPLES);
    let is_peculiar = |(id, ns): &(FunctionId, f64)| {
        let others_share = (in_all.get(id).unwrap_or(&0.0) - ns) / others_ns;
        is_known && ns / slow.amount > PECULIAR_FACTOR * others_share
    };
    in_slow.into_iter().filter(is_peculiar).map(|(id, _)| id).collect()
}

/// The CPU time of each of the user's functions with what it calls, and of all.
fn totals<'s>(
    samples: impl Iterator<Item = &'s Sample>,
    lines: &OwnLines<'_>,
) -> (FxHashMap<FunctionId, f64>, Tally) {
    let mut stacks = FxHashMap::<_, Tally>::default();
    for sample in samples.filter(|sample| sample.context.state.is_on_cpu()) {
        *stacks.entry(sample.context.stack).or_default() += Tally::of(sample);
    }
    let mut totals = FxHashMap::<_, f64>::default();
    for (stack, tally) in &stacks {
        let functions: FxHashSet<_> = lines.outwards(*stack).map(|place| place.function).collect();
        functions.into_iter().for_each(|id| *totals.entry(id).or_default() += tally.amount);
    }
    (totals, stacks.into_values().sum())
}

/// A cause with its places, and without its figures.
fn locate<'a>((doing, place): Key<'a>, samples: &[&Sample], lines: &OwnLines<'_>) -> Cause<'a> {
    let (callers, hottest, through, spans, mean_ns, others_mean_ns) = Default::default();
    let mut cause =
        Cause { doing, place, callers, hottest, through, spans, mean_ns, others_mean_ns };
    let Some(SourcePlace { function, line }) = place else { return cause };
    let outwards = |sample: &Sample| lines.outwards(sample.context.stack).take(CALLER_SEARCH);
    let is_other = |place: &SourcePlace| place.function != function;
    cause.callers = usual_path(samples, function, |it| outwards(it).skip_while(is_other));
    cause.callers.truncate(MOST_CALLERS);
    if line.is_none() {
        let within = |sample: &Sample| outwards(sample).filter(|it| !is_other(it)).last();
        cause.place = by_line(samples.iter().copied(), within).first().map(|it| it.0).or(place);
        let whole = samples.iter().map(|sample| Tally::of(sample)).sum();
        let leaves = by_line(samples.iter().copied(), |sample| outwards(sample).next());
        let hottest = leaves.first().filter(|(leaf, _)| Some(*leaf) != cause.place);
        cause.hottest = hottest.map(|(leaf, tally)| (*leaf, tally.share_of(whole)));
    }
    if let Some((leaf, _)) = cause.hottest {
        let there = samples.iter().copied().filter(|it| outwards(it).next() == Some(leaf));
        let path = usual_path(&Vec::from_iter(there), leaf.function, |it| {
            outwards(it).take_while(is_other)
        });
        cause.through = path[path.len().saturating_sub(MOST_CALLERS)..].to_vec();
    }
    cause
}

/// The costliest of the samples' paths, with each function once and without `known`.
fn usual_path<Places: Iterator<Item = SourcePlace>>(
    samples: &[&Sample],
    known: FunctionId,
    places: impl Fn(&Sample) -> Places,
) -> Vec<SourcePlace> {
    let mut paths = FxHashMap::<Vec<_>, Tally>::default();
    for sample in samples {
        let mut seen = FxHashSet::from_iter([known]);
        let path = places(sample).filter(|place| seen.insert(place.function)).collect();
        *paths.entry(path).or_default() += Tally::of(sample);
    }
    costliest_first(paths).into_iter().next().unwrap_or_default().0
}
