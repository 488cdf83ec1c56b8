//! Lowers the rate as a process's samples add up. Each then weighs more, so shares stay right.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const SAMPLES_PER_HALVING: u32 = 1000;
/// With a round period, the kernel's tick could keep landing in the delivery of our signal, and
/// count all of that time as system time. A program's own rhythms are round too.
const ODD_SECOND_NS: u64 = 986_300_000;

static LEAST_HZ: AtomicU32 = AtomicU32::new(u32::MAX);
static SAMPLES: AtomicU32 = AtomicU32::new(0);

/// Without this, each timer keeps the rate that it was started with.
pub fn allow_slowing_to(least_hz: u32) {
    LEAST_HZ.store(least_hz, Relaxed);
    start_over();
}

/// For a new process, and a new window of sampling.
pub fn start_over() {
    SAMPLES.store(0, Relaxed);
}

pub fn count_samples(count: u32) {
    // A count that another thread's store undoes does not matter.
    SAMPLES.store(SAMPLES.load(Relaxed).saturating_add(count), Relaxed);
}

/// For a timer that was started at `first_hz`.
pub fn period_ns(first_hz: u32) -> u64 {
    ODD_SECOND_NS / u64::from(slowed_hz(first_hz, LEAST_HZ.load(Relaxed), SAMPLES.load(Relaxed)))
}

pub fn slowed_hz(first_hz: u32, least_hz: u32, samples: u32) -> u32 {
    let halved_hz = first_hz.unbounded_shr(samples / SAMPLES_PER_HALVING);
    halved_hz.max(least_hz.min(first_hz)).clamp(1, 100_000)
}

#[test]
fn the_rate_halves_down_to_its_floor() {
    let rates = |least_hz| [0, 999, 1000, 3000, u32::MAX].map(|it| slowed_hz(1000, least_hz, it));
    assert_eq!(rates(64), [1000, 1000, 500, 125, 64]);
    assert_eq!(rates(u32::MAX), [1000; 5]);
}
