//! Lowers the rate as a process's samples add up. Each then weighs more, so shares stay right.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The rate halves after the first samples, and again at each multiple of the others.
const FIRST_SAMPLES: u32 = 100;
const LATER_SAMPLES: u32 = 200;
/// What a thread has run since its last sample is lost when it ends. So a new one starts at the first
/// rate, and halves it after each so many of its own samples, until it has the process's.
const OWN_SAMPLES: u32 = 8;
/// With a round period, the kernel's tick could keep landing in the delivery of our signal, and
/// count all of that time as system time. A program's own rhythms are round too.
const ODD_SECOND_NS: u64 = 986_300_000;
const MOST_HZ: u32 = 100_000;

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

pub fn may_slow_to(hz: u32, first_hz: u32) -> bool {
    let least_hz = LEAST_HZ.load(Relaxed);
    least_hz <= hz && least_hz < first_hz
}

/// For a timer that was started at `first_hz`, and has taken `own_samples`.
pub fn period_ns(first_hz: u32, own_samples: u32) -> u64 {
    let common_hz = slowed_hz(first_hz, LEAST_HZ.load(Relaxed), SAMPLES.load(Relaxed));
    let own_hz = first_hz.unbounded_shr(own_samples / OWN_SAMPLES).min(MOST_HZ);
    ODD_SECOND_NS / u64::from(common_hz.max(own_hz))
}

pub fn slowed_hz(first_hz: u32, least_hz: u32, samples: u32) -> u32 {
    let halvings = u32::from(samples >= FIRST_SAMPLES) + samples / LATER_SAMPLES;
    let halved_hz = first_hz.unbounded_shr(halvings);
    halved_hz.max(least_hz.min(first_hz)).clamp(1, MOST_HZ)
}

#[test]
fn the_rate_halves_down_to_its_floor() {
    let rates = |least_hz| [99, 100, 399, 600, u32::MAX].map(|it| slowed_hz(1000, least_hz, it));
    assert_eq!(rates(16), [1000, 500, 250, 62, 16]);
    assert_eq!(rates(u32::MAX), [1000; 5]);
}
