//! Keeps a state countable in `--mode exact`: its JIT off, and our stubs in its dispatch table.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{output, shielded};
use vmscope_luajit_vm::arch::global_of;
use vmscope_luajit_vm::structures::{FRAME_BYTES, Function, Heap, Value, hook};
use vmscope_target::memory::ReadablePages;

use crate::agent::Agent;
use crate::api::{Lua, TYPE_TABLE, upvalue};
use crate::state::{Entry, Running, State};

/// Modes of `luaJIT_setmode`.
const WHOLE_ENGINE_OFF: c_int = 0;
const WHOLE_ENGINE_ON: c_int = 0x100;

#[unsafe(naked)]
unsafe extern "C" fn on_miss() {
    counting_miss!(claim)
}

extern "C" fn claim(entry: &'static Entry, from: u64, to: u64, dispatch: usize, base: usize) {
    shielded(|| {
        // SAFETY: the interpreter of this state has called us.
        let state = unsafe { Running::in_state(global_of(dispatch, Agent::get()?.layout())?) }?;
        let pages = state.counters.claim(entry, from, to)?.then(ReadablePages::default)?;
        let memory = Heap::of(&pages);
        let running = Function::at(memory, Value(memory.read(base - FRAME_BYTES)?).address())?;
        state.describer(memory).function(running.callable()?)
    });
}

/// # Safety
/// In a protected call, with `package.loaded` and `jit` on top of its stack.
pub unsafe fn begin(state: Running<'_>) {
    let (api, layout, lua) = (state.agent.api, state.agent.layout(), state.lua());
    // SAFETY: by this function's contract.
    unsafe {
        let flags = layout.jit.and_then(|jit| state.global().jit_flags(&jit));
        state.wants_jit.store(flags.is_some_and(|flags| flags & 1 != 0), Relaxed);
        (api.set_mode)(lua, 0, WHOLE_ENGINE_OFF);
        let message = "exact mode runs with the JIT off, so times are the interpreter's; they come from samples";
        output::warn("jit-off", message);
        if shielded(|| {
            state.counters.start(layout, state.tracked.global, on_miss as *const () as usize)
        })
        .is_none()
        {
            output::warn("not-counted", "a Lua state's instructions could not be counted");
            return;
        }
        (api.get_field)(lua, -2, c"debug".as_ptr());
        if (api.type_of)(lua, -1) == TYPE_TABLE {
            (api.get_field)(lua, -1, c"sethook".as_ptr());
            (api.push_closure)(lua, set_hook_and_divert, 1);
            (api.set_field)(lua, -2, c"sethook".as_ptr());
        }
        (api.set_top)(lua, -2);
    }
}

/// While a state is counted, the program's wish to have the JIT on is only noted.
///
/// # Safety
/// `lua` is a live thread, which the caller runs.
pub unsafe fn mode_to_set(lua: Lua, mode: c_int) -> c_int {
    // SAFETY: by this function's contract.
    match Agent::get().and_then(|_| unsafe { Running::on(lua) }) {
        Some(state)
            if state.counters.is_on() && matches!(mode, WHOLE_ENGINE_OFF | WHOLE_ENGINE_ON) =>
        {
            state.wants_jit.store(mode == WHOLE_ENGINE_ON, Relaxed);
            WHOLE_ENGINE_OFF
        }
        _ => mode,
    }
}

/// Safe in a signal handler.
///
/// # Safety
/// No counting stub is running.
pub unsafe fn end(state: Running<'_>) {
    // SAFETY: by this function's contract. The VM allows its dispatch table to change at any time.
    unsafe {
        state.counters.withdraw(state.agent.layout(), state.tracked.global);
        if state.wants_jit.swap(false, Relaxed) {
            (state.agent.api.set_mode)(state.lua(), 0, WHOLE_ENGINE_ON);
        }
    }
}

/// For what changes the table without our knowing: `lua_sethook` from C, or `jit.profile`.
///
/// # Safety
/// The calling thread runs `state`.
pub unsafe fn repair(state: &State) {
    // SAFETY: by this function's contract.
    if unsafe { state.counters.divert(state.agent.layout(), state.tracked.global) } == Some(true) {
        let message = "the program changed the VM's hooks from C or with jit.profile, \
                       so some instructions and calls were not counted";
        output::warn("counts-incomplete", message);
    }
}

/// Stands in for `debug.sethook`, which is its upvalue.
pub unsafe extern "C-unwind" fn set_hook_and_divert(lua: Lua) -> c_int {
    let Some(agent) = Agent::get() else { return 0 };
    let api = agent.api;
    // SAFETY: called by the VM, with nothing to drop if an argument is refused.
    unsafe {
        let arguments = (api.top)(lua);
        (api.push_value)(lua, upvalue(1));
        (api.insert)(lua, 1);
        (api.call)(lua, arguments, 0);
        shielded(|| {
            let state = Running::on(lua)?;
            state.counters.divert(state.agent.layout(), state.tracked.global)?;
            let message = "calls were not counted while the program had a call hook";
            ((api.hook_mask)(lua) as u8 & hook::CALL != 0)
                .then(|| output::warn("counts-incomplete", message))
        });
    }
    0
}
