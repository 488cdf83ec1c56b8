use std::path::PathBuf;

use pyo3::prelude::*;
use vmscope_sdk::{self as sdk, bindings};

use crate::exception;
use crate::recorder::Recorder;

#[pyclass(module = "vmscope", frozen, eq, ord, hash, rename_all = "UPPERCASE")]
#[derive(Clone, Copy, PartialEq, PartialOrd, Hash)]
pub enum Level {
    None,
    Counts,
    Timing,
    Full,
}

#[pymethods]
impl Level {
    #[staticmethod]
    fn from_env() -> Self {
        match sdk::Level::from_env() {
            sdk::Level::None => Self::None,
            sdk::Level::Counts => Self::Counts,
            sdk::Level::Full => Self::Full,
            _ => Self::Timing,
        }
    }
}

#[pyclass(module = "vmscope", frozen)]
#[derive(Clone)]
pub struct Instruction(sdk::Instruction);

#[pymethods]
impl Instruction {
    #[new]
    #[pyo3(signature = (pc, opcode, operands = "", *, line = None, target = None))]
    fn new(pc: u32, opcode: u32, operands: &str, line: Option<u32>, target: Option<u32>) -> Self {
        let listed = sdk::Instruction::new(pc, opcode).operands(operands).line(line.unwrap_or(0));
        Self(target.into_iter().fold(listed, sdk::Instruction::target))
    }
}

#[pyclass(module = "vmscope", frozen)]
pub struct Profiler {
    pub inner: sdk::Profiler,
    #[pyo3(get)]
    level: Level,
}

#[pymethods]
impl Profiler {
    #[new]
    fn new(vm: &str, version: &str, level: Level) -> Self {
        let inner = match level {
            Level::None => sdk::Level::None,
            Level::Counts => sdk::Level::Counts,
            Level::Timing => sdk::Level::Timing,
            Level::Full => sdk::Level::Full,
        };
        Self { inner: sdk::Profiler::new(vm, version, inner), level }
    }

    #[pyo3(signature = (number, name, *, branch = false, size = 1, reads = 0, writes = 0))]
    fn define_opcode(
        &self,
        number: u32,
        name: &str,
        branch: bool,
        size: u32,
        reads: u32,
        writes: u32,
    ) -> PyResult<()> {
        let opcode = sdk::Opcode::new(name).size(size).reads(reads).writes(writes);
        let opcode = if branch { opcode.branch() } else { opcode };
        self.inner.define_opcode(number, opcode).map_err(exception)
    }

    #[pyo3(signature = (
        name, *, file = None, line = None, builtin = false, listing = Vec::new(), loops = Vec::new()
    ))]
    fn define_function(
        &self,
        name: &str,
        file: Option<&str>,
        line: Option<u32>,
        builtin: bool,
        listing: Vec<Instruction>,
        loops: Vec<(u32, u32, u32)>,
    ) -> PyResult<u32> {
        let function = sdk::Function::new(name).line(line.unwrap_or(0));
        let mut function = function.listing(listing.into_iter().map(|listed| listed.0));
        function = file.into_iter().fold(function, sdk::Function::file);
        for (start, body, end) in loops {
            function = function.known_loop(start, body, end);
        }
        let function = if builtin { function.builtin() } else { function };
        self.inner.define_function(function).map(bindings::function_number).map_err(exception)
    }

    fn define_source(&self, file: &str, text: &str) {
        self.inner.define_source(file, text);
    }

    fn define_cost(&self, name: &str, unit: &str) -> PyResult<u32> {
        self.inner.define_cost(name, unit).map(bindings::cost_number).map_err(exception)
    }

    fn warn(&self, code: &str, message: &str) {
        self.inner.warn(code, message);
    }

    #[pyo3(signature = (thread = "main"))]
    fn recorder(&self, thread: &str) -> Recorder {
        Recorder::new(self.inner.recorder(thread))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        crate::recorder::flush_all();
        self.inner.save(path).map_err(exception)
    }
}
