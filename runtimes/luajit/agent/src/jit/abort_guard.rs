//! Builds from before October 2023 look for a Lua frame to name in an abort's event, and run off
//! the stack if there is none: when C has called a built-in, directly or by a Lua tail call.
//!
//! Only `lj_dispatch_call` sends events for such a frame. While it does, the frame at the bottom
//! of the stack, whose function is the thread itself, passes for a Lua one and ends the search.

use std::sync::atomic::Ordering::Relaxed;

use vmscope_luajit_vm::raw::FrameLink;
use vmscope_luajit_vm::structures::*;

use crate::state::{Moment, Running};

/// Sets what the thread passes for, where it stands as the function of its bottom frame.
pub struct Disguise {
    id: *mut u8,
    before: u8,
}

impl Disguise {
    /// # Safety
    /// The caller runs the thread, which outlives the result.
    pub unsafe fn new(thread: Thread<'_>, builtin_id: u8) -> Self {
        let id = thread.dummy_builtin_id_address() as *mut u8;
        // SAFETY: by this function's contract.
        Self { id, before: unsafe { id.replace(builtin_id) } }
    }
}

impl Drop for Disguise {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`.
        unsafe { self.id.write(self.before) };
    }
}

/// The function that is being called, if an event may be sent with no Lua frame in sight.
fn endangered_callee(state: Running<'_>) -> Option<u64> {
    state.global().has_attempt(state.agent.layout().jit.as_ref()?).then_some(())?;
    let thread = state.view();
    let [callee, link]: [u64; 2] = thread.memory.read(thread.base()? - FRAME_BYTES)?;
    let is_lua =
        Function::at(thread.memory, Value(callee).address())?.builtin_id()? == Function::LUA;
    let is_called_by_lua = matches!(FrameLink::new(link), FrameLink::Lua(_));
    (!is_lua && !is_called_by_lua && state.is_joined.load(Relaxed)).then_some(callee)
}

/// # Safety
/// `dispatch` is the interpreter's call of `lj_dispatch_call`.
#[inline(never)]
pub unsafe fn around(state: Running<'_>, dispatch: &dyn Fn() -> usize) -> usize {
    let Some(callee) = endangered_callee(state) else { return dispatch() };
    let has_hook = state.global().hook_mask().is_some_and(|mask| mask & hook::CALL != 0);
    if has_hook || state.listeners.program_hears_steps(state.view().memory) {
        // The program's own code runs in there too, and could look at the bottom frame.
        let _muted = Muted::new(state);
        return dispatch();
    }
    state.endangered_callee.store(callee, Relaxed);
    // SAFETY: by this function's contract, the thread is running.
    let _disguise = unsafe { Disguise::new(state.view(), Function::LUA) };
    dispatch()
}

/// Our listeners are withdrawn while this lives.
struct Muted<'a>(Running<'a>);

impl<'a> Muted<'a> {
    fn new(state: Running<'a>) -> Self {
        state.listeners.is_muted.store(true, Relaxed);
        state.update_listeners(Moment::Any);
        Self(state)
    }
}

impl Drop for Muted<'_> {
    fn drop(&mut self) {
        self.0.listeners.is_muted.store(false, Relaxed);
        self.0.update_listeners(Moment::Any);
    }
}

/// Where an abort's event names the thread as its function, puts in what newer builds pass.
///
/// # Safety
/// In the handler of a `trace` event.
pub unsafe fn correct_arguments(state: Running<'_>) -> Option<()> {
    let thread = state.view();
    let [_, _, function, _pc] = thread.arguments()?;
    (function == Value::of(object::FUNCTION, thread.address)).then_some(())?;
    let corrected = [state.endangered_callee.load(Relaxed), 0f64.to_bits()];
    // SAFETY: these are two of the handler's own arguments.
    unsafe { ((thread.base()? + 2 * SLOT_BYTES) as *mut [u64; 2]).write(corrected) };
    Some(())
}
