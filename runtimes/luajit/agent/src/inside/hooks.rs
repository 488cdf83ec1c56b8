//! The two functions of LuaJIT that lead the agent to every state and every chunk.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use super::agent::{self, Agent, shielded};
use super::api::{Api, Lua, Reader};
use super::detour::Detour;
use super::{attach, code};

/// More of a chunk's text than this is not kept.
const MOST_SOURCE_BYTES: usize = 4 << 20;

/// With the hooked functions as they were before.
static ORIGINAL: OnceLock<Api> = OnceLock::new();

pub fn original_api() -> Option<&'static Api> {
    ORIGINAL.get()
}

/// Hooks the first LuaJIT that it is shown, and ignores any other library.
///
/// # Safety
/// `library` is a handle for `dlsym`, and no thread is entering its `lua_loadx` or `luaL_openlibs`.
pub unsafe fn inject(library: *mut c_void) {
    if ORIGINAL.get().is_some() {
        return;
    }
    // SAFETY: by this function's contract. Each replacement has its original's signature.
    unsafe {
        let Some(mut api) = Api::find(library) else { return };
        let Some(home) = pin_library_of(api.load as usize) else { return };
        // The search above may have found our own stand-in for this one.
        let Some(Api { open_libraries, .. }) = Api::find(home) else { return };
        api.open_libraries = open_libraries;

        let mut detours = Vec::new();
        let mut divert = |function: *mut usize, replacement: *const ()| {
            let detour = Detour::prepare(*function, replacement as usize)?;
            *function = detour.original;
            detours.push(detour);
            Some(())
        };
        divert((&raw mut api.load).cast(), load as *const ());
        divert((&raw mut api.open_libraries).cast(), open_libraries_and_attach as *const ());
        if ORIGINAL.set(api).is_ok()
            && detours.iter().filter_map(|detour| detour.apply()).count() < 2
        {
            agent::note_missing_hook();
        }
    }
}

/// A handle for the program or library that holds an address, which now stays loaded for good.
fn pin_library_of(address: usize) -> Option<*mut c_void> {
    // SAFETY: `info` is a valid place for the result, and its name is a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as _, &mut info) != 0).then_some(())?;
        let mut program: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(libc::getauxval(libc::AT_PHDR) as _, &mut program);
        let name =
            if info.dli_fbase == program.dli_fbase { std::ptr::null() } else { info.dli_fname };
        let library = libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        (!library.is_null()).then_some(library)
    }
}

unsafe extern "C-unwind" fn open_libraries_and_attach(lua: Lua) {
    let Some(api) = ORIGINAL.get() else { return };
    // SAFETY: we pass on the caller's state.
    unsafe {
        (api.open_libraries)(lua);
        if let Some(agent) = shielded(|| Agent::start(api)) {
            attach::attach(agent, lua);
        }
    }
}

/// Reads along with the parser.
struct Tee {
    reader: Reader,
    data: *mut c_void,
    /// `None` once it has turned out to be bytecode, or too long.
    text: Option<Vec<u8>>,
}

unsafe extern "C-unwind" fn read_along(
    lua: Lua,
    tee: *mut c_void,
    size: *mut usize,
) -> *const c_char {
    const BYTECODE_MARK: u8 = 0x1b;
    // SAFETY: `load` passed its `Tee`, and a reader returns null or `size` bytes.
    unsafe {
        let tee = &mut *tee.cast::<Tee>();
        let piece = (tee.reader)(lua, tee.data, size);
        if let Some(text) = tee.text.as_mut().filter(|_| !piece.is_null() && *size > 0) {
            let is_bytecode = text.is_empty() && *piece as u8 == BYTECODE_MARK;
            if is_bytecode
                || *size > MOST_SOURCE_BYTES - text.len()
                || text.try_reserve(*size).is_err()
            {
                tee.text = None;
            } else {
                text.extend(std::slice::from_raw_parts(piece.cast::<u8>(), *size));
            }
        }
        piece
    }
}

unsafe extern "C-unwind" fn load(
    lua: Lua,
    reader: Reader,
    data: *mut c_void,
    name: *const c_char,
    mode: *const c_char,
) -> c_int {
    const RUNTIME_ERROR: c_int = 2;
    let Some(api) = ORIGINAL.get() else { return RUNTIME_ERROR };
    // SAFETY: we pass on the caller's arguments, and `tee` outlives the call.
    unsafe {
        let Some(agent) = shielded(|| Agent::start(api)) else {
            return (api.load)(lua, reader, data, name, mode);
        };
        // A host may open its libraries one by one.
        attach::attach(agent, lua);
        let mut tee = Tee { reader, data, text: agent.settings.keep_source.then(Vec::new) };
        let status = (api.load)(lua, read_along, (&raw mut tee).cast(), name, mode);
        if status == 0 {
            let function = (api.to_pointer)(lua, -1) as usize;
            shielded(|| {
                // The new code may lie where collected code did, whose counts must be told first.
                if let Some(state) = attach::state_of(lua) {
                    state.counters.report(state.id);
                    state.counters.clear();
                }
                code::send_chunk(agent, function, &tee.text.unwrap_or_default())
            });
        }
        status
    }
}
