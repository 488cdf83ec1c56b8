//! Gauges and inventories, what grew, and who holds it.

use std::collections::BTreeMap;

use serde::Serialize;
use vmscope_analysis::*;
use vmscope_model::{Gauge, Inventory, Metric, Order, Profile, StackId};

use super::Limits;
use super::contexts::Contexts;
use super::shape::{index, line};

const MOST_SERIES: usize = 100;
/// About one for each pixel of a chart.
const MOST_POINTS: usize = 1000;
const MOST_INVENTORIES: usize = 100;
const MOST_GROWING: usize = 50;
const MOST_HOLDERS: usize = 60;
/// A link zooms in by no more frames.
const DEEPEST_ZOOM: usize = 200;

pub fn block<'a>(
    profile: &'a Profile,
    lines: &OwnLines<'_>,
    contexts: &mut Contexts<'_>,
    limits: &Limits,
) -> impl Serialize + use<'a> {
    let series = |name| {
        columns!(for series in Series::all(profile, name).into_iter().filter(|it| it.peak() > 0).take(MOST_SERIES) => {
            process: index(&profile.processes, series.process),
            thread: series.thread.map(|thread| index(&profile.threads, thread)),
            points: thinned(&series.points),
        })
    };
    let frames = |stack: StackId| {
        let frames = profile.frames(Some(stack)).map(|it| index(&profile.functions, it.function));
        frames.collect::<Vec<_>>().into_iter().rev().take(DEEPEST_ZOOM).collect::<Vec<_>>()
    };
    let growing = levels(profile).flat_map(|metric| {
        growth(lines, metric).into_iter().take(MOST_GROWING).map(move |it| (metric, it))
    });
    let censuses = levels(profile).filter(|metric| is_census(&profile.metrics[*metric]));
    object! {
        heaps: series(Gauge::HEAP),
        mailboxes: series(Gauge::MAILBOX),
        inventories: columns!(for inventory in inventories(profile, limits.sample_rows) => {
            process: index(&profile.processes, inventory.process),
            metric: index(&profile.metrics, inventory.metric),
            at_us: inventory.at_ns.min(profile.duration_ns) / 1000,
            samples: contexts.held(&inventory.samples),
        }),
        growth: columns!(for (metric, row) in growing => {
            metric: index(&profile.metrics, metric),
            place: row.holder.line().map(|place| line(profile, place)),
            path: row.holder.path().map(|stack| (holder_path(profile, stack), frames(stack))),
            first: row.first.amount,
            last: row.last.amount,
            is_steady: row.is_steady,
            points: thinned(&row.points),
        }),
        retained: Hot::new(profile, profile.metric(Metric::RETAINED)).total().amount,
        holders: columns!(for row in censuses.flat_map(|it| holder_tree(profile, it, MOST_HOLDERS)) => {
            depth: row.depth,
            frames: frames(row.stack),
            steps: row.steps,
            bytes: row.tally.amount,
            objects: row.tally.count,
        }),
    }
}

/// In microseconds. Of neighbours the lowest and the highest stay, and so do the first and the last.
fn thinned(points: &[(u64, u64)]) -> Vec<(u64, u64)> {
    let extremes = points.chunks(points.len().div_ceil(MOST_POINTS / 2)).flat_map(|it| {
        [it.iter().min_by_key(|point| point.1), it.iter().max_by_key(|point| point.1)]
    });
    let kept = extremes.chain([points.first(), points.last()]).flatten();
    Vec::from_iter(BTreeMap::from_iter(kept.map(|(at_ns, value)| (at_ns / 1000, *value))))
}

/// In the order of time: each process's last, and evenly spaced ones before it.
fn inventories(profile: &Profile, most_samples: usize) -> Vec<&Inventory> {
    let mut series = BTreeMap::<_, BTreeMap<_, _>>::new();
    for it in &profile.inventories {
        series.entry((it.process, it.metric)).or_default().insert(it.at_ns, it);
    }
    let samples: usize = profile.inventories.iter().map(|it| it.samples.len()).sum();
    let kept = series.into_values().flat_map(|series| {
        let stride = series.len().div_ceil(MOST_INVENTORIES).max(samples.div_ceil(most_samples));
        series.into_values().rev().step_by(stride)
    });
    let mut kept: Vec<_> = kept.collect();
    kept.order_by_key(|inventory| inventory.at_ns);
    kept
}
