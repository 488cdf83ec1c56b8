//! Work that a program does the long way round: sorting, copying, and naming a C type.

use vmscope_advice::range;
use vmscope_model::*;

use crate::flow::{Call, is_call, written};
use crate::loops::operand;
use crate::survey::{LARGE, Spot, Stake, Survey, group, is_script};

/// The outer of two loops, of which the inner only compares and moves items, and one swaps two.
fn sorting_loop(survey: &Survey<'_>, inner: Place) -> Option<Place> {
    let mut loops = survey.loops.around(inner);
    let (inner, outer) = (loops.next()?, loops.next()?);
    let (inside, all) = (survey.loop_body(&inner), survey.loop_body(&outer));
    let moves = [
        "TGET", "TSETV", "UGET", "GGET", "MOV", "IS", "JMP", "CALL", "KPRI", "ADDVN", "SUBVN",
        "FORL",
    ];
    let only_moves = inside.iter().all(|it| moves.iter().any(|start| it.opcode.starts_with(start)));
    let is_swap = |pair: &[&Instruction]| {
        let is_loaded = |store: &Instruction| {
            let load =
                all.iter().rev().find(|it| it.pc < store.pc && written(it) == operand(store, 0));
            load.is_some_and(|load| load.opcode == "TGETV" && operand(load, 2) != operand(store, 2))
        };
        pair.iter().all(|it| it.opcode == "TSETV" && is_loaded(it))
    };
    let stores = Vec::from_iter(all.iter().copied().filter(|it| it.opcode == "TSETV"));
    (only_moves
        && inside.iter().any(|it| it.opcode.starts_with("IS"))
        && stores.windows(2).any(is_swap))
    .then_some(outer.head)
}

pub fn quadratic_sort(survey: &Survey<'_>) -> Vec<Finding> {
    const LEAST_ITEMS: u64 = 128;
    let in_loops = group(survey.open(), |spot| {
        spot.context.size.and(Some(survey.profile.traces[spot.trace()?].start))
    });
    let finding = |(start, inner): (Place, Stake<'_>)| {
        let (head, size) =
            (sorting_loop(survey, start)?, inner.size().filter(|it| it.least() >= LEAST_ITEMS)?);
        let outer = survey.loops.around(head).next()?;
        let is_inside = |frame: Frame| {
            frame.function == head.function && frame.pc.is_none_or(|pc| outer.pcs.contains(&pc))
        };
        let mut stake = survey.open().filter(|spot| survey.frames(spot).any(is_inside)).collect();
        let found = survey.explain_at(survey.source(head), &mut stake, LARGE)?;
        Some(Finding {
            rule: "quadratic-sort",
            title: format!("`{}` sorts a long array with two nested loops", survey.name(head.function)),
            evidence: [found.evidence, vec![format!("For each item, the inner loop goes through {} others.", range(size))]].concat(),
            advice: "That takes time in proportion to the square of the length. Use table.sort. If equal \
                     items must keep their order, compare their first positions last."
                .into(),
            ..found
        })
    };
    in_loops.into_iter().filter_map(finding).collect()
}

/// It fills a new table from an old one, and calls nothing but itself and what looks at tables.
fn copies_deeply(function: &Function) -> bool {
    const HARMLESS: [&str; 7] =
        ["type", "pairs", "ipairs", "next", "getmetatable", "setmetatable", "rawset"];
    let (code, own_name) = (&function.code, function.name.rsplit(['.', ':']).next());
    let has = |opcodes: &[&str]| code.iter().any(|it| opcodes.contains(&it.opcode.as_str()));
    if !(has(&["TNEW"]) && has(&["ITERN", "ITERC"]) && has(&["TSETV"])) {
        return false;
    }
    let callees = (0..code.len())
        .filter(|at| is_call(&code[*at]))
        .map(|at| Call::at(code, at).map(|it| it.callee));
    let others =
        Vec::from_iter(callees.filter(|name| name.is_none_or(|name| !HARMLESS.contains(&name))));
    let computes = code.iter().any(|it| {
        ["ADD", "SUB", "MUL", "DIV", "MOD", "CAT"].iter().any(|start| it.opcode.starts_with(start))
    });
    !computes && !others.is_empty() && others.iter().all(|name| *name == own_name)
}

pub fn deep_copy(survey: &Survey<'_>) -> Vec<Finding> {
    let is_own = |frame: &Frame| is_script(survey.profile, frame.function);
    let copiers = group(survey.open(), |spot| Some(spot.frame?.function)).into_iter();
    let finding = |(copier, stake): (FunctionId, Stake<'_>)| {
        let caller = |spot: &Spot| {
            survey
                .own_line(survey.frames(spot).filter(is_own).skip_while(|it| it.function == copier))
        };
        let callers = stake.ranked(caller);
        let found = survey.explain(survey.with_garbage(stake), 2.0 * LARGE)?;
        let others = callers.iter().skip(1).take(3).map(|(place, own)| {
            (*place, format!("also here ({} of the time)", survey.percent(own.time())))
        });
        let (place, _) = callers.first()?;
        Some(Finding {
            rule: "deep-copy",
            title: format!(
                "`{}` copies tables at every level, with `{}`",
                survey.name(place.function),
                survey.name(copier)
            ),
            advice:
                "Copy only the level that will change, or share what nobody changes. For defaults, \
                     give the new table the old one as its `__index`."
                    .into(),
            place: Some(*place),
            related: others.collect(),
            ..found
        })
    };
    copiers
        .filter(|(function, _)| copies_deeply(&survey.profile.functions[*function]))
        .filter_map(finding)
        .collect()
}

pub fn type_as_text(survey: &Survey<'_>) -> Option<Finding> {
    const TAKERS: [&str; 6] =
        ["ffi.cast", "ffi.new", "ffi.typeof", "ffi.istype", "ffi.sizeof", "ffi.offsetof"];
    // A trace has parsed it once, while it was recorded.
    let parses = |spot: &&Spot| {
        let is_text = |it: &Instruction| it.opcode == "KSTR" || it.opcode == "CAT";
        let has_text = |frame| survey.calls(frame).any(|it| it.argument(0).is_some_and(is_text));
        spot.trace().is_none()
            && spot.state() == State::Native
            && TAKERS.contains(&survey.callee_name(spot))
            && spot.frame.is_some_and(has_text)
    };
    let found = survey.explain(survey.open().filter(parses).collect(), 3.0 * LARGE)?;
    Some(Finding {
        rule: "ffi-type-as-text",
        title: "A C type is given as text, and parsed at each call".into(),
        advice: "Only compiled code is spared that. Parse it once, as in `local pointer = \
                 ffi.typeof(\"double *\")`, and pass that in place of the text."
            .into(),
        ..found
    })
}
