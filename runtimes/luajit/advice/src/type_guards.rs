//! Side traces that exist because a value has another type than the trace expected.

use rustc_hash::FxHashMap;
use vmscope_model::*;

use super::survey::{LARGE, Spot, Stake, Survey, group};
use super::words::{counted, listed};

/// How soon after a load a call of `type` shows that the code expects several types.
const NEARBY_STEPS: usize = 12;

struct Mismatch {
    place: Place,
    opcode: Name,
    types: [&'static str; 2],
}

pub fn findings(survey: &Survey<'_>) -> Vec<Finding> {
    let sampled = group(survey.open(), Spot::trace).into_iter();
    let mismatches: FxHashMap<_, _> =
        sampled.filter_map(|(trace, _)| Some((trace, mismatch(survey, trace)?))).collect();
    let line = |spot: &Spot| Some(survey.source(mismatches.get(&spot.trace()?)?.place));
    let finding = |(place, mut stake): (SourcePlace, Stake<'_>)| {
        let found = survey.explain_at(place, &mut stake, LARGE)?;
        let traces = stake.ranked(Spot::trace);
        let types = distinct(traces.iter().flat_map(|(id, _)| mismatches[id].types).collect());
        let types = listed(&types.into_iter().map(String::from).collect::<Vec<_>>());
        let opcode = mismatches[&traces.first()?.0].opcode;
        let what = match opcode.as_str() {
            "ALOAD" => "an array item",
            "HLOAD" => "a table's field",
            "ULOAD" => "an upvalue",
            _ => "a variable",
        };
        Some(Finding {
            rule: "type-guard",
            title: format!(
                "A type guard keeps failing: {what} is {}",
                types.replace(" and ", " or ")
            ),
            evidence: vec![format!(
                "The guard on {opcode} saw {types}. What runs after it fails takes {} of the run's \
                 time, in {}.",
                survey.percent(stake.time()),
                counted(traces.len(), "side trace")
            )],
            advice:
                "A trace is compiled for one type of each value. Any other type leaves it for a \
                     side trace, and the loop starts over from its top. Convert the values to one \
                     type where they are stored, or keep each type in an array of its own."
                    .into(),
            ..found
        })
    };
    let compiled = survey.open().filter(|spot| spot.state() == State::Compiled);
    group(compiled, line).into_iter().filter_map(finding).collect()
}

/// A test for nil is how Lua asks whether something is there, which is a branch like any other.
fn lua_type(load: &IrInstruction) -> Option<&'static str> {
    let is_load = ["SLOAD", "ALOAD", "HLOAD", "ULOAD", "VLOAD"].contains(&load.opcode.as_str());
    let name = match load.kind.as_str() {
        "num" | "int" => "number",
        "str" => "string",
        "fal" | "tru" => "boolean",
        "tab" => "table",
        "fun" => "function",
        "cdt" => "cdata",
        "udt" | "lud" => "userdata",
        "thr" => "thread",
        _ => return None,
    };
    (is_load && load.guard).then_some(name)
}

/// The constant key that a load from a table uses. One method call also loads each `__index`.
fn key<'a>(body: &'a TraceBody, load: &IrInstruction) -> Option<&'a Constant> {
    let Operand::Result(reference) = load.operands[0] else { return None };
    let lookup = body.ir.get((reference as usize).checked_sub(1)?)?;
    let Operand::Constant(index) = lookup.operands[1] else { return None };
    match body.constants.get(index as usize).filter(|_| load.opcode == "HLOAD")? {
        Constant::Slot { key, .. } => body.constants.get(*key as usize),
        key => Some(key),
    }
}

/// A side trace starts over from its exit's snapshot, so it repeats the load that failed.
fn mismatch(survey: &Survey<'_>, side: TraceId) -> Option<Mismatch> {
    let Origin::Side { parent, exit } = survey.profile.traces[side].origin else { return None };
    let (parent, side) = (survey.body(parent)?, survey.body(side)?);
    let first = parent.snapshots.get(usize::from(exit))?.ir.max(1) as usize;
    let end = parent
        .snapshots
        .get(usize::from(exit) + 1)
        .map_or(parent.ir.len() + 1, |it| it.ir as usize);
    let covered = parent.ir.get(first - 1..end.checked_sub(1)?)?;
    covered.iter().find_map(|expected| {
        let (old, place) = (lua_type(expected)?, survey.origin(parent, expected)?);
        let is_same_load = |it: &&IrInstruction| {
            it.opcode == expected.opcode
                && (it.opcode != "SLOAD" || it.operands[0] == expected.operands[0])
                && survey.origin(side, it) == Some(place)
                && key(side, it) == key(parent, expected)
        };
        let found = side.ir.iter().find(is_same_load)?;
        // Where the two have parted at a branch before it, this load is not what failed.
        let before = |body: &'_ TraceBody, load: &IrInstruction| {
            Some(Vec::from_iter(body.steps.get(..load.step.unwrap_or(0) as usize)?.iter().map(|it| it.place)))
        };
        let (old_path, new_path) = (before(parent, expected)?, before(side, found)?);
        old_path
            .iter()
            .rev()
            .zip(new_path.iter().rev())
            .all(|(old, new)| old == new)
            .then_some(())?;
        let new = lua_type(found).filter(|new| *new != old)?;
        let mut next = side.steps.iter().skip(found.step.unwrap_or(0) as usize).take(NEARBY_STEPS);
        let is_intended = next.any(|step| survey.name(step.place.function) == "type")
            || (side.steps.is_empty() && side.constants.iter().any(|it| matches!(it, Constant::Function(function) if survey.name(*function) == "type")));
        (!is_intended).then_some(Mismatch { place, opcode: found.opcode, types: [old, new] })
    })
}
