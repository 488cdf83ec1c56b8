//! What is known of the processor's registers and stack at the moment of a sample.

use std::ops::Range;

use vmscope_target::arch::Registers;
use vmscope_target::memory::Memory;
use vmscope_target::unwind::Rules;

use crate::arch::{self, DISPATCH};
use crate::structures::{CFrame, Global, Layout, Trace};

/// Tells the sampled thread's C frames from those of another, to which a state has moved.
#[derive(Clone)]
pub struct MachineStack {
    /// Zero where it is not known. Then any frame passes.
    pub pointer: usize,
    /// The stack that the thread was born with.
    pub own: Range<usize>,
    /// Where the pointer is outside of that, frames just above it count as the thread's too.
    pub may_be_fibre: bool,
    /// A Lua thread through which the host has entered the state. It may be gone.
    pub entered: usize,
}

impl Default for MachineStack {
    fn default() -> Self {
        Self { pointer: 0, own: 0..0, may_be_fibre: true, entered: 0 }
    }
}

impl MachineStack {
    /// The interpreter links its frame in just before it moves the stack pointer, and out after.
    const SLACK_BYTES: usize = 256;
    const LARGEST_FIBRE_BYTES: usize = 4 << 20;

    /// The part of the stack from an address upwards.
    pub fn above(&self, pointer: usize) -> Self {
        Self { pointer, ..self.clone() }
    }

    pub fn is_own(&self, frame: CFrame<'_>) -> bool {
        let is_given_up = frame.address.saturating_add(Self::SLACK_BYTES) < self.pointer;
        self.own.contains(&frame.address) && !(is_given_up && self.own.contains(&self.pointer))
    }

    pub fn holds(&self, frame: CFrame<'_>) -> bool {
        let distance = frame.address.wrapping_add(Self::SLACK_BYTES).wrapping_sub(self.pointer);
        let is_on_fibre = self.may_be_fibre && !self.own.contains(&self.pointer);
        self.pointer == 0
            || self.is_own(frame)
            || (is_on_fibre && distance < Self::LARGEST_FIBRE_BYTES)
    }
}

#[derive(Default)]
pub struct Machine {
    pub registers: Registers,
    pub stack: MachineStack,
    /// Without `registers`: those of a call that is under way. They serve only to find the trace
    /// that has made it, on a processor where that takes unwinding.
    pub outer: Registers,
}

impl Machine {
    pub fn interrupted(registers: Registers, stack: MachineStack) -> Self {
        Self { registers, stack: stack.above(registers.sp()), ..Self::default() }
    }

    /// Whether the processor is in this state's interpreter, or in one of its traces.
    pub fn runs_lua_of(&self, layout: &Layout, global: Global<'_>) -> bool {
        let (pc, dispatch) = (self.registers.pc, self.registers.general[DISPATCH]);
        let in_trace =
            || arch::running_trace(global, layout.jit.as_ref()?, pc).and_then(Trace::machine_code);
        arch::global_of(dispatch, layout) == Some(global.address)
            && (layout.interpreter.contains(&pc)
                || in_trace().is_some_and(|code| code.contains(&pc)))
    }

    /// See [`unwind_to_vm`].
    pub fn vms_registers(
        &self,
        layout: &Layout,
        rules: &dyn Rules,
        memory: Memory<'_>,
    ) -> Option<Registers> {
        unwind_to_vm(self.registers, layout, rules, memory)
    }
}

/// The registers of the innermost frame that is the interpreter's or has no unwind table, as a
/// trace has none. `None` if unwinding ends before there is one.
pub fn unwind_to_vm(
    mut frame: Registers,
    layout: &Layout,
    rules: &dyn Rules,
    memory: Memory<'_>,
) -> Option<Registers> {
    const MOST_FRAMES: usize = 64;
    for depth in 0..MOST_FRAMES {
        // A return address may lie past the end of the function that made the call.
        match rules.rule(frame.pc.wrapping_sub(usize::from(depth > 0))) {
            Some(rule) if !layout.interpreter.contains(&frame.pc) => {
                frame = rule.caller(frame, |address| memory.read(address))?;
            }
            _ => return Some(frame),
        }
    }
    None
}
