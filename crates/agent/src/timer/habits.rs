//! Finds the threads that are better sampled by the kernel's tick than by a perf clock.
//!
//! A perf clock is stopped and started at each context switch, and fires in vain in the kernel.
//! The tick is free, but keeps to the wall clock, so it can miss work that a timer starts, or meet
//! it every time. That is likeliest in a thread that is mostly idle, and else shows in its count.
//! It also ends short sleeps early, and then meets the work after them in a few fixed places. No
//! count shows that, so a thread that switches often keeps its clock, unless it is a scheduler.

use vmscope_target::clock::{Tid, now_ns, process_cpu_ns};

use super::{perf, split};

pub const USUAL_TICK_HZ: u32 = 250;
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

pub fn is_busy(cpu_ns: f64, wall_ns: f64) -> bool {
    cpu_ns >= LEAST_PART_OF_A_CORE * wall_ns
}

#[derive(Default)]
pub struct Habits {
    /// It is woken by its fellows, and by timers only at whole milliseconds.
    is_scheduler: bool,
    until_review_ns: u64,
    last: Option<[u64; 6]>,
    lately: [f64; 6],
}

impl Habits {
    pub fn of_scheduler() -> Self {
        Self { is_scheduler: true, ..Self::default() }
    }

    pub fn count(&mut self, weight_ns: u64) {
        self.until_review_ns = self.until_review_ns.saturating_sub(weight_ns);
    }

    /// Whether ticks suit the calling thread, if a verdict is due.
    pub fn review(&mut self, thread: Tid, period_ns: u64, is_spared: bool) -> Option<bool> {
        (self.until_review_ns == 0).then_some(())?;
        let is_first = self.last.is_none();
        self.until_review_ns = match is_first {
            true => FIRST_REVIEW_NS,
            false => REVIEW_NS.max(PERIODS_PER_REVIEW * period_ns),
        };
        let [user_ns, system_ns] = split::ticked_ns(thread);
        let counts = Counts {
            at_ns: now_ns(),
            process_cpu_ns: process_cpu_ns(),
            cpu_ns: thread.cpu_ns()?,
            ticked_ns: user_ns + system_ns,
            ticked_user_ns: user_ns,
            switches: perf::switches()?,
        };
        Some(self.suit_ticks(counts, is_spared)).filter(|_| !is_first)
    }

    /// A first clock costs for good, so a spared thread gets the benefit of the doubt.
    fn suit_ticks(&mut self, counts: Counts, is_spared: bool) -> bool {
        let Counts { at_ns, process_cpu_ns, cpu_ns, ticked_ns, ticked_user_ns, switches } = counts;
        let now = [at_ns, process_cpu_ns, cpu_ns, ticked_ns, ticked_user_ns, switches];
        let last = self.last.replace(now).unwrap_or(now);
        self.lately = std::array::from_fn(|at| {
            FADING * self.lately[at] + now[at].saturating_sub(last[at]) as f64
        });
        // The counts are the thread's since its start, which a spell of loading code does not sway.
        let has_switched_often =
            switches as f64 > MANY_SWITCHES_PER_SECOND / 2.0 * cpu_ns as f64 / 1e9;
        let [wall_ns, process_ns, cpu_ns, ticked_ns, user_ns, switches] = self.lately;
        // Ticks meet short slices by chance. This is two standard deviations of their count.
        let chance_ns = 2.0 * (cpu_ns * 1e9 / f64::from(USUAL_TICK_HZ)).sqrt();
        let slack_ns = if is_spared { chance_ns } else { 0.0 };
        let switches_often =
            switches > MANY_SWITCHES_PER_SECOND * cpu_ns / 1e9 || (is_spared && has_switched_often);
        let could_use_ticks = match switches_often {
            // Schedulers hand work to each other, and are busy together.
            true => self.is_scheduler && is_busy(process_ns, wall_ns),
            false => user_ns < ticked_ns / 2.0 && is_busy(cpu_ns, wall_ns),
        };
        could_use_ticks
            && (cpu_ns / MOST_ERROR - slack_ns..cpu_ns * MOST_ERROR + slack_ns).contains(&ticked_ns)
    }
}

#[test]
fn ticks_suit_a_busy_scheduler_that_switches_often_or_a_thread_in_the_kernel_if_they_count_right() {
    let verdicts = |mut habits: Habits, work: [u64; 5]| {
        let [ticked_percent, user_percent, switches, stretch, threads] = work;
        [1, 2, 3].map(|review| {
            let (cpu_ns, switches) = (review * REVIEW_NS, review * switches);
            let [ticked_ns, ticked_user_ns] =
                [ticked_percent, user_percent].map(|it| cpu_ns / 100 * it);
            let counts = Counts {
                at_ns: stretch * cpu_ns,
                process_cpu_ns: threads * cpu_ns,
                cpu_ns,
                ticked_ns,
                ticked_user_ns,
                switches,
            };
            habits.suit_ticks(counts, false)
        })
    };
    for switching in [[95, 90, 1000, 2, 1], [95, 90, 1000, 5, 2], [105, 30, 1000, 1, 1]] {
        assert_eq!(verdicts(Habits::of_scheduler(), switching), [false, true, true]);
        assert_eq!(verdicts(Habits::default(), switching), [false; 3]);
    }
    assert_eq!(verdicts(Habits::default(), [105, 30, 0, 1, 1]), [false, true, true]);
    for unsuited in [
        [100, 90, 50, 1, 1],
        [60, 10, 1000, 1, 1],
        [170, 170, 1000, 1, 1],
        [95, 9, 1000, 5, 1],
        [95, 9, 0, 5, 5],
    ] {
        assert_eq!(verdicts(Habits::of_scheduler(), unsuited), [false; 3]);
    }
}

#[test]
fn a_spared_thread_keeps_its_ticks_until_their_error_is_more_than_chance() {
    let suit = |cpu_ms: u64, is_spared| {
        let mut habits = Habits::of_scheduler();
        let verdicts = [0, cpu_ms * 1_000_000].map(|cpu_ns| {
            let (at_ns, process_cpu_ns, switches) = (cpu_ns, cpu_ns, cpu_ns / 100_000);
            let [ticked_ns, ticked_user_ns] = [cpu_ns / 2; 2];
            let counts =
                Counts { at_ns, process_cpu_ns, cpu_ns, ticked_ns, ticked_user_ns, switches };
            habits.suit_ticks(counts, is_spared)
        });
        verdicts[1]
    };
    assert_eq!([suit(40, true), suit(40, false), suit(400, true)], [true, false, false]);
}

#[test]
fn a_spared_thread_is_judged_by_the_switches_of_its_whole_life() {
    let suit = |switches, is_spared| {
        let mut habits = Habits::of_scheduler();
        let verdicts = [100_000_000, 200_000_000].map(|cpu_ns| {
            let [at_ns, process_cpu_ns, ticked_ns, ticked_user_ns] = [cpu_ns; 4];
            let counts =
                Counts { at_ns, process_cpu_ns, cpu_ns, ticked_ns, ticked_user_ns, switches };
            habits.suit_ticks(counts, is_spared)
        });
        verdicts[1]
    };
    assert_eq!([suit(300, true), suit(300, false), suit(100, true)], [true, false, false]);
}
