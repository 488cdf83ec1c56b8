//! The gate on whether a function is compiled.

use rustc_hash::FxHashSet;
use vmscope_model::*;

use crate::{Hot, Position, Tally};

/// A compiled function still spends some time in the interpreter, while it warms up and at exits.
const MOST_INTERPRETED: f64 = 0.2;
/// With fewer samples, only the JIT's log can tell whether a function is compiled.
const FEWEST_SAMPLES: u64 = 10;

/// Whether a function runs as compiled code.
#[derive(Clone, Debug)]
pub struct Compilation<'a> {
    pub name: &'a str,
    pub position: Position<'a>,
    pub verdict: Verdict,
    /// The abort that blacklisted it, or else its most frequent.
    pub abort: Option<&'a Abort>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// With the interpreted share of its own time, where there are samples enough.
    Compiled(Option<f64>),
    Interpreted(f64),
    /// This and the next are for a function with too few samples.
    Blacklisted,
    InNoTrace,
}

/// Judges each function that is called `name`, or is defined at `name` as in `file:line`. Failing
/// that, `encode` means `json.encode` too. Needs the bodies of all traces.
pub fn compilations<'a>(profile: &'a Profile, name: &str) -> Vec<Compilation<'a>> {
    let ends_with = |whole: &str, separators: &[char]| {
        whole
            .strip_suffix(name)
            .is_some_and(|start| start.is_empty() || start.ends_with(separators))
    };
    let named = |is_meant: &dyn Fn(FunctionId, &Function) -> bool| {
        let functions = profile.functions.iter().filter(|(id, function)| is_meant(*id, function));
        let mut functions: Vec<_> = functions
            .map(|(id, function)| {
                ((Position::of_function(profile, id), function.name.as_str()), id)
            })
            .collect();
        functions.order();
        functions
    };
    let mut functions = named(&|id, function| {
        let position = Position::of_function(profile, id);
        function.name == name
            || profile.label(id) == name
            || position.line.is_some() && ends_with(&position.to_string(), &['/'])
    });
    if functions.is_empty() {
        functions = named(&|_, function| ends_with(&function.name, &['.', ':']));
    }
    let costs = Hot::time(profile).functions();
    let judge = |same: &[((Position<'a>, &'a str), FunctionId)]| {
        let ids: FxHashSet<_> = same.iter().map(|(_, id)| *id).collect();
        let own =
            |state| costs.iter().filter(|it| ids.contains(&it.0)).map(|it| it.1.own[state]).sum();
        let (verdict, abort) = judge(profile, &ids, own(State::Compiled), own(State::Interpreted));
        let (position, name) = same[0].0;
        Compilation { name, position, verdict, abort }
    };
    functions.chunk_by(|a, b| a.0 == b.0).map(judge).collect()
}

fn judge<'a>(
    profile: &'a Profile,
    ids: &FxHashSet<FunctionId>,
    compiled: Tally,
    interpreted: Tally,
) -> (Verdict, Option<&'a Abort>) {
    let is_ours = |place: Place| ids.contains(&place.function);
    let blacklisting = profile.blacklistings.iter().find(|event| is_ours(event.place));
    let aborts =
        profile.aborts.values().filter(|abort| is_ours(abort.start) || is_ours(abort.place));
    let abort = (blacklisting.map(|event| &profile.aborts[event.abort]))
        .or_else(|| aborts.max_by_key(|abort| abort.attempts.len()));
    let has_it = |trace: &Trace| {
        let mut steps = trace.body.iter().flat_map(|body| &body.steps);
        is_ours(trace.start) || steps.any(|step| is_ours(step.place))
    };
    let is_marked =
        |id: &FunctionId| profile.functions[*id].marks.contains(&Function::TRACED.into());
    let both: Tally = [compiled, interpreted].into_iter().sum();
    let verdict = match interpreted.share_of(both) {
        share if both.count >= FEWEST_SAMPLES && share > MOST_INTERPRETED => {
            Verdict::Interpreted(share)
        }
        share if both.count >= FEWEST_SAMPLES => Verdict::Compiled(Some(share)),
        _ if blacklisting.is_some() => Verdict::Blacklisted,
        _ if ids.iter().any(is_marked) || profile.traces.values().any(has_it) => {
            Verdict::Compiled(None)
        }
        _ => Verdict::InNoTrace,
    };
    (verdict, abort)
}
