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

unsafe extern "C-unwind" fn instruction(lua: usize, pc: usize) -> usize {
    // SAFETY: the interpreter has called us in the original's place, on this thread.
    unsafe {
        if let Some(state) = Running::on(lua as Lua) {
            stack_limit::inspect(state);
            steps::take(state, pc);
        }
        original(0)(lua, pc)
    }
}

unsafe extern "C-unwind" fn call(lua: usize, pc: usize) -> usize {
    // SAFETY: as above.
    unsafe {
        let dispatch = || original(1)(lua, pc);
        let Some(state) = Running::on(lua as Lua) else { return dispatch() };
        stack_limit::inspect(state);
        (pc & HOT_CALL == 0).then(|| steps::take(state, pc));
        match state.agent.build.aborts_need_lua_frame {
            true => abort_guard::around(state, &dispatch),
            false => dispatch(),
        }
    }
}

/// For those that get the compiler's state, which by then names the thread.
unsafe extern "C-unwind" fn enter<const INDEX: usize>(compiler: usize, argument: usize) -> usize {
    // SAFETY: as above.
    unsafe {
        let running = || {
            let (jit, memory) =
                (Agent::get()?.layout().jit.as_ref()?, Heap::new(Memory::trusted()));
            let global = Global { address: compiler - jit.current_trace, memory };
            Running::on(global.compiling_thread(jit)? as Lua)
        };
        if let Some(state) = running() {
            stack_limit::inspect(state);
            (INDEX == EXIT).then(|| exits::take(state));
        }
        original(INDEX)(compiler, argument)
    }
}
