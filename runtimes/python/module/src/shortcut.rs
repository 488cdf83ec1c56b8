//! A way into `Probe.record_instruction` round PyO3's wrapper, which takes longer than the counting.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, Py_ssize_t, PyCFunctionFastWithKeywords, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::probe::Probe;

const NAME: &CStr = c"record_instruction";
const SIGNATURE: &CStr =
    c"record_instruction($self, ip, opcode, operand, prev_ip=None, stack_size=None)\n--\n\n";
const CONVENTION: i32 = ffi::METH_FASTCALL | ffi::METH_KEYWORDS;

/// PyO3's wrapper, which takes every call that is not the usual one.
static WRAPPER: OnceLock<PyCFunctionFastWithKeywords> = OnceLock::new();

/// Gives a subclass of `Probe` the method as its own, since Python calls an inherited one slowly.
#[pyfunction]
pub fn with_shortcut(subclass: Bound<'_, PyType>) -> PyResult<Bound<'_, PyType>> {
    let (py, name) = (subclass.py(), NAME.to_string_lossy());
    let wrapped = py.get_type::<Probe>().call0()?.getattr(&*name)?;
    // SAFETY: it checks the object's type.
    let convention = unsafe { ffi::PyCFunction_GetFlags(wrapped.as_ptr()) };
    if convention != CONVENTION || !subclass.is_subclass_of::<Probe>()? {
        return Err(PyTypeError::new_err("the class lacks a probe's method"));
    }
    // SAFETY: a function of this convention has this type.
    WRAPPER.get_or_init(|| unsafe {
        let function = ffi::PyCFunction_GetFunction(wrapped.as_ptr());
        std::mem::transmute::<Option<ffi::PyCFunction>, PyCFunctionFastWithKeywords>(function)
    });
    let definition = Box::leak(Box::new(ffi::PyMethodDef {
        ml_name: NAME.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: record_instruction },
        ml_flags: CONVENTION,
        ml_doc: SIGNATURE.as_ptr(),
    }));
    // SAFETY: the definition lasts, and the call gives a new reference or an error.
    let method = unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyDescr_NewMethod(subclass.as_type_ptr(), definition),
        )?
    };
    subclass.setattr(&*name, method)?;
    Ok(subclass)
}

/// # Safety
/// Python calls it as a method of a `Probe`, once `WRAPPER` is set.
unsafe extern "C" fn record_instruction(
    this: *mut PyObject,
    arguments: *const *mut PyObject,
    count: Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: by the contract. No reference is dropped, so PyO3 need not know of the GIL.
    unsafe {
        let py = Python::assume_attached();
        if count == 5
            && keywords.is_null()
            && ffi::PyLong_CheckExact(*arguments) != 0
            && let Ok(pc) = ffi::PyLong_AsLongAndOverflow(*arguments, &mut 0).try_into()
            && let probe = Borrowed::from_ptr(py, this).cast_unchecked::<Probe>().get()
            && catch_unwind(AssertUnwindSafe(|| probe.step(py, pc))).unwrap_or(false)
        {
            return py.None().into_ptr();
        }
        WRAPPER.get().unwrap_unchecked()(this, arguments, count, keywords)
    }
}
