//! Hot code that is left in the interpreter.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use vmscope_analysis::{Hot, Tally};
use vmscope_model::*;

use super::blame::{Blame, Trouble};
use super::builtins::stays_a_call;
use super::obstacles::{Kind, MOVE_CLOSURE, Obstacle, remedy};
use super::survey::{LARGE, NOTABLE, SLIGHT, Spot, Stake, Survey, group};
use super::words::counted;

const MOST_REGIONS: usize = 3;
const FEWEST_LATER_SAMPLES: u64 = 50;

pub fn findings(survey: &Survey<'_>, blame: &Blame<'_>) -> Vec<Finding> {
    // Compiling its caller does not make a C function any faster.
    let could_gain = |spot: &&Spot| !spot.callee.is_some_and(|it| stays_a_call(survey, it));
    let obstacle = |spot: &Spot| Obstacle::of(survey, blame.first_cause(blame.of(spot)?.1).0);
    let stakes = group(survey.open().filter(could_gain), obstacle).into_iter();
    stakes.filter_map(|(obstacle, stake)| finding(survey, blame, obstacle, stake)).collect()
}

fn finding(
    survey: &Survey<'_>,
    blame: &Blame<'_>,
    obstacle: Obstacle,
    mut stake: Stake<'_>,
) -> Option<Finding> {
    // Compiled code avoids short-lived garbage. Where the collector far outweighs the interpreter,
    // the garbage is a cause of its own, unless the obstacle itself makes it.
    if stake.time_in(State::Gc).amount > 2.0 * stake.time_in(State::Interpreted).amount {
        stake.0.retain(|spot| spot.state() != State::Gc || spot.place() == Some(obstacle.place));
    }
    let share = survey.claim(&mut stake, NOTABLE)?;
    let regions = stake.ranked(|spot| blame.of(spot));
    let ((_, trouble), _) = *regions.first()?;
    let (first_cause, chain) = blame.first_cause(trouble);
    let abort = match first_cause {
        Trouble::Abort(id) => Some(&survey.profile.aborts[id]),
        _ => None,
    };

    let mut evidence = vec![survey.breakdown(&stake)];
    evidence.extend(abort.map(|abort| failures(survey, blame, abort)));
    let mut remedy = obstacle.remedy(survey, abort);
    if let Some(abort) = abort.filter(|abort| is_stale(survey, blame, obstacle, abort, &stake)) {
        evidence.push(
            "Most of that time came after the last sample that saw the closure created.".into(),
        );
        if closes_scope(survey, abort) {
            remedy.advice = MOVE_CLOSURE.into();
        } else {
            remedy = stale_blacklist(survey, abort);
        }
    }

    let mut related = Vec::new();
    let mut named = BTreeSet::new();
    let is_hot = |(_, stake): &&(_, Stake<'_>)| survey.share(stake.time()) >= SLIGHT;
    for ((region, trouble), stake) in regions.iter().take(MOST_REGIONS).filter(is_hot) {
        let fate = match blame.first_cause(*trouble).1.first() {
            Some(next) => format!("runs into {}", survey.region_name(*next)),
            None if blame.is_blacklisted(*region) => "is blacklisted".into(),
            None => "is interpreted".into(),
        };
        let (name, percent) = (survey.region_name(*region), survey.percent(stake.time()));
        if named.insert(*region) {
            related
                .push((survey.source(*region), format!("{name} {fate} ({percent} of the time)")));
        }
    }
    for region in chain.into_iter().filter(|region| named.insert(*region)) {
        let note = format!("traces cannot pass through {}", survey.region_name(region));
        related.push((survey.source(region), note));
    }
    let place = Some(survey.source(obstacle.place));
    Some(Finding { evidence, share, place, related, ..remedy })
}

fn failures(survey: &Survey<'_>, blame: &Blame<'_>, abort: &Abort) -> String {
    let is_alike =
        |it: &&Abort| (it.code, it.start, it.place) == (abort.code, abort.start, abort.place);
    let attempts: usize =
        survey.profile.aborts.values().filter(is_alike).map(|it| it.attempts.len()).sum();
    let region = survey.loops.region(abort.start);
    let (what, outcome) = match abort.origin {
        Origin::Root if blame.is_blacklisted(region) => ("", " Then the JIT blacklisted it."),
        Origin::Root => ("", ""),
        _ => ("a path from ", " Then the JIT left that path to the interpreter."),
    };
    let (attempts, name) = (counted(attempts, "attempt"), survey.region_name(region));
    format!("{attempts} to compile {what}{name} ended in \"{}\".{outcome}", abort.reason)
}

/// Creating a closure is slow enough to be sampled, so without samples it no longer happens.
fn is_stale(
    survey: &Survey<'_>,
    blame: &Blame<'_>,
    obstacle: Obstacle,
    abort: &Abort,
    stake: &Stake<'_>,
) -> bool {
    let region = survey.loops.region(abort.start);
    let is_candidate = obstacle.kind == Kind::Closure
        && abort.place == obstacle.place
        && blame.is_blacklisted(region);
    if !is_candidate {
        return false;
    }
    let creates = survey.all().filter(|spot| spot.place() == Some(obstacle.place));
    let creating: FxHashSet<_> = creates.map(|spot| spot.context).collect();
    let all: FxHashSet<_> = stake.0.iter().map(|spot| spot.context).collect();
    let samples = || Hot::time(survey.profile).samples();
    let last_seen = samples().filter(|it| creating.contains(&it.context)).map(|it| it.at_ns).max();
    let later = samples().filter(|it| Some(it.at_ns) > last_seen && all.contains(&it.context));
    let later: Tally = later.map(Tally::of).sum();
    later.share_of(stake.time()) > 0.6 && later.count >= FEWEST_LATER_SAMPLES
}

/// Whether the paths without the closure may meet a `UCLO`, and so would not compile either.
fn closes_scope(survey: &Survey<'_>, abort: &Abort) -> bool {
    let around = survey.loops.around(abort.start).next().filter(|it| it.contains(abort.place));
    let mut code = survey.profile.functions[abort.place.function].code.iter();
    code.any(|it| {
        it.opcode == "UCLO" && around.as_ref().is_none_or(|around| around.pcs.contains(&it.pc))
    })
}

fn stale_blacklist(survey: &Survey<'_>, abort: &Abort) -> Finding {
    let region = survey.region_name(survey.loops.region(abort.start));
    let title = format!("A closure that now hardly runs got {region} blacklisted");
    let advice = "The JIT cannot compile the creation of a closure, and it never tries blacklisted \
                  code again, not even after jit.flush(). Define the function once, outside the hot \
                  code. Or put the early phase that creates it between jit.off() and jit.on(), so \
                  that it does not count against the later one.";
    remedy("stale-blacklist", title, advice.into())
}

/// The whole process runs without its compiler.
pub fn jit_is_off(survey: &Survey<'_>) -> Option<Finding> {
    let is_off = |spot: &&Spot| {
        spot.state() == State::Interpreted
            && survey.profile.process_of(spot.context.thread).setting("jit") == Some("off")
    };
    // The setting is the last one, and a thread with traces had the JIT on before.
    let compiling: FxHashSet<_> = survey.profile.traces.values().map(|it| it.thread).collect();
    let spots = survey.open().filter(is_off);
    let mut stake: Stake<'_> = spots.filter(|it| !compiling.contains(&it.context.thread)).collect();
    let share = survey.claim(&mut stake, LARGE)?;
    Some(Finding {
        rule: "jit-off",
        title: "The JIT is turned off for the whole process".into(),
        evidence: vec![survey.breakdown(&stake)],
        advice: "It ran with -joff or called jit.off(). That is right for a program that was \
                 measured to be faster so. Otherwise turn the JIT on, and compare the two runs."
            .into(),
        share,
        ..Finding::default()
    })
}
