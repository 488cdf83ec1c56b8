//! One sample, from the walk to its record.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_journal::Measure;
use vmscope_target::arch::Registers;
use vmscope_target::clock::now_ns;
use vmscope_target::memory::Source;
use vmscope_target::unwind::Rules;

use super::describer::{Describer, Outlet};
use super::natives::code_of;
use super::subject;
use crate::protocol::{Callable, Failure, Frame, NONE, Phase, flag, kind};
use crate::structures::{Thread, vm_state};
use crate::walk::{
    Extent, MOST_FRAMES, Machine, MachineStack, Observation, Position, Walker, running_thread,
};

/// How much of the machine's stack is copied: for all its frames, to tell which of the VM's routines
/// runs, and to name what the host runs.
const MOST_STACK_BYTES: usize = 128 << 10;
const MOST_ROUTINE_BYTES: usize = 8 << 10;
const MOST_HOST_BYTES: usize = 2 << 10;

/// A text is sent only if the samples since the last have earned its length.
const TEXT_BYTES_PER_SAMPLE: usize = 1 << 10;
const TEXT_BYTES: Range<usize> = 64..64 << 10;
const MOST_PATTERN_BYTES: usize = 256;

/// What lies below the Lua stack.
#[derive(Clone)]
pub struct Below {
    pub registers: Registers,
    /// The sample's [`flag`]s.
    pub flags: u8,
    /// The VM's innermost C frame, or zero.
    entry: usize,
    /// The helper that the trace has called, or zero.
    pub called: usize,
    /// Whether the machine's stack has something to tell.
    is_in_routine: bool,
    chunk_name: ([u8; 256], usize),
    size: Option<u32>,
    text_and_pattern: Option<[Range<usize>; 2]>,
}

impl Below {
    fn at(registers: Registers) -> Self {
        Self {
            registers,
            flags: 0,
            entry: 0,
            called: 0,
            is_in_routine: true,
            chunk_name: ([0; _], 0),
            size: None,
            text_and_pattern: None,
        }
    }

    /// The part of the machine's stack to send. `own` is the thread's stack.
    pub fn stack_range(&self, own: &Range<usize>, c_frame_bytes: usize) -> Range<usize> {
        let start = self.registers.sp();
        let to_entry = (self.entry + c_frame_bytes).checked_sub(start).filter(|_| self.entry != 0);
        // Of another stack, only the part up to the VM's frame is known to be there.
        let known = if own.contains(&start) {
            own.end - start
        } else {
            to_entry.filter(|it| *it < MOST_STACK_BYTES).unwrap_or(0)
        };
        let wanted = match to_entry {
            _ if self.flags & flag::NATIVE != 0 => MOST_STACK_BYTES,
            _ if !self.is_in_routine => 0,
            Some(bytes) => bytes.min(MOST_ROUTINE_BYTES),
            None => MOST_HOST_BYTES,
        };
        start..start + known.min(wanted)
    }

    /// As much of that part as can be read. Not for a signal handler.
    pub fn copy_stack(
        &self,
        own: &Range<usize>,
        c_frame_bytes: usize,
        source: &dyn Source,
    ) -> Vec<u8> {
        let range = self.stack_range(own, c_frame_bytes);
        let mut bytes = vec![0; range.len()];
        let length = if bytes.is_empty() { 0 } else { source.read_into(range.start, &mut bytes) };
        bytes.truncate(length);
        bytes
    }
}

/// Holds the latest sample.
#[derive(Clone)]
pub struct Sampler {
    /// Innermost first.
    pub frames: Vec<Frame>,
    state: u32,
    pub below: Below,
    pub seen: Observation,
    /// A packed [`SpanTag`](crate::protocol::SpanTag).
    pub request: u64,
}

impl Sampler {
    /// Time outside any state is charged to this one, until a sample finds another.
    pub fn new(state: u32) -> Self {
        Self { frames: Vec::with_capacity(MOST_FRAMES), ..Self::outside(state) }
    }

    /// As `new`, but its first walk allocates.
    pub fn outside(state: u32) -> Self {
        Self {
            frames: Vec::new(),
            state,
            below: Below::at(Registers::default()),
            seen: Observation::HOST,
            request: 0,
        }
    }

    /// Finds the stack, which needs the VM to stand still. `stubs` is as for [`Walker::observe`].
    pub fn observe(
        &mut self,
        vm: &Describer<'_>,
        machine: &Machine,
        rules: &dyn Rules,
        stubs: Range<usize>,
    ) {
        self.frames.clear();
        self.frames.reserve_exact(MOST_FRAMES);
        let (layout, global, stack) = (vm.layout, vm.global(), &machine.stack);
        let (dispatcher, frames) = (vm.dispatcher(), &mut self.frames);
        self.seen =
            Walker { layout, global, stack, dispatcher, frames }.observe(machine, rules, stubs);
        (self.state, self.below) = (vm.state.id, Below::at(machine.registers));
        self.look_below(vm, machine);
    }

    /// `None` unless a suspended coroutine with a sound stack is at this address.
    pub fn observe_suspended(&mut self, vm: &Describer<'_>, address: usize) -> Option<()> {
        let (layout, global, stack) = (vm.layout, vm.global(), &MachineStack::default());
        let thread = global.thread_at(address).filter(|thread| thread.is_suspended())?;
        self.frames.clear();
        self.frames.reserve_exact(MOST_FRAMES);
        let (dispatcher, frames) = (vm.dispatcher(), &mut self.frames);
        let mut walker = Walker { layout, global, stack, dispatcher, frames };
        let extent = walker.walk_saved(thread, Position::Saved).ok()?;
        self.seen = Observation::new(Phase::Interpreting, Ok(extent));
        (self.state, self.below) = (vm.state.id, Below::at(Registers::default()));
        (!self.frames.is_empty()).then_some(())
    }

    fn look_below(&mut self, vm: &Describer<'_>, machine: &Machine) -> Option<()> {
        let (below, phase, global) = (&mut self.below, self.seen.phase, vm.global());
        let thread =
            (phase != Phase::Host).then(|| running_thread(vm.layout, global, &machine.stack))??;
        below.entry = thread.c_frame()?.0.address;
        below.is_in_routine = matches!(phase, Phase::Interpreting | Phase::Trace)
            && !machine.runs_lua_of(vm.layout, global);
        (machine.registers.pc != 0).then(|| self.measure_subject(vm, thread, &machine.registers));
        let below = &mut self.below;
        if global.vm_state()? == vm_state::EXIT {
            below.flags |= flag::LEAVING_TRACE;
        } else if matches!(phase, Phase::Interpreting | Phase::Collecting) {
            let (buffer, length) = &mut below.chunk_name;
            let name = thread.chunk_being_loaded()?.start(buffer.len())?;
            *length = vm.memory.copy(name.start, &mut buffer[..name.len()]).map(|()| name.len())?;
        } else if below.is_in_routine {
            below.called = crate::arch::callee(*vm.memory, self.seen.return_address)?;
        }
        Some(())
    }

    fn measure_subject(&mut self, vm: &Describer<'_>, thread: Thread<'_>, registers: &Registers) {
        let innermost = self.frames.first().and_then(|frame| frame.function.unpack());
        self.below.size = match (self.seen.phase, self.below.is_in_routine, innermost) {
            (Phase::Trace, false, _) => {
                subject::loop_length(vm.global(), vm.layout, self.seen.trace)
            }
            (Phase::Interpreting, true, Some(Callable::Builtin(_))) => {
                self.below.text_and_pattern = subject::text_and_pattern(thread);
                subject::argument_length(thread)
            }
            (_, true, Some(Callable::Lua(_))) => subject::size_in_registers(vm.memory, registers),
            _ => None,
        };
    }

    /// The decoder tells from them whether the pattern backtracks, and keeps neither.
    fn send_pattern(&mut self, describer: &Describer<'_>) -> Option<()> {
        let owed = &describer.state.owed_text_bytes;
        owed.store(owed.load(Relaxed).saturating_sub(TEXT_BYTES_PER_SAMPLE), Relaxed);
        let [text, pattern] = self.below.text_and_pattern.take()?;
        (TEXT_BYTES.contains(&text.len()) && pattern.len() <= MOST_PATTERN_BYTES).then_some(())?;
        owed.store(
            Some(owed.load(Relaxed) + text.len()).filter(|it| *it <= TEXT_BYTES.end)?,
            Relaxed,
        );
        describer.outlet.emit_sample(Measure::CpuNs, kind::PATTERN, &|out| {
            out.copy(&describer.memory, text.clone())?
                .copy(&describer.memory, pattern.clone())?
                .end()
        })
    }

    /// Sends the trace and the functions that the decoder lacks, and leaves out the frames of the
    /// `hidden` C functions. True if the walk would now give better names.
    pub fn describe(&mut self, describer: &Describer<'_>, hidden: &[usize]) -> bool {
        let dispatcher = describer.dispatcher();
        describer.older_trace(self.seen.trace);
        if matches!(self.seen.phase, Phase::Trace | Phase::CollectingForTrace) {
            let addresses = [self.below.registers.pc, self.seen.return_address];
            describer.trace_at(self.seen.trace, addresses);
        }
        self.send_pattern(describer);
        self.frames.retain(|frame| {
            let Some(Callable::Native(identity)) = frame.function.unpack() else { return true };
            !code_of(describer.memory, identity).is_some_and(|it| hidden.contains(&(it as usize)))
        });
        let describe = |frame: &Frame| describer.function(frame.function.unpack()?);
        if !self.frames.iter().all(|frame| describe(frame).is_some()) {
            self.frames.clear();
            self.seen.walk = Err(Failure::Undescribed);
        }
        dispatcher.is_none() && describer.dispatcher().is_some()
    }

    /// For a thread that has no state left.
    pub fn take_outside(&mut self, registers: Registers) {
        self.frames.clear();
        (self.below, self.seen) = (Below::at(registers), Observation::HOST);
        self.request = 0;
    }

    /// False also while the state is being closed, which turns its JIT off.
    pub fn is_in_lua(&self) -> bool {
        !self.frames.is_empty() && matches!(self.seen.phase, Phase::Interpreting | Phase::Trace)
    }

    /// `stack` is the machine's, from the stack pointer up.
    pub fn send(
        &self,
        outlet: &dyn Outlet,
        measure: Measure,
        weight: u64,
        stack: &[u8],
    ) -> Option<()> {
        let (Observation { phase, walk, trace, return_address }, at) = (self.seen, now_ns());
        let Below { registers, flags, entry, called, chunk_name: (ref name, length), .. } =
            self.below;
        outlet.emit_sample(measure, kind::SAMPLE, &|out| {
            out.u32(self.state).u8(measure as u8).u64(at).u64(weight).u8(phase as u8);
            out.u8(flags | if walk == Ok(Extent::Cut) { flag::CUT } else { 0 })
                .u8(walk.err().map_or(u8::MAX, |it| it as u8));
            out.u16(trace).u64(return_address as u64).u64(called as u64);
            registers.to_words().into_iter().for_each(|word| _ = out.u64(word));
            out.u64(entry as u64)
                .u64(self.request)
                .u32(self.below.size.unwrap_or(NONE))
                .bytes(&name[..length])
                .bytes(stack);
            self.frames.iter().fold(out, |out, frame| out.put(&frame.to_bytes())).end()
        })
    }
}
