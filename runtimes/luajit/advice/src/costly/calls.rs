//! Calls that cost far more than they seem to: of a process, of a callback, of a comparator, and
//! those whose argument is built in vain.

use rustc_hash::FxHashMap;
use vmscope_luajit_decode::activities::{FFI_CALL, FFI_CALLBACK};
use vmscope_model::*;

use crate::flow::{self, Call, is_call, reads};
use crate::survey::{LARGE, NOTABLE, SLIGHT, Spot, Stake, Survey, allocates, group, is_script};

pub fn process_per_call(survey: &Survey<'_>) -> Vec<Finding> {
    const STARTERS: [&str; 4] = ["io.popen", "os.execute", "vim.fn.system", "vim.fn.systemlist"];
    /// Starting one takes the parent about a millisecond at most, so these are of many.
    const FEWEST_STARTS: u64 = 10;
    let starts = survey.open().filter(|spot| STARTERS.contains(&survey.callee_name(spot)));
    let finding = |(frame, starting): (Frame, Stake<'_>)| {
        (starting.time().count >= FEWEST_STARTS).then_some(())?;
        let (place, name) = (starting.0[0].line?, survey.callee_name(starting.0[0]));
        let is_part = |spot: &&Spot| {
            let callee = survey.callee_name(spot);
            let is_on_pipe = name == "io.popen" && callee.starts_with("file:");
            spot.frame.is_some_and(|it| {
                (it == frame && callee == name) || (it.function == frame.function && is_on_pipe)
            })
        };
        let mut stake = survey.open().chain(survey.off_cpu()).filter(is_part).collect();
        let found = survey.explain_at(place, &mut stake, NOTABLE)?;
        Some(Finding {
            rule: "process-per-call",
            title: format!("`{}` starts a process again and again, with {name}", survey.name(place.function)),
            advice: "Each start takes a millisecond or more, most of it in the child, which only --wall \
                     counts. Keep the answer if it does not change, get it without a process (os.getenv, \
                     io.open, a library or the FFI), or give one process all the work."
                .into(),
            ..found
        })
    };
    group(starts, |spot| spot.frame).into_iter().filter_map(finding).collect()
}

/// The innermost Lua frame that a fitting C function has called, that one's caller, and whether
/// the stack goes deeper.
fn called_back(
    survey: &Survey<'_>,
    spot: &Spot,
    fits: impl Fn(FunctionId) -> bool,
) -> Option<(Frame, Frame, bool)> {
    let frames = Vec::from_iter(survey.frames(spot));
    let is_own = |frame: &Frame| is_script(survey.profile, frame.function);
    let at = frames.windows(2).position(|pair| is_own(&pair[0]) && fits(pair[1].function))?;
    Some((frames[at], *frames[at + 1..].iter().find(|it| is_own(it))?, at > 0))
}

pub fn comparator(survey: &Survey<'_>) -> Vec<Finding> {
    /// With less, the comparator only calls a small function, or the sort is the work.
    const LEAST_WORK: f64 = 0.6;
    let in_sort =
        |spot: &Spot| called_back(survey, spot, |function| survey.name(function) == "table.sort");
    let finding = |(function, mut comparing): (FunctionId, Stake<'_>)| {
        let (_, sorter, _) = in_sort(comparing.0[0])?;
        let is_sorting =
            |spot: &&Spot| survey.callee_name(spot) == "table.sort" && spot.frame == Some(sorter);
        let sorting: Stake<'_> = survey.open().filter(is_sorting).collect();
        let is_work = |spot: &Spot| {
            allocates(spot)
                || spot.state() == State::Gc
                || in_sort(spot).is_some_and(|(.., is_deeper)| is_deeper)
        };
        let work = comparing.time_where(is_work);
        let all = [comparing.time(), sorting.time()].into_iter().sum();
        (work.share_of(all) >= LEAST_WORK).then_some(())?;
        let place = comparing.ranked(|spot| Some(survey.line_of(in_sort(spot)?.0))).first()?.0;
        let found = survey.explain_at(place, &mut comparing, LARGE)?;
        Some(Finding {
            rule: "sort-comparator",
            title: format!("The comparator `{}` works its keys out at every comparison", survey.name(function)),
            evidence: vec![format!("What it calls and builds takes {} of the run's time, and the rest of the sort {}.", survey.percent(work), survey.percent(sorting.time()))],
            advice: "A sort compares each item about twice log2(n) times. Work out each item's key once \
                     before the sort, keep it in a field or a table, and compare only that."
                .into(),
            related: vec![(survey.line_of(sorter), "the sort".into())],
            ..found
        })
    };
    let comparators = group(survey.open(), |spot| Some(in_sort(spot)?.0.function));
    comparators.into_iter().filter_map(finding).collect()
}

pub fn callback(survey: &Survey<'_>) -> Vec<Finding> {
    /// With less, the callback's own work is what takes the time.
    const LEAST_CROSSING: f64 = 0.15;
    let is_foreign = |function| survey.profile.functions[function].kind != FunctionKind::Script;
    let callers = group(survey.open().filter(|spot| spot.does(FFI_CALLBACK)), |spot| {
        Some(called_back(survey, spot, is_foreign)?.1)
    });
    let finding = |(caller, _): (Frame, Stake<'_>)| {
        let is_called = |spot: &&Spot| survey.frames(spot).skip(1).any(|it| it == caller);
        let mut stake: Stake<'_> = survey.open().filter(is_called).collect();
        let crossing = stake.time_where(|spot| spot.does(FFI_CALLBACK) || spot.does(FFI_CALL));
        (crossing.share_of(stake.time()) >= LEAST_CROSSING).then_some(())?;
        let found = survey.explain_at(survey.line_of(caller), &mut stake, NOTABLE)?;
        Some(Finding {
            rule: "ffi-callback",
            title: format!("The C function that `{}` calls keeps calling back into Lua", survey.name(caller.function)),
            evidence: [found.evidence, vec![format!("Crossing between C and Lua alone takes {}.", survey.percent(crossing))]].concat(),
            advice: "A callback is never compiled into its caller, and each pointer that it gets is a new \
                     object. Write the C function's loop in Lua, or use a form of it that hands out one \
                     result at a time, or write the callback in C."
                .into(),
            ..found
        })
    };
    callers.into_iter().filter_map(finding).collect()
}

/// For each function that the JIT has seen return: the instructions that it ran.
fn recorded_calls<'a>(survey: &Survey<'a>) -> FxHashMap<FunctionId, Vec<&'a Instruction>> {
    let profile = survey.profile;
    let bodies = profile.traces.values().filter_map(|trace| trace.body.as_deref());
    let paths =
        bodies.map(|body| &body.steps).chain(profile.aborts.values().map(|abort| &abort.steps));
    let mut found = FxHashMap::default();
    for run in paths
        .flat_map(|steps| steps.chunk_by(|one, next| one.place.function == next.place.function))
    {
        // A trace that starts at a function has no step for its header.
        let (first, is_return) =
            (run[0].place, |step: &Step| survey.opcode(step.place).starts_with("RET"));
        let is_new = matches!(first.pc, Some(0 | 1)) && !found.contains_key(&first.function);
        if is_new && run.last().is_some_and(is_return) {
            let ran = run.iter().filter_map(|step| survey.instruction(step.place));
            found.insert(first.function, ran.collect());
        }
    }
    found
}

/// The sampled calls whose callee was seen to return without a look at an argument that takes work,
/// though it has code that would: the callee, and that argument's position.
fn ignored_arguments(survey: &Survey<'_>) -> FxHashMap<Place, (FunctionId, usize)> {
    let (profile, recorded) = (survey.profile, recorded_calls(survey));
    // A call has only the last part of its callee's name. One that two functions share tells nothing.
    let mut named = FxHashMap::<&str, Option<FunctionId>>::default();
    for (id, function) in profile.functions.iter().filter(|(id, _)| is_script(profile, *id)) {
        let name = function.name.rsplit(['.', ':']).next().unwrap_or_default();
        named.entry(name).and_modify(|known| *known = None).or_insert(Some(id));
    }
    let mut callers = FxHashMap::<FunctionId, f64>::default();
    for spot in survey.open() {
        let share = survey.share(spot.time);
        survey.frames(spot).for_each(|frame| *callers.entry(frame.function).or_default() += share);
    }
    callers.retain(|_, share| *share >= SLIGHT);
    let ignored = |(function, at): (FunctionId, usize)| {
        let code = &profile.functions[function].code;
        let callee = (*named.get(flow::callee(code, at)?)?)?;
        let (ran, body) = (recorded.get(&callee)?, &profile.functions[callee].code);
        let call = Call::at(code, at)?;
        let is_ignored = |index: usize| {
            let looks =
                |it: &Instruction| it.opcode == "VARG" || (!is_call(it) && reads(it, index as u32));
            !ran.iter().any(|it| looks(it)) && body.iter().any(looks)
        };
        let takes_work = |range: &std::ops::Range<usize>| {
            code[range.clone()].iter().any(|it| is_call(it) || it.opcode == "CAT")
        };
        let built = call
            .arguments
            .iter()
            .enumerate()
            .filter(|(index, range)| takes_work(range) && is_ignored(*index));
        let (index, _) = built.max_by_key(|(_, range)| range.len())?;
        Some((Place { function, pc: Some(code[at].pc) }, (callee, index)))
    };
    let calls = callers
        .into_keys()
        .flat_map(|id| (0..profile.functions[id].code.len()).map(move |at| (id, at)));
    calls.filter_map(ignored).collect()
}

pub fn dropped_argument(survey: &Survey<'_>) -> Vec<Finding> {
    /// With more, the callee does use it at times.
    const MOST_IN_CALLEE: f64 = 0.2;
    let finding = |(call, (callee, index)): (Place, (FunctionId, usize))| {
        let code = &survey.profile.functions[call.function].code;
        let building = &code[Call::at(code, survey.position(call)?)?.arguments[index].clone()];
        let builds = |frame: Frame| {
            let is_here = |it: &Instruction| {
                frame.pc.map_or(frame.lines == it.line.map(Lines::single), |pc| pc == it.pc)
            };
            frame.function == call.function && building.iter().any(is_here)
        };
        let is_in_callee = |spot: &Spot| survey.frames(spot).any(|frame| frame.function == callee);
        let is_building = |spot: &&Spot| survey.frames(spot).any(builds) && !is_in_callee(spot);
        let stake: Stake<'_> = survey.open().filter(is_building).collect();
        let using: Stake<'_> = survey.all().filter(|spot| is_in_callee(spot)).collect();
        (using.time().amount <= MOST_IN_CALLEE * stake.time().amount).then_some(())?;
        let found =
            survey.explain_at(survey.source(call), &mut survey.with_garbage(stake), NOTABLE)?;
        let name = survey.name(callee);
        Some(Finding {
            rule: "dropped-argument",
            title: format!("`{}` builds an argument that `{name}` drops", survey.name(call.function)),
            evidence: [found.evidence, vec![format!("The JIT saw `{name}` return without reading it.")]].concat(),
            advice: "Arguments are worked out before the call, whatever the callee does with them. Test \
                     its condition, such as the log level, before the call, or pass the raw values and \
                     let the callee format them."
                .into(),
            ..found
        })
    };
    let mut calls = Vec::from_iter(ignored_arguments(survey));
    calls.order();
    calls.into_iter().filter_map(finding).collect()
}
