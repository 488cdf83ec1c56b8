//! What the first cause of interpreted code is, and how to remove it.

use vmscope_model::*;

use super::blame::{Trouble, has_no_place, is_about_whole_trace};
use super::loops::entry;
use super::survey::{Survey, is_script};
use super::words::{setting, settings};
use vmscope_luajit_decode::glossary::explain;

pub const MOVE_CLOSURE: &str = "The JIT cannot compile a `return` in a function that contains a \
    closure, nor the end of a scope whose locals one captures, even on a path that creates none. \
    Move the code that creates the closure to a function of its own, and pass it what it needs.";

/// Equal obstacles are one finding.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Obstacle {
    /// What to change.
    pub place: Place,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Closure,
    TailCall(FunctionId),
    JitOff,
    /// Any other abort, by its code.
    Abort(Name),
}

/// A finding without its stake.
pub fn remedy(rule: &'static str, title: String, advice: String) -> Finding {
    Finding { rule, title, advice, ..Finding::default() }
}

impl Obstacle {
    pub fn of(survey: &Survey<'_>, first_cause: Trouble) -> Option<Self> {
        let jit_off = |function| Self { place: entry(function), kind: Kind::JitOff };
        let abort = match first_cause {
            Trouble::Abort(id) => &survey.profile.aborts[id],
            Trouble::JitOff(function) => return Some(jit_off(function)),
            Trouble::SideLimit(_) => return None,
        };
        if let Some(tail_call) = tail_call(survey, abort) {
            return Some(tail_call);
        }
        let place = abort.place;
        Some(match (abort.code.as_str(), abort.subject.as_deref()) {
            ("NYIBC", Some("FNEW" | "UCLO")) => {
                Self { place: closure_of(survey, place), kind: Kind::Closure }
            }
            ("CJITOFF", _) if has_no_place(abort) => return None,
            ("CJITOFF", _) => jit_off(place.function),
            _ if is_about_whole_trace(abort) => {
                Self { place: survey.loops.region(abort.start), kind: Kind::Abort(abort.code) }
            }
            ("LUNROLL" | "LINNER", _) => {
                Self { place: survey.loops.region(place), kind: Kind::Abort(abort.code) }
            }
            _ => Self { place, kind: Kind::Abort(abort.code) },
        })
    }

    /// `abort` is the first cause's, where that is an abort.
    pub fn remedy(self, survey: &Survey<'_>, abort: Option<&Abort>) -> Finding {
        let name = survey.name(self.place.function);
        match (self.kind, abort) {
            (Kind::Closure, _) => closure(survey, name, abort),
            (Kind::TailCall(callee), _) => Finding {
                rule: "tail-call-to-builtin",
                title: format!(
                    "A tail call to {} keeps `{name}` and its callers interpreted",
                    survey.name(callee)
                ),
                advice: format!(
                    "A trace that starts in `{name}` cannot return to the caller from inside a \
                     built-in, so the JIT gives up on it, and then on the loops that call it. \
                     Make it an ordinary call: `return ({}(...))` if one result is enough, or else \
                     put the results in locals and return those.",
                    survey.name(callee)
                ),
                ..Finding::default()
            },
            (Kind::Abort(_), Some(abort)) => other(survey, name, abort),
            _ => Finding {
                rule: "jit-off",
                title: format!("The JIT is turned off for `{name}`, which is hot"),
                advice: "jit.off was called for this function or for the chunk around it. No \
                         trace can pass through it, so its callers' loops are interpreted too. \
                         Remove that call, or move the part that needs it, such as an FFI call \
                         that calls back into Lua, to a function of its own outside the hot loop."
                    .into(),
                ..Finding::default()
            },
        }
    }
}

/// The closure that an instruction creates, or whose captured variables it closes.
fn closure_of(survey: &Survey<'_>, place: Place) -> Place {
    let code = &survey.profile.functions[place.function].code;
    let closures = code.iter().filter(|it| it.opcode == "FNEW").map(|it| it.pc);
    let before = closures.clone().rfind(|pc| Some(*pc) <= place.pc);
    Place { pc: before.or(closures.min()).or(place.pc), ..place }
}

/// The trace returned from the frame where it began, through a built-in.
fn tail_call(survey: &Survey<'_>, abort: &Abort) -> Option<Obstacle> {
    let [.., call, callee] = abort.steps[..] else { return None };
    let is_cause = ["LLEAVE", "NYIRETL", "CJITOFF"].contains(&abort.code.as_str())
        && ["CALLT", "CALLMT"].contains(&survey.opcode(call.place))
        && !is_script(survey.profile, callee.place.function);
    is_cause.then_some(Obstacle { place: call.place, kind: Kind::TailCall(callee.place.function) })
}

fn closure(survey: &Survey<'_>, name: &str, abort: Option<&Abort>) -> Finding {
    let at_scope_end = abort.is_some_and(|abort| survey.opcode(abort.place) == "UCLO");
    let advice = if at_scope_end {
        MOVE_CLOSURE
    } else {
        "The JIT cannot compile the creation of a closure, so every loop that reaches it is \
         interpreted, and each closure is garbage to collect. Define the function once, outside \
         the hot code, and pass it what it captures as arguments, or as the state of an iterator."
    };
    let title = format!("A closure in `{name}` keeps hot code interpreted");
    remedy("closure", title, advice.into())
}

/// Empty unless the abort is for a limit that can be set.
pub fn raised_limits(survey: &Survey<'_>, abort: &Abort) -> Vec<(&'static str, u64)> {
    const FACTOR: u64 = 4;
    let names: &[&'static str] = match abort.code.as_str() {
        "TRACEOV" => &["maxrecord", "maxirconst"],
        "SNAPOV" => &["maxsnap"],
        "MCODEOV" => &["sizemcode", "maxmcode"],
        "CUNROLL" => &["callunroll"],
        "LUNROLL" => &["loopunroll"],
        _ => &[],
    };
    let raised = |name: &&'static str| {
        Some((*name, survey.parameter(abort.thread, name)?.saturating_mul(FACTOR)))
    };
    names.iter().filter_map(raised).collect()
}

fn other(survey: &Survey<'_>, name: &str, abort: &Abort) -> Finding {
    let meaning = explain(Term::AbortCode(&abort.code)).unwrap_or_default();
    let raised = raised_limits(survey, abort);
    let limit = |what: &str, change: String| Finding {
        rule: "recording-limit",
        title: format!("`{name}` stays interpreted: its trace {what}"),
        advice: format!("{meaning} {change}"),
        settings: settings(&raised),
        ..Finding::default()
    };
    let split = "Split the work into several loops that each do less";
    let split_or_raise = || format!("{split}, or raise the limit: {}.", setting(&raised));

    match abort.code.as_str() {
        "TRACEOV" => limit("is too long (maxrecord, maxirconst)", split_or_raise()),
        "SNAPOV" => limit("has too many exits (maxsnap)", split_or_raise()),
        "MCODEOV" => limit("has too much machine code (sizemcode)", split_or_raise()),
        "PHIOV" | "SPILLOV" => limit(
            "has too many live values",
            format!("{split}, or keep the values in an FFI array."),
        ),
        "STACKOV" => limit(
            "needs too many stack slots",
            "Use fewer locals and arguments along this chain of calls, or make it shallower."
                .into(),
        ),
        "CUNROLL" => limit(
            "recurses too deeply (callunroll)",
            format!("Turn the recursion into a loop, or raise the limit: {}.", setting(&raised)),
        ),
        "LUNROLL" => limit(
            "unrolls too much (loopunroll)",
            format!(
                "Write the inner loop or the chain of tail calls out in full, or raise the limit: \
                 {}.",
                setting(&raised)
            ),
        ),
        "TYPEINS" => remedy(
            "loop-never-closes",
            format!("A loop in `{name}` never closes: a variable keeps changing its type"),
            format!("{meaning} Give each variable that lives across iterations one type."),
        ),
        "LLEAVE" | "LINNER" => remedy(
            "loop-never-closes",
            format!("A loop in `{name}` never closes, so it stays interpreted"),
            "A loop is compiled when the JIT sees it go round once more. This one ended, or ran \
             into another loop, at each attempt, as one does that runs only once or twice. Handle \
             the common short case before the loop, without one, or write the few iterations out."
                .into(),
        ),
        _ => unsupported(survey, name, abort, meaning),
    }
}

fn unsupported(survey: &Survey<'_>, name: &str, abort: &Abort, meaning: &str) -> Finding {
    let last = abort.steps.last().map(|step| step.place.function);
    let builtin =
        last.filter(|it| !is_script(survey.profile, *it)).map_or("", |it| survey.name(it));
    let with_arguments = format!("A call of {builtin} with these arguments");
    let (what, change) = match (abort.code.as_str(), abort.subject.as_deref()) {
        ("NYIBC", Some("VARG")) => (
            "Passing on `...` (bytecode VARG)",
            "A trace that starts inside the function, as at a loop or after a branch, can read \
             `...` only by `select(i, ...)` or into a fixed number of values. Copy it to locals \
             first, as in `local a, b = ...`, or give the function a fixed list of parameters.",
        ),
        ("NYIBC", Some("ITERN" | "ISNEXT")) => (
            "`pairs` (bytecode ITERN)",
            "This build does not compile it. Keep the keys in an array and use a numeric `for`, or \
             move to a current LuaJIT 2.1.",
        ),
        ("NYICALL", _) => (
            "An FFI call",
            "Pass and return structs by pointer, through a small C wrapper if need be, and keep \
             calls that call back into Lua out of hot loops.",
        ),
        ("NYICONV", _) => (
            "An FFI conversion or initialiser",
            "Create the value without an initialiser, or once before the loop, and assign its \
             scalar fields one by one. Make callbacks once, with ffi.cast.",
        ),
        ("NYITMIX", _) => (
            "A lookup in a partly sparse array",
            "Fill the array from 1 without gaps, or size it beforehand with table.new.",
        ),
        ("NYIRETL", _) => (
            "A return to pcall, to C or from a function with `...`",
            "Put the hot loop inside this function, so that its trace need not return, or give the \
             function a fixed list of parameters.",
        ),
        ("BADTYPE", _) if builtin.ends_with("__sub") => (
            "A subtraction of FFI values",
            "The difference of two pointers is compiled only if their elements have a size that is a \
             power of two. Keep the index instead, or cast both to `uint8_t *` and divide.",
        ),
        ("BADTYPE", _) => (
            if builtin.is_empty() { "An operand of this type" } else { &with_arguments },
            "Convert the value beforehand, or move the operation out of the hot code.",
        ),
        ("BLACKL", _) if !builtin.is_empty() => (
            "An FFI call of a function that has called back into Lua",
            "The JIT never compiles such a call. Keep it out of hot loops.",
        ),
        ("RECERR", _) => (
            "An error or a debug hook",
            "Take the hook off, or test for the condition beforehand, and return a value where it \
             is no real failure.",
        ),
        ("NOMM" | "STORENN", _) => (
            "Code that raises errors",
            "Test for the condition beforehand, and return a value where it is no real failure.",
        ),
        ("BLACKL", _) => (
            "Code that the JIT gave up on earlier",
            "The recording does not have the reason. If it began after the process did, record from \
             the start.",
        ),
        (_, subject) => (
            subject.unwrap_or("An operation"),
            "Move it out of the hot code, or express it in another way.",
        ),
    };
    let is_enough = abort.code == "NYIBC"
        || (!builtin.is_empty() && ["BADTYPE", "BLACKL"].contains(&abort.code.as_str()));
    let advice = if is_enough { change.into() } else { format!("{meaning} {change}") };
    remedy("not-compiled", format!("{what} keeps `{name}` interpreted"), advice)
}
