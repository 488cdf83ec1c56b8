//! Joins a Lua state: hears its JIT's events beside the program's own listeners, and leaves
//! when it is closed.

use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_probe::clock::now_ns;

use super::agent::{Agent, shielded};
use super::api::{Api, CFunction, Lua, REGISTRY, TYPE_FUNCTION, TYPE_TABLE, upvalue};
use super::layout::Thread;
use super::memory::Memory;
use super::state::{self, State};
use super::{allocator, events, exact, hooks, output, threads};

/// Each handler is a closure whose one upvalue is the program's listener for that event.
const EVENTS: [(&CStr, CFunction); 3] = [
    (c"trace", handler::<{ events::TRACE }>),
    (c"record", handler::<{ events::RECORD }>),
    (c"texit", handler::<{ events::EXIT }>),
];

/// Its name in the registry, where the program does not replace it.
const SHARED_ATTACH: &CStr = c"vmscope.attach";

/// Whether the program has ever listened for recorded instructions, in any state.
static OTHERS_HEAR_RECORDS: AtomicBool = AtomicBool::new(false);

fn note_listener(event: &CStr) {
    OTHERS_HEAR_RECORDS.fetch_or(event == c"record", Relaxed);
}

pub fn is_event_handler(address: u64) -> bool {
    EVENTS.iter().any(|(_, handler)| *handler as usize as u64 == address)
}

/// # Safety
/// `lua` is a live thread, which the caller runs.
unsafe fn view<'a>(lua: Lua) -> Thread<'a> {
    // SAFETY: by this function's contract.
    Thread { address: lua as usize, memory: unsafe { Memory::trusted() } }
}

/// # Safety
/// As for [`view`].
pub unsafe fn state_of<'a>(lua: Lua) -> Option<&'a State> {
    // SAFETY: by this function's contract.
    unsafe { state::find(view(lua).global()?) }
}

/// Does what is left to do, which is nothing after the first few calls for a state.
///
/// # Safety
/// `lua` is a live thread, which the caller runs, and may call functions.
pub unsafe fn attach(agent: &'static Agent, lua: Lua) {
    let api = agent.api;
    // SAFETY: by this function's contract. An error, for want of memory, is popped again.
    unsafe {
        let joined = state_of(lua).is_some_and(|state| state.hears_events.load(Relaxed));
        if !joined && can_call(lua) && (api.check_stack)(lua, 4) != 0 {
            let top = (api.top)(lua);
            (api.protected_c_call)(lua, join, std::ptr::null_mut());
            (api.set_top)(lua, top);
        }
        shielded(|| threads::runs(agent, state_of(lua)?));
    }
}

/// A state in a hook or a finaliser may be on its way out, and a suspended one cannot call.
unsafe fn can_call(lua: Lua) -> bool {
    const IN_HOOK: u8 = 0x10;
    // SAFETY: the caller runs this live thread.
    let thread = unsafe { view(lua) };
    let global =
        thread.global().map(|address| super::layout::Global { address, memory: thread.memory });
    thread.status() == Some(0)
        && global.and_then(|global| global.hook_mask()).is_some_and(|mask| mask & IN_HOOK == 0)
}

unsafe extern "C-unwind" fn join(lua: Lua) -> c_int {
    let Some(agent) = Agent::get() else { return 0 };
    let api = agent.api;
    // SAFETY: this is a protected call, with room for twenty values and nothing to drop.
    unsafe {
        if state_of(lua).is_none() {
            // Finalised by `lua_close`, after whatever the program makes from now on.
            (api.new_userdata)(lua, 0);
            (api.new_table)(lua, 0, 1);
            (api.push_closure)(lua, leave, 0);
            (api.set_field)(lua, -2, c"__gc".as_ptr());
            (api.set_metatable)(lua, -2);
            (api.set_field)(lua, REGISTRY, c"vmscope.agent".as_ptr());
            let registry = (api.to_pointer)(lua, REGISTRY) as usize;
            shielded(|| {
                state::add(view(lua).global()?, registry)?;
                allocator::join(agent, state_of(lua)?, lua)
            });
        }
        let Some(state) = state_of(lua) else { return 0 };
        (api.get_field)(lua, REGISTRY, c"_LOADED".as_ptr());
        if (api.type_of)(lua, -1) != TYPE_TABLE {
            return 0;
        }
        state.set_loaded_modules((api.to_pointer)(lua, -1) as usize);
        (api.get_field)(lua, -1, c"jit".as_ptr());
        if (api.type_of)(lua, -1) == TYPE_TABLE {
            state.hears_events.store(true, Relaxed);
            if agent.settings.exact {
                exact::begin(agent, state, lua);
            }
            if agent.layout().jit.is_some() {
                shielded(|| state.report_parameters(agent, view(lua).memory));
                listen(api, lua);
            }
        }
    }
    0
}

/// Where the VM's table of listeners keeps the one for an event.
fn event_key(name: &CStr) -> c_int {
    let name = name.to_bytes();
    let mix = |hash: u32, byte: &u8| hash ^ hash.rotate_left(6).wrapping_add(u32::from(*byte));
    (name.iter().fold(name.len() as u32, mix) << 3) as c_int
}

/// The VM keeps one listener for each event, so ours takes that place and `jit.attach` is
/// replaced by a function that hands the program's listeners to ours.
///
/// # Safety
/// In a protected call, with the `jit` library on top of the stack.
unsafe fn listen(api: &Api, lua: Lua) {
    // SAFETY: by this function's contract.
    unsafe {
        let library = (api.top)(lua);
        (api.get_field)(lua, REGISTRY, c"_VMEVENTS".as_ptr());
        let (listeners, original) = (library + 1, library + 2);
        (api.get_field)(lua, library, c"attach".as_ptr());
        for (name, handler) in EVENTS {
            match (api.type_of)(lua, listeners) {
                TYPE_TABLE => (api.raw_get_index)(lua, listeners, event_key(name)),
                _ => (api.push_nil)(lua),
            }
            if (api.type_of)(lua, -1) == TYPE_FUNCTION {
                note_listener(name);
            }
            (api.push_closure)(lua, handler, 1);
            (api.push_value)(lua, original);
            (api.push_value)(lua, -2);
            (api.push_text)(lua, name.as_ptr());
            (api.call)(lua, 2, 0);
        }
        (api.push_closure)(lua, shared_attach, 1 + EVENTS.len() as c_int);
        (api.push_value)(lua, -1);
        (api.set_field)(lua, REGISTRY, SHARED_ATTACH.as_ptr());
        (api.set_field)(lua, library, c"attach".as_ptr());
    }
}

/// Stands in for `jit.attach`. Its upvalues are the original and our handlers.
unsafe extern "C-unwind" fn shared_attach(lua: Lua) -> c_int {
    let Some(api) = hooks::original_api() else { return 0 };
    // SAFETY: called by the VM, with nothing to drop if an argument is refused.
    unsafe {
        (api.check_type)(lua, 1, TYPE_FUNCTION);
        let wanted = (api.optional_text)(lua, 2, std::ptr::null(), std::ptr::null_mut());
        (api.set_top)(lua, 2);
        for (handler, (name, _)) in (2..).map(upvalue).zip(EVENTS) {
            if wanted.is_null() {
                (api.get_upvalue)(lua, handler, 1);
                if (api.raw_equal)(lua, 1, -1) != 0 {
                    (api.push_nil)(lua);
                    (api.set_upvalue)(lua, handler, 1);
                }
                (api.set_top)(lua, 2);
            } else if CStr::from_ptr(wanted) == name {
                note_listener(name);
                (api.push_value)(lua, 1);
                (api.set_upvalue)(lua, handler, 1);
                // Our handler may have been withdrawn, so attach it in the listener's stead.
                (api.push_value)(lua, handler);
                (api.replace)(lua, 1);
            }
        }
        (api.push_value)(lua, upvalue(1));
        (api.insert)(lua, 1);
        (api.call)(lua, 2, 0);
    }
    0
}

unsafe extern "C-unwind" fn handler<const EVENT: u8>(lua: Lua) -> c_int {
    let Some(agent) = Agent::get() else { return 0 };
    if EVENT == events::RECORD && !OTHERS_HEAR_RECORDS.load(Relaxed) {
        // SAFETY: called by the VM.
        let (state, thread) = unsafe { (state_of(lua), view(lua)) };
        if state.and_then(|state| events::handle_next_step(agent, state, thread)).is_some() {
            return 0;
        }
    }
    // SAFETY: as above.
    unsafe { handle_and_pass_on::<EVENT>(agent, lua) }
}

/// # Safety
/// In an event's handler.
#[inline(never)]
unsafe fn handle_and_pass_on<const EVENT: u8>(agent: &'static Agent, lua: Lua) -> c_int {
    let api = agent.api;
    // SAFETY: by this function's contract, with nothing to drop if the program's listener throws.
    unsafe {
        shielded(|| events::handle(EVENT, agent, state_of(lua)?, view(lua)));
        if EVENT == events::TRACE
            && let Some(is_wanted) = shielded(|| change_of_hearing(state_of(lua)?))
        {
            hear_records(api, lua, is_wanted);
        }
        if (api.type_of)(lua, upvalue(1)) == TYPE_FUNCTION {
            let arguments = (api.top)(lua);
            (api.push_value)(lua, upvalue(1));
            (api.insert)(lua, 1);
            (api.call)(lua, arguments, 0);
        } else if EVENT == events::EXIT
            && view(lua).slots().is_some_and(|slots| slots > LARGE_STACK_SLOTS)
        {
            stop_hearing_exits(api, lua);
        }
    }
    0
}

/// Whether to hear the recorded instructions of the trace that has just started, if that differs
/// from the trace before.
fn change_of_hearing(state: &State) -> Option<bool> {
    let attempt = &mut *state.attempt.try_borrow_mut().ok()?;
    std::mem::take(&mut attempt.has_just_started).then_some(())?;
    let is_deaf = !OTHERS_HEAR_RECORDS.load(Relaxed) && attempt.flushes.is_under_way(now_ns);
    (std::mem::replace(&mut attempt.flushes.is_deaf, is_deaf) != is_deaf).then_some(())?;
    if is_deaf {
        let message = "while the flush loop went on, later traces were kept without their \
                       bytecode, and samples in them have the line of their snapshot";
        output::warn("flush-loop-capped", message);
    }
    Some(!is_deaf)
}

/// # Safety
/// In an event's handler, with nothing to drop.
#[cold]
unsafe fn hear_records(api: &Api, lua: Lua, is_wanted: bool) {
    const RECORD_HANDLER: c_int = 2 + events::RECORD as c_int;
    // SAFETY: by this function's contract. `listen` has stored the closure with these upvalues.
    unsafe {
        let top = (api.top)(lua);
        if is_wanted {
            (api.get_field)(lua, REGISTRY, SHARED_ATTACH.as_ptr());
            if (api.type_of)(lua, -1) == TYPE_FUNCTION {
                (api.get_upvalue)(lua, top + 1, 1);
                (api.get_upvalue)(lua, top + 1, RECORD_HANDLER);
                (api.push_text)(lua, c"record".as_ptr());
                (api.call)(lua, 2, 0);
            }
        } else {
            withdraw(api, lua, c"record");
        }
        (api.set_top)(lua, top);
    }
}

/// # Safety
/// In an event's handler. It leaves a value on the stack.
unsafe fn withdraw(api: &Api, lua: Lua, event: &CStr) {
    // SAFETY: by this function's contract. The table exists, as we were called.
    unsafe {
        (api.get_field)(lua, REGISTRY, c"_VMEVENTS".as_ptr());
        (api.push_nil)(lua);
        (api.raw_set_index)(lua, -2, event_key(event));
    }
}

/// Only a stack that has grown to the VM's limit is larger.
const LARGE_STACK_SLOTS: u32 = 60_000;

/// Builds from before November 2025 make room for an exit's event on the program's own stack, and
/// crash if that overflows it. So once a stack has reached its full size, we go without.
///
/// # Safety
/// In an event's handler.
#[cold]
unsafe fn stop_hearing_exits(api: &Api, lua: Lua) {
    let message = "a Lua stack came near its limit, where this build cannot report exits safely, \
                   so exits were not counted from then on";
    output::warn("exits-incomplete", message);
    // SAFETY: by this function's contract.
    unsafe { withdraw(api, lua, c"texit") };
}

unsafe extern "C-unwind" fn leave(lua: Lua) -> c_int {
    // SAFETY: the VM runs this finaliser on the thread that closes it.
    shielded(|| unsafe {
        let state = state_of(lua)?;
        allocator::leave(Agent::get()?, state, lua);
        state.finish();
        state.counters.stop(Agent::get()?, state.global_address());
        state::remove(view(lua).global()?)
    });
    0
}
