//! What grew between a process's inventories.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use vmscope_model::*;

use super::holders::{FOLDED, with_held};
use super::rise::{Point, is_steady};
use super::{Series, is_census};
use crate::{Hot, OwnLines, Position, Tally};

/// More inventories of one process show no more of a trend.
const MOST_POINTS: usize = 200;
/// A holder with less of its process's growth counts for the one that holds it.
const LEAST_PART: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    /// The line that allocated it.
    Line(SourcePlace),
    /// The path of a census.
    Path(StackId),
    /// None of the user's code is on the stack.
    Unknown,
}

impl Holder {
    pub fn line(self) -> Option<SourcePlace> {
        if let Self::Line(place) = self { Some(place) } else { None }
    }

    pub fn path(self) -> Option<StackId> {
        if let Self::Path(stack) = self { Some(stack) } else { None }
    }
}

/// Added up over the processes in which it grew.
#[derive(Clone, Debug)]
pub struct Growth {
    pub holder: Holder,
    pub first: Tally,
    pub last: Tally,
    /// It was still rising at the end, in at least one process.
    pub is_steady: bool,
    /// Times and bytes, in the process where it rose steadily or else most.
    pub points: Vec<(u64, u64)>,
}

impl Growth {
    pub fn bytes(&self) -> f64 {
        self.last.amount - self.first.amount
    }

    /// From the first inventory to the last.
    pub fn duration_ns(&self) -> u64 {
        self.points[self.points.len() - 1].0 - self.points[0].0
    }
}

/// Steady rises first, and then the largest.
pub fn growth(lines: &OwnLines<'_>, metric: MetricId) -> Vec<Growth> {
    let profile = lines.profile;
    let mut processes = BTreeMap::<_, BTreeMap<_, _>>::new();
    for inventory in profile.inventories.iter().filter(|it| it.metric == metric) {
        processes.entry(inventory.process).or_default().insert(inventory.at_ns, inventory);
    }
    let mut rows = Vec::new();
    for inventories in processes.into_values().filter(|inventories| inventories.len() > 1) {
        let stride = inventories.len().div_ceil(MOST_POINTS);
        let mut inventories: Vec<_> = inventories.into_values().rev().step_by(stride).collect();
        inventories.reverse();
        rows.extend(within_process(lines, &inventories));
    }
    let rank = |a: &Growth, b: &Growth| {
        (b.is_steady.cmp(&a.is_steady))
            .then(b.bytes().total_cmp(&a.bytes()))
            .then(a.holder.cmp(&b.holder))
    };
    rows.order_by(rank);
    let (mut positions, mut sums) = (FxHashMap::default(), Vec::<Growth>::new());
    for row in rows {
        // Each process may have a function of its own for the same line.
        let key = match row.holder {
            Holder::Line(place) if profile.file(place.function).is_some() => {
                Ok(Position::of_source(profile, place))
            }
            holder => Err(holder),
        };
        let position = *positions.entry(key).or_insert(sums.len());
        match sums.get_mut(position) {
            Some(sum) => {
                sum.first += row.first;
                sum.last += row.last;
            }
            None => sums.push(row),
        }
    }
    sums.order_by(rank);
    sums
}

fn within_process(lines: &OwnLines<'_>, inventories: &[&Inventory]) -> Vec<Growth> {
    let profile = lines.profile;
    let metric = &profile.metrics[inventories[0].metric];
    let paths = is_census(metric).then(|| growing_paths(profile, inventories));
    let holder = |stack: Option<StackId>| match &paths {
        Some(paths) => paths[profile.stacks.position(stack?)?].map(Holder::Path),
        None => Some(lines.of(stack).map_or(Holder::Unknown, Holder::Line)),
    };
    let moments = moments(profile, inventories);
    let mut series = FxHashMap::default();
    for (nth, inventory) in inventories.iter().enumerate() {
        for (holder, sample) in
            inventory.samples.iter().filter_map(|it| Some((holder(it.context.stack)?, it)))
        {
            series.entry(holder).or_insert_with(|| moments.clone())[nth].level += Tally::of(sample);
        }
    }
    let rows = series.into_iter().map(|(holder, points)| Growth {
        holder,
        first: points[0].level,
        last: points[points.len() - 1].level,
        is_steady: is_steady(&points, metric.method != Method::Counted),
        points: inventories
            .iter()
            .zip(points)
            .map(|(it, at)| (it.at_ns, at.level.amount as u64))
            .collect(),
    });
    rows.filter(|row| row.bytes() > 0.0).collect()
}

/// A point without a level for each inventory.
fn moments(profile: &Profile, inventories: &[&Inventory]) -> Vec<Point> {
    let mut work = vec![0.0; inventories.len() + 1];
    for Sample { at_ns, context, amount, .. } in Hot::time(profile).samples() {
        if context.state.is_on_cpu()
            && profile.threads[context.thread].process == inventories[0].process
        {
            work[inventories.partition_point(|it| it.at_ns <= *at_ns)] += amount;
        }
    }
    let has_work = work[1..inventories.len()].iter().any(|ns| *ns > 0.0);
    let mut allocated = Series::all(profile, Gauge::ALLOCATED).into_iter();
    let allocated = allocated.find(|it| it.process == inventories[0].process).map(|it| it.points);
    let points = inventories.iter().zip(work).scan(0.0, |so_far, (inventory, work)| {
        *so_far += work;
        let at_ns = inventory.at_ns as f64;
        let work = if has_work { *so_far } else { at_ns };
        let allocated = allocated.as_ref().map_or(work, |points| {
            points[points.partition_point(|it| it.0 <= inventory.at_ns).saturating_sub(1)].1 as f64
        });
        Some(Point { at_ns, work, allocated, level: Tally::default() })
    });
    points.collect()
}

/// By the position of each stack: the holder that its bytes count for. Those are the innermost
/// paths that have a notable part of the growth, beside that of the holders within them.
fn growing_paths(profile: &Profile, inventories: &[&Inventory]) -> Vec<Option<StackId>> {
    let stacks = &profile.stacks;
    let [first, last] = [inventories[0], inventories[inventories.len() - 1]].map(|inventory| {
        let own =
            inventory.samples.iter().filter_map(|it| Some((it.context.stack?, Tally::of(it))));
        with_held(profile, own.filter(|(stack, _)| !super::is_garbage(profile, Some(*stack))))
    });
    let mut grown: Vec<f64> =
        first.iter().zip(last).map(|(old, new)| new.amount - old.amount).collect();
    let outer = |stack: &Stack| stack.caller.and_then(|caller| stacks.position(caller));
    let roots = stacks.values().zip(&grown).filter(|(stack, _)| stack.caller.is_none());
    let least = LEAST_PART * roots.map(|(_, bytes)| bytes.max(0.0)).sum::<f64>();

    let mut is_folded = Vec::with_capacity(stacks.len());
    for stack in stacks.values() {
        let is_step = profile.functions[stack.frame.function].name == FOLDED;
        is_folded.push(is_step || outer(stack).is_some_and(|at| is_folded[at]));
    }
    let (mut holders, mut taken) = (vec![None; stacks.len()], vec![0.0; stacks.len()]);
    for (at, (id, stack)) in stacks.iter().enumerate().rev() {
        grown[at] -= taken[at];
        if grown[at] > least && !is_folded[at] {
            holders[at] = Some(id);
            taken[at] += grown[at];
        }
        if let Some(outer) = outer(stack) {
            taken[outer] += taken[at];
        }
    }
    for (at, stack) in stacks.values().enumerate() {
        holders[at] = holders[at].or_else(|| holders[outer(stack)?]);
    }
    holders
}
