//! Finds the threads that are better sampled by the kernel's tick than by a perf clock.
//!
//! A perf clock is stopped and started at each context switch, and fires in vain in the kernel.
//! The tick is free, but keeps to the wall clock, so it can miss work that a timer starts, or meet
//! it every time. That is likeliest in a thread that is mostly idle, and else shows in its count.

use vmscope_target::clock::{Tid, now_ns, read_ns};

use super::{perf, split};

/// The CPU time before the first verdict, and the least between two.
const FIRST_REVIEW_NS: u64 = 40_000_000;
const REVIEW_NS: u64 = 100_000_000;
const PERIODS_PER_REVIEW: u64 = 32;
const MANY_SWITCHES_PER_SECOND: f64 = 2000.0;
/// How far the time that the ticks have counted may be from the real one, as a ratio.
const MOST_ERROR: f64 = 1.3;
const LEAST_PART_OF_A_CORE: f64 = 0.25;
/// What is left of a review's weight at the next.
const FADING: f64 = 0.9;

/// The kernel's counts for one thread.
#[derive(Clone, Copy)]
struct Counts {
    at_ns: u64,
    process_cpu_ns: u64,
    cpu_ns: u64,
    ticked_ns: u64,
    ticked_user_ns: u64,
    switches: u64,
}

#[derive(Default)]
pub struct Habits {
    until_review_ns: u64,
    last: Option<[u64; 6]>,
    lately: [f64; 6],
}

impl Habits {
    pub fn count(&mut self, weight_ns: u64) {
        self.until_review_ns = self.until_review_ns.saturating_sub(weight_ns);
    }

    /// Whether ticks suit the calling thread, if a verdict is due.
    pub fn review(&mut self, thread: Tid, period_ns: u64) -> Option<bool> {
        (self.until_review_ns == 0).then_some(())?;
        self.until_review_ns = match self.last {
            Some(_) => REVIEW_NS.max(PERIODS_PER_REVIEW * period_ns),
            None => FIRST_REVIEW_NS,
        };
        let [user_ns, system_ns] = split::ticked_ns(thread);
        Some(self.suit_ticks(Counts {
            at_ns: now_ns(),
            process_cpu_ns: read_ns(libc::CLOCK_PROCESS_CPUTIME_ID)?,
            cpu_ns: thread.cpu_ns()?,
            ticked_ns: user_ns + system_ns,
            ticked_user_ns: user_ns,
            switches: perf::switches()?,
        }))
    }

    fn suit_ticks(&mut self, counts: Counts) -> bool {
        let Counts { at_ns, process_cpu_ns, cpu_ns, ticked_ns, ticked_user_ns, switches } = counts;
        let now = [at_ns, process_cpu_ns, cpu_ns, ticked_ns, ticked_user_ns, switches];
        let last = self.last.replace(now).unwrap_or(now);
        self.lately = std::array::from_fn(|at| {
            FADING * self.lately[at] + now[at].saturating_sub(last[at]) as f64
        });
        let [wall_ns, process_ns, cpu_ns, ticked_ns, user_ns, switches] = self.lately;
        let switches_often = switches > MANY_SWITCHES_PER_SECOND * cpu_ns / 1e9;
        let is_mostly_in_kernel = user_ns < ticked_ns / 2.0;
        let is_busy = |cpu_ns| cpu_ns >= LEAST_PART_OF_A_CORE * wall_ns;
        // Threads that hand work to each other are busy together.
        ((switches_often && is_busy(process_ns)) || (is_mostly_in_kernel && is_busy(cpu_ns)))
            && (1.0 / MOST_ERROR..MOST_ERROR).contains(&(ticked_ns / cpu_ns))
    }
}

#[test]
fn ticks_suit_a_busy_thread_that_switches_often_or_is_in_the_kernel_if_they_count_right() {
    let verdicts = |[ticked_percent, user_percent, switches, stretch, threads]: [u64; 5]| {
        let mut habits = Habits::default();
        [1, 2, 3].map(|review| {
            let (cpu_ns, switches) = (review * REVIEW_NS, review * switches);
            let [ticked_ns, ticked_user_ns] =
                [ticked_percent, user_percent].map(|it| cpu_ns / 100 * it);
            habits.suit_ticks(Counts {
                at_ns: stretch * cpu_ns,
                process_cpu_ns: threads * cpu_ns,
                cpu_ns,
                ticked_ns,
                ticked_user_ns,
                switches,
            })
        })
    };
    for suited in [[95, 90, 1000, 2, 1], [105, 30, 0, 1, 1], [95, 90, 1000, 5, 2]] {
        assert_eq!(verdicts(suited), [false, true, true]);
    }
    for unsuited in [
        [100, 90, 50, 1, 1],
        [60, 10, 1000, 1, 1],
        [170, 170, 1000, 1, 1],
        [95, 9, 1000, 5, 1],
        [95, 9, 0, 5, 5],
    ] {
        assert_eq!(verdicts(unsuited), [false; 3]);
    }
}
