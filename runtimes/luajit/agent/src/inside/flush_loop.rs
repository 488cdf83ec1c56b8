//! Notices a VM that throws its traces away as fast as it makes them. Hearing of each instruction
//! that it records would slow it by a tenth, for traces whose detail is no longer stored.

/// A run of flushes ends with a gap this long.
const CALM_NS: u64 = 1_000_000_000;
/// About as many as the decoder keeps of a flush loop. A step's heading counts as two more.
const MOST_STEPS: usize = 600_000;

#[derive(Default)]
pub struct FlushLoop {
    last_flush_ns: Option<u64>,
    /// Recorded since the first flush of the current run of flushes.
    steps: usize,
    /// Whether the agent's listener for recorded instructions is withdrawn.
    pub is_deaf: bool,
}

impl FlushLoop {
    pub fn add_steps(&mut self, steps: usize) {
        self.steps = self.steps.saturating_add(steps);
    }

    pub fn note_flush(&mut self, at_ns: u64) {
        if self.is_calm(at_ns) {
            self.steps = 0;
        }
        self.last_flush_ns = Some(at_ns);
    }

    pub fn is_under_way(&self, now_ns: impl FnOnce() -> u64) -> bool {
        self.steps > MOST_STEPS && !self.is_calm(now_ns())
    }

    fn is_calm(&self, at_ns: u64) -> bool {
        self.last_flush_ns.is_none_or(|last_ns| at_ns.saturating_sub(last_ns) > CALM_NS)
    }
}

#[test]
fn only_much_compiling_between_quick_flushes_is_a_loop() {
    let mut flushes = FlushLoop::default();
    flushes.add_steps(2 * MOST_STEPS);
    flushes.note_flush(0);
    flushes.note_flush(10);
    assert!(!flushes.is_under_way(|| 10));
    flushes.add_steps(2 * MOST_STEPS);
    flushes.note_flush(20);
    assert!(flushes.is_under_way(|| 30) && !flushes.is_under_way(|| 2 * CALM_NS));
    flushes.note_flush(2 * CALM_NS);
    assert!(!flushes.is_under_way(|| 2 * CALM_NS));
}
