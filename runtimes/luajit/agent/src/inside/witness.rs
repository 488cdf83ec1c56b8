//! Notices a flush that the agent did not hear, after which new traces have the numbers and
//! addresses of old ones. The highest trace that was sent is the witness: a flush removes it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_probe::Priority;

use super::agent::Agent;
use super::layout::Trace;
use super::memory::Memory;
use super::output;
use super::state::State;
use crate::protocol::kind;

const NUMBER_SHIFT: u32 = 48;

/// A trace's number above a hash of its code's place and start. Zero for none.
#[derive(Default)]
pub struct Witness(AtomicU64);

fn identity(trace: Trace<'_>) -> Option<u64> {
    let code = trace.machine_code()?;
    let mix = |hash: u64, word: usize| {
        (hash.rotate_left(23) ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let hash = [code.start, code.end, trace.start_address()?].into_iter().fold(0, mix);
    Some(u64::from(trace.number()?) << NUMBER_SHIFT | hash >> (u64::BITS - NUMBER_SHIFT))
}

impl Witness {
    pub fn offer(&self, trace: Trace<'_>) {
        let highest = self.0.load(Relaxed) >> NUMBER_SHIFT;
        if let Some(new) = identity(trace).filter(|new| new >> NUMBER_SHIFT >= highest) {
            self.0.store(new, Relaxed);
        }
    }

    pub fn dismiss(&self) {
        self.0.store(0, Relaxed);
    }
}

/// Makes both ends forget the state's traces if the witness is gone. Safe in a signal handler.
pub fn check(agent: &Agent, state: &State, memory: Memory<'_>) -> Option<()> {
    let known = state.witness.0.load(Relaxed);
    (known != 0 && state.hearing.has_gap.load(Relaxed)).then_some(())?;
    let number = (known >> NUMBER_SHIFT) as u16;
    let found = state.global(memory).trace(agent.layout().jit.as_ref()?, number);
    (found.and_then(identity) != Some(known)).then_some(())?;
    state.report_counts();
    output::emit(kind::FORGET_TRACES, Priority::Event, |out| {
        out.u32(state.id);
        Some(())
    })?;
    state.flushes.fetch_add(1, Relaxed);
    state.witness.dismiss();
    Some(())
}
