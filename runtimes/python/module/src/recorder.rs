use std::sync::{Arc, Mutex, Weak};

use pyo3::prelude::*;
use vmscope_sdk::{self as sdk, bindings};

use crate::{exception, locked};

/// Python drops an object late or never, so recorders are flushed on saving and at the exit.
static RECORDERS: Mutex<Vec<Weak<Mutex<sdk::Recorder>>>> = Mutex::new(Vec::new());

#[pyfunction]
pub fn flush_all() {
    locked(&RECORDERS).iter().filter_map(Weak::upgrade).for_each(|it| locked(&it).flush());
}

#[pyclass(module = "vmscope", frozen)]
pub struct Recorder(Arc<Mutex<sdk::Recorder>>);

#[pyclass(module = "vmscope", frozen)]
pub struct Suspended(u64);

impl Recorder {
    pub fn new(recorder: sdk::Recorder) -> Self {
        let recorder = Arc::new(Mutex::new(recorder));
        let mut all = locked(&RECORDERS);
        all.retain(|known| known.strong_count() > 0);
        all.push(Arc::downgrade(&recorder));
        Self(recorder)
    }

    fn call<T>(&self, work: impl FnOnce(&mut sdk::Recorder) -> T) -> PyResult<T> {
        let mut recorder = locked(&self.0);
        let result = work(&mut recorder);
        recorder.take_error().map_or(Ok(result), |error| Err(exception(error)))
    }
}

#[pymethods]
impl Recorder {
    fn step(&self, pc: u32, opcode: u32) -> PyResult<()> {
        self.call(|recorder| bindings::step_checked(recorder, pc, opcode))
    }

    fn enter(&self, function: u32) -> PyResult<()> {
        self.call(|recorder| recorder.enter(bindings::function_id(function)))
    }

    fn leave(&self) -> PyResult<()> {
        self.call(sdk::Recorder::leave)
    }

    fn suspend(&self) -> PyResult<Suspended> {
        self.call(|recorder| Suspended(bindings::suspended_number(recorder.suspend())))
    }

    fn resume(&self, call: &Suspended) -> PyResult<()> {
        let call = bindings::suspended(call.0).map_err(exception)?;
        self.call(|recorder| recorder.resume(call))
    }

    fn charge(&self, cost: u32, amount: u64) -> PyResult<()> {
        self.call(|recorder| recorder.charge(bindings::cost_id(cost), amount))
    }

    #[pyo3(signature = (reads = 0, writes = 0))]
    fn access(&self, reads: u64, writes: u64) -> PyResult<()> {
        self.call(|recorder| recorder.access(reads, writes))
    }

    fn flush(&self) -> PyResult<()> {
        self.call(sdk::Recorder::flush)
    }
}
