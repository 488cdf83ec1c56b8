//! Brings the LuaJIT agent into a process through `LD_PRELOAD`. In a process without LuaJIT it
//! does nothing.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

use std::ffi::{CStr, c_int, c_void};

use vmscope_agent::{jump_to_result, loader, timer};
use vmscope_luajit_agent::{Vm, inject};

const OPEN_LIBRARIES: &CStr = c"luaL_openlibs";

/// Finds a LuaJIT that is part of the program, or of a library that it starts with.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        // SAFETY: no Lua code has run yet.
        let _never_unwinds_into_the_loader =
            std::panic::catch_unwind(|| unsafe { inject(libc::RTLD_DEFAULT, Vm::Unused) });
    }
    at_load
};

jump_to_result!(
    /// Finds a LuaJIT that is loaded later, as nginx loads its module, and then jumps to the
    /// function that the caller meant, in whichever Lua that is.
    #[unsafe(no_mangle)]
    luaL_openlibs,
    find_and_inject
);

extern "C" fn find_and_inject(_: usize, _: usize, _: usize, caller: usize) -> *const c_void {
    let found = std::panic::catch_unwind(|| {
        // SAFETY: each handle comes from the loader, and the caller has only just made its state.
        unsafe {
            let mut names = Vec::new();
            loader::for_each_object(&mut |it| names.push(CStr::from_ptr(it.dlpi_name).to_owned()));
            let libraries = names.iter().map(|name| Library::open(name.as_ptr()));
            let callers = loader::describe(caller).and_then(|info| Library::open(info.dli_fname));
            let first = [callers, Some(Library(libc::RTLD_NEXT))];
            first.into_iter().chain(libraries).flatten().find_map(|library| {
                let function = libc::dlsym(library.0, OPEN_LIBRARIES.as_ptr());
                (!function.is_null() && function.cast_const() != luaL_openlibs as *const c_void)
                    .then(|| {
                        inject(library.0, Vm::Unused);
                        function.cast_const()
                    })
            })
        }
    });
    // SAFETY: it only clears the error that a failed look-up has left.
    unsafe { libc::dlerror() };
    found.ok().flatten().unwrap_or_default()
}

/// The first call takes the timers' signal for the C library, and the agent shares it from then on.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_cancel(thread: libc::pthread_t) -> c_int {
    type Cancel = unsafe extern "C-unwind" fn(libc::pthread_t) -> c_int;
    // SAFETY: the next definition is the C library's, and we pass on the caller's argument.
    let status = unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"pthread_cancel".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Cancel>>(next).map(|cancel| cancel(thread))
    };
    timer::reclaim();
    status.unwrap_or(libc::ENOSYS)
}

/// A handle for `dlsym`. If it were never closed, the program could not unload the library.
struct Library(*mut c_void);

impl Library {
    /// # Safety
    /// `name` is a C string.
    unsafe fn open(name: *const libc::c_char) -> Option<Self> {
        // SAFETY: by this function's contract; nothing new is loaded.
        let library = unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!library.is_null()).then(|| Self(library))
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        if self.0 != libc::RTLD_NEXT {
            // SAFETY: it came from `dlopen`.
            unsafe { libc::dlclose(self.0) };
        }
    }
}
