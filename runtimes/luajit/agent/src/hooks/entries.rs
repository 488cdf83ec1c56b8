//! The functions through which a host enters a Lua state. They tell which thread runs it now.
//!
//! They are hot, so a stub looks in a table whether the same thread entered the state last time.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{output, shielded};

use crate::agent::Agent;
use crate::api::Lua;
use crate::state::{Running, last_entry, view};
use crate::{detach, join, sampling};

/// For `lua_call`, `lua_pcall`, `lua_cpcall`, `lua_resume` and `lua_gc`. None has more than four
/// arguments, and the first is the Lua thread.
pub const STUBS: [unsafe extern "C" fn(); 5] =
    [stub::<0>, stub::<1>, stub::<2>, stub::<3>, stub::<4>];
pub const PROTECTED_CALL: usize = 1;
pub const RESUME: usize = 3;
/// Where each stub goes on.
pub static ORIGINALS: [AtomicUsize; STUBS.len()] = [const { AtomicUsize::new(0) }; STUBS.len()];

#[unsafe(naked)]
unsafe extern "C" fn stub<const NUMBER: usize>() {
    entry_stub!(last_entry::LAST, on_entry, ORIGINALS, NUMBER)
}

unsafe extern "C" fn on_entry(lua: Lua) {
    // SAFETY: the host is about to run this thread.
    unsafe {
        let Some((agent, global)) = Agent::get().zip(view(lua).global()) else { return };
        let has_to_join = shielded(|| {
            last_entry::note(global);
            let state = Running::on(lua)?;
            match (output::is_off(), state.has_left.load(Relaxed)) {
                (true, _) => detach::step_out(state).and(None),
                (false, false) => sampling::enters(state).and(None),
                (false, true) => Some(()),
            }
        });
        has_to_join.inspect(|()| join::attach(agent, lua));
    }
}
