//! Keeps the bytecode of the trace that is being recorded, as a `record` listener would see it.

use vmscope_agent::{output, shielded};
use vmscope_luajit_vm::protocol::{Callable, FunctionWord, NONE, Step};
use vmscope_luajit_vm::raw::{IR_BIAS, opcode};
use vmscope_luajit_vm::structures::{FRAME_BYTES, Function, Heap, Prototype, Value, hook};
use vmscope_target::memory::ReadablePages;

use crate::state::{self, Attempt, LuaFrame, Running};

/// [`take`] for most steps. `None` for the others: a call, a return and an event all change the base,
/// or come by [`take`].
#[inline(always)]
pub fn take_in_same_frame(state: Running<'_>, pc: usize) -> Option<()> {
    let (global, thread) = (state.global(), state.view());
    let mut attempt = state.attempt().filter(|attempt| attempt.takes_steps)?;
    let (jit, frame) = (state.agent.layout().jit.as_ref()?, attempt.frame);
    (thread.base()? == frame.base && global.is_recording(jit)).then_some(())?;
    let at = pc.wrapping_sub(4);
    attempt.add_under_heading(Step {
        function: frame.function,
        pc: (at.wrapping_sub(frame.code) / 4) as u32,
        instruction: thread.memory.read(at)?,
        next_ir: global.current_trace(jit).next_reference()? as u16,
        depth: global.frame_depth(jit)? as u16,
    })
}

/// The interpreter is about to hand the instruction before `pc` to the compiler. Most steps are in
/// a function that the attempt has met, and neither allocate nor call anything.
#[inline(always)]
pub fn take(state: Running<'_>, pc: usize) -> Option<()> {
    let (global, thread) = (state.global(), state.view());
    let mut attempt = state.attempt().filter(|attempt| attempt.takes_steps)?;
    let jit = state.agent.layout().jit.as_ref()?;
    let is_inside_event = global.hook_mask()? & (hook::EVENT | hook::FINALISER) != 0;
    (global.is_recording(jit) && !is_inside_event).then_some(())?;

    let base = thread.base()?;
    attempt.frame = LuaFrame::default();
    let address = Value(thread.memory.read(base - FRAME_BYTES)?).address();
    let callable = Function { address, memory: thread.memory }.callable()?;
    let function = FunctionWord::pack(callable);
    let (pc, instruction) = match callable {
        Callable::Lua(address) => {
            let code = Prototype { address: address as usize, memory: thread.memory }.code();
            attempt.frame = LuaFrame { base, code, function };
            let at = pc.wrapping_sub(4);
            ((at.wrapping_sub(code) / 4) as u32, thread.memory.read(at)?)
        }
        _ => (NONE, 0),
    };
    let step = Step {
        function,
        pc,
        instruction,
        next_ir: global.current_trace(jit).next_reference()? as u16,
        depth: global.frame_depth(jit)? as u16,
    };
    if attempt.add_usual_step(step).is_none() {
        describe_and_add(state, &mut attempt, callable, step);
    }
    Some(())
}

#[cold]
fn describe_and_add(
    state: Running<'_>,
    attempt: &mut Attempt,
    callable: Callable,
    step: Step,
) -> Option<()> {
    shielded(|| {
        let pages = ReadablePages::default();
        let (memory, checked) = (state.view().memory, Heap::of(&pages));
        let describer = state::describer(state.agent, &state.tracked, memory, checked);
        match (!output::is_off()).then(|| describer.function(callable)).flatten() {
            Some(_) => attempt.add_step(step),
            None => attempt.drop_steps(),
        }
        Some(())
    })
}

/// A root trace that starts at `pairs`' loop or at a return records that instruction at once, with
/// no help from the interpreter.
pub fn take_first(attempt: &mut Attempt) -> Option<()> {
    let (start, first) = (attempt.start, attempt.first_instruction?);
    let is_recorded = matches!(first.opcode(), opcode::ITERN | opcode::RET..=opcode::RET1);
    let (function, pc, instruction) = (start.function, start.pc, first.0);
    (attempt.takes_steps && start.parent == 0 && is_recorded).then(|| {
        attempt.add_step(Step { function, pc, instruction, next_ir: IR_BIAS + 1, depth: 0 })
    })
}
