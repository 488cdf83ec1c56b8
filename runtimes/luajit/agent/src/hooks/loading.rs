//! Stands in for `lua_loadx`, to send each chunk with its source text.

use std::ffi::{c_char, c_int, c_void};

use vmscope_agent::{output, settings, shielded};
use vmscope_luajit_vm::describe::Tracked;
use vmscope_luajit_vm::protocol::{MOST_SOURCE_BYTES, kind};

use crate::agent::Agent;
use crate::api::{Lua, Reader};
use crate::spans::capture;
use crate::state::{self, Running, view};
use crate::{join, patches, startup};

/// Reads along with the parser.
struct Tee {
    reader: Reader,
    data: *mut c_void,
    /// `None` once it has turned out to be bytecode, or there is no memory for it.
    text: Option<Vec<u8>>,
}

unsafe extern "C-unwind" fn read_along(
    lua: Lua,
    tee: *mut c_void,
    size: *mut usize,
) -> *const c_char {
    const BYTECODE_MARK: c_char = 0x1b;
    // SAFETY: `load` passed its `Tee`, and a reader returns null or `size` bytes.
    unsafe {
        let tee = &mut *tee.cast::<Tee>();
        let piece = (tee.reader)(lua, tee.data, size);
        if let Some(text) = tee.text.as_mut().filter(|_| !piece.is_null() && *size > 0) {
            let is_bytecode = text.is_empty() && *piece == BYTECODE_MARK;
            // One byte more tells the decoder that the text goes on.
            let kept = (*size).min(MOST_SOURCE_BYTES + 1 - text.len());
            if is_bytecode || text.try_reserve(kept).is_err() {
                tee.text = None;
            } else {
                text.extend(std::slice::from_raw_parts(piece.cast::<u8>(), kept));
            }
        }
        piece
    }
}

pub unsafe extern "C-unwind" fn load(
    lua: Lua,
    reader: Reader,
    data: *mut c_void,
    name: *const c_char,
    mode: *const c_char,
) -> c_int {
    const RUNTIME_ERROR: c_int = 2;
    let Some(api) = patches::original_api() else { return RUNTIME_ERROR };
    // SAFETY: we pass on the caller's arguments, and `tee` outlives the call.
    unsafe {
        let Some(agent) = shielded(|| startup::start(api)) else {
            return (api.load)(lua, reader, data, name, mode);
        };
        // A host may open its libraries one by one.
        join::attach(agent, lua);
        let mut tee = Tee { reader, data, text: settings().keep_source.then(Vec::new) };
        let status = (api.load)(lua, read_along, (&raw mut tee).cast(), name, mode);
        if status == 0 {
            let function = (api.to_pointer)(lua, -1) as usize;
            shielded(|| send_chunk(agent, lua, function, &tee.text.unwrap_or_default()));
        }
        status
    }
}

/// # Safety
/// The caller runs `lua`, on which a load has just returned this function.
unsafe fn send_chunk(agent: &Agent, lua: Lua, function: usize, text: &[u8]) -> Option<()> {
    // SAFETY: by this function's contract.
    let (state, memory) = unsafe { (Running::on(lua), view(lua).memory) };
    // The new code may lie where collected code did, whose counts must be told first.
    if let Some(state) = state {
        state.counters.report(state.tracked.id);
        state.counters.clear();
        capture::on_chunk(state, text);
    }
    if text.is_empty() {
        // The decoder will look for the file that the bytecode was made from.
        startup::with_current_folder(|it| output::emit(kind::FOLDER, &|out| out.bytes(it).end()));
    }
    // No trace has patched it yet, so it needs no state.
    let sent = state::describer(agent, &Tracked::default(), memory, memory).chunk(function, text);
    // The decoder would take whatever it knows at these addresses for the new code.
    sent.is_none().then(output::forget_what_was_sent)
}
