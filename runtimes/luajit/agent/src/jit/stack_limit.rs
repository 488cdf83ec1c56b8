//! Builds from before November 2025 run a listener on the program's own stack, and crash or hang
//! if that overflows it. So the agent does not listen while a stack has its full size.

use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{output, shielded};
use vmscope_luajit_vm::structures::SLOT_BYTES;

use crate::state::{Moment, Running};

/// The VM's limit is 65,500. A stack below this can still grow by what any event needs.
const FULL_SLOTS: usize = 65_000;

/// The thread is about to enter the compiler, whose very next event may be the fatal one.
#[inline(always)]
pub fn inspect(state: Running<'_>) -> Option<()> {
    state.agent.layout().jit.as_ref()?.events_share_stack.then_some(())?;
    let thread = state.view();
    // A call of a vararg function copies its arguments.
    let arguments = thread.top()?.saturating_sub(thread.base()?) / SLOT_BYTES;
    let is_full = thread.slots()? as usize + arguments >= FULL_SLOTS;
    (is_full != state.listeners.has_full_stack.load(Relaxed)).then(|| note(state, is_full))?
}

/// True only where [`inspect`] would have nothing to do, and cheaper.
#[inline(always)]
pub fn is_far(state: Running<'_>) -> bool {
    state.view().slots().is_some_and(|slots| 2 * (slots as usize) < FULL_SLOTS)
        && !state.listeners.has_full_stack.load(Relaxed)
}

#[cold]
fn note(state: Running<'_>, is_full: bool) -> Option<()> {
    shielded(|| {
        state.listeners.has_full_stack.store(is_full, Relaxed);
        if is_full && state.is_joined.load(Relaxed) {
            let message = "a Lua stack came near its limit, where this build cannot report events \
                           safely, so traces, aborts, flushes and maybe exits were missed until it shrank";
            output::warn("exits-incomplete", message);
        }
        state.update_listeners(Moment::Any)
    })
}
