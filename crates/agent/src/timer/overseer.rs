//! Looks after threads that have begun on ticks. One that no tick meets cannot do so itself.

use vmscope_target::clock::{now_ns, read_ns};

use super::{ThreadTimer, habits};

/// Over less time than this, a busy process can seem idle.
const SHORTEST_WATCH_NS: u64 = 100_000_000;

pub struct Overseer {
    at_ns: u64,
    process_cpu_ns: u64,
}

impl Overseer {
    pub fn start() -> Self {
        let process_cpu_ns = read_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0);
        Self { at_ns: now_ns(), process_cpu_ns }
    }

    /// Call it several times a second.
    pub fn look<'a>(&mut self, timers: impl Iterator<Item = &'a ThreadTimer>) {
        if now_ns() - self.at_ns >= SHORTEST_WATCH_NS {
            let last = std::mem::replace(self, Self::start());
            let cpu_ns = self.process_cpu_ns.saturating_sub(last.process_cpu_ns);
            let is_busy = habits::is_busy(cpu_ns as f64, (self.at_ns - last.at_ns) as f64);
            timers.for_each(|timer| timer.oversee(is_busy));
        }
    }
}
