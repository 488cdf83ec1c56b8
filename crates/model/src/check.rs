//! Whether a fact from outside may be applied.

use crate::*;

/// The most frames that a stack may have.
pub const MAX_STACK_DEPTH: u32 = 100_000;
/// Of metrics, of a process's settings and of a function's marks, which are all searched in turn.
const MAX_LISTED: usize = 256;
/// A snapshot is numbered in 16 bits.
const MAX_SNAPSHOTS: usize = 1 << 16;
/// Far above any real amount, and low enough that no sum of them is infinite.
const MAX_AMOUNT: f64 = 1e100;

type Checked = Result<(), FactError>;

/// Checks the facts of one profile, each before it is applied.
///
/// In a profile of checked facts every id is defined, and every index inside a [`TraceBody`] is
/// in range; [`Operand::Result`] may also be 0, the base of the stack. Callers and parents come
/// earlier and an exit's side trace later, so following them ends.
///
/// A pc, a line, and the numbers in an [`Exit`] or a [`TraceSite`] are not checked, since what
/// they point into may be missing: look them up with `get`.
#[derive(Default)]
pub struct Checker {
    /// By the position of each stack.
    depths: Vec<u32>,
}

impl Checker {
    /// Gives the profile back if a reader would take all of it.
    pub fn check_whole(profile: Profile) -> Result<Profile, FactError> {
        let (mut checker, mut checked) = (Self::default(), Profile::default());
        for fact in profile.into_facts() {
            checker.check(&checked, &fact)?;
            checked.apply(fact);
        }
        checked.settle_levels();
        Ok(checked)
    }

    pub fn check(&mut self, profile: &Profile, fact: &Fact) -> Checked {
        match fact {
            Fact::Run(_) | Fact::Progress { .. } | Fact::Warning(_) => Ok(()),
            Fact::Metric(..) => check_room(profile.metrics.len()),
            Fact::Process(_, process) => check_room(process.settings.len().saturating_sub(1)),
            Fact::Source(..) | Fact::LostSamples(_) | Fact::End => Ok(()),
            Fact::Setting { process, .. } => {
                defined(&profile.processes, *process)?;
                check_room(profile.processes[*process].settings.len())
            }
            Fact::Ended(process, _) => defined(&profile.processes, *process),
            Fact::Thread(_, thread) => defined(&profile.processes, thread.process),
            Fact::Function(_, function) => check_function(profile, function),
            Fact::Rename(id, _) => defined(&profile.functions, *id),
            Fact::Mark(id, _) => {
                defined(&profile.functions, *id)?;
                check_room(profile.functions[*id].marks.len())
            }
            Fact::Stack(id, stack) => self.check_stack(profile, *id, stack),
            Fact::Sample(sample) => check_sample(profile, sample),
            Fact::Trace(id, trace) => check_trace(profile, *id, trace),
            Fact::TraceBody(id, body) => {
                defined(&profile.traces, *id)?;
                check_body(profile, *id, body)
            }
            Fact::Exit(id, exit) => check_exit(profile, *id, exit),
            Fact::Abort(id, abort) => check_abort(profile, *id, abort),
            Fact::Attempt(id, _) => defined(&profile.aborts, *id),
            Fact::Blacklisting(blacklisting) => {
                defined(&profile.functions, blacklisting.place.function)?;
                defined(&profile.aborts, blacklisting.abort)
            }
            Fact::Flush(flush) => defined(&profile.threads, flush.thread),
            Fact::Execution(execution) => check_execution(profile, execution),
            Fact::SpanTally(tally) => {
                defined(&profile.processes, tally.process)?;
                check_timing(&tally.timing)
            }
            Fact::KeptSpan(span) => {
                defined(&profile.threads, span.thread)?;
                span.samples.iter().try_for_each(|sample| check_sample(profile, sample))
            }
            Fact::Gauge(gauge) => {
                defined(&profile.processes, gauge.process)?;
                defined(&profile.threads, gauge.thread)
            }
            Fact::Inventory(Inventory { process, metric, samples, .. }) => {
                defined(&profile.processes, *process)?;
                defined(&profile.metrics, *metric)?;
                let is_uniform = samples.iter().all(|sample| sample.metric == *metric);
                require(is_uniform, "an inventory has samples of another metric")?;
                samples.iter().try_for_each(|sample| check_sample(profile, sample))
            }
        }
    }

    fn check_stack(&mut self, profile: &Profile, id: StackId, stack: &Stack) -> Checked {
        fresh(&profile.stacks, id)?;
        defined(&profile.stacks, stack.caller)?;
        defined(&profile.functions, stack.frame.function)?;
        check_lines(stack.frame.lines)?;
        let caller = stack.caller.and_then(|caller| profile.stacks.position(caller));
        let depth = 1 + caller.map_or(0, |position| self.depths[position]);
        require(depth <= MAX_STACK_DEPTH, "a stack is deeper than the limit of 100,000 frames")?;
        self.depths.push(depth);
        Ok(())
    }
}

fn defined<I: Id, T>(table: &Table<I, T>, id: impl Into<Option<I>>) -> Checked {
    match id.into() {
        Some(id) if !table.contains(id) => {
            Err(FactError::Undefined { kind: I::KIND, id: id.number() })
        }
        _ => Ok(()),
    }
}

fn fresh<I: Id, T>(table: &Table<I, T>, id: I) -> Checked {
    match table.contains(id) {
        true => Err(FactError::Redefined { kind: I::KIND, id: id.number() }),
        false => Ok(()),
    }
}

fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(FactError::Invalid(otherwise)) }
}

fn check_room(listed: usize) -> Checked {
    require(listed < MAX_LISTED, "there are more than the limit of 256 metrics, settings or marks")
}

fn check_amount(amount: f64) -> Checked {
    require((0.0..=MAX_AMOUNT).contains(&amount), "an amount is negative, too large or no number")
}

fn check_timing(timing: &Timing) -> Checked {
    [timing.total_ns, timing.min_ns, timing.max_ns].into_iter().try_for_each(check_amount)
}

fn check_lines(lines: Option<Lines>) -> Checked {
    require(lines.is_none_or(|lines| lines.first <= lines.last), "a range of lines is reversed")
}

fn check_function(profile: &Profile, function: &Function) -> Checked {
    defined(&profile.sources, function.source)?;
    check_lines(function.lines)?;
    check_room(function.marks.len().saturating_sub(1))?;
    let sorted = function.code.is_sorted_by_key(|instruction| instruction.pc);
    require(sorted, "a function's instructions are out of order")
}

fn check_sample(profile: &Profile, sample: &Sample) -> Checked {
    defined(&profile.metrics, sample.metric)?;
    defined(&profile.threads, sample.context.thread)?;
    defined(&profile.stacks, sample.context.stack)?;
    defined(&profile.traces, sample.context.site.map(|site| site.trace))?;
    check_amount(sample.amount)
}

fn check_trace(profile: &Profile, id: TraceId, trace: &Trace) -> Checked {
    fresh(&profile.traces, id)?;
    defined(&profile.threads, trace.thread)?;
    defined(&profile.traces, trace.origin.parent())?;
    defined(&profile.traces, trace.link.trace.filter(|linked| *linked != id))?;
    defined(&profile.functions, trace.start.function)?;
    defined(&profile.functions, trace.link.callee)?;
    require(trace.exits.is_empty(), "a trace is defined with exits")?;
    trace.body.iter().try_for_each(|body| check_body(profile, id, body))
}

fn check_exit(profile: &Profile, id: TraceId, exit: &Exit) -> Checked {
    let traces = &profile.traces;
    defined(traces, id)?;
    defined(traces, exit.to)?;
    let forward = exit.to.is_none_or(|to| traces.position(to) > traces.position(id));
    require(forward, "an exit leads to an earlier trace")
}

fn check_steps(profile: &Profile, steps: &[Step]) -> Checked {
    let mut runs = steps.chunk_by(|one, next| one.place.function == next.place.function);
    runs.try_for_each(|run| defined(&profile.functions, run[0].place.function))
}

fn check_body(profile: &Profile, id: TraceId, body: &TraceBody) -> Checked {
    let is_result = |number: u32| number as usize <= body.ir.len();
    let is_operand = |operand: &Operand| match *operand {
        Operand::Result(number) => is_result(number),
        Operand::Constant(index) => (index as usize) < body.constants.len(),
        Operand::None | Operand::Literal(_) | Operand::Word(_) => true,
    };
    let code_bytes = body.machine.bytes.len();
    let is_offset = |offset: u32| code_bytes == 0 || offset as usize <= code_bytes;

    let has_room = body.snapshots.len() <= MAX_SNAPSHOTS;
    require(has_room, "a trace has more than the limit of 65536 snapshots")?;
    check_steps(profile, &body.steps)?;
    for instruction in &body.ir {
        let in_range = instruction.operands.iter().all(is_operand)
            && instruction.step.is_none_or(|step| (step as usize) < body.steps.len())
            && !matches!(instruction.location, Location::Sunk(Some(number)) if !is_result(number));
        require(in_range, "an IR instruction refers to something outside its trace")?;
    }
    for constant in &body.constants {
        match *constant {
            Constant::Function(function) => defined(&profile.functions, function)?,
            Constant::Slot { key, .. } => {
                let key = body.constants.get(key as usize);
                let plain = key.is_some_and(|key| !matches!(key, Constant::Slot { .. }));
                require(plain, "a slot's key is no plain constant")?;
            }
            _ => {}
        }
    }
    for snapshot in &body.snapshots {
        defined(&profile.functions, snapshot.resume.map(|place| place.function))?;
        let in_range = is_result(snapshot.ir.saturating_sub(1))
            && is_offset(snapshot.offset)
            && snapshot.slots.iter().all(|slot| is_operand(&slot.value));
        require(in_range, "a snapshot refers to something outside its trace")?;
    }
    require(body.machine.loop_offset.is_none_or(is_offset), "a loop starts outside its trace")?;
    body.machine.symbols.iter().try_for_each(|(_, symbol)| match *symbol {
        Symbol::Trace(other) if other != id => defined(&profile.traces, other),
        _ => Ok(()),
    })
}

fn check_abort(profile: &Profile, id: AbortId, abort: &Abort) -> Checked {
    fresh(&profile.aborts, id)?;
    defined(&profile.threads, abort.thread)?;
    defined(&profile.traces, abort.origin.parent())?;
    defined(&profile.functions, abort.start.function)?;
    defined(&profile.functions, abort.place.function)?;
    check_steps(profile, &abort.steps)
}

fn check_execution(profile: &Profile, execution: &Execution) -> Checked {
    defined(&profile.processes, execution.process)?;
    execution.clock_floor_ns.into_iter().try_for_each(check_amount)?;
    for stats in &execution.instructions {
        defined(&profile.functions, stats.function)?;
        stats.timing.iter().try_for_each(check_timing)?;
        for (metric, amount) in &stats.costs {
            defined(&profile.metrics, *metric)?;
            check_amount(*amount)?;
        }
    }
    execution.loops.iter().try_for_each(|(function, _)| defined(&profile.functions, *function))?;
    execution.jumps.iter().try_for_each(|jump| defined(&profile.functions, jump.function))
}
