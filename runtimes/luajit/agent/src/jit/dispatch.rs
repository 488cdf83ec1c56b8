//! While it records a trace, the interpreter hands each instruction to the compiler through one of
//! two calls. The agent stands in those, which costs a fraction of what a `record` listener does.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::detour::Detour;
use vmscope_luajit_vm::structures::Layout;

use super::{abort_guard, steps};
use crate::api::Lua;
use crate::state::Running;
use crate::{arch, patches};

/// `lj_dispatch_ins`, which returns nothing, and `lj_dispatch_call`.
type Dispatch = unsafe extern "C-unwind" fn(Lua, usize) -> usize;

static INSTRUCTION: AtomicUsize = AtomicUsize::new(0);
static CALL: AtomicUsize = AtomicUsize::new(0);
/// In the PC of a call that has made its function hot. It may start a trace, but is no step.
const HOT_CALL: usize = 1;

/// `None` unless both calls were redirected.
pub fn install(layout: &Layout) -> Option<()> {
    let range = layout.interpreter.clone();
    // SAFETY: calibration has found the interpreter there.
    let code = unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) };
    let calls = [
        (arch::find_dispatch_instruction(code)?, &INSTRUCTION, dispatch_instruction as Dispatch),
        (arch::find_dispatch_call(code)?, &CALL, dispatch_call),
    ];
    // SAFETY: each is a call, and its replacement has the callee's signature.
    calls.into_iter().try_for_each(|(offset, original, replacement)| unsafe {
        let detour = Detour::of_call(range.start + offset, replacement as usize)?;
        original.store(detour.original, Relaxed);
        patches::lock().apply(detour)
    })
}

/// # Safety
/// [`install`] has filled it in.
unsafe fn original(address: &AtomicUsize) -> Dispatch {
    // SAFETY: by this function's contract.
    unsafe { std::mem::transmute::<usize, Dispatch>(address.load(Relaxed)) }
}

unsafe extern "C-unwind" fn dispatch_instruction(lua: Lua, pc: usize) -> usize {
    // SAFETY: the interpreter has called us in the original's place, on this thread.
    unsafe {
        Running::on(lua).and_then(|state| steps::take(state, pc));
        original(&INSTRUCTION)(lua, pc)
    }
}

unsafe extern "C-unwind" fn dispatch_call(lua: Lua, pc: usize) -> usize {
    // SAFETY: as above.
    unsafe {
        let dispatch = || original(&CALL)(lua, pc);
        let Some(state) = Running::on(lua) else { return dispatch() };
        (pc & HOT_CALL == 0).then(|| steps::take(state, pc));
        match state.agent.build.aborts_need_lua_frame {
            true => abort_guard::around(state, &dispatch),
            false => dispatch(),
        }
    }
}
