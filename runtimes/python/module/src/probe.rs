//! The object that Zexus's dispatch loop calls for each instruction, from any thread.

use std::cell::{RefCell, RefMut};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use vmscope_sdk::{self as sdk, bindings};

use crate::exception;
use crate::profiler::Profiler;
use crate::statistics::{self, Statistics};

/// Every function has a listing, so what a step says its opcode is does not matter.
const ANY_OPCODE: u32 = 0;

/// A mutex would add two atomic operations to every instruction.
#[expect(deprecated, reason = "a module of the stable ABI always runs under the GIL")]
type Guarded<T> = pyo3::sync::GILProtected<RefCell<T>>;

#[pyclass(module = "vmscope._native", frozen, subclass)]
pub struct Probe(Guarded<State>);

#[derive(Default)]
struct State {
    profiler: Option<sdk::Profiler>,
    /// Counts the profilers that it has had, whose ids mean nothing to each other.
    generation: u32,
    lanes: Vec<Lane>,
    has_news: bool,
}

/// A recorder, which belongs to a thread for as long as it has calls.
struct Lane {
    thread: usize,
    recorder: sdk::Recorder,
    calls: Vec<Call>,
}

struct Call {
    /// Gives the function's id. What is to run is known only once the first instruction does.
    describe: Py<PyAny>,
    is_entered: bool,
}

/// A generation, and a call that was suspended in it.
type Token = (u32, u64);

fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

fn recorder(profiler: &sdk::Profiler, lane: usize) -> sdk::Recorder {
    profiler.recorder(&format!("thread {}", lane + 1))
}

impl State {
    fn lane(&mut self) -> Option<&mut Lane> {
        let thread = this_thread();
        self.lanes.iter_mut().find(|lane| lane.thread == thread && !lane.calls.is_empty())
    }

    fn claim_lane(&mut self) -> Option<&mut Lane> {
        if self.lane().is_some() {
            return self.lane();
        }
        let free = self.lanes.iter().position(|lane| lane.calls.is_empty());
        let at = free.unwrap_or(self.lanes.len());
        if free.is_none() {
            let recorder = recorder(self.profiler.as_ref()?, at);
            self.lanes.push(Lane { thread: 0, recorder, calls: Vec::new() });
        }
        self.lanes[at].thread = this_thread();
        Some(&mut self.lanes[at])
    }
}

impl Probe {
    /// No Python code may run while this lives: it could switch to a thread that wants it too.
    fn state<'a>(&'a self, py: Python<'a>) -> RefMut<'a, State> {
        self.0.get(py).borrow_mut()
    }

    /// False, and nothing is counted, unless this thread is in a call that has had an instruction.
    #[inline]
    pub fn step(&self, py: Python<'_>, pc: u32) -> bool {
        let mut state = self.state(py);
        state.has_news = true;
        let lane = state.lane().filter(|lane| lane.calls.last().is_some_and(|it| it.is_entered));
        lane.map(|lane| lane.recorder.step(pc, ANY_OPCODE)).is_some()
    }

    #[cold]
    fn first_step(&self, describe: Bound<'_, PyAny>, pc: u32) -> PyResult<()> {
        let function = bindings::function_id(describe.call0()?.extract()?);
        if let Some(Lane { recorder, calls, .. }) = self.state(describe.py()).lane()
            && let Some(call) = calls.last_mut()
        {
            call.is_entered = true;
            recorder.enter(function);
            recorder.step(pc, ANY_OPCODE);
        }
        Ok(())
    }
}

#[pymethods]
impl Probe {
    /// The arguments are a subclass's.
    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> Self {
        Self(Guarded::new(RefCell::default()))
    }

    #[pyo3(signature = (ip, opcode, operand, prev_ip = None, stack_size = None))]
    fn record_instruction(
        this: &Bound<'_, Self>,
        ip: i64,
        opcode: &Bound<'_, PyAny>,
        operand: &Bound<'_, PyAny>,
        prev_ip: Option<&Bound<'_, PyAny>>,
        stack_size: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let _ = stack_size;
        let pc = u32::try_from(ip).unwrap_or(u32::MAX);
        let (probe, py) = (this.get(), this.py());
        if probe.step(py, pc) {
            return Ok(());
        }
        let describe = |lane: &mut Lane| Some(lane.calls.last()?.describe.bind(py).clone());
        let describe = probe.state(py).lane().and_then(describe);
        if let Some(describe) = describe {
            return probe.first_step(describe, pc);
        }
        let name = pyo3::intern!(py, "_record_outside");
        this.call_method1(name, (ip, opcode, operand, prev_ip)).map(drop)
    }

    fn _use(&self, py: Python<'_>, profiler: &Profiler) {
        let state = &mut *self.state(py);
        for (at, lane) in state.lanes.iter_mut().enumerate() {
            lane.recorder = recorder(&profiler.inner, at);
            lane.calls.iter_mut().for_each(|call| call.is_entered = false);
        }
        state.profiler = Some(profiler.inner.clone());
        state.generation += 1;
    }

    fn _enter(&self, py: Python<'_>, describe: Py<PyAny>, token: Option<Token>) -> PyResult<usize> {
        let mut state = self.state(py);
        let resumed = token.filter(|(generation, _)| *generation == state.generation);
        let resumed = resumed.map(|(_, call)| bindings::suspended(call)).transpose();
        let resumed = resumed.map_err(exception)?;
        let Some(lane) = state.claim_lane() else { return Ok(0) };
        lane.calls.push(Call { describe, is_entered: resumed.is_some() });
        resumed.into_iter().for_each(|call| lane.recorder.resume(call));
        Ok(lane.calls.len())
    }

    fn _leave(&self, py: Python<'_>, is_waiting: bool) -> Option<Token> {
        let mut state = self.state(py);
        state.has_news = true;
        let generation = state.generation;
        let lane = state.lane()?;
        let call = lane.calls.pop()?;
        let suspended = call.is_entered.then(|| match is_waiting {
            true => bindings::suspend_waiting(&mut lane.recorder),
            false => lane.recorder.suspend(),
        });
        // Dropping the call may run Python code.
        drop(state);
        suspended.map(|call| (generation, bindings::suspended_number(call)))
    }

    fn _is_running(&self, py: Python<'_>) -> bool {
        self.state(py).lane().is_some()
    }

    fn _stop_timer(&self, py: Python<'_>) {
        if let Some(lane) = self.state(py).lane() {
            bindings::stop_timer(&mut lane.recorder);
        }
    }

    fn _lose_positions(&self, py: Python<'_>) {
        self.state(py)
            .lanes
            .iter_mut()
            .for_each(|lane| bindings::lose_position(&mut lane.recorder));
    }

    fn _flush(&self, py: Python<'_>) {
        let state = &mut *self.state(py);
        state.lanes.iter_mut().for_each(|lane| lane.recorder.flush());
        if state.lanes.is_empty() {
            state.profiler.iter().for_each(bindings::update_output);
        }
    }

    fn _news(&self, py: Python<'_>) -> Option<Statistics> {
        let mut state = self.state(py);
        if !std::mem::take(&mut state.has_news) || state.lanes.is_empty() {
            return None;
        }
        state.lanes.iter_mut().for_each(|lane| lane.recorder.flush());
        statistics::of(&bindings::profile(state.profiler.as_ref()?))
    }
}
