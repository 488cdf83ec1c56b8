//! Time in the JIT compiler itself: flush loops, and compiling that does not pay.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use vmscope_model::*;

use super::obstacles::raised_limits;
use super::survey::{LARGE, NOTABLE, Spot, Stake, Survey};
use super::words::{counted, setting, settings};

const FEWEST_FLUSHES: usize = 2;
/// The VM numbers traces with 16 bits.
const MOST_TRACES: u64 = 65_535;
/// Code that is flushed early never gets to grow its side traces, and unused room costs nothing.
const HEADROOM: u64 = 4;
/// Even in branching code, the interpreter may take this much longer than a trace does.
const MOST_SPEED_UP: f64 = 5.0;
/// With less, it is the warm-up of a short run, which is over before anybody minds.
const LEAST_COMPILING_NS: f64 = 50e6;

pub fn findings(survey: &Survey<'_>) -> Vec<Finding> {
    [failing_limit, flush_loop, compile_time].into_iter().filter_map(|rule| rule(survey)).collect()
}

/// The time of some threads in the compiler, and in what it made.
struct Balance<'a> {
    compiling: Stake<'a>,
    compiled: Stake<'a>,
}

impl<'a> Balance<'a> {
    fn new(survey: &'a Survey<'_>, counts: impl Fn(ThreadId) -> bool) -> Self {
        let spots = || survey.open().filter(|spot| counts(spot.context.thread));
        let is_compiled = |spot: &&Spot| spot.trace().is_some() && spot.state() != State::Gc;
        Self {
            compiling: spots().filter(|spot| spot.state() == State::Compiling).collect(),
            compiled: spots().filter(is_compiled).collect(),
        }
    }

    fn is_a_loss(&self) -> bool {
        self.compiling.time().amount > (MOST_SPEED_UP - 1.0) * self.compiled.time().amount
    }

    fn sentence(&self, survey: &Survey<'_>) -> String {
        let [compiling, compiled] =
            [&self.compiling, &self.compiled].map(|stake| survey.percent(stake.time()));
        format!("Compiling takes {compiling} of the run's time, and running its output {compiled}.")
    }
}

fn flush_loop(survey: &Survey<'_>) -> Option<Finding> {
    let mut by_thread = BTreeMap::<ThreadId, Vec<&Flush>>::new();
    for flush in survey.profile.flushes.iter().filter(|flush| flush.traces > 0) {
        by_thread.entry(flush.thread).or_default().push(flush);
    }
    by_thread.retain(|_, flushes| flushes.len() >= FEWEST_FLUSHES);
    let mut balance = Balance::new(survey, |thread| by_thread.contains_key(&thread));
    let share = survey.claim(&mut balance.compiling, NOTABLE)?;

    let mut causes = BTreeMap::<Name, Vec<&Flush>>::new();
    by_thread
        .values()
        .flatten()
        .for_each(|flush| causes.entry(flush.code).or_default().push(flush));
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.order_by_key(|flushes| std::cmp::Reverse(flushes.len()));
    let flushes: usize = causes.iter().map(Vec::len).sum();
    let mut evidence: Vec<_> = (causes.iter())
        .map(|alike| format!("{}, {}.", counted(alike.len(), "time"), alike[0].reason))
        .collect();
    evidence.push(balance.sentence(survey));

    let cause = causes[0][0].code;
    let mut advice =
        "Each flush throws away all compiled code, which is then compiled again. ".to_owned();
    let mut raised = Vec::new();
    let why = if cause == "requested" {
        advice += "Take jit.flush() out of code that runs repeatedly. Setting the metatable of a \
                   basic type with debug.setmetatable flushes too.";
        "on request"
    } else if cause == "unknown" {
        advice += "Look for jit.flush() in code that runs repeatedly. A recording of the process \
                   from its start names the cause.";
        "for an unknown cause"
    } else {
        let (thread, _) = by_thread.iter().max_by_key(|(_, flushes)| flushes.len())?;
        let need = Need::of(survey.profile, *thread);
        evidence.push(format!(
            "{} were compiled, for {} different paths with {} KiB of machine code.",
            counted(need.compiled, "trace"),
            need.paths,
            need.machine_bytes.div_ceil(1024)
        ));
        raised = need.limits(survey, *thread, cause);
        advice += &match raised.is_empty() {
            true => {
                "The limit cannot be raised further. Load generated code once and reuse it, and \
                     call jit.off on functions that gain little."
                    .into()
            }
            false => format!("Make room for all of it: {}.", setting(&raised)),
        };
        match cause.as_str() {
            "maxtrace" => "at maxtrace",
            "maxmcode" => "at maxmcode",
            _ => "for want of address space",
        }
    };
    if balance.is_a_loss() {
        advice += " Compiling may cost more here than it can win back, so `luajit -joff` or \
                   `jit.off()` is worth a try too.";
    }
    let title = format!("Flush loop: all compiled code was thrown away {flushes} times, {why}");
    let (rule, settings) = ("flush-loop", settings(&raised));
    Some(Finding { rule, title, evidence, advice, share, settings, ..Finding::default() })
}

/// What one Lua state would hold if it never flushed.
#[derive(Default)]
struct Need {
    compiled: u64,
    paths: u64,
    machine_bytes: u64,
}

impl Need {
    fn of(profile: &Profile, thread: ThreadId) -> Self {
        // A trace that is compiled again has the same start, and leaves the same parent's exit.
        let (mut paths, mut seen) = (vec![0; profile.traces.len()], FxHashSet::default());
        let mut need = Self::default();
        for (id, trace) in profile.traces.iter().filter(|(_, trace)| trace.thread == thread) {
            let parent = trace
                .origin
                .parent()
                .and_then(|parent| paths.get(profile.traces.position(parent)?));
            let path: u64 = FxBuildHasher.hash_one((trace.start, parent, trace.origin.exit()));
            profile.traces.position(id).inspect(|at| paths[*at] = path);
            need.compiled += 1;
            if seen.insert(path) {
                need.paths += 1;
                need.machine_bytes += u64::from(trace.machine_bytes);
            }
        }
        need
    }

    fn limits(
        &self,
        survey: &Survey<'_>,
        thread: ThreadId,
        cause: Name,
    ) -> Vec<(&'static str, u64)> {
        let current = |name| survey.parameter(thread, name).unwrap_or(0);
        // The limit that was reached has to grow, whatever the estimate says.
        let least = |name| if cause == name { current(name).saturating_mul(2) } else { 0 };
        let traces = (HEADROOM * self.paths).max(least("maxtrace")).min(MOST_TRACES);
        let traces = traces.next_multiple_of(1000).min(MOST_TRACES);
        let kibibytes = (HEADROOM * self.machine_bytes.div_ceil(1024)).max(least("maxmcode"));
        let kibibytes = kibibytes.checked_next_power_of_two().unwrap_or(kibibytes);
        let mut raised = vec![("maxtrace", traces), ("maxmcode", kibibytes)];
        if cause == "mcode-allocation" {
            // One area that holds everything is reserved before the address space fills up.
            raised.push(("sizemcode", kibibytes));
        }
        raised.retain(|(name, value)| *value > current(name));
        raised
    }
}

fn attempts(survey: &Survey<'_>) -> usize {
    survey.profile.aborts.values().map(|abort| abort.attempts.len()).sum()
}

/// Claims the compiler's time, if there is enough of it.
fn too_much_compiling(survey: &Survey<'_>, mut balance: Balance<'_>) -> Option<Finding> {
    (balance.compiling.time().amount >= LEAST_COMPILING_NS).then_some(())?;
    let share = survey.claim(&mut balance.compiling, LARGE)?;
    let work = format!(
        "{} were compiled, and {} failed.",
        counted(survey.profile.traces.len(), "trace"),
        counted(attempts(survey), "attempt")
    );
    let evidence = vec![balance.sentence(survey), work];
    Some(Finding { rule: "compile-time", evidence, share, ..Finding::default() })
}

fn compile_time(survey: &Survey<'_>) -> Option<Finding> {
    let balance = Some(Balance::new(survey, |_| true)).filter(Balance::is_a_loss)?;
    Some(Finding {
        title: "Compiling takes longer than the compiled code runs".into(),
        advice: "The run is too short, or takes too many different paths, for its traces to pay. Try \
                 `luajit -joff` or `jit.off()`, and compare. If the program loads the same code again \
                 and again, load it once and keep the function. A longer run may still gain."
            .into(),
        settings: vec!["jit=off".into()],
        ..too_much_compiling(survey, balance)?
    })
}

/// Most attempts fail at one limit. Then the compiler's time, and the flushes that its stubs bring
/// about, say nothing against the traces that it does make.
fn failing_limit(survey: &Survey<'_>) -> Option<Finding> {
    let (abort, count) = usual_abort(survey)?;
    let raised = raised_limits(survey, abort);
    (!raised.is_empty() && 2 * count > attempts(survey).max(survey.profile.traces.len()))
        .then_some(())?;
    let found = too_much_compiling(survey, Balance::new(survey, |_| true))?;
    Some(Finding {
        title: format!("Compiling keeps failing at a limit: {}", abort.reason),
        evidence: [found.evidence, vec![format!("{} ended so.", counted(count, "attempt"))]]
            .concat(),
        advice: format!(
            "Each attempt is recorded in full before it fails. Raise the limit: {}.",
            setting(&raised)
        ),
        place: Some(survey.source(abort.place)),
        settings: settings(&raised),
        ..found
    })
}

/// The most frequent abort that has the most frequent reason, and the attempts that had the reason.
fn usual_abort<'a>(survey: &Survey<'a>) -> Option<(&'a Abort, usize)> {
    let (aborts, mut counts) = (survey.profile.aborts.values(), BTreeMap::<Name, usize>::new());
    aborts.clone().for_each(|abort| *counts.entry(abort.code).or_default() += abort.attempts.len());
    let (code, count) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    Some((
        aborts.filter(|abort| abort.code == code).max_by_key(|abort| abort.attempts.len())?,
        count,
    ))
}
