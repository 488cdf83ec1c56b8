//! Begins threads on ticks, and looks after them. One that no tick meets cannot do so itself.

use std::io;

use vmscope_target::clock::{Tid, now_ns, process_cpu_ns};

use super::ticker::Ticker;
use super::{ThreadTimer, habits, perf, signal};

/// Over less time than this, a busy process can seem idle.
const SHORTEST_WATCH_NS: u64 = 100_000_000;

/// A fork must not drop it.
pub struct Overseer {
    at_ns: u64,
    process_cpu_ns: u64,
    was_busy: bool,
    /// The first clock on a machine takes many milliseconds to open, so it is opened at the start.
    first_clock: Option<perf::Running>,
}

impl Overseer {
    pub fn start() -> Self {
        Self {
            at_ns: now_ns(),
            process_cpu_ns: process_cpu_ns(),
            was_busy: false,
            first_clock: None,
        }
    }

    /// [`ThreadTimer::start`] for a VM's scheduler, which switches often. Once it has had a perf
    /// clock, the kernel makes each of its switches dearer, so it gets none while ticks suit it.
    pub fn start_timer(
        &mut self,
        thread: Tid,
        rate_hz: u32,
        context: usize,
    ) -> io::Result<ThreadTimer> {
        let mut ticker = Ticker::new(thread, rate_hz, context)?;
        ticker.spare(|period_ns| {
            if self.first_clock.is_none() {
                self.first_clock = perf::start_silent(period_ns, signal::number());
            }
            self.first_clock.is_some()
        });
        ThreadTimer::with(thread, ticker, Ticker::begin)
    }

    /// Call it several times a second.
    pub fn look<'a>(&mut self, timers: impl Iterator<Item = &'a ThreadTimer>) {
        let wall_ns = now_ns() - self.at_ns;
        if wall_ns >= SHORTEST_WATCH_NS {
            let cpu_ns = process_cpu_ns().saturating_sub(self.process_cpu_ns);
            self.at_ns += wall_ns;
            self.process_cpu_ns += cpu_ns;
            let is_busy = habits::is_busy(cpu_ns as f64, wall_ns as f64);
            // One quiet watch after a busy one may be a stall of the machine.
            let was_busy = std::mem::replace(&mut self.was_busy, is_busy);
            timers.for_each(|timer| timer.oversee(is_busy || was_busy));
        }
    }
}
