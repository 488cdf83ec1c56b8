//! Opcodes that follow each other so often that one opcode for both would pay.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use vmscope_analysis::instructions::{InstructionRow, Instructions};
use vmscope_analysis::units;
use vmscope_model::{Finding, FunctionId, Name, Order, Profile};

use super::{floor_ns, place, usual_ns};
use crate::{NOTABLE, is_script, listed};

pub const RULE: &str = "opcode-pairs";
const FEWEST_INSTRUCTIONS: u64 = 10_000;
/// Of all dispatches, for the first pair. The others need [`NOTABLE`].
const LEAST_SAVED: f64 = 0.08;
const MOST_PAIRS: usize = 3;

type Site<'a> = [&'a InstructionRow; 2];

fn key(row: &InstructionRow) -> (FunctionId, u32) {
    (row.function, row.pc)
}

fn count(sites: &[Site<'_>]) -> u64 {
    sites.iter().map(|[first, second]| first.count.min(second.count)).fold(0, u64::saturating_add)
}

/// Neighbours in the code that only ever ran together: no jump, branch or call comes between them.
fn sites<'a>(profile: &Profile, executed: &'a Instructions) -> Vec<Site<'a>> {
    let calls = profile.stacks.values().filter(|it| is_script(profile, it.frame.function));
    let calls = calls.filter_map(|stack| {
        let caller = profile.stacks[stack.caller?].frame;
        Some((caller.function, caller.pc?))
    });
    let jumps = || executed.jumps.iter();
    let exits: FxHashSet<_> = jumps().map(|it| (it.function, it.from)).chain(calls).collect();
    let targets: FxHashSet<_> = jumps().map(|jump| (jump.function, jump.to)).collect();
    let seen: FxHashSet<_> = executed.pairs.iter().map(|it| (it.first, it.second)).collect();
    let mut rows: Vec<_> = executed.rows.iter().collect();
    rows.order_by_key(|row| key(row));
    let neighbours = rows.windows(2).map(|pair| [pair[0], pair[1]]);
    let together = neighbours.filter(|[first, second]| {
        first.function == second.function
            && first.branch.is_none()
            && !exits.contains(&key(first))
            && !targets.contains(&key(second))
            && seen.contains(&(first.opcode, second.opcode))
    });
    together.collect()
}

/// Removes the most frequent pair's sites, and those that share an instruction with them.
fn take_best<'a>(open: &mut Vec<Site<'a>>) -> Option<Vec<Site<'a>>> {
    let mut pairs = BTreeMap::<[Name; 2], Vec<Site<'a>>>::new();
    for site in open.iter() {
        let alike = pairs.entry(site.map(|row| row.opcode)).or_default();
        if alike.last().is_none_or(|[_, last]| key(last) != key(site[0])) {
            alike.push(*site);
        }
    }
    let best = pairs.into_values().min_by_key(|sites| Reverse(count(sites)))?;
    let fused: FxHashSet<_> = best.iter().flatten().map(|row| key(row)).collect();
    open.retain(|site| site.iter().all(|row| !fused.contains(&key(row))));
    Some(best)
}

pub fn finding(profile: &Profile, executed: &Instructions) -> Option<Finding> {
    let all = Some(executed.summary.instructions).filter(|all| *all >= FEWEST_INSTRUCTIONS)?;
    let saved = |sites: &[Site<'_>]| count(sites) as f64 / all as f64;
    let mut open = sites(profile, executed);
    let best = std::iter::from_fn(|| take_best(&mut open)).take(MOST_PAIRS);
    let best: Vec<_> = best.take_while(|sites| saved(sites) >= NOTABLE).collect();

    // A dispatch takes no longer than the quickest opcode that runs often.
    let each_ns = |row: &InstructionRow| usual_ns(row).max(floor_ns(executed));
    let total_ns: f64 = executed.rows.iter().map(|row| each_ns(row) * row.count as f64).sum();
    let frequent = executed.rows.iter().filter(|row| row.count >= executed.rows[0].count / 100);
    let dispatch_ns = frequent.map(each_ns).reduce(f64::min)?;
    let share = best.iter().map(|sites| count(sites) as f64).sum::<f64>() * dispatch_ns / total_ns;
    if saved(best.first()?) < LEAST_SAVED || share < NOTABLE {
        return None;
    }
    let name = |sites: &Vec<Site<'_>>| format!("`{} {}`", sites[0][0].opcode, sites[0][1].opcode);
    let evidence = best.iter().map(|sites| {
        format!(
            "{} ran {}, at {}. Fusing it saves {} of all dispatches.",
            name(sites),
            units::counted(count(sites), "time"),
            units::counted(sites.len() as u64, "place"),
            units::whole_percent(saved(sites)),
        )
    });
    let related = best.iter().filter_map(|sites| {
        let [first, _] = sites.iter().max_by_key(|[first, _]| first.count)?;
        Some((place(profile, first)?, format!("where {} runs most", name(sites))))
    });
    Some(Finding {
        rule: RULE,
        title: format!("Opcodes worth fusing: {}", listed(&Vec::from_iter(best.iter().map(name)))),
        evidence: evidence.collect(),
        advice: "This is for the VM's author. Give each pair one opcode that does both, and emit it \
                 where no jump lands between the two. Check first that other programs have the same \
                 pairs: `vmscope merge` adds their recordings up."
            .into(),
        share,
        related: related.collect(),
        ..Finding::default()
    })
}
