//! Notices a flush loop, and a flush that nobody was told of. After that, new traces have the numbers
//! and addresses of old ones. The highest trace that was sent shows it: a flush removes that.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_target::clock::now_ns;

use super::describer::{Describer, Tracked};
use super::sent::hash;
use crate::protocol::kind;
use crate::structures::Trace;

const NUMBER_SHIFT: u32 = 48;
/// In a flush loop, flushes are closer than this, and have thrown away so many traces.
const QUICK_NS: u64 = 1_000_000_000;
const MANY_TRACES: u64 = 1000;

#[derive(Default)]
pub struct Churn {
    flushed_ns: AtomicU64,
    wasted_traces: AtomicU64,
}

impl Churn {
    fn is_quick(&self, at_ns: u64) -> bool {
        at_ns.saturating_sub(self.flushed_ns.load(Relaxed)) < QUICK_NS
    }

    fn note_flush(&self, at_ns: u64, traces: u64) {
        let wasted = self.is_quick(at_ns).then(|| self.wasted_traces.load(Relaxed) + traces);
        self.wasted_traces.store(wasted.unwrap_or(0), Relaxed);
        self.flushed_ns.store(at_ns, Relaxed);
    }

    /// Whether the latest flush was one of a loop.
    fn was_loop(&self) -> bool {
        self.wasted_traces.load(Relaxed) >= MANY_TRACES
    }

    pub fn is_loop(&self, at_ns: u64) -> bool {
        self.was_loop() && self.is_quick(at_ns)
    }
}

fn identity(trace: Trace<'_>) -> Option<u64> {
    let code = trace.machine_code()?;
    let hash = hash(0, &[code.start, code.end, trace.start_address()?].map(|word| word as u64));
    Some(u64::from(trace.number()?) << NUMBER_SHIFT | hash >> (u64::BITS - NUMBER_SHIFT))
}

impl Tracked {
    pub(super) fn note_sent(&self, trace: Trace<'_>) {
        let highest = self.highest_trace.load(Relaxed) >> NUMBER_SHIFT;
        if let Some(new) = identity(trace).filter(|new| new >> NUMBER_SHIFT >= highest) {
            self.highest_trace.store(new, Relaxed);
        }
    }

    pub fn note_flush(&self) {
        self.flushes.fetch_add(1, Relaxed);
        self.churn.note_flush(now_ns(), self.highest_trace.swap(0, Relaxed) >> NUMBER_SHIFT);
    }
}

impl Describer<'_> {
    /// Sends the rest of the trace that has one of the addresses, if that may have only an outline.
    /// The VM names none while it collects, and in a trace's first instructions the one before.
    pub(super) fn trace_at(&self, named: u16, addresses: [usize; 2]) -> Option<()> {
        let has_one = |number: &u16| {
            let code = self.find_trace(*number).and_then(Trace::machine_code);
            code.is_some_and(|code| addresses.iter().any(|address| code.contains(address)))
        };
        (self.state.churn.was_loop() && !has_one(&named)).then_some(())?;
        self.older_trace((1..=self.highest()).find(has_one)?)
    }

    fn highest(&self) -> u16 {
        (self.state.highest_trace.load(Relaxed) >> NUMBER_SHIFT) as u16
    }

    /// Sends the rest of the traces that no flush has taken, and that have only an outline.
    pub fn survivors(&self) {
        let outlined = (1..=self.highest()).filter(|number| self.has_outline(*number));
        outlined.for_each(|number| _ = self.older_trace(number));
    }

    /// Makes both ends forget the state's traces, if they have been flushed.
    pub fn check_for_missed_flush(&self) -> Option<()> {
        let known = self.state.highest_trace.load(Relaxed);
        (known != 0 && self.state.misses_events.load(Relaxed)).then_some(())?;
        let found = self.find_trace(self.highest());
        (found.and_then(identity) != Some(known)).then_some(())?;
        self.outlet.emit_held_counts(self.state);
        self.outlet.emit(kind::FORGET_TRACES, &|out| out.u32(self.state.id).end())?;
        self.state.note_flush();
        Some(())
    }
}

#[test]
fn a_flush_loop_takes_many_traces_and_ends_with_a_calm_second() {
    let (churn, step_ns) = (Churn::default(), QUICK_NS / 10);
    let after_flush = |step| {
        churn.note_flush(step * step_ns, 400);
        churn.is_loop((step + 1) * step_ns)
    };
    assert_eq!([20, 21, 22, 23].map(after_flush), [false, false, false, true]);
    assert!(!churn.is_loop(33 * step_ns) && !after_flush(34));
}
