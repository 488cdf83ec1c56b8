//! Notices when traces come by the thousand, as in a flush loop, and completes their outlines later.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

use super::describer::Describer;
use crate::structures::Trace;

/// A storm has more traces in a second than the VM keeps at once by default.
const SECOND_NS: u64 = 1_000_000_000;
const MANY_TRACES: u16 = 1000;

#[derive(Default)]
pub struct Storm {
    second_start_ns: AtomicU64,
    traces: AtomicU16,
    goes_on: AtomicBool,
    has_been: AtomicBool,
}

impl Storm {
    /// Counts a new trace, and tells whether it is one of a storm.
    pub fn admits(&self, at_ns: u64) -> bool {
        let mut traces = self.traces.load(Relaxed);
        let age_ns = at_ns.saturating_sub(self.second_start_ns.load(Relaxed));
        if age_ns >= SECOND_NS {
            self.goes_on.store(traces > MANY_TRACES && age_ns < 2 * SECOND_NS, Relaxed);
            self.second_start_ns.store(at_ns, Relaxed);
            traces = 0;
        }
        self.traces.store(traces.saturating_add(1), Relaxed);
        let is_storm = traces >= MANY_TRACES || self.goes_on.load(Relaxed);
        is_storm.then(|| self.has_been.store(true, Relaxed)).is_some()
    }
}

impl Describer<'_> {
    /// Sends the rest of the trace that has one of the addresses, if that may have only an outline.
    /// The VM names none while it collects, and in a trace's first instructions the one before.
    pub(super) fn trace_at(&self, named: u16, addresses: [usize; 2]) -> Option<()> {
        const STRIDE: usize = 32;
        let code = |number| self.find_trace(number).and_then(Trace::machine_code);
        let has_one = |number: &u16| {
            code(*number).is_some_and(|code| addresses.iter().any(|address| code.contains(address)))
        };
        (self.state.storm.has_been.load(Relaxed) && !has_one(&named)).then_some(())?;
        // Each trace's code usually lies just below that of the one before.
        let distance = |number: &u16| {
            let end = code(*number).map_or(0, |code| code.end);
            addresses.map(|address| end.wrapping_sub(address)).into_iter().min()
        };
        let highest = self.state.highest();
        let nearest = (1..=highest).step_by(STRIDE).min_by_key(distance)?;
        self.older_trace((nearest..=highest).chain(1..nearest).find(has_one)?)
    }

    /// Sends the rest of the first traces that no flush has taken.
    pub fn survivors(&self) {
        let first = 1..=self.state.highest().min(MANY_TRACES);
        let outlined = first.filter(|number| self.has_outline(*number));
        outlined.for_each(|number| _ = self.older_trace(number));
    }
}

#[test]
fn a_storm_starts_after_many_traces_and_ends_with_a_calm_second() {
    let storm = Storm::default();
    let outlined = |(second, traces): (u64, u64)| {
        (0..traces).filter(|number| storm.admits(second * SECOND_NS + number)).count()
    };
    let seconds = [(5, 1000), (6, 1500), (7, 70_000), (8, 900), (9, 900), (10, 1001), (12, 5)];
    assert_eq!(seconds.map(outlined), [0, 500, 70_000, 900, 0, 1, 0]);
}
