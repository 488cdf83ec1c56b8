//! Joins a Lua state, and leaves when it is closed.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{output, settings, shielded, threads, timer};
use vmscope_luajit_vm::structures::{Global, Heap, hook};
use vmscope_target::memory::ReadablePages;

use crate::agent::Agent;
use crate::api::{Lua, REGISTRY, TYPE_TABLE};
use crate::spans::batch::BATCH;
use crate::spans::calls;
use crate::state::{self, Running, State, view};
use crate::{allocator, exact, jit, live, sampling};

/// Does what is left to do, which is nothing after the first few calls for a state.
///
/// # Safety
/// `lua` is a live thread, which the caller runs, and may call functions.
pub unsafe fn attach(agent: &'static Agent, lua: Lua) {
    let api = agent.api;
    // SAFETY: by this function's contract. An error, for want of memory, is popped again.
    unsafe {
        let joined = Running::on(lua).is_some_and(|state| state.is_joined.load(Relaxed));
        if !joined && can_call(lua) && (api.check_stack)(lua, 4) != 0 {
            let top = (api.top)(lua);
            (api.protected_c_call)(lua, join, std::ptr::null_mut());
            (api.set_top)(lua, top);
        }
        shielded(|| sampling::enters(Running::on(lua)?));
    }
}

/// A state in a hook or a finaliser may be on its way out, and a suspended one cannot call.
unsafe fn can_call(lua: Lua) -> bool {
    // SAFETY: the caller runs this live thread.
    let thread = unsafe { view(lua) };
    let global = thread.global().map(|address| Global { address, memory: thread.memory });
    thread.status() == Some(0)
        && global
            .and_then(|global| global.hook_mask())
            .is_some_and(|mask| mask & hook::RUNNING == 0)
}

unsafe extern "C-unwind" fn join(lua: Lua) -> c_int {
    let Some(agent) = Agent::get() else { return 0 };
    let api = agent.api;
    // SAFETY: this is a protected call, with room for twenty values and nothing to drop.
    unsafe {
        if Running::on(lua).is_none() {
            // Finalised by `lua_close`, after whatever the program makes from now on.
            (api.new_userdata)(lua, 0);
            (api.new_table)(lua, 0, 1);
            (api.push_closure)(lua, leave, 0);
            (api.set_field)(lua, -2, c"__gc".as_ptr());
            (api.set_metatable)(lua, -2);
            (api.set_field)(lua, REGISTRY, jit::SENTINEL.as_ptr());
            calls::publish(api, lua);
            let registry = (api.to_pointer)(lua, REGISTRY) as usize;
            shielded(|| state::add(agent, view(lua).global()?, registry));
        }
        let Some(state) = Running::on(lua) else { return 0 };
        state.has_left.store(false, Relaxed);
        shielded(|| allocator::join(state));
        shielded(|| live::join(state));
        (api.get_field)(lua, REGISTRY, c"_LOADED".as_ptr());
        if (api.type_of)(lua, -1) != TYPE_TABLE {
            return 0;
        }
        (api.get_field)(lua, -1, c"jit".as_ptr());
        if (api.type_of)(lua, -1) == TYPE_TABLE {
            state.is_joined.store(true, Relaxed);
            if settings().exact && output::has_recorder() {
                exact::begin(state);
            }
            shielded(|| state.describer(Heap::of(&ReadablePages::default())).parameters());
            if let (Some(layout), None) = (&agent.layout().jit, agent.no_listeners) {
                jit::listen(state);
                if state.global().trace_table(layout).is_some_and(|(_, room)| room == 0) {
                    state.tracked.note_complete(output::epoch());
                }
            } else {
                state.tracked.misses_events.store(true, Relaxed);
            }
        }
    }
    0
}

unsafe extern "C-unwind" fn leave(lua: Lua) -> c_int {
    // SAFETY: the VM runs this finaliser on the thread that closes it.
    shielded(|| unsafe {
        let state = Running::on(lua)?;
        live::report(&state, true);
        state.remove_tap();
        finish(&state);
        state.counters.stop(state.agent.layout(), state.tracked.global);
        state::remove(view(lua).global()?)
    });
    0
}

/// The state is being closed, or the process exits.
pub fn finish(state: &State) {
    BATCH.send_last();
    state.report_counts();
    if state.thread() != threads::current() || state.has_left.load(Relaxed) || output::is_dormant()
    {
        return;
    }
    live::report(state, true);
    if timer::is_obstructed() {
        let message = "the program took over or blocked the timers' signal, so samples are missing from then on";
        output::warn("timer-obstructed", message);
    }
    let pages = ReadablePages::default();
    let memory = Heap::of(&pages);
    state.check_listeners(memory);
    state.describer(memory).survivors();
    let mut modules = state
        .describer(memory)
        .registry()
        .loaded_modules()
        .into_iter()
        .flat_map(|modules| modules.fields(1 << 16));
    if modules.any(|(name, _)| name.read(&mut [0; 16]) == Some(b"jit.profile")) {
        let message = "the program loaded jit.profile, which forces exits from traces and hides \
                           some of them, so exit counts may be off";
        output::warn("jit-profile-active", message);
    }
}
