//! The agent stands in the interpreter's few calls of the compiler. Two of them hand over each
//! instruction that is recorded, and one each exit, for a fraction of what a listener costs. All of
//! them come just before the events that they cause.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::detour::Detour;
use vmscope_luajit_vm::structures::{Global, Heap, Layout};
use vmscope_target::memory::Memory;

use super::{abort_guard, exits, stack_limit, steps};
use crate::agent::Agent;
use crate::api::Lua;
use crate::state::Running;
use crate::{arch, patches};

/// Each has two arguments. The result of those that have none is not looked at.
type Dispatch = unsafe extern "C-unwind" fn(usize, usize) -> usize;

/// `lj_dispatch_ins`, `lj_dispatch_call`, `lj_trace_hot`, `lj_dispatch_stitch` and `lj_trace_exit`.
static ORIGINALS: [AtomicUsize; 5] = [const { AtomicUsize::new(0) }; _];
const REPLACEMENTS: [Dispatch; 5] = [instruction, call, enter::<2>, enter::<3>, enter::<EXIT>];
const EXIT: usize = 4;
/// In the PC of a call that has made its function hot. It may start a trace, but is no step.
const HOT_CALL: usize = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Redirected {
    Steps,
    All,
}

/// `None` unless all calls that this build needs were redirected.
pub fn install(layout: &Layout) -> Option<Redirected> {
    let range = layout.interpreter.clone();
    // SAFETY: calibration has found the interpreter there.
    let code = unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) };
    let mut calls = vec![arch::find_dispatch_instruction(code)?, arch::find_dispatch_call(code)?];
    let others = layout.jit.map(|jit| arch::find_compiler_calls(code, jit.current_trace));
    let redirected = match others.filter(|others| calls.len() + others.len() == ORIGINALS.len()) {
        Some(others) => {
            calls.extend(others);
            Redirected::All
        }
        None if layout.jit.is_some_and(|jit| jit.events_share_stack) => return None,
        None => Redirected::Steps,
    };
    // SAFETY: each is a call, and its replacement has the callee's signature.
    calls.into_iter().enumerate().try_for_each(|(index, offset)| unsafe {
        let detour = Detour::of_call(range.start + offset, REPLACEMENTS[index] as usize)?;
        ORIGINALS[index].store(detour.original, Relaxed);
        patches::lock().apply(detour)
    })?;
    Some(redirected)
}

/// # Safety
/// [`install`] has redirected that call.
#[inline(always)]
unsafe fn original(index: usize) -> Dispatch {
    // SAFETY: by this function's contract.
    unsafe { std::mem::transmute::<usize, Dispatch>(ORIGINALS[index].load(Relaxed)) }
}

/// Each replacement looks first, in a function of its own, and so ends in a jump. A return through
/// us would be mispredicted after the compiler's system calls.
unsafe extern "C-unwind" fn instruction(lua: usize, pc: usize) -> usize {
    // SAFETY: the interpreter has called us in the original's place, on this thread.
    unsafe {
        before_instruction(lua as Lua, pc);
        original(0)(lua, pc)
    }
}

unsafe extern "C-unwind" fn call(lua: usize, pc: usize) -> usize {
    // SAFETY: as above.
    unsafe {
        let needs_guard = before_step(lua as Lua, Some(pc).filter(|pc| pc & HOT_CALL == 0));
        if needs_guard { guarded_call(lua, pc) } else { original(1)(lua, pc) }
    }
}

/// For those that get the compiler's state, which by then names the thread.
unsafe extern "C-unwind" fn enter<const INDEX: usize>(compiler: usize, argument: usize) -> usize {
    // SAFETY: as above.
    unsafe {
        before_entry(compiler, INDEX == EXIT);
        original(INDEX)(compiler, argument)
    }
}

/// # Safety
/// The caller runs this thread.
#[inline(never)]
unsafe fn before_instruction(lua: Lua, pc: usize) {
    // SAFETY: by this function's contract.
    unsafe {
        let state = Running::on(lua).filter(|state| stack_limit::is_far(*state));
        if state.and_then(|state| steps::take_in_same_frame(state, pc)).is_none() {
            before_step(lua, Some(pc));
        }
    }
}

/// Whether this build needs [`abort_guard`].
///
/// # Safety
/// The caller runs this thread.
#[inline(never)]
unsafe fn before_step(lua: Lua, pc: Option<usize>) -> bool {
    // SAFETY: by this function's contract.
    let Some(state) = (unsafe { Running::on(lua) }) else { return false };
    stack_limit::inspect(state);
    pc.and_then(|pc| steps::take(state, pc));
    state.agent.build.aborts_need_lua_frame
}

/// # Safety
/// As for [`call`].
#[inline(never)]
unsafe extern "C-unwind" fn guarded_call(lua: usize, pc: usize) -> usize {
    // SAFETY: by this function's contract.
    unsafe {
        let dispatch = || original(1)(lua, pc);
        Running::on(lua as Lua).map_or_else(dispatch, |state| abort_guard::around(state, &dispatch))
    }
}

/// # Safety
/// The caller runs the thread that the compiler's state names.
#[inline(never)]
unsafe fn before_entry(compiler: usize, is_exit: bool) -> Option<()> {
    let jit = Agent::get()?.layout().jit.as_ref()?;
    // SAFETY: by this function's contract.
    let state = unsafe {
        let memory = Heap::new(Memory::trusted());
        let global = Global { address: compiler - jit.current_trace, memory };
        Running::on(global.compiling_thread(jit)? as Lua)
    }?;
    stack_limit::inspect(state);
    is_exit.then(|| exits::take(state))?
}
