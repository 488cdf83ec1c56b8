//! Keeps a state countable in `--mode exact`: its JIT off, and our stubs in its dispatch table.

use std::ffi::c_int;

use super::agent::{Agent, shielded};
use super::api::{Lua, TYPE_TABLE, upvalue};
use super::attach::state_of;
use super::output;
use super::state::State;

/// # Safety
/// In a protected call on a thread of `state`, with `package.loaded` and `jit` on top of its stack.
pub unsafe fn begin(agent: &Agent, state: &State, lua: Lua) {
    const WHOLE_ENGINE_OFF: c_int = 0;
    let api = agent.api;
    // SAFETY: by this function's contract.
    unsafe {
        (api.set_mode)(lua, 0, WHOLE_ENGINE_OFF);
        let message = "exact mode runs with the JIT off, so times are the interpreter's; they come from samples";
        output::warn("jit-off", message);
        if shielded(|| state.counters.start(agent, state.global_address())).is_none() {
            output::warn("not-counted", "a Lua state's instructions could not be counted");
            return;
        }
        (api.push_closure)(lua, do_nothing, 0);
        (api.set_field)(lua, -2, c"on".as_ptr());
        (api.get_field)(lua, -2, c"debug".as_ptr());
        if (api.type_of)(lua, -1) == TYPE_TABLE {
            (api.get_field)(lua, -1, c"sethook".as_ptr());
            (api.push_closure)(lua, set_hook_and_divert, 1);
            (api.set_field)(lua, -2, c"sethook".as_ptr());
        }
        (api.set_top)(lua, -2);
    }
}

/// For what changes the table without our knowing: `lua_sethook` from C, or `jit.profile`.
///
/// # Safety
/// The calling thread runs `state`.
pub unsafe fn repair(agent: &Agent, state: &State) {
    // SAFETY: by this function's contract.
    if unsafe { state.counters.divert(agent, state.global_address()) } == Some(true) {
        let message = "the program changed the VM's hooks from C or with jit.profile, \
                       so some instructions and calls were not counted";
        output::warn("counts-incomplete", message);
    }
}

unsafe extern "C-unwind" fn do_nothing(_: Lua) -> c_int {
    0
}

unsafe extern "C-unwind" fn set_hook_and_divert(lua: Lua) -> c_int {
    const CALL_HOOK: c_int = 1;
    let Some(agent) = Agent::get() else { return 0 };
    let api = agent.api;
    // SAFETY: called by the VM, with nothing to drop if an argument is refused.
    unsafe {
        let arguments = (api.top)(lua);
        (api.push_value)(lua, upvalue(1));
        (api.insert)(lua, 1);
        (api.call)(lua, arguments, 0);
        if (api.hook_mask)(lua) & CALL_HOOK != 0 {
            output::warn(
                "counts-incomplete",
                "calls were not counted while the program had a call hook",
            );
        }
        shielded(|| {
            state_of(lua).and_then(|state| state.counters.divert(agent, state.global_address()))
        });
    }
    0
}
