//! Gives Lua code the means to time a call: for zones, and for a captured function.

use std::ffi::{CStr, c_int};

use vmscope_agent::{output, shielded};
use vmscope_journal::Measure;
use vmscope_luajit_vm::protocol::{SpanTag, thread_mark};
use vmscope_target::clock::now_ns;

use super::names;
use crate::api::{Api, Lua, REGISTRY, TYPE_FUNCTION, TYPE_TABLE, upvalue};
use crate::patches;
use crate::state::{Running, view};

/// The name in the registry of [`timer`]. `vmscope.lua` knows it too.
pub const TIMER: &CStr = c"vmscope.timer";

/// # Safety
/// In a protected call.
pub unsafe fn publish(api: &Api, lua: Lua) {
    // SAFETY: by this function's contract.
    unsafe {
        (api.push_nil)(lua);
        (api.push_closure)(lua, timer, 1);
        (api.set_field)(lua, REGISTRY, TIMER.as_ptr());
    }
}

/// Takes a span's name, and returns `now` and `finish`, for use as `finish(now(), f(...))`.
/// Returns nothing if no recording wants spans. Its upvalue is what `timer.lua` has returned.
unsafe extern "C-unwind" fn timer(lua: Lua) -> c_int {
    let Some(api) = patches::original_api().filter(|_| output::wants(Measure::WaitedNs)) else {
        return 0;
    };
    // SAFETY: called by the VM, with nothing to drop if it throws.
    unsafe {
        let mut length = 0;
        let name = (api.optional_text)(lua, 1, c"".as_ptr(), &mut length);
        if (api.type_of)(lua, upvalue(1)) != TYPE_FUNCTION && load(api, lua).is_none() {
            let message = "the module ffi is missing, or was removed from package.loaded, so zones and \
                           captured calls are not timed";
            shielded(|| {
                output::warn("spans-unavailable", message);
                Some(())
            });
            return 0;
        }
        let name = std::slice::from_raw_parts(name.cast(), length);
        let Some(number) = shielded(|| Some(names::number(name))) else { return 0 };
        shielded(|| names::announce(number));
        (api.push_value)(lua, upvalue(1));
        (api.push_number)(lua, number.into());
        (api.call)(lua, 1, 2);
    }
    2
}

/// # Safety
/// In [`timer`].
unsafe fn load(api: &Api, lua: Lua) -> Option<()> {
    const SOURCE: &str = include_str!("timer.lua");
    // SAFETY: by this function's contract.
    unsafe {
        let name = c"=vmscope timer".as_ptr();
        ((api.load_buffer)(lua, SOURCE.as_ptr().cast(), SOURCE.len(), name) == 0).then_some(())?;
        push_ffi(api, lua)?;
        let addresses = [now as *const () as usize, finish as *const () as usize];
        for address in addresses.into_iter().chain(view(lua).global()) {
            (api.push_number)(lua, address as f64);
        }
        (api.call)(lua, 4, 1);
        (api.replace)(lua, upvalue(1));
    }
    Some(())
}

/// Without `require`, which the program may have replaced.
///
/// # Safety
/// In a C function that may throw.
unsafe fn push_ffi(api: &Api, lua: Lua) -> Option<()> {
    // SAFETY: by this function's contract.
    unsafe {
        let place = (api.top)(lua) + 1;
        let push_from = |table: &CStr| {
            (api.get_field)(lua, REGISTRY, table.as_ptr());
            ((api.type_of)(lua, -1) == TYPE_TABLE).then(|| {
                (api.get_field)(lua, -1, c"ffi".as_ptr());
                (api.type_of)(lua, -1)
            })
        };
        if push_from(c"_LOADED") != Some(TYPE_TABLE) {
            // Opening it again would replace the types of all FFI objects.
            let state = Running::on(lua)?;
            (!state.global().has_opened_ffi(state.agent.layout())).then_some(())?;
            (push_from(c"_PRELOAD")? == TYPE_FUNCTION).then(|| (api.call)(lua, 0, 1))?;
        }
        (api.replace)(lua, place);
        (api.set_top)(lua, place);
    }
    Some(())
}

extern "C" fn now() -> f64 {
    now_ns() as f64
}

unsafe extern "C" fn finish(global: f64, name: c_int, start_ns: f64) {
    let end_ns = now_ns();
    shielded(|| {
        // SAFETY: Lua code of this state has called us.
        let state = unsafe { Running::in_state(global as usize) }?;
        let thread = state.global().current_thread(state.agent.layout())?;
        let tag = SpanTag { name: name as u16, owner: thread_mark(thread.address).into() };
        names::announce(tag.name)?;
        names::send_spans(state.tracked.id, &[names::span(tag, start_ns as u64, end_ns)])
    });
}
