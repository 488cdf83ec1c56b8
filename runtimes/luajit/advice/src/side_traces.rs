//! Loops with too many paths, and loops that were compiled for the wrong one.

use vmscope_model::*;

use super::blame::{Blame, Trouble};
use super::families::Families;
use super::loops::Loop;
use super::survey::{LARGE, NOTABLE, Spot, Stake, Survey, group};
use super::words::{setting, settings};

/// So many side traces slow a loop down even below the VM's limit.
const MANY: u64 = 40;
/// With fewer for each branch, the paths are those of a dispatch, and each is needed.
const MANY_PER_BRANCH: u64 = 6;
/// How much hotter than the rest of its root a side trace has to be.
const FAR_HOTTER: f64 = 4.0;
const FEWEST_SIDE_SAMPLES: u64 = 3;
const HARDLY_ANY: f64 = 0.02;

pub fn findings(survey: &Survey<'_>, families: &Families<'_>, blame: &Blame<'_>) -> Vec<Finding> {
    let start = |spot: &Spot| match (spot.trace(), spot.state()) {
        (Some(trace), State::Compiled) => Some(survey.profile.traces[families.root(trace)].start),
        (None, State::Interpreted) => match blame.of(spot)? {
            (_, Trouble::SideLimit(start)) => Some(start),
            _ => None,
        },
        _ => None,
    };
    let stakes = group(survey.open(), start).into_iter();
    let stakes = stakes.filter(|(_, stake)| survey.matters(stake.time(), NOTABLE));
    let finding = |(start, stake)| {
        too_many(survey, families, start, &stake)
            .or_else(|| wrong_path(survey, families, start, &stake))
    };
    stakes.filter_map(finding).collect()
}

/// Whether a side trace is a path through a loop's body, and not a way out of it.
fn stays_in(survey: &Survey<'_>, around: &Loop, side: TraceId) -> bool {
    let is_inside = |place: Place| around.contains(place) || place.function != around.head.function;
    let stays = |body: &TraceBody| match body.steps.is_empty() {
        true => body.snapshots.first().and_then(|first| first.resume).is_some_and(is_inside),
        false => body.steps.iter().all(|step| step.depth > 0 || is_inside(step.place)),
    };
    let trace = &survey.profile.traces[side];
    let rejoins =
        trace.link.trace.is_some_and(|it| around.contains(survey.profile.traces[it].start));
    matches!(trace.origin, Origin::Side { .. }) && rejoins && survey.body(side).is_some_and(stays)
}

fn too_many(
    survey: &Survey<'_>,
    families: &Families<'_>,
    start: Place,
    family: &Stake<'_>,
) -> Option<Finding> {
    let roots = family.0.iter().filter_map(|spot| Some(families.root(spot.trace()?)));
    let root = roots.max_by_key(|root| families.side_traces(*root))?;
    let (count, is_full) = (families.side_traces(root), families.is_full(root));
    if count < MANY && !is_full {
        return None;
    }
    let around = survey.loops.around(start).next();
    let is_detour = |spot: &&Spot| match (spot.trace(), &around) {
        (None, _) => true,
        (Some(trace), _) if survey.profile.traces[trace].link.kind == "interpreter" => true,
        (Some(trace), Some(around)) => stays_in(survey, around, trace),
        (Some(_), None) => false,
    };
    let mut stake: Stake<'_> = family.0.iter().copied().filter(is_detour).collect();
    let falls_back = is_full && survey.matters(stake.time_in(State::Interpreted), NOTABLE);
    (falls_back || count >= MANY_PER_BRANCH * families.branches(root)).then_some(())?;
    let share = survey.claim(&mut stake, if falls_back { NOTABLE } else { 2.0 * LARGE })?;

    let (mut evidence, mut raised) = (vec![survey.breakdown(&stake)], Vec::new());
    let mut advice = "Each combination of branches is compiled as a path of its own, and branches \
                      that go either way multiply them. Replace those by arithmetic, math.min and \
                      math.max, or a lookup table, or give each a loop of its own."
        .to_owned();
    let thread = survey.profile.traces[root].thread;
    if let Some(limit) = survey.parameter(thread, "maxside").filter(|_| is_full) {
        let further = count - limit;
        evidence.push(format!(
            "After {limit} side traces (maxside), {further} more exits were sent back to the \
             interpreter."
        ));
        let room = count.saturating_mul(4).next_multiple_of(100);
        let traces = survey.parameter(thread, "maxtrace").unwrap_or(0);
        if falls_back {
            raised = vec![("maxside", room), ("maxtrace", traces.saturating_add(room))];
            advice += &format!(" Or raise the limit: {}.", setting(&raised));
        }
    }
    let name = survey.region_name(survey.loops.region(start));
    Some(Finding {
        rule: "too-many-side-traces",
        title: format!("Too many paths: {name} has {count} side traces"),
        evidence,
        advice,
        share,
        place: Some(survey.source(start)),
        related: Vec::new(),
        traces: std::iter::once(root).chain(stake.traces()).collect(),
        settings: settings(&raised),
    })
}

/// The arithmetic that a root does on integers before an exit, and its side trace on floats.
fn overflow(survey: &Survey<'_>, root: &TraceBody, exit: u16, side: TraceId) -> Option<Place> {
    let (side, first) = (survey.body(side)?, root.snapshots.get(usize::from(exit))?.ir as usize);
    let is_redone = |opcode: &str, place: Place| {
        side.ir.iter().any(|it| it.opcode == opcode && survey.origin(side, it) == Some(place))
    };
    root.ir.get(first..)?.iter().find_map(|checked| {
        let (opcode, place) = (checked.opcode.strip_suffix("OV")?, survey.origin(root, checked)?);
        is_redone(opcode, place).then_some(place)
    })
}

/// Each iteration leaves the root before its `LOOP`, and comes back to its top by a side trace.
fn wrong_path(
    survey: &Survey<'_>,
    families: &Families<'_>,
    start: Place,
    family: &Stake<'_>,
) -> Option<Finding> {
    let around = survey.loops.around(start).next()?;
    let traces = family.ranked(Spot::trace);
    let (side, detour) = traces.iter().find(|(trace, _)| stays_in(survey, &around, *trace))?;
    let Origin::Side { parent: root, exit } = survey.profile.traces[*side].origin else {
        return None;
    };
    // A side trace that is a loop itself has been optimised as one.
    let loops = |trace: TraceId| survey.profile.traces[trace].link.kind == "loop";
    if families.root(root) != root || !loops(root) || loops(*side) {
        return None;
    }
    let body = survey.body(root)?;
    let loop_start = body.ir.iter().position(|it| it.opcode == "LOOP")? as u32;
    let is_beyond =
        |site: TraceSite| site.trace == root && site.snapshot > Some(exit.saturating_add(1));
    let beyond = family.time_where(|spot| spot.context.site.is_some_and(is_beyond));
    // A loop that ends after an iteration or two never gets far either.
    let thread = survey.profile.traces[root].thread;
    let elsewhere = family.time_where(|spot| {
        spot.context.thread == thread && spot.trace().is_some_and(|it| it != root && it != *side)
    });
    let (detour, rest) = (detour.time(), beyond.amount + elsewhere.amount);
    let is_far_hotter = detour.count >= FEWEST_SIDE_SAMPLES && detour.amount > FAR_HOTTER * rest;
    // A short side trace gets few samples: its cost shows at the top of its root.
    let is_all_at_top = detour.amount >= rest && rest < HARDLY_ANY * family.time().amount;
    let is_wrong =
        body.snapshots.get(usize::from(exit))?.ir <= loop_start && (is_far_hotter || is_all_at_top);
    if !is_wrong {
        return None;
    }
    let side_start = survey.profile.traces[*side].start;
    // Other processes compiled the same loop on their own, and may have met the same branch.
    let is_alike = |trace: TraceId| {
        let trace = &survey.profile.traces[trace];
        trace.origin == Origin::Root || trace.start == side_start
    };
    let mut stake: Stake<'_> =
        family.0.iter().copied().filter(|it| it.trace().is_some_and(is_alike)).collect();
    let share = survey.claim(&mut stake, LARGE)?;
    let [root_number, side_number] = [root, *side].map(|id| survey.profile.traces[id].number);
    let (advice, related) = match overflow(survey, body, exit, *side) {
        Some(sum) => (
            "The loop was compiled for a whole number that has since outgrown 32 bits, so each pass \
             leaves it to go on with a floating-point one. Start that number as a fraction, such as \
             0.5, and take that off at the end.",
            (survey.source(sum), "this result no longer fits an integer".into()),
        ),
        None => (
            "The loop was compiled while it took a path that is now rare, so the common path \
             repeats all the checks that a loop does only once. Let the loop meet typical data \
             first, replace the branch by arithmetic, or call `jit.flush(f)` on the function once \
             the untypical phase is over.",
            (survey.source(side_start), "the common path starts here".into()),
        ),
    };
    Some(Finding {
        rule: "hot-side-trace",
        title: format!(
            "A side trace is far hotter than its root, in {}",
            survey.region_name(around.head)
        ),
        evidence: vec![format!(
            "Trace {root_number} is left at exit {exit}, before its optimised loop, which takes \
             {} of the run's time. Side trace {side_number} and the way back through the top of \
             trace {root_number} take the rest.",
            survey.percent(beyond)
        )],
        advice: advice.into(),
        share,
        place: Some(survey.source(start)),
        related: vec![related],
        traces: vec![root, *side],
        settings: Vec::new(),
    })
}
