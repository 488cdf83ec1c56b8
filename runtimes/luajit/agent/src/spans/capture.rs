//! `--capture`: puts a function that times its calls in the place of the one that the user named.
//!
//! Nothing tells when that is defined. So a debug hook watches the first instructions after a chunk
//! that may do so, and each tick and each new trace looks too. Only the hook changes anything,
//! and only once: a program that keeps its own wrapper in the place would come to call itself.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{output, settings, shielded};
use vmscope_luajit_vm::protocol::CAPTURE_CHUNK;
use vmscope_luajit_vm::structures::{Heap, SLOT_BYTES, Table, Text, Value, object};

use super::calls;
use crate::api::{Api, Lua, REGISTRY, TYPE_FUNCTION};
use crate::state::{Running, State, view};

/// Keeps the wrapper alive, so that no other function can get its address.
const ANCHOR: &CStr = c"vmscope.captured";
const WRAPPER: &str =
    "local func, now, finish = ... return function(...) return finish(now(), func(...)) end";
const INSTRUCTIONS_PER_CHUNK: u32 = 4000;
const MOST_WATCHED_CHUNKS: u32 = 50;
/// After such a chunk, so many ticks look. A search can take much of a tick.
const EAGER_LOOKS: u32 = 50;
/// More entries of one table are not searched.
const MOST_ENTRIES: u32 = 1 << 12;

#[derive(Clone, Copy)]
struct Slot {
    table: Value,
    key: Value,
    address: usize,
    value: Value,
}

fn path() -> Option<&'static str> {
    settings().capture.as_deref()
}

fn field(memory: Heap<'_>, table: Value, name: &str) -> Option<Slot> {
    let is_named = |key: Value| {
        let text = Text::at(memory, key.object(object::STRING)?)?;
        Some(text.length()? as usize == name.len() && text.read(&mut [0; 128])? == name.as_bytes())
    };
    let mut entries = Table { address: table.object(object::TABLE)?, memory }.entries(MOST_ENTRIES);
    let (address, key, value) =
        entries.find(|(_, key, value)| !value.is_nil() && is_named(*key) == Some(true))?;
    Some(Slot { table, key, address, value })
}

/// From the globals, or else from a module, whose name may have dots. Safe in a signal handler.
fn find(state: &State, memory: Heap<'_>) -> Option<Slot> {
    let path = path()?;
    let follow = |(root, end): (usize, usize)| {
        let first = field(memory, Value::of(object::TABLE, root), &path[..end])?;
        let mut names = path[end..].split(['.', ':']).skip(1);
        let slot = names.try_fold(first, |slot, name| field(memory, slot.value, name))?;
        slot.value.object(object::FUNCTION).map(|_| slot)
    };
    let mut ends = path.match_indices(['.', ':']).map(|(end, _)| end).chain([path.len()]);
    let globals = state.global_in(memory).main_thread()?.globals()?;
    follow((globals, ends.clone().next()?)).or_else(|| {
        let modules = state.describer(memory).registry().loaded_modules()?.address;
        ends.find_map(|end| follow((modules, end)))
    })
}

fn find_unwrapped(state: &State, memory: Heap<'_>) -> Option<Slot> {
    is_awaited(state).then(|| find(state, memory))?
}

/// Sets the hook, unless the program has one of its own. Safe in a signal handler.
fn watch(state: Running<'_>, instructions: u32) {
    const EACH_INSTRUCTION: c_int = 8;
    let (api, lua) = (state.agent.api, state.lua());
    // SAFETY: the caller runs the state, and the VM lets a hook be set at any time.
    unsafe {
        if has_our_hook(state) || ((api.hook_mask)(lua) == 0 && output::has_recorder()) {
            state.capture.instructions.store(instructions, Relaxed);
            (api.set_hook)(lua, Some(on_instruction), EACH_INSTRUCTION, 1);
        }
    }
}

fn has_our_hook(state: Running<'_>) -> bool {
    // SAFETY: the caller runs the state.
    unsafe { (state.agent.api.hook)(state.lua()) == on_instruction as *const () as usize }
}

fn stop_watching(state: Running<'_>) {
    if has_our_hook(state) {
        // SAFETY: as in `watch`.
        unsafe { (state.agent.api.set_hook)(state.lua(), None, 0, 0) };
    }
}

pub fn is_awaited(state: &State) -> bool {
    path().is_some() && !state.capture.was_tried.load(Relaxed)
}

/// Whether this tick is one of those that look.
pub fn is_eager(state: &State) -> bool {
    is_awaited(state) && state.capture.looks.fetch_add(1, Relaxed) < EAGER_LOOKS
}

/// `text` is empty where it is not known.
pub fn on_chunk(state: Running<'_>, text: &[u8]) -> Option<()> {
    let name = path()?.rsplit(['.', ':']).next()?.as_bytes();
    let may_define = || text.is_empty() || text.windows(name.len()).any(|word| word == name);
    let has_turn = || state.capture.chunks.fetch_add(1, Relaxed) < MOST_WATCHED_CHUNKS;
    (is_awaited(&state) && may_define() && has_turn()).then_some(())?;
    state.capture.looks.store(0, Relaxed);
    watch(state, INSTRUCTIONS_PER_CHUNK);
    Some(())
}

/// Has the function wrapped soon, if it is there. Safe in a signal handler.
pub fn look(state: Running<'_>, memory: Heap<'_>) -> Option<()> {
    let (value, wrapper) = (find(&state, memory)?.value, state.capture.wrapper.load(Relaxed));
    if is_awaited(&state) {
        watch(state, 1);
    } else if ![0, value.0].contains(&wrapper) {
        let message = "the program has put another function in the place of the captured one, whose calls \
                       count only as far as they still lead to the first";
        output::warn("capture-replaced", message);
    }
    Some(())
}

unsafe extern "C-unwind" fn on_instruction(lua: Lua, _: *mut c_void) {
    // SAFETY: the VM calls a hook with room on the stack. An error is popped again.
    unsafe {
        let Some(state) = Running::on(lua) else { return };
        let is_there = shielded(|| find_unwrapped(&state, view(lua).memory)).is_some();
        // A hook's call aborts the trace that is being recorded.
        let jit = state.agent.layout().jit;
        let is_compiling = jit.is_some_and(|jit| state.global().has_attempt(&jit));
        if is_there || is_compiling || state.capture.instructions.fetch_sub(1, Relaxed) <= 1 {
            stop_watching(state);
        }
        if is_there && !state.capture.was_tried.swap(true, Relaxed) {
            let (api, top) = (state.agent.api, (state.agent.api.top)(lua));
            (api.protected_c_call)(lua, wrap, std::ptr::null_mut());
            (api.set_top)(lua, top);
        }
    }
}

/// # Safety
/// The stack has room, and the value is alive.
unsafe fn push(api: &Api, lua: Lua, value: Value) {
    // SAFETY: by this function's contract. A stack needs no barrier.
    unsafe {
        (api.push_nil)(lua);
        view(lua).top().inspect(|top| ((top - SLOT_BYTES) as *mut u64).write(value.0));
    }
}

unsafe extern "C-unwind" fn wrap(lua: Lua) -> c_int {
    // SAFETY: this is a protected call, with room for twenty values and nothing to drop.
    unsafe {
        let Some((state, path)) = Running::on(lua).zip(path()) else { return 0 };
        let Some(slot) = shielded(|| find(&state, view(lua).memory)) else { return 0 };
        let api = state.agent.api;
        (api.set_top)(lua, 0);
        [slot.table, slot.key, slot.value].into_iter().for_each(|value| push(api, lua, value));
        for part in ["=", CAPTURE_CHUNK, path] {
            (api.push_bytes)(lua, part.as_ptr().cast(), part.len());
        }
        (api.concatenate)(lua, 3);
        let name = (api.to_text)(lua, -1, std::ptr::null_mut());
        if (api.load_buffer)(lua, WRAPPER.as_ptr().cast(), WRAPPER.len(), name) != 0 {
            return 0;
        }
        (api.push_value)(lua, 3);
        (api.get_field)(lua, REGISTRY, calls::TIMER.as_ptr());
        (api.push_bytes)(lua, path.as_ptr().cast(), path.len());
        (api.call)(lua, 1, 2);
        if (api.type_of)(lua, -1) != TYPE_FUNCTION {
            return 0;
        }
        (api.call)(lua, 3, 1);
        (api.push_value)(lua, -1);
        (api.set_field)(lua, REGISTRY, ANCHOR.as_ptr());
        let wrapper = Value::of(object::FUNCTION, (api.to_pointer)(lua, -1) as usize);
        state.capture.original.store(slot.value.0, Relaxed);
        state.capture.wrapper.store(wrapper.0, Relaxed);
        (api.replace)(lua, 3);
        (api.set_top)(lua, 3);
        (api.raw_set)(lua, 1);
    }
    0
}

/// Puts the function back. Safe in a signal handler.
///
/// # Safety
/// The thread is at a call of the C API, or was interrupted in the interpreter or in a trace.
pub unsafe fn end(state: Running<'_>, memory: Heap<'_>) -> Option<()> {
    let slot = path().and_then(|_| {
        stop_watching(state);
        find(&state, memory)
    });
    let slot = slot.filter(|slot| slot.value.0 == state.capture.wrapper.load(Relaxed))?;
    // SAFETY: it is a value's place in a live table. The collector finds the original through the
    // wrapper, which stays anchored, and so needs no barrier.
    unsafe { (slot.address as *mut u64).write(state.capture.original.load(Relaxed)) };
    Some(())
}
