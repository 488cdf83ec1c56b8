//! Calls that end a trace, because the JIT cannot compile the callee.

use rustc_hash::FxHashMap;
use vmscope_model::*;

use super::allocation::is_for_last_call;
use super::builtins::{alternative, cause_name, stays_a_call};
use super::survey::{NOTABLE, Spot, Stake, Survey, group, is_script};

const MOST_CALLS: usize = 4;
/// Where switching costs less than this part of the callee's own time, the callee is just slow.
const LEAST_SWITCHING: f64 = 0.25;

#[derive(Clone, Copy)]
struct Call {
    callee: FunctionId,
    place: Place,
}

/// The call that ends a trace. Where it cannot stitch, as at a tail call, the VM just returns.
fn ending_call(survey: &Survey<'_>, id: TraceId) -> Option<Call> {
    let (link, TraceBody { steps, snapshots, .. }) =
        (survey.profile.traces[id].link, survey.body(id)?);
    let last = steps.last().map(|step| step.place).or(snapshots.last()?.resume)?;
    let returns_early = link.kind == "return"
        && !is_script(survey.profile, last.function)
        && stays_a_call(survey, last.function);
    let callee = link.callee.or(returns_early.then_some(last.function))?;
    // An error is slow in itself, and has nothing to stitch.
    (survey.name(callee) != "error").then_some(Call {
        callee,
        place: survey.last_own(steps).or(steps.is_empty().then_some(last))?,
    })
}

/// The call that a sample in a trace is spent on: leaving for it, or coming back.
fn switch_in_trace(survey: &Survey<'_>, site: TraceSite) -> Option<Call> {
    let snapshots = survey.body(site.trace)?.snapshots.len();
    let is_last = site.snapshot.is_none_or(|it| usize::from(it) + 1 >= snapshots);
    let ending = ending_call(survey, site.trace);
    match survey.profile.traces[site.trace].origin {
        _ if is_last && ending.is_some() => ending,
        Origin::Stitch { parent } if site.snapshot == Some(0) => ending_call(survey, parent),
        _ => None,
    }
}

pub fn findings(survey: &Survey<'_>) -> Vec<Finding> {
    let mut calls = FxHashMap::default();
    for (trace, _) in group(survey.all(), Spot::trace) {
        let before = match survey.profile.traces[trace].origin {
            Origin::Stitch { parent } => ending_call(survey, parent),
            _ => None,
        };
        for call in ending_call(survey, trace).into_iter().chain(before) {
            calls.insert(call.place, call);
        }
    }
    let call_of = |spot: &Spot| match (spot.context.site, spot.state()) {
        (Some(site), _) if is_for_last_call(survey, spot) => ending_call(survey, site.trace)
            .filter(|call| alternative(cause_name(survey, call.callee)).is_some()),
        (Some(site), State::Compiled | State::Native) => switch_in_trace(survey, site),
        (None, State::Interpreted | State::Native) => {
            let call = *calls.get(&spot.place()?)?;
            spot.callee.is_none_or(|it| it == call.callee).then_some(call)
        }
        _ => None,
    };
    let finding = |((name, kind), mut stake): ((&str, FunctionKind), Stake<'_>)| {
        let is_inside = |spot: &Spot| spot.trace().is_none() && spot.callee.is_some();
        let (inside, switching) =
            (stake.time_where(is_inside), stake.time_where(|it| !is_inside(it)));
        let is_builtin = kind == FunctionKind::Builtin;
        let alternative = alternative(name).filter(|_| is_builtin);
        // Few samples may understate it, by up to two standard errors.
        let most_switching =
            switching.amount * (1.0 + 2.0 / (switching.count.max(1) as f64).sqrt());
        if alternative.is_none() || most_switching < LEAST_SWITCHING * inside.amount {
            stake.0.retain(|spot| !is_inside(spot));
        }
        let share = survey.claim(&mut stake, NOTABLE)?;
        let sites = stake.ranked(|spot| Some(survey.source(call_of(spot)?.place)));
        let others = sites.iter().take(MOST_CALLS).skip(1).map(|(place, stake)| {
            (*place, format!("another call ({} of the time)", survey.percent(stake.time())))
        });
        let change = alternative.unwrap_or(if is_builtin {
            "Call it less often: before the loop, or once for many items."
        } else {
            "Call the C code through the FFI, which is compiled, or once for many items."
        });
        Some(Finding {
            rule: "stitch",
            title: format!("{name} is not compiled, so hot code leaves its trace each time"),
            evidence: vec![format!(
                "Leaving and entering compiled code around the call takes {} of the run's time, \
                 and the call itself {}.",
                survey.percent(switching),
                survey.percent(inside)
            )],
            advice: format!(
                "The trace ends at the call and another goes on after it, so nothing is optimised \
                 across it or moved out of its loop. {change}"
            ),
            share,
            place: Some(sites.first()?.0),
            related: others.collect(),
            traces: stake.traces(),
            settings: Vec::new(),
        })
    };
    let stakes = group(survey.open(), |spot| {
        let callee = call_of(spot)?.callee;
        Some((cause_name(survey, callee), survey.profile.functions[callee].kind))
    });
    stakes.into_iter().filter_map(finding).collect()
}
