//! What the C library and the Python module need beyond the Rust API. None of it is stable.

use std::time::Instant;

use vmscope_model::Profile;

use crate::description::LARGEST_PC;
pub use crate::tally::Slot;
use crate::{CostId, Error, FunctionId, Level, Profiler, Recorder, Suspended};

pub fn function_id(number: u32) -> FunctionId {
    FunctionId(number)
}

pub fn function_number(id: FunctionId) -> u32 {
    id.0
}

pub fn cost_id(number: u32) -> CostId {
    CostId(number)
}

pub fn cost_number(id: CostId) -> u32 {
    id.0
}

pub fn suspended_number(call: Suspended) -> u64 {
    u64::from(call.function) << 32 | u64::from(call.position)
}

pub fn suspended(number: u64) -> Result<Suspended, Error> {
    match number as u32 {
        position if position > LARGEST_PC + 1 => Err(Error::PcTooLarge(position - 1)),
        position => Ok(Suspended { function: (number >> 32) as u32, position }),
    }
}

/// Suspends a call that waits: the time until anything else runs is its instruction's.
pub fn suspend_waiting(recorder: &mut Recorder) -> Suspended {
    recorder.suspend_as(true)
}

/// A step that checks its arguments every time.
pub fn step_checked(recorder: &mut Recorder, pc: u32, opcode: u32) {
    if recorder.level != Level::None {
        recorder.step_slowly(pc, opcode);
    }
}

/// Ends the current instruction's time, before work that is the profiler's own.
pub fn stop_timer(recorder: &mut Recorder) {
    recorder.stop_timer(Instant::now());
}

/// Says that steps will go unreported, so that the next one is no jump.
pub fn lose_position(recorder: &mut Recorder) {
    recorder.lose_position();
}

/// The state of the fast path: the current function's counters, and the position in them.
pub fn fast_path(recorder: &mut Recorder) -> (&mut [Slot], &mut usize) {
    (&mut recorder.slots, &mut recorder.at)
}

pub fn profile(profiler: &Profiler) -> Profile {
    profiler.0.profile()
}

/// Brings the recording in `VMSCOPE_OUTPUT_DIR` up to date, for a host that drops nothing.
pub fn update_output(profiler: &Profiler) {
    profiler.0.update_output(crate::output::Urgency::Now);
}
