//! Failures, and the checks of C's arguments.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{self, AssertUnwindSafe};

use vmscope_sdk::Error;

/// Later versions may add failures.
#[repr(C)]
#[derive(Clone, Copy)]
#[expect(clippy::enum_variant_names, reason = "C has no namespaces")]
pub enum Status {
    VmscopeOk = 0,
    /// A null pointer, an unknown id, a return without a call, or a faulty definition.
    VmscopeMisuse = 1,
    VmscopeCannotWrite = 2,
    /// A fault in the library.
    VmscopeInternalError = 3,
}

pub(crate) struct Failure(Status, String);

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_io = matches!(error, Error::Save { .. });
        Self(
            if is_io { Status::VmscopeCannotWrite } else { Status::VmscopeMisuse },
            error.to_string(),
        )
    }
}

pub(crate) fn misuse(message: String) -> Failure {
    Failure(Status::VmscopeMisuse, message)
}

pub(crate) fn required<T>(value: Option<T>, name: &str) -> Outcome<T> {
    value.ok_or_else(|| misuse(format!("{name} is a null pointer")))
}

/// `pointer` must be null or a C string that outlives the result.
pub(crate) unsafe fn text<'a>(pointer: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: it is not null, and the caller vouches for the rest.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy())
}

/// `pointer` must be null or point to `length` items that outlive the result.
pub(crate) unsafe fn items<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    match (pointer.is_null(), length) {
        (_, 0) => Some(&[]),
        (true, _) => None,
        // SAFETY: it is not null, and the caller vouches for the rest.
        (false, _) => Some(unsafe { std::slice::from_raw_parts(pointer, length) }),
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function. No panic gets past it.
#[inline]
pub(crate) fn guarded(work: impl FnOnce() -> Outcome) -> Status {
    let Failure(status, message) = match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return Status::VmscopeOk,
        Ok(Err(failure)) => failure,
        Err(_) => Failure(Status::VmscopeInternalError, "a fault in vmscope".into()),
    };
    // While its thread ends, there is nowhere to keep the message.
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
    status
}

/// Why the latest failed call on this thread failed. Valid until the next failure on it.
#[unsafe(no_mangle)]
pub extern "C" fn vmscope_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
