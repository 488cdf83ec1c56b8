//! Tables that are used against their grain.

use vmscope_advice::range;
use vmscope_luajit_decode::activities::{ADDING_KEY, REHASHING};
use vmscope_model::*;

use crate::flow::{Call, is_call, source, written};
use crate::loops::operand;
use crate::survey::{LARGE, NOTABLE, Spot, Stake, Survey, allocates, group, per_line};

/// Below this, a pass over an array costs about what the alternative does.
const LEAST_ITEMS: u64 = 128;

/// The size of a stake that is mostly spent on long arrays.
fn long_size(stake: &Stake<'_>) -> Option<Size> {
    let on_long =
        stake.time_where(|spot| spot.context.size.is_some_and(|it| it.least() >= LEAST_ITEMS));
    stake.size().filter(|_| on_long.share_of(stake.time()) > 0.5)
}

/// The head of the loop whose trace a sample is in, where the loop is the program's own.
fn running_loop(survey: &Survey<'_>, spot: &Spot) -> Option<Place> {
    let start = survey.profile.traces[spot.trace()?].start;
    let head = survey.loops.around(start).next()?.head;
    (spot.callee.is_none() && spot.frame?.function == head.function).then_some(head)
}

/// `for i = 1, n do t[i] = t[i + 1] end`, in either direction.
fn only_shifts(survey: &Survey<'_>, head: Place) -> Option<bool> {
    let body = survey.loop_body(&survey.loops.around(head).next()?);
    let only = |opcode: &str| {
        let mut found = body.iter().filter(|it| it.opcode == opcode);
        found.next().filter(|_| found.next().is_none())
    };
    let code = &survey.profile.functions[head.function].code;
    let table = |access: &Instruction| {
        let (at, slot) =
            (survey.position(Place { pc: Some(access.pc), ..head })?, operand(access, 1)?);
        let load = source(code, at, slot).map(|at| &code[at]).filter(|it| it.pc >= body[0].pc);
        Some(load.map_or(slot.to_string(), |load| load.comment.clone()))
    };
    let is_plain = |it: &&Instruction| {
        ["TGETV", "TSETV", "TGETS", "UGET", "GGET", "ADDVN", "SUBVN", "FORL"]
            .contains(&it.opcode.as_str())
    };
    let (load, store) = (only("TGETV")?, only("TSETV")?);
    let is_copy = operand(store, 0) == written(load) && operand(load, 2) != operand(store, 2);
    let stores_as_loaded =
        body.iter().skip_while(|it| it.pc <= load.pc).all(|it| written(it) != written(load));
    Some(body.iter().all(is_plain) && is_copy && stores_as_loaded && table(load)? == table(store)?)
}

pub fn array_shift(survey: &Survey<'_>) -> Vec<Finding> {
    let may_shift =
        |spot: &&Spot| ["table.remove", "table.insert"].contains(&survey.callee_name(spot));
    let mut stakes = group(survey.open().filter(may_shift), |spot| spot.line);
    // Without a position, `table.insert` appends, and the size is that of the whole array.
    let has_position = |frame| survey.calls(frame).any(|call| call.arguments.len() == 3);
    stakes.retain(|(_, stake)| {
        let first = stake.0[0];
        survey.callee_name(first) != "table.insert" || first.frame.is_none_or(has_position)
    });
    let loops = group(survey.open(), |spot| running_loop(survey, spot)).into_iter();
    let shifting = loops.filter(|(head, _)| only_shifts(survey, *head) == Some(true));
    stakes.extend(shifting.map(|(head, stake)| (survey.source(head), stake)));
    let finding = |(place, stake): (SourcePlace, Stake<'_>)| {
        let size = long_size(&stake)?;
        let found = survey.explain(stake, NOTABLE)?;
        Some(Finding {
            rule: "array-shift",
            title: format!("`{}` shifts a long array for each item", survey.name(place.function)),
            evidence: [found.evidence, vec![format!("Each time, {} items move.", range(size))]].concat(),
            advice: "Taking out or putting in an item moves all that follow it. For a queue, leave the \
                     items where they are, and keep the indexes of its head and its tail. Where order \
                     does not matter, move the last item into the gap. To filter, copy what stays in one \
                     pass. To build in reverse, append, and reverse or sort once."
                .into(),
            ..found
        })
    };
    stakes.into_iter().filter_map(finding).collect()
}

pub fn rehash_churn(survey: &Survey<'_>) -> Vec<Finding> {
    /// A table that grows spends half of this time at its last size, a quarter at the one before.
    const LEAST_AT_ONE_SIZE: f64 = 0.9;
    let finding = |place: SourcePlace, stake: Stake<'_>| {
        let rehashing: Stake<'_> =
            stake.0.iter().copied().filter(|spot| spot.does(REHASHING)).collect();
        let sized = rehashing.time_where(|spot| spot.context.size.is_some());
        let (size, usual) = rehashing.ranked(|spot| spot.context.size).into_iter().next()?;
        let is_steady = survey.matters(sized, NOTABLE / 2.0)
            && usual.time().share_of(sized) >= LEAST_AT_ONE_SIZE;
        (is_steady && size.least() >= LEAST_ITEMS / 2).then_some(())?;
        let found = survey.explain(stake, NOTABLE)?;
        Some(Finding {
            rule: "rehash-churn",
            title: format!("A table in `{}` is rebuilt again and again, without growing", survey.name(place.function)),
            evidence: [found.evidence, vec![format!("It had {} slots throughout.", range(size))]].concat(),
            advice: "A removed key keeps its slot until the table is rebuilt, at the least power of two \
                     that holds the rest. Near such a size, a few new keys force the next rebuild. Make \
                     the table with room to spare (`require(\"table.new\")(0, slots)`), keep its count \
                     just above a power of two and not below, or reuse keys, as a ring buffer does."
                .into(),
            ..found
        })
    };
    let adding = survey.open().filter(|spot| spot.does(REHASHING) || spot.does(ADDING_KEY));
    per_line(adding, &finding)
}

/// From one end of a table, it compares each item with a variable, and leaves at the first match.
fn only_searches(survey: &Survey<'_>, head: Place) -> Option<bool> {
    let around = survey.loops.around(head).next()?;
    let body = survey.loop_body(&around);
    let code = &survey.profile.functions[head.function].code;
    if survey.opcode(head) == "FORL" {
        let first = survey.position(Place { pc: Some(*around.pcs.start()), ..head })?;
        ["KSHORT", "LEN"]
            .contains(&code[source(code, first, around.first_slot)?].opcode.as_str())
            .then_some(())?;
    }
    let leaves = |it: &Instruction| {
        it.opcode.starts_with("RET")
            || it.opcode.ends_with("LT") && is_call(it)
            || it.target.is_some_and(|target| target > head.pc.unwrap_or(0))
    };
    let test = body.iter().position(|it| ["ISEQV", "ISNEV"].contains(&it.opcode.as_str()))?;
    let only_looks = |it: &&Instruction| {
        ["TGET", "UGET", "GGET", "MOV", "IS", "JMP"]
            .iter()
            .any(|start| it.opcode.starts_with(start))
    };
    Some(body[..test].iter().all(only_looks) && body[test..].iter().any(|it| leaves(it)))
}

pub fn linear_search(survey: &Survey<'_>) -> Vec<Finding> {
    let finding = |(head, mut stake): (Place, Stake<'_>)| {
        let size = long_size(&stake).filter(|_| only_searches(survey, head) == Some(true))?;
        let found = survey.explain_at(survey.source(head), &mut stake, LARGE)?;
        Some(Finding {
            rule: "linear-search",
            title: format!("`{}` searches a long table from its start each time", survey.name(head.function)),
            evidence: [found.evidence, vec![format!("The loop only compares, and has up to {} items to go through.", range(size))]].concat(),
            advice: "Keep a second table that has the items by the value that is compared, fill it where \
                     they are added, and look the value up there."
                .into(),
            ..found
        })
    };
    let loops = group(survey.open(), |spot| running_loop(survey, spot));
    loops.into_iter().filter_map(finding).collect()
}

/// The lines on which a function makes a metatable and sets it.
fn fresh_metatable(function: &Function) -> Option<[u32; 2]> {
    let code = &function.code;
    let mut calls = (0..code.len())
        .filter_map(|at| Some((at, Call::at(code, at).filter(|it| it.callee == "setmetatable")?)));
    calls.find_map(|(at, call)| {
        let table = call.argument(1).filter(|it| ["TNEW", "TDUP"].contains(&it.opcode.as_str()))?;
        Some([table.line?, code[at].line?])
    })
}

pub fn metatable_per_object(survey: &Survey<'_>) -> Option<Finding> {
    let (mut stake, mut places) = (Stake::default(), Vec::new());
    for (function, spots) in group(survey.open(), |spot| Some(spot.frame?.function)) {
        let code =
            spots.0.iter().any(|spot| allocates(spot)).then(|| &survey.profile.functions[function]);
        let Some([first, last]) = code.and_then(fresh_metatable) else {
            continue;
        };
        let is_here = |spot: &&Spot| {
            spot.frame
                .and_then(|it| it.lines)
                .is_some_and(|it| it.first <= last && first <= it.last)
        };
        let own: Stake<'_> = spots.0.into_iter().filter(is_here).collect();
        // The JIT may have removed both tables.
        if own.0.iter().any(|spot| allocates(spot)) {
            places.push((SourcePlace { function, line: Some(last) }, own.time()));
            stake.0.extend(own.0);
        }
    }
    places.order_by(|(_, one), (_, other)| other.amount.total_cmp(&one.amount));
    // The objects themselves are the other half of such garbage.
    let found = survey.explain(survey.with_garbage_from(stake, 0.3), NOTABLE)?;
    let (place, _) = *places.first()?;
    Some(Finding {
        rule: "metatable-per-object",
        title: format!("`{}` makes a new metatable for each object", survey.name(place.function)),
        advice: "That is one more table to allocate and to collect for each. Make the metatable once, \
                 outside the function, as in `Class.__index = Class`, and give every object that one."
            .into(),
        place: Some(place),
        related: places.iter().skip(1).take(3).map(|(place, _)| (*place, "so does this".into())).collect(),
        ..found
    })
}
