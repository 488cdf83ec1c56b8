//! Gives a Lua state back to its program once nothing records it: its listeners, its library
//! functions, its allocator, its machine code and its JIT.

use std::sync::atomic::Ordering::Relaxed;

use vmscope_luajit_vm::structures::{Function, Heap, Table, hook, object};
use vmscope_target::memory::ReadablePages;

use crate::spans::capture;
use crate::state::Running;
use crate::{exact, jit};

/// It only stores into what exists, so a program that never calls the agent again can be left from
/// a signal handler. `None` if the VM is busy, and it must be tried again.
///
/// # Safety
/// The thread is at a call of the C API, or was interrupted in the
/// interpreter or in a trace.
pub unsafe fn step_out(state: Running<'_>) -> Option<()> {
    let pages = ReadablePages::default();
    let memory = Heap::of(&pages);
    let (global, jit) = (state.global_in(memory), state.agent.layout().jit.as_ref());
    let is_busy =
        global.hook_mask()? & hook::RUNNING != 0 || jit.is_some_and(|it| global.is_compiling(it));
    let main = global.main_thread().filter(|_| !is_busy)?;
    if state.has_left.swap(true, Relaxed) {
        return Some(());
    }
    state.is_joined.store(false, Relaxed);
    state.tracked.misses_events.store(true, Relaxed);
    let globals = main.globals().map(|address| Table { address, memory });
    // SAFETY: by this function's contract.
    unsafe {
        state.listeners.hand_back(global);
        for holder in state.describer(memory).registry().loaded_modules().into_iter().chain(globals)
        {
            libraries(holder).for_each(|library| put_back_functions(library));
        }
        capture::end(state, memory);
        state.remove_tap();
        jit.inspect(|jit| state.thunks.undo(global, jit));
        exact::end(state);
    }
    Some(())
}

fn libraries(holder: Table<'_>) -> impl Iterator<Item = Table<'_>> {
    holder.fields(1 << 16).filter_map(move |(name, value)| {
        let address = value.object(object::TABLE)?;
        matches!(name.read(&mut [0; 8])?, b"jit" | b"debug")
            .then_some(Table { address, memory: holder.memory })
    })
}

/// Each of our stand-ins has the original as its first upvalue.
///
/// # Safety
/// As for [`step_out`].
unsafe fn put_back_functions(library: Table<'_>) {
    let stand_ins = [jit::shared_attach, exact::set_hook_and_divert].map(|it| it as usize);
    for (address, _, value) in library.entries(256) {
        let function = value.object(object::FUNCTION);
        let original = function
            .and_then(|function| Function::at(library.memory, function))
            .filter(|it| it.builtin_id() == Some(Function::C))
            .filter(|it| it.native_address().is_some_and(|code| stand_ins.contains(&code)))
            .and_then(Function::first_upvalue);
        if let Some(original) = original {
            // SAFETY: it is a value's place in a live table. The collector needs no barrier: if
            // it has been through the table, it has found the stand-in, and so finds the original.
            unsafe { (address as *mut u64).write(original) };
        }
    }
}
