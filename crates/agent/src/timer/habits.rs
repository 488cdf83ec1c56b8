//! Finds the threads that are better sampled by the kernel's tick than by a perf clock.
//!
//! A perf clock is stopped and started at each context switch, and fires in vain in the kernel.
//! The tick is free, but keeps to the wall clock, so it can miss work that a timer starts, or meet
//! it every time. That shows in its count.

/// The least CPU time between two verdicts.
pub const REVIEW_NS: u64 = 100_000_000;
const MANY_SWITCHES_PER_SECOND: f64 = 2000.0;
/// How far the time that the ticks have counted may be from the real one, as a ratio.
const MOST_ERROR: f64 = 1.5;
/// What is left of a review's weight at the next.
const FADING: f64 = 0.9;

/// The kernel's counts for one thread.
#[derive(Clone, Copy)]
pub struct Counts {
    pub cpu_ns: u64,
    pub ticked_ns: u64,
    pub ticked_user_ns: u64,
    pub switches: u64,
}

#[derive(Default)]
pub struct Habits {
    last: Option<[u64; 4]>,
    lately: [f64; 4],
}

impl Habits {
    pub fn suit_ticks(&mut self, counts: Counts) -> bool {
        let now = [counts.cpu_ns, counts.ticked_ns, counts.ticked_user_ns, counts.switches];
        let last = self.last.replace(now).unwrap_or(now);
        self.lately = std::array::from_fn(|at| {
            FADING * self.lately[at] + now[at].saturating_sub(last[at]) as f64
        });
        let [cpu_ns, ticked_ns, user_ns, switches] = self.lately;
        let switches_often = switches > MANY_SWITCHES_PER_SECOND * cpu_ns / 1e9;
        let is_mostly_in_kernel = user_ns < ticked_ns / 2.0;
        (switches_often || is_mostly_in_kernel)
            && (1.0 / MOST_ERROR..MOST_ERROR).contains(&(ticked_ns / cpu_ns))
    }
}

#[test]
fn ticks_suit_a_thread_that_switches_often_or_is_in_the_kernel_if_they_count_its_time_right() {
    let verdicts = |[ticked_percent, user_percent, switches]: [u64; 3]| {
        let mut habits = Habits::default();
        [1, 2, 3].map(|review| {
            let (cpu_ns, switches) = (review * REVIEW_NS, review * switches);
            let [ticked_ns, ticked_user_ns] =
                [ticked_percent, user_percent].map(|it| cpu_ns / 100 * it);
            habits.suit_ticks(Counts { cpu_ns, ticked_ns, ticked_user_ns, switches })
        })
    };
    for suited in [[95, 90, 1000], [105, 30, 0]] {
        assert_eq!(verdicts(suited), [false, true, true]);
    }
    for unsuited in [[100, 90, 50], [0, 0, 1000], [60, 10, 1000], [170, 170, 1000]] {
        assert_eq!(verdicts(unsuited), [false; 3]);
    }
}
