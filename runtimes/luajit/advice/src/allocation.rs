//! Allocations that are left in a hot trace.

use rustc_hash::FxHashMap;
use vmscope_model::*;

use super::survey::{LARGE, SLIGHT, Spot, Stake, Survey, allocates, group};

/// An instruction with its number.
type Numbered<'a> = (u32, &'a IrInstruction);

/// The allocation to blame for a trace's garbage.
#[derive(Clone, Copy)]
struct Allocation {
    number: u32,
    place: Place,
}

pub fn findings(survey: &Survey<'_>) -> Vec<Finding> {
    let mut blamed = FxHashMap::default();
    let mut spots = Vec::new();
    for (trace, stake) in group(survey.open(), Spot::trace) {
        let Some((allocation, stake)) = costliest(survey, trace, stake) else { continue };
        blamed.insert(trace, allocation);
        spots.extend(stake.0);
    }
    let line = |spot: &Spot| Some(survey.source(blamed.get(&spot.trace()?)?.place));
    let finding = |(place, mut stake): (SourcePlace, Stake<'_>)| {
        let trace = *stake.traces().first()?;
        let (body, allocation) = (survey.body(trace)?, blamed[&trace]);
        let region = survey.loops.region(survey.profile.traces[trace].start);
        // Some phases of the collector make the trace exit, and run in the interpreter.
        let is_after_exit = |spot: &&Spot| {
            let is_here = |it| it == allocation.place || survey.loops.region(it) == region;
            spot.state() == State::Gc && spot.trace().is_none() && spot.place().is_some_and(is_here)
        };
        stake.0.extend(survey.open().filter(is_after_exit));
        let mut found = survey.explain_at(place, &mut stake, LARGE)?;

        let instruction = &body.ir[allocation.number as usize - 1];
        let what = match instruction.opcode.as_str() {
            "CNEW" => "An FFI object",
            "CNEWI" => "A boxed pointer or 64-bit integer",
            _ => "A table",
        };
        let escape = escape(survey, trace, body, allocation.number);
        found.evidence.push(format!(
            "{} at {:04} of trace {} is not sunk{}.",
            instruction.opcode,
            allocation.number,
            survey.profile.traces[trace].number,
            escape.map_or(String::new(), |it| format!(": {}", it.why))
        ));
        let escapes_at =
            escape.and_then(|it| survey.origin(body, it.at?)).map(|it| survey.source(it));
        let change = match instruction.opcode.as_str() {
            "CNEWI" => UNBOX,
            _ => escape.map_or(REUSE, |it| it.change),
        };
        Some(Finding {
            rule: "allocation",
            title: format!(
                "{what} is allocated on each pass through `{}`",
                survey.name(place.function)
            ),
            advice: format!(
                "The JIT removes an allocation only if the object never leaves the trace. {change}"
            ),
            related: (escapes_at.into_iter().filter(|it| *it != place))
                .map(|it| (it, "this use needs the real object".into()))
                .collect(),
            ..found
        })
    };
    let stakes = group(spots.into_iter(), line).into_iter();
    stakes.take_while(|(_, it)| survey.share(it.time()) >= SLIGHT).filter_map(finding).collect()
}

/// Whether a sample is the cost of a table that exists only to be an argument of the call that
/// ends its trace.
pub fn is_for_last_call(survey: &Survey<'_>, spot: &Spot) -> bool {
    let Some(body) = spot.trace().and_then(|trace| survey.body(trace)) else { return false };
    let slots = body.snapshots.last().map_or(&[][..], |snapshot| &snapshot.slots);
    let is_argument = |number| {
        let mut arguments = slots.iter().rev().take_while(|slot| !slot.frame);
        arguments.any(|slot| slot.value == Operand::Result(number))
    };
    let mut made = repeated(body).filter(|(_, it)| is_allocation(it)).peekable();
    let is_making = spot.state() == State::Gc || allocates(spot);
    is_making && made.peek().is_some() && made.all(|(number, _)| is_argument(number))
}

/// The instructions that run again and again: a loop's body, or else all.
fn repeated(body: &TraceBody) -> impl Iterator<Item = Numbered<'_>> {
    let start = body.ir.iter().position(|it| it.opcode == "LOOP").unwrap_or(0);
    (1..).zip(&body.ir).skip(start).filter(|(_, it)| !matches!(it.location, Location::Sunk(_)))
}

fn is_allocation(instruction: &IrInstruction) -> bool {
    matches!(instruction.opcode.as_str(), "TNEW" | "TDUP" | "CNEW" | "CNEWI")
}

/// One check for the collector serves a whole trace, so its time goes to the costliest allocation.
fn costliest<'a>(
    survey: &Survey<'_>,
    trace: TraceId,
    mut stake: Stake<'a>,
) -> Option<(Allocation, Stake<'a>)> {
    let body = survey.body(trace)?;
    let own =
        |place| stake.time_where(|it| it.state() != State::Gc && it.place() == Some(place)).amount;
    let makes_string =
        |it: &IrInstruction| matches!(it.opcode.as_str(), "SNEW" | "XSNEW" | "BUFSTR" | "TOSTR");
    let candidates = repeated(body).filter(|(_, it)| is_allocation(it) || makes_string(it));
    let candidates =
        candidates.filter_map(|(number, it)| Some((number, it, survey.origin(body, it)?)));
    let (number, instruction, place) = candidates.max_by(|a, b| own(a.2).total_cmp(&own(b.2)))?;
    if !is_allocation(instruction) {
        return None;
    }
    // Filling the object may make it grow.
    let grows = repeated(body)
        .filter(|(_, it)| it.opcode == "NEWREF" && it.operands[0] == Operand::Result(number));
    let places: Vec<_> =
        grows.filter_map(|(_, it)| survey.origin(body, it)).chain([place]).collect();
    stake
        .0
        .retain(|it| it.state() == State::Gc || it.place().is_some_and(|it| places.contains(&it)));
    Some((Allocation { number, place }, stake))
}

#[derive(Clone, Copy)]
struct Escape<'a> {
    why: &'static str,
    change: &'static str,
    at: Option<&'a IrInstruction>,
}

const REUSE: &str =
    "Create one object before the loop and refill it, or keep its fields in locals.";

const UNBOX: &str = "Keep the value in a field of an FFI struct or array, which needs no box, or \
                     use a plain number if 53 bits are enough.";

/// The allocation that an address, or a list of arguments, is derived from.
fn leads_to(body: &TraceBody, mut operand: Operand, allocation: u32) -> bool {
    while let Operand::Result(number) = operand {
        if number <= allocation {
            return number == allocation;
        }
        let Some(instruction) = body.ir.get(number as usize - 1) else { break };
        let [first, second] = instruction.operands;
        operand = match instruction.opcode.as_str() {
            "CARG" if second == Operand::Result(allocation) => second,
            "AREF" | "HREFK" | "HREF" | "NEWREF" | "FLOAD" | "FREF" | "ADD" | "CARG" => first,
            _ => break,
        };
        if matches!(operand, Operand::Result(next) if next >= number) {
            break;
        }
    }
    false
}

/// The first use that keeps the VM's sinking pass from removing an allocation.
fn escape<'a>(
    survey: &Survey<'_>,
    trace: TraceId,
    body: &'a TraceBody,
    number: u32,
) -> Option<Escape<'a>> {
    let object = Operand::Result(number);
    let by_use = |instruction: &'a IrInstruction| {
        let [first, second] = instruction.operands;
        let is_derived = || leads_to(body, first, number);
        let (why, change) = match instruction.opcode.as_str() {
            "ASTORE" | "HSTORE" | "USTORE" | "XSTORE" | "FSTORE" if second == object => (
                "it is stored in a table or an upvalue",
                "Store the fields that are needed, and not the object, or refill an object that \
                 is already there. If all of them have to be kept, an array for each field is \
                 cheaper.",
            ),
            "AREF" | "HREF" | "NEWREF" if matches!(second, Operand::Result(_)) && is_derived() => (
                "it is indexed with a key that varies",
                "Use constant keys, or create one table before the loop and refill it.",
            ),
            "ALEN" if is_derived() => ("its length is taken", REUSE),
            "ALOAD" | "HLOAD" | "XLOAD" if is_derived() => ("it is read back from memory", REUSE),
            "CALLS"
                if is_derived() && matches!(second, Operand::Word(name) if name == "memset") =>
            {
                ("it is too large to be cleared field by field", REUSE)
            }
            "CALLS" | "CALLL" if is_derived() => ("a routine of the VM works on it", REUSE),
            "CALLXS" if is_derived() => ("it is passed to a C function", REUSE),
            "PHI" if second == object => ("it lives on into the next iteration", REUSE),
            _ => return None,
        };
        Some(Escape { why, change, at: Some(instruction) })
    };
    let outlives = || {
        let loops = survey.profile.traces[trace].link.kind == "loop";
        let is_kept = body.snapshots.last()?.slots.iter().any(|slot| slot.value == object);
        (is_kept && !loops).then_some(Escape {
            why: "it is still in use where the trace ends",
            change: "If it is a temporary, a branch, an inner loop or a call that is not compiled \
                     lies before its last use: create it after that, or refill one object. If it \
                     is data that has to be kept, an array for each field is cheaper than many \
                     objects.",
            at: None,
        })
    };
    body.ir.iter().skip(number as usize).find_map(by_use).or_else(outlives)
}
