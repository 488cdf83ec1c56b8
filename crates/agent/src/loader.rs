//! What the dynamic loader knows about this process's objects.

use std::ffi::{CStr, c_int, c_void};

use vmscope_target::unwind::Tables;

/// The executable comes first. Takes the loader's lock.
pub fn for_each_object(mut visit: &mut dyn FnMut(&libc::dl_phdr_info)) {
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given.
        unsafe { (*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info)>())(&*info) };
        0
    }
    // SAFETY: `call` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// The address of the loader's `r_debug.r_map`, which points to the first `link_map`.
pub fn list_head() -> usize {
    unsafe extern "C" {
        #[cfg(not(target_env = "musl"))]
        static _r_debug: usize;
        #[cfg(target_env = "musl")]
        static _dl_debug_addr: usize;
    }
    #[cfg(not(target_env = "musl"))]
    let debug = (&raw const _r_debug).addr();
    #[cfg(target_env = "musl")]
    // SAFETY: the loader never changes it.
    let debug = unsafe { _dl_debug_addr };
    // It follows `r_version`.
    debug + size_of::<usize>()
}

/// Those of the executable and the libraries that came with it, which stay loaded, and of the
/// objects that hold these addresses.
///
/// # Safety
/// Those objects are loaded whenever an address inside them is looked up.
pub unsafe fn unwind_tables(also: &[usize]) -> Tables {
    // The loader lists itself after the libraries that the executable needs, and before all others.
    let (mut tables, mut is_past_loader) = (Tables::default(), false);
    // SAFETY: the loader's headers are as many as it says, and their segments are mapped.
    for_each_object(&mut |info| unsafe {
        let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let segments = |kind, flags| {
            headers.iter().filter(move |it| it.p_type == kind && it.p_flags & flags != 0).map(
                |it| {
                    let start = info.dlpi_addr.wrapping_add(it.p_vaddr) as usize;
                    start..start + it.p_memsz as usize
                },
            )
        };
        if let Some(code) = segments(libc::PT_LOAD, libc::PF_X).next()
            && let Some(index) = segments(libc::PT_GNU_EH_FRAME, libc::PF_R).next()
            && (!is_past_loader || also.iter().any(|address| code.contains(address)))
        {
            let from = |at| {
                let segment = segments(libc::PT_LOAD, libc::PF_R).find(|it| it.contains(&at))?;
                Some((at, std::slice::from_raw_parts(at as *const u8, segment.end - at).into()))
            };
            let header = from(index.start);
            if let Some(frames) = header.as_ref().and_then(Tables::frames_address).and_then(from) {
                tables.add(code, frames, header);
            }
        }
        let is_loader = info.dlpi_addr != 0 && info.dlpi_addr == libc::getauxval(libc::AT_BASE);
        // musl unloads nothing.
        is_past_loader |= is_loader && cfg!(not(target_env = "musl"));
    });
    tables
}

/// Takes the loader's lock.
pub fn describe(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: `info` is a valid place for the result.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as _, &mut info) != 0).then_some(info)
    }
}

/// The exported symbol that starts at an address.
///
/// # Safety
/// Its library stays loaded during the call.
pub unsafe fn symbol_at(address: usize) -> Option<String> {
    let info = describe(address).filter(|info| info.dli_saddr as usize == address)?;
    // SAFETY: the name is a C string in that library.
    unsafe { info.dli_sname.as_ref().map(|name| CStr::from_ptr(name).to_string_lossy().into()) }
}
