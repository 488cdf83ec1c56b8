//! Notices a flush that nobody was told of. After that, new traces have the numbers and addresses of
//! old ones. The highest trace that was sent shows it: a flush removes that.

use std::sync::atomic::Ordering::Relaxed;

use super::describer::{Describer, Tracked};
use super::sent::hash;
use crate::protocol::kind;
use crate::structures::Trace;

const NUMBER_SHIFT: u32 = 48;

fn identity(trace: Trace<'_>) -> Option<u64> {
    let code = trace.machine_code()?;
    let hash = hash(0, &[code.start, code.end, trace.start_address()?].map(|word| word as u64));
    Some(u64::from(trace.number()?) << NUMBER_SHIFT | hash >> (u64::BITS - NUMBER_SHIFT))
}

impl Tracked {
    fn highest(&self) -> u16 {
        (self.highest_trace.load(Relaxed) >> NUMBER_SHIFT) as u16
    }

    pub(super) fn note_sent(&self, trace: Trace<'_>) {
        if let Some(new) =
            identity(trace).filter(|new| new >> NUMBER_SHIFT >= self.highest().into())
        {
            self.highest_trace.store(new, Relaxed);
        }
    }

    pub fn note_flush(&self) {
        self.flushes.fetch_add(1, Relaxed);
        self.highest_trace.store(0, Relaxed);
    }
}

impl Describer<'_> {
    /// Makes both ends forget the state's traces, if they have been flushed.
    pub fn check_for_missed_flush(&self) -> Option<()> {
        let known = self.state.highest_trace.load(Relaxed);
        (known != 0 && self.state.misses_events.load(Relaxed)).then_some(())?;
        let found = self.find_trace(self.state.highest());
        (found.and_then(identity) != Some(known)).then_some(())?;
        self.outlet.emit_held_counts(self.state);
        self.outlet.emit(kind::FORGET_TRACES, &|out| out.u32(self.state.id).end())?;
        self.state.note_flush();
        Some(())
    }
}
