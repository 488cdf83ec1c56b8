//! Lookups that pass through many `__index` tables. A trace checks every one of them.

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::survey::{LARGE, Spot, Stake, Survey};

const FEWEST_LEVELS: usize = 8;

/// What the traces hold of the long lookups at one place.
#[derive(Default)]
struct Lookups {
    most_levels: usize,
    instructions: usize,
}

/// Also gives the number of all IR instructions.
fn long_lookups(survey: &Survey<'_>) -> (FxHashMap<Place, Lookups>, usize) {
    let (mut found, mut instructions) = (FxHashMap::<Place, Lookups>::default(), 0);
    let [load, metatable] = ["FLOAD", "tab.meta"].map(Name::new);
    let loads_metatable = |it: &&IrInstruction| {
        it.opcode == load && matches!(it.operands[1], Operand::Word(field) if field == metatable)
    };
    for body in survey.profile.traces.values().filter_map(|trace| trace.body.as_deref()) {
        instructions += body.ir.len();
        if body.ir.iter().filter(loads_metatable).count() < FEWEST_LEVELS {
            continue;
        }
        for emitted in body.ir.chunk_by(|one, next| one.step.is_some() && one.step == next.step) {
            let levels = emitted.iter().filter(loads_metatable).count();
            let place = (levels >= FEWEST_LEVELS).then(|| survey.origin(body, &emitted[0]));
            if let Some(place) = place.flatten() {
                let lookups = found.entry(place).or_default();
                lookups.most_levels = lookups.most_levels.max(levels);
                lookups.instructions += emitted.len();
            }
        }
    }
    (found, instructions)
}

pub fn index_chain(survey: &Survey<'_>) -> Option<Finding> {
    let (lookups, all_instructions) = long_lookups(survey);
    let instructions: usize = lookups.values().map(|it| it.instructions).sum();
    let fills_traces = 2 * instructions > all_instructions;
    let is_due = |spot: &&Spot| match spot.state() {
        State::Compiling => fills_traces,
        State::Gc => false,
        _ => spot.place().is_some_and(|place| lookups.contains_key(&place)),
    };
    let stake: Stake<'_> = survey.open().filter(is_due).collect();
    let hottest = stake.ranked(|spot| spot.place().filter(|place| lookups.contains_key(place)));
    let longest = lookups.iter().max_by_key(|(place, it)| (it.instructions, place.pc));
    let place = hottest.first().map(|it| it.0).or(longest.map(|it| *it.0))?;
    let (name, levels) = (survey.name(place.function), lookups[&place].most_levels);
    let found = survey.explain(stake, LARGE)?;
    Some(Finding {
        rule: "index-chain",
        title: format!("A lookup in `{name}` passes through up to {levels} metatables"),
        advice: "A trace checks each level, and every other depth needs a trace of its own. Copy \
                 what is inherited into each table when it is made, or look a name up once and \
                 keep the result."
            .into(),
        place: Some(survey.source(place)),
        ..found
    })
}
