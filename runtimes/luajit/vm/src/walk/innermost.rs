//! What the VM was doing, and which frame was the innermost.

use std::ops::Range;

use vmscope_target::arch::Registers;
use vmscope_target::unwind::Rules;

use super::frames::{Extent, Position, Walk, Walker, caller_base, thread_above};
use super::machine::{Machine, MachineStack};
use crate::arch::{self, BASE, InTrace, PC, SPARE_BASE};
use crate::protocol::{Failure, Phase};
use crate::raw::FrameLink;
use crate::structures::*;

#[derive(Clone, Copy)]
pub struct Observation {
    pub phase: Phase,
    pub walk: Walk,
    pub trace: u16,
    /// Where a trace goes on after the helper that it has called.
    pub return_address: usize,
}

impl Observation {
    pub const HOST: Self = Self::new(Phase::Host, Ok(Extent::Whole));

    pub const fn new(phase: Phase, walk: Walk) -> Self {
        Self { phase, walk, trace: 0, return_address: 0 }
    }
}

/// The coroutine that runs, or has called the C code that does. `None` in the host.
pub fn running_thread<'a>(
    layout: &Layout,
    global: Global<'a>,
    stack: &MachineStack,
) -> Option<Thread<'a>> {
    // After a coroutine has yielded to C code, the VM still names it as the current one.
    let current = global
        .current_thread(layout)
        .filter(|thread| thread.c_frame().is_some_and(|(frame, _)| stack.holds(frame)));
    current.or_else(|| thread_above(global, stack))
}

impl<'a> Walker<'a, '_> {
    /// `stubs` is code that runs between two of the interpreter's instructions, with its registers.
    pub fn observe(
        &mut self,
        machine: &Machine,
        rules: &dyn Rules,
        stubs: Range<usize>,
    ) -> Observation {
        let (layout, global) = (self.layout, self.global);
        let Some((vm_state, hooks)) = global.vm_state().zip(global.hook_mask()) else {
            return Observation::new(Phase::Interpreting, Err(Failure::Unreadable));
        };
        let Some(thread) = running_thread(layout, global, &machine.stack) else {
            return Observation::HOST;
        };
        let current = global.current_thread(layout).and_then(Thread::c_frame);
        if current.is_some_and(|(frame, _)| !machine.stack.holds(frame)) {
            // This thread is in a C function, and what the VM says is about another.
            return Observation::new(Phase::Interpreting, self.walk_saved(thread, Position::Saved));
        }
        if let Some(base) = global.trace_base(layout) {
            return self.in_trace(thread, base, vm_state, machine, rules);
        }
        let phase = if vm_state == vm_state::COLLECTOR || hooks & hook::FINALISER != 0 {
            Phase::Collecting
        } else if layout.jit.as_ref().is_some_and(|jit| global.is_compiling(jit)) {
            Phase::Compiling
        } else {
            Phase::Interpreting
        };
        let (instruction, mut extent) = (machine.registers.pc, None);
        if stubs.contains(&instruction) || layout.interpreter.contains(&instruction) {
            extent = self.in_interpreter(thread, &machine.registers);
        } else if vm_state == vm_state::INTERPRETER && instruction != 0 {
            let registers = machine.vms_registers(layout, rules, *thread.memory);
            let is_interpreter = |it: &Registers| layout.interpreter.contains(&it.pc);
            let after_stub = || registers?.after_return().filter(is_interpreter);
            let registers = registers.filter(is_interpreter).or_else(after_stub);
            extent = registers.and_then(|registers| self.in_helper(thread, &registers));
        }
        Observation::new(phase, extent.map_or_else(|| self.walk_saved(thread, Position::Saved), Ok))
    }

    /// The frame that a base and a PC of the interpreter stand for, also half-way through a call.
    fn at_registers(&mut self, thread: Thread<'a>, base: usize, pc: usize) -> Option<Extent> {
        thread.bases()?.contains(&base).then_some(())?;
        self.walk(thread, base, Position::Before(pc)).ok().or_else(|| {
            // A function that has just been entered still has its caller's PC. A built-in has one
            // of its own, until it loads its caller's to return.
            let (function, link) = thread.frame(base)?;
            let start = Function::at(thread.memory, function)?.first_bytecode()?;
            let is_entered = [link, start, start.wrapping_add(4)].contains(&pc);
            is_entered.then(|| self.walk(thread, base, Position::Entered).ok())?
        })
    }

    fn in_interpreter(&mut self, thread: Thread<'a>, registers: &Registers) -> Option<Extent> {
        let [base, spare_base, pc] = [BASE, SPARE_BASE, PC].map(|it| registers.general[it]);
        let pc =
            pc.wrapping_add(if arch::is_after_jump(*thread.memory, registers.pc) { 4 } else { 0 });
        self.at_registers(thread, base, pc)
            .or_else(|| match FrameLink::new(pc as u64) {
                // The callee's frame is not built yet, or already overwritten by its results.
                FrameLink::Lua(_) => {
                    self.walk(thread, caller_base(thread, base, pc)?, Position::Before(pc)).ok()
                }
                FrameLink::C(distance)
                | FrameLink::Continuation(distance)
                | FrameLink::Vararg(distance)
                | FrameLink::ProtectedCall(distance) => {
                    self.walk(thread, base.checked_sub(distance as usize)?, Position::Unknown).ok()
                }
            })
            .or_else(|| self.at_registers(thread, spare_base, pc))
            .or_else(|| self.walk_saved(thread, Position::Before(pc)).ok())
            .or_else(|| self.walk(thread, base, Position::Unknown).ok())
    }

    /// The interpreter calls its quickest helpers, and the C library's mathematics, without saving
    /// its base or PC. What the thread has saved is then that of some earlier call.
    fn in_helper(&mut self, thread: Thread<'a>, registers: &Registers) -> Option<Extent> {
        let [base, pc] = [SPARE_BASE, PC].map(|it| registers.general[it]);
        self.at_registers(thread, base, pc)
            .or_else(|| self.at_registers(thread, thread.base()?, pc))
            .or_else(|| self.walk(thread, base, Position::Unknown).ok())
    }

    fn in_trace(
        &mut self,
        thread: Thread<'a>,
        base: usize,
        vm_state: i32,
        machine: &Machine,
        rules: &dyn Rules,
    ) -> Observation {
        let (global, layout, registers) = (self.global, self.layout, &machine.registers);
        let phase =
            if vm_state == vm_state::COLLECTOR { Phase::CollectingForTrace } else { Phase::Trace };
        let mut seen = Observation::new(phase, self.walk(thread, base, Position::Unknown));
        let c_frame = thread.c_frame().map_or(0, |(frame, _)| frame.address);
        (seen.trace, seen.return_address) =
            InTrace { global, layout, c_frame, vm_state, machine, rules }.place();
        // On the way into or out of a trace, the interpreter's registers tell where.
        if seen.return_address == 0 && self.layout.interpreter.contains(&registers.pc) {
            let extent = self.at_registers(thread, registers.general[BASE], registers.general[PC]);
            seen.walk = extent.map_or_else(|| self.walk(thread, base, Position::Unknown), Ok);
        }
        seen
    }
}
