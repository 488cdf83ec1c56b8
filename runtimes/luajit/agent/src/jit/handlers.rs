//! The C functions that the VM calls for events, and the stand-in for `jit.attach`.

use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::shielded;
use vmscope_luajit_vm::structures::Function;

use super::{abort_guard, events};
use crate::api::{Api, CFunction, Lua, REGISTRY, TYPE_FUNCTION, TYPE_TABLE, upvalue};
use crate::patches;
use crate::state::{EVENT_NAMES, EXIT, Moment, Running, TRACE, event_key, view};

/// Each handler is a closure whose one upvalue is the program's listener for that event.
pub const HANDLERS: [CFunction; 2] = [handler::<TRACE>, handler::<EXIT>];

/// The name in the registry of the object whose finaliser tells that the state is being closed.
pub const SENTINEL: &CStr = c"vmscope.agent";

/// The VM keeps one listener for each event, so ours takes that place and `jit.attach` is
/// replaced by a function that hands the program's listeners to ours.
///
/// # Safety
/// In a protected call, with the `jit` library on top of the stack.
pub unsafe fn listen(state: Running<'_>) {
    let (api, lua) = (state.agent.api, state.lua());
    // SAFETY: by this function's contract.
    unsafe {
        state.listeners.has_full_stack.store(false, Relaxed);
        let library = (api.top)(lua);
        (api.get_field)(lua, REGISTRY, c"_VMEVENTS".as_ptr());
        let (listeners, original) = (library + 1, library + 2);
        (api.get_field)(lua, library, c"attach".as_ptr());
        let mut closures = [0; HANDLERS.len()];
        for (event, (name, handler)) in (0..).zip(EVENT_NAMES.into_iter().zip(HANDLERS)) {
            match (api.type_of)(lua, listeners) {
                TYPE_TABLE => (api.raw_get_index)(lua, listeners, event_key(name)),
                _ => (api.push_nil)(lua),
            }
            state.listeners.share(event, (api.type_of)(lua, -1) == TYPE_FUNCTION);
            (api.push_closure)(lua, handler, 1);
            closures[usize::from(event)] = (api.to_pointer)(lua, -1) as usize;
            (api.push_value)(lua, original);
            (api.push_value)(lua, -2);
            (api.push_text)(lua, name.as_ptr());
            (api.call)(lua, 2, 0);
        }
        (api.get_field)(lua, REGISTRY, c"_VMEVENTS".as_ptr());
        let table = (api.to_pointer)(lua, -1) as usize;
        let is_table = (api.type_of)(lua, -1) == TYPE_TABLE;
        (api.push_closure)(lua, shared_attach, 2 + HANDLERS.len() as c_int);
        let shared = (api.top)(lua);
        // `Listeners` writes to the table, which therefore must outlive our part of the state.
        (api.get_field)(lua, REGISTRY, SENTINEL.as_ptr());
        if is_table && (api.get_metatable)(lua, -1) != 0 {
            (api.push_value)(lua, shared);
            (api.set_field)(lua, -2, c"attach".as_ptr());
            state.listeners.begin(table, closures);
        }
        (api.set_top)(lua, shared);
        (api.set_field)(lua, library, c"attach".as_ptr());
    }
}

/// Stands in for `jit.attach`. Its upvalues are the original, our handlers and their table.
pub unsafe extern "C-unwind" fn shared_attach(lua: Lua) -> c_int {
    let Some(api) = patches::original_api() else { return 0 };
    // SAFETY: called by the VM, with nothing to drop if an argument is refused.
    unsafe {
        (api.check_type)(lua, 1, TYPE_FUNCTION);
        let wanted = (api.optional_text)(lua, 2, std::ptr::null(), std::ptr::null_mut());
        (api.set_top)(lua, 2);
        if push_successor(api, lua) {
            (api.insert)(lua, 1);
            (api.call)(lua, 2, 0);
            return 0;
        }
        shielded(|| Running::on(lua).map(|state| state.check_listeners(state.view().memory)));
        let share =
            |event, is_shared| Running::on(lua).map(|it| it.listeners.share(event, is_shared));
        for (event, name) in (0..).zip(EVENT_NAMES) {
            let handler = upvalue(2 + c_int::from(event));
            if wanted.is_null() {
                (api.get_upvalue)(lua, handler, 1);
                if (api.raw_equal)(lua, 1, -1) != 0 {
                    share(event, false);
                    (api.push_nil)(lua);
                    (api.set_upvalue)(lua, handler, 1);
                }
                (api.set_top)(lua, 2);
            } else if CStr::from_ptr(wanted) == name {
                share(event, true);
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
        shielded(|| Running::on(lua)?.update_listeners(Moment::Any));
    }
    0
}

/// The program may have kept a stand-in for `jit.attach` from a recording that has ended.
/// Then this pushes what is to be called in its place.
///
/// # Safety
/// In [`shared_attach`], with two values on the stack.
unsafe fn push_successor(api: &Api, lua: Lua) -> bool {
    // SAFETY: by this function's contract.
    unsafe {
        let Some(state) = Running::on(lua).filter(|state| state.is_joined.load(Relaxed)) else {
            (api.push_value)(lua, upvalue(1));
            return true;
        };
        if state.listeners.has_handler((api.to_pointer)(lua, upvalue(2)) as usize) {
            return false;
        }
        (api.get_field)(lua, REGISTRY, SENTINEL.as_ptr());
        if (api.get_metatable)(lua, -1) != 0 {
            (api.get_field)(lua, -1, c"attach".as_ptr());
        }
        if (api.type_of)(lua, -1) != TYPE_FUNCTION {
            (api.push_value)(lua, upvalue(1));
        }
        (api.replace)(lua, 3);
        (api.set_top)(lua, 3);
        true
    }
}

unsafe extern "C-unwind" fn handler<const EVENT: u8>(lua: Lua) -> c_int {
    // SAFETY: called by the VM.
    unsafe { handle_and_pass_on::<EVENT>(lua) };
    0
}

/// # Safety
/// In an event's handler.
unsafe fn handle_and_pass_on<const EVENT: u8>(lua: Lua) -> Option<()> {
    let api = patches::original_api()?;
    // SAFETY: by this function's contract. If the program's listener throws, the call is over.
    unsafe {
        shielded(|| {
            let state = Running::on(lua)?;
            if EVENT == TRACE {
                abort_guard::correct_arguments(state);
            }
            events::handle(EVENT, state)
        });
        let is_shared = (api.type_of)(lua, upvalue(1)) == TYPE_FUNCTION;
        if is_shared {
            let _as_it_is = abort_guard::Disguise::new(view(lua), Function::C);
            let arguments = (api.top)(lua);
            (api.push_value)(lua, upvalue(1));
            (api.insert)(lua, 1);
            (api.call)(lua, arguments, 0);
        }
        let state = Running::on(lua)?;
        (is_shared || !state.listeners.is_settled())
            .then(|| shielded(|| state.update_listeners(Moment::EndOfEvent)))?
    }
}
