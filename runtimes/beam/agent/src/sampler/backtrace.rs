//! The calling thread's C frames, by the compiler's unwinder. Not for a signal handler.

use std::ffi::{c_int, c_void};

const MOST_FRAMES: usize = 64;

#[derive(Clone, Copy)]
pub struct Frame {
    pub return_address: usize,
    /// Once the call has returned.
    #[cfg_attr(not(target_arch = "aarch64"), expect(dead_code))]
    pub sp: usize,
}

/// Innermost first, up to the first that has no unwind table: compiled Erlang code, or musl's.
pub fn frames() -> Vec<Frame> {
    type Visit = extern "C" fn(*mut c_void, *mut c_void) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visit, found: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
        fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    }
    extern "C" fn visit(frame: *mut c_void, found: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a frame, and the list that it was given.
        let (found, return_address, sp) = unsafe {
            (&mut *found.cast::<Vec<Frame>>(), _Unwind_GetIP(frame), _Unwind_GetCFA(frame))
        };
        found.push(Frame { return_address, sp });
        c_int::from(found.len() == MOST_FRAMES)
    }
    let mut found = Vec::<Frame>::new();
    // SAFETY: it passes the list on to `visit`, and stops where that does not give zero.
    unsafe { _Unwind_Backtrace(visit, (&raw mut found).cast()) };
    found
}
