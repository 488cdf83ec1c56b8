//! Two censuses, by the paths that hold their bytes.

use vmscope_model::{Metric, Numbering, Order, Profile};

use super::change::by_importance;
use super::{Change, Side};
use crate::contexts::set_apart;
use crate::levels::{FOLDED, is_garbage, path_words};
use crate::{Tally, is_census};

/// A path with less of all the change counts for the one that holds it.
const LEAST_PART: f64 = 0.01;

/// How much garbage a census finds is chance, so that becomes a metric of its own. Its counts are
/// of objects, and must not be taken for a measure of noise.
pub fn make_census_comparable(profile: &mut Profile) {
    let Some(retained) = profile.metric(Metric::RETAINED) else { return };
    profile.samples.iter_mut().filter(|it| it.metric == retained).for_each(|it| it.count = 0);
    set_apart(profile, retained, "garbage", |profile, context| is_garbage(profile, context.stack));
}

pub fn between(old: Side<'_>, new: Side<'_>) -> Vec<(String, Change)> {
    if !new.metric.is_some_and(|metric| is_census(&new.profile.metrics[metric])) {
        return Vec::new();
    }
    // Each path is its holder and a step. What many keys hold counts for their table.
    let mut paths = Numbering::<(Option<u32>, &str)>::default();
    let mut changes = Vec::<Change>::new();
    let tallies: [fn(&mut Change) -> &mut Tally; 2] = [|it| &mut it.old, |it| &mut it.new];
    for (side, tally) in [old, new].into_iter().zip(tallies) {
        let stacks = &side.profile.stacks;
        let mut numbers = Vec::<(u32, bool)>::with_capacity(stacks.len());
        for stack in stacks.values() {
            let step = side.profile.functions[stack.frame.function].name.as_str();
            numbers.push(
                match stack.caller.and_then(|it| stacks.position(it)).map(|at| numbers[at]) {
                    Some((holder, is_folded)) if is_folded || step == FOLDED => (holder, true),
                    holder => (paths.number(&(holder.map(|it| it.0), step)), false),
                },
            );
        }
        changes.resize(paths.values().len(), Change::default());
        for sample in side.hot().samples() {
            if let Some(at) = sample.context.stack.and_then(|stack| stacks.position(stack)) {
                tally(&mut changes[numbers[at].0 as usize]).amount += sample.amount;
            }
        }
    }
    let paths = paths.into_values();
    let least = LEAST_PART * changes.iter().map(|change| change.delta().abs()).sum::<f64>();
    let mut rows = Vec::new();
    for (at, (holder, _)) in paths.iter().enumerate().rev() {
        let change = changes[at];
        if change.delta().abs() > least {
            let outwards = std::iter::successors(Some(paths[at]), |it| Some(paths[it.0? as usize]));
            rows.push((path_words(outwards.map(|(_, step)| step)), change));
        } else if let Some(holder) = holder {
            changes[*holder as usize].old += change.old;
            changes[*holder as usize].new += change.new;
        }
    }
    rows.order_by(|a, b| by_importance(a.1, b.1));
    rows
}
