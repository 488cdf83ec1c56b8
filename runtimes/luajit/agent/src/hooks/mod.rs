//! Writes the jumps into LuaJIT that lead the agent to every state, chunk and thread.

mod entries;
mod loading;

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, Release};

use vmscope_agent::detour::{self, Detour};
use vmscope_agent::{loader, settings, shielded};

use crate::api::{Api, Lua};
use crate::patches::{self, ORIGINAL, Patches, SEES_ENTRIES, SEES_LOADS, original_api};
use crate::spans::requests;
use crate::state::tap;
use crate::{exact, join, startup, tuning};

/// Whether other threads may be running the VM while it is hooked.
#[derive(Clone, Copy, PartialEq)]
pub enum Vm {
    Unused,
    /// Then its hottest functions are left alone: a thread could be in the middle of a jump.
    Running,
}

/// Hooks a LuaJIT, unless one that is hooked is still loaded, and ignores any other library.
/// Nothing keeps the library loaded.
///
/// # Safety
/// `library` is a handle for `dlsym`, and no thread is entering its `lua_loadx` or `luaL_openlibs`.
pub unsafe fn inject(library: *mut c_void, vm: Vm) {
    // SAFETY: by this function's contract.
    let Some(api) = (unsafe { find_api(library) }) else { return };
    let mut hooked = patches::lock();
    let is_same = hooked.identity == api.load as usize;
    if hooked.detours.iter().any(Detour::is_in_force) || (is_same && !hooked.has_changed_code) {
        if !is_same {
            startup::refuse("it is a second copy in a process whose first one is recorded");
        }
        return;
    }
    // Whatever was hooked before has been unloaded.
    *hooked = Patches::new(api.load as usize);
    tap::forget_allocators();
    // SAFETY: by this function's contract.
    unsafe { hooked.hook(api, vm) };
    if !detour::may_make_code() {
        startup::refuse(
            "its process may not make memory executable, as under systemd's MemoryDenyWriteExecute, \
             and vmscope has to write a jump into the VM",
        );
    }
}

impl Patches {
    /// # Safety
    /// As for [`inject`].
    unsafe fn hook(&mut self, mut api: Api, vm: Vm) {
        let prepare = |function: *mut usize, replacement: usize| {
            // SAFETY: it is one of the API's functions, whose signature the replacement has.
            unsafe {
                let detour = Detour::of_function(*function, replacement)?;
                *function = detour.original;
                Some(detour)
            }
        };
        let address = |function: *const ()| function as usize;
        let loads = [
            prepare((&raw mut api.load).cast(), address(loading::load as _)),
            prepare((&raw mut api.open_libraries).cast(), address(open_libraries as _)),
        ];
        let functions: [*mut usize; _] = [
            (&raw mut api.call).cast(),
            (&raw mut api.protected_call).cast(),
            (&raw mut api.protected_c_call).cast(),
            (&raw mut api.resume).cast(),
            (&raw mut api.collect).cast(),
        ];
        // A timed run must be as fast as one without us.
        let wants_entries = vm == Vm::Unused && tuning::code().is_none();
        let entries: [_; entries::STUBS.len()] = std::array::from_fn(|number| {
            let stub = entries::STUBS[number] as usize;
            let detour = wants_entries.then(|| prepare(functions[number], stub))??;
            entries::ORIGINALS[number].store(detour.original, Release);
            Some(detour)
        });
        // SAFETY: by this function's contract.
        if settings().wall && unsafe { requests::prepare() } {
            entries::ORIGINALS[entries::PROTECTED_CALL]
                .store(address(requests::protected_call as _), Release);
            entries::ORIGINALS[entries::RESUME].store(address(requests::resume as _), Release);
        }
        let mode = settings()
            .exact
            .then(|| prepare((&raw mut api.set_mode).cast(), address(set_mode as _)));
        ORIGINAL.store(Box::into_raw(Box::new(api)), Release);

        // SAFETY: by this function's contract.
        let mut apply = |detour: Option<Detour>| unsafe { self.apply(detour?) };
        SEES_LOADS.store(!loads.map(&mut apply).contains(&None), Relaxed);
        SEES_ENTRIES.store(!entries.map(&mut apply).contains(&None), Relaxed);
        mode.and_then(apply);
    }
}

/// # Safety
/// `library` is a handle for `dlsym`.
unsafe fn find_api(library: *mut c_void) -> Option<Api> {
    // SAFETY: by this function's contract. The library's name is a C string.
    unsafe {
        let api = Api::find(library)?;
        let info = loader::describe(api.load as usize)?;
        let program = loader::describe(libc::getauxval(libc::AT_PHDR) as usize)?;
        let name =
            if info.dli_fbase == program.dli_fbase { std::ptr::null() } else { info.dli_fname };
        let home = libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (!home.is_null()).then_some(())?;
        // The first search may have found our own stand-in for this one.
        let open_libraries = Api::find(home).map(|own| own.open_libraries);
        libc::dlclose(home);
        Some(Api { open_libraries: open_libraries?, ..api })
    }
}

unsafe extern "C-unwind" fn open_libraries(lua: Lua) {
    let Some(api) = original_api() else { return };
    // SAFETY: we pass on the caller's state.
    unsafe {
        (api.open_libraries)(lua);
        tuning::apply(api, lua);
        if let Some(agent) = shielded(|| startup::start(api)) {
            join::attach(agent, lua);
        }
    }
}

unsafe extern "C-unwind" fn set_mode(lua: Lua, index: c_int, mode: c_int) -> c_int {
    let Some(api) = original_api() else { return 0 };
    // SAFETY: we pass on the caller's arguments.
    unsafe { (api.set_mode)(lua, index, exact::mode_to_set(lua, mode)) }
}
