//! `vmscope._native`. Its types and documentation are in `python/vmscope/_native.pyi`.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![deny(unsafe_code)]

mod probe;
mod profiler;
mod recorder;
mod shortcut;
mod statistics;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    vmscope,
    MisuseError,
    PyValueError,
    "An unknown id, a return without a call, or a definition that makes no sense."
);

fn exception(error: vmscope_sdk::Error) -> PyErr {
    match &error {
        vmscope_sdk::Error::Save { source, .. } => {
            PyOSError::new_err((source.raw_os_error(), error.to_string()))
        }
        _ => MisuseError::new_err(error.to_string()),
    }
}

/// No Python code may run while the guard lives: it could switch to a thread that waits for it.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MisuseError", module.py().get_type::<MisuseError>())?;
    module.add_class::<profiler::Level>()?;
    module.add_class::<profiler::Instruction>()?;
    module.add_class::<profiler::Profiler>()?;
    module.add_class::<recorder::Recorder>()?;
    module.add_class::<recorder::Suspended>()?;
    module.add_class::<probe::Probe>()?;
    module.add_class::<statistics::Distribution>()?;
    module.add_function(wrap_pyfunction!(recorder::flush_all, module)?)?;
    module.add_function(wrap_pyfunction!(shortcut::with_shortcut, module)?)?;
    module.add_function(wrap_pyfunction!(statistics::find_loops, module)?)
}
