//! The paths of a census.

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::{Hot, Tally};

/// The step that stands for many keys. What holds them is the holder.
pub const FOLDED: &str = "[*]";
/// The first step of what nothing holds.
const GARBAGE: &str = "[garbage]";
/// A longer path loses its middle.
const LONGEST_PATH: usize = 12;
/// A holder shares its row with what it holds, if that is nearly all of it.
const NEARLY_ALL: f64 = 0.95;

/// `package.loaded.gateway > upvalue cache > [*]`
pub fn holder_path(profile: &Profile, stack: StackId) -> String {
    joined(profile, profile.frames(Some(stack)).map(|frame| frame.function))
}

pub fn is_garbage(profile: &Profile, stack: Option<StackId>) -> bool {
    profile
        .frames(stack)
        .last()
        .is_some_and(|root| profile.functions[root.function].name == GARBAGE)
}

fn joined(profile: &Profile, innermost_first: impl Iterator<Item = FunctionId>) -> String {
    path_words(innermost_first.map(|id| profile.functions[id].name.as_str()))
}

pub fn path_words<'a>(innermost_first: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = innermost_first.collect();
    names.reverse();
    if names.len() > LONGEST_PATH {
        names.splice(LONGEST_PATH / 2..=names.len() - LONGEST_PATH / 2, ["…"]);
    }
    names.join(" > ")
}

/// By the position of each stack: the sum of these amounts for it and all that it holds.
pub(super) fn with_held(
    profile: &Profile,
    own: impl Iterator<Item = (StackId, Tally)>,
) -> Vec<Tally> {
    let position = |stack| profile.stacks.position(stack);
    let mut sums = vec![Tally::default(); profile.stacks.len()];
    own.filter_map(|(stack, it)| Some((position(stack)?, it))).for_each(|(at, it)| sums[at] += it);
    for (at, stack) in profile.stacks.values().enumerate().rev() {
        if let Some(holder) = stack.caller.and_then(position) {
            let sum = sums[at];
            sums[holder] += sum;
        }
    }
    sums
}

#[derive(Clone, Debug)]
pub struct HolderRow {
    /// How many rows hold it.
    pub depth: usize,
    /// The steps from the row that holds it.
    pub steps: String,
    /// Its last step.
    pub stack: StackId,
    /// With all that it holds. The count is of objects.
    pub tally: Tally,
}

/// The `most` largest holders, each after its own holder and its larger siblings.
pub fn holder_tree(profile: &Profile, metric: MetricId, most: usize) -> Vec<HolderRow> {
    let samples = Hot::new(profile, metric).samples();
    let sums =
        with_held(profile, samples.filter_map(|it| Some((it.context.stack?, Tally::of(it)))));
    let mut held = FxHashMap::<_, Vec<_>>::default();
    for ((id, stack), sum) in profile.stacks.iter().zip(sums).filter(|(_, sum)| sum.amount > 0.0) {
        held.entry(stack.caller).or_default().push((id, sum));
    }
    held.values_mut().for_each(|it| it.order_by(|a, b| b.1.amount.total_cmp(&a.1.amount)));
    let held = |holder| held.get(&holder).map_or(&[][..], Vec::as_slice);

    // Each candidate has the ranks of its holders among their siblings, and its own.
    let candidates = |holder, ranks: &[usize]| {
        let ranked = held(holder).iter().take(most).enumerate();
        ranked.map(|(rank, it)| ([ranks, &[rank]].concat(), *it)).collect::<Vec<_>>()
    };
    let (mut open, mut rows) = (candidates(None, &[]), Vec::new());
    while rows.len() < most {
        let largest = (0..open.len())
            .rev()
            .max_by(|a, b| open[*a].1.1.amount.total_cmp(&open[*b].1.1.amount));
        let Some((ranks, (first, tally))) = largest.map(|at| open.remove(at)) else { break };
        let nearly_all = |holder: &StackId| {
            let largest = held(Some(*holder)).first();
            largest.filter(|(_, sum)| sum.share_of(tally) >= NEARLY_ALL).map(|(id, _)| *id)
        };
        let chain: Vec<_> = std::iter::successors(Some(first), nearly_all).collect();
        let stack = chain[chain.len() - 1];
        let steps =
            joined(profile, chain.iter().rev().map(|id| profile.stacks[*id].frame.function));
        open.extend(candidates(Some(stack), &ranks));
        let depth = ranks.len() - 1;
        rows.push((ranks, HolderRow { depth, steps, stack, tally }));
    }
    rows.order_by(|a, b| a.0.cmp(&b.0));
    rows.into_iter().map(|(_, row)| row).collect()
}
