//! The JIT's events. Their arguments are read straight from the stack, so that the VM
//! allocates nothing for us and its collector runs as it would have.

use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{output, settings};
use vmscope_luajit_vm::describe::{Describer, Fresh};
use vmscope_luajit_vm::protocol::{Callable, FunctionWord, NONE, Start, kind};
use vmscope_luajit_vm::raw::{Bytecode, opcode};
use vmscope_luajit_vm::structures::{Function, Heap, Prototype, Text, Thread, Value, object};
use vmscope_target::clock::now_ns;
use vmscope_target::memory::ReadablePages;

use super::{exits, steps};
use crate::sampling;
use crate::spans::capture;
use crate::state::tap::Need;
use crate::state::{self, Attempt, Running, TRACE};

struct Event<'a> {
    state: Running<'a>,
    thread: Thread<'a>,
    describer: Describer<'a>,
}

#[inline(always)]
pub fn handle(event: u8, state: Running<'_>) -> Option<()> {
    let (thread, pages) = (state.view(), ReadablePages::default());
    let describer = state::describer(state.agent, &state.tracked, thread.memory, Heap::of(&pages));
    let this = Event { state, thread, describer };
    match event {
        TRACE => this.trace(),
        _ if state.agent.sees_exits => None,
        _ => exits::count(state, this.integer(0)? as u16, this.integer(1)? as u16),
    }
}

#[inline(always)]
fn callable(state: Running<'_>, value: Value) -> Option<Callable> {
    Function { address: value.object(object::FUNCTION)?, memory: state.view().memory }.callable()
}

#[inline(always)]
fn instruction(state: Running<'_>, function: FunctionWord, pc: u32) -> Option<Bytecode> {
    let Callable::Lua(address) = function.unpack()? else { return None };
    Prototype { address: address as usize, memory: state.view().memory }.instruction(pc)
}

impl Event<'_> {
    #[inline]
    fn integer(&self, index: usize) -> Option<i32> {
        self.thread.argument(index)?.integer()
    }

    fn function(&self, index: usize) -> FunctionWord {
        let callable = self.thread.argument(index).and_then(|value| callable(self.state, value));
        callable.and_then(|callable| self.describer.function(callable)).unwrap_or_default()
    }

    fn text(&self, index: usize) -> Option<Text<'_>> {
        Text::at(self.thread.memory, self.thread.argument(index)?.object(object::STRING)?)
    }

    fn trace(&self) -> Option<()> {
        let (mut attempt, tracked) = (self.state.attempt()?, &self.state.tracked);
        let misses_events = &tracked.misses_events;
        self.state.set_tap(Need::Compiling, false);
        let substitutions = std::mem::take(&mut self.state.allocations()?.last_freed);
        if output::is_off() {
            attempt.forget();
            misses_events.store(true, Relaxed);
            return None;
        }
        if misses_events.load(Relaxed) {
            attempt.forget();
            tracked.note_missed_trace();
            self.describer.check_for_missed_flush();
            misses_events
                .store(!self.state.listeners.is_attached(self.thread.memory, TRACE), Relaxed);
        }
        let has_seen_start = attempt.start.function.unpack().is_some();
        match self.text(0)?.read(&mut [0; 8])? {
            b"start" => self.start(&mut attempt),
            b"stop" if has_seen_start => self.stop(&mut attempt, &substitutions).or_else(|| {
                tracked.note_missed_trace();
                None
            }),
            b"stop" => {
                tracked.note_missed_trace();
                let number = self.integer(1)? as u16;
                self.state.exits.report_before(tracked.id, number);
                self.describer.trace(number)
            }
            b"abort" if has_seen_start => self.abort(&mut attempt),
            b"flush" => self.flush(),
            _ => None,
        }
    }

    fn start(&self, attempt: &mut Attempt) -> Option<()> {
        sampling::runs(&self.state);
        self.describer.parameters();
        capture::is_awaited(&self.state).then(|| capture::look(self.state, self.thread.memory));
        let (function, pc) = (self.function(2), self.integer(3)? as u32);
        let [parent, exit] = [4, 5].map(|index| self.integer(index).unwrap_or(0) as u16);
        let first = instruction(self.state, function, pc);
        attempt.begin(Start { function, pc, parent, exit }, first, self.state.agent.sees_steps);
        steps::take_first(attempt);
        // A side trace becomes a loop too, if its parent was left at the very top.
        self.state.set_tap(Need::Compiling, parent == 0 || exit == 0);
        self.describer.trace(parent)
    }

    fn stop(&self, attempt: &mut Attempt, substitutions: &[u8]) -> Option<()> {
        let has_all_steps = std::mem::take(&mut attempt.takes_steps);
        let (start, steps) = (attempt.start, attempt.steps.as_flattened());
        let trace = self.describer.find_trace(self.integer(1)? as u16)?;
        self.state.exits.report_before(self.state.tracked.id, trace.number()?);
        if !has_all_steps {
            self.describer.snapshot_functions(trace);
        }
        let count = || {
            let (parent, jit) =
                (self.describer.find_trace(start.parent)?, self.describer.layout.jit?);
            // SAFETY: the VM has just linked these two, and is still in its compiler.
            unsafe { self.state.thunks.divert(parent, start.exit, trace.machine_address()?, &jit) }
        };
        let counts_exits = settings().count_exits && output::has_recorder();
        let is_counted = counts_exits && start.exit != Start::STITCH && count().is_some();
        let fresh = Fresh {
            start,
            steps,
            has_all_steps,
            last_function: self.function(2),
            substitutions,
            is_counted,
        };
        self.describer.fresh_trace(trace, &fresh)
    }

    fn abort(&self, attempt: &mut Attempt) -> Option<()> {
        attempt.takes_steps = false;
        let start = attempt.start;
        // The VM has already turned the start into its interpreted form, which is the next opcode.
        let blacklisted =
            (attempt.first_instruction.zip(instruction(self.state, start.function, start.pc)))
                .is_some_and(|(before, now)| match before.opcode() {
                    _ if start.parent != 0 => false,
                    opcode::ITERN => now.opcode() == opcode::ITERC,
                    hot => now.opcode() == hot.wrapping_add(1),
                });
        let (at, function, subject) = (now_ns(), self.function(2), self.function(5));
        let number = |index| self.integer(index).map_or(NONE, |number| number as u32);
        let message = self.text(4).and_then(|text| text.start(256)).unwrap_or_default();
        output::emit(kind::ABORT, &|out| {
            out.u32(self.state.tracked.id).u64(at).u16(number(1) as u16).put(&start.to_bytes());
            out.u8(blacklisted.into()).u64(function.0).u32(number(3));
            out.u32(number(4)).u32(number(5)).u64(subject.0);
            out.copy(&self.thread.memory, message.clone())?
                .bytes(attempt.steps.as_flattened())
                .end()
        })
    }

    fn flush(&self) -> Option<()> {
        self.describer.parameters();
        self.state.report_counts();
        self.state.thunks.recycle();
        self.state.tracked.note_flush();
        self.state.tracked.note_complete(self.describer.epoch);
        let at = now_ns();
        output::emit(kind::FLUSH, &|out| out.u32(self.state.tracked.id).u64(at).end())
    }
}
