//! The distributions of spans over time, the kept ones, and why the slow ones were slow.

use std::collections::BTreeMap;

use serde::Serialize;
use vmscope_analysis::{OwnLines, Slow, span_names, spans};
use vmscope_model::{Order, Profile, SpanTally, Timing};

use super::Limits;
use super::contexts::Contexts;
use super::page::Page;
use super::shape::{index, line};
use crate::text::doing_words;

/// A kept span takes as much room as this many samples do.
const KEPT_WEIGHT: usize = 10;

pub fn block<'a>(
    page: &mut Page<'_>,
    profile: &'a Profile,
    lines: &OwnLines<'a>,
    contexts: &mut Contexts<'_>,
    limits: &Limits,
) -> impl Serialize + use<'a> {
    let (names, rows) = (span_names(profile), spans(profile));
    let number = |name: &str| names.partition_point(|it| it.as_str() < name);

    // Each name's slowest come first, so that a page which cannot hold all has those.
    let mut kept: Vec<_> = rows.iter().flat_map(|row| row.kept.iter().enumerate()).collect();
    kept.order_by_key(|(rank, _)| *rank);
    let mut size = 0;
    let fitting = kept.iter().take_while(|(_, span)| {
        size += KEPT_WEIGHT + span.samples.len();
        size <= limits.sample_rows
    });
    let (fitting, all) = (fitting.count(), kept.len());
    if fitting < all {
        page.omit(format!("The {} quickest kept spans, of {all}, are not listed.", all - fitting));
    }
    let kept = columns!(for (_, span) in &kept[..fitting] => {
        name: number(&span.name),
        thread: index(&profile.threads, span.thread),
        at_us: span.at_ns / 1000,
        total_ns: span.total_ns,
        samples: contexts.held(&span.samples),
    });

    let (interval_ns, tallies) = tallies(profile, limits.sample_rows);
    let slow: Vec<_> =
        rows.iter().filter_map(|row| Some((row.name, Slow::of(row, lines)?))).collect();
    let causes =
        slow.iter().flat_map(|(name, slow)| slow.causes.iter().map(move |it| (name, slow, it)));
    object! {
        names: Vec::from_iter(names.iter().map(|name| name.as_str())),
        paths: (contexts.paths.values().iter())
            .map(|path| Vec::from_iter(path.names().map(number)))
            .collect::<Vec<_>>(),
        interval_ns: interval_ns,
        tallies: columns!(for SpanTally { at_ns, process, name, timing } in tallies => {
            name: number(&name),
            process: index(&profile.processes, process),
            at_us: at_ns / 1000,
            total_ns: timing.total_ns,
            min_ns: timing.min_ns,
            max_ns: timing.max_ns,
            bins: Vec::from_iter(timing.buckets.iter().map(|(it, count)| (Timing::bucket_middle(*it).round(), *count))),
        }),
        kept: kept,
        slow_above: Vec::from_iter(slow.iter().map(|(name, slow)| (number(name), slow.above_ns))),
        causes: columns!(for (name, slow, cause) in causes => {
            name: number(name),
            doing: doing_words(profile, cause),
            is_main: slow.main_cause().is_some_and(|main| std::ptr::eq(main, cause)),
            place: cause.place.map(|place| line(profile, place)),
            callers: Vec::from_iter(cause.callers.iter().map(|place| line(profile, *place))),
            hottest: cause.hottest.map(|(place, share)| (line(profile, place), share)),
            through: Vec::from_iter(cause.through.iter().map(|place| line(profile, *place))),
            spans: cause.spans,
            mean_ns: cause.mean_ns,
            others_mean_ns: cause.others_mean_ns.round(),
        }),
    }
}

/// The longest interval, and the tallies. They are added up further while they have too many buckets.
fn tallies(profile: &Profile, most: usize) -> (u64, Vec<SpanTally>) {
    let mut interval_ns = SpanTally::interval_ns(profile.resolution_ns).max(1);
    let mut tallies = profile.span_tallies.clone();
    let buckets =
        |tallies: &[SpanTally]| tallies.iter().map(|it| it.timing.buckets.len()).sum::<usize>();
    while buckets(&tallies) > most && interval_ns < profile.duration_ns {
        interval_ns = interval_ns.saturating_mul(2);
        let mut sums = BTreeMap::<_, Timing>::new();
        for SpanTally { at_ns, process, name, timing } in tallies {
            sums.entry((at_ns - at_ns % interval_ns, process, name)).or_default().merge(&timing);
        }
        let tally = |((at_ns, process, name), timing)| SpanTally { at_ns, process, name, timing };
        tallies = sums.into_iter().map(tally).collect();
    }
    (interval_ns, tallies)
}
