//! The journal's clock, for a path that reads it several times in a few microseconds. Between two
//! real readings it goes by the processor's counter, which does not wait for earlier instructions.

use vmscope_target::clock::now_ns;

use crate::arch;

/// How far a real reading is carried forward.
const REACH_NS: u64 = 200_000;
const SCALE_BITS: u32 = 24;

#[derive(Default)]
pub struct QuickClock {
    anchor_ns: u64,
    anchor_count: u64,
    /// Nanoseconds for each count, as a binary fraction.
    scale: u64,
    /// Zero until two scales in a row agree.
    reach_counts: u64,
    latest_ns: u64,
}

impl QuickClock {
    #[inline(always)]
    pub fn now_ns(&mut self) -> u64 {
        self.at(arch::counter(), now_ns)
    }

    #[inline(always)]
    fn at(&mut self, count: u64, real_ns: impl FnOnce() -> u64) -> u64 {
        let counts = count.wrapping_sub(self.anchor_count);
        let now_ns = match counts < self.reach_counts {
            true => self.anchor_ns + ((counts * self.scale) >> SCALE_BITS),
            false => self.anchor(count, real_ns()),
        };
        self.latest_ns = self.latest_ns.max(now_ns);
        self.latest_ns
    }

    #[cold]
    fn anchor(&mut self, count: u64, now_ns: u64) -> u64 {
        let elapsed_ns = now_ns.saturating_sub(self.anchor_ns);
        if elapsed_ns >= REACH_NS / 2 {
            let counts = count.wrapping_sub(self.anchor_count).max(1);
            let scale = ((u128::from(elapsed_ns) << SCALE_BITS) / u128::from(counts)) as u64;
            let agrees = scale.abs_diff(self.scale) < scale / 256;
            self.reach_counts = if agrees { (REACH_NS << SCALE_BITS) / scale } else { 0 };
            (self.anchor_ns, self.anchor_count, self.scale) = (now_ns, count, scale);
        }
        now_ns
    }
}

#[test]
fn it_keeps_to_the_real_clock_with_few_readings_even_if_the_counter_jumps() {
    let (mut clock, mut readings) = (QuickClock::default(), 0);
    for step in 1..100_000u64 {
        let (real_ns, offset) = (step * 3001, [0, 1 << 40, 1 << 20][step as usize / 9000 % 3]);
        let read = || {
            readings += 1;
            real_ns
        };
        assert!(clock.at(real_ns * 27 / 10 + offset, read).abs_diff(real_ns) < 10, "{step}");
    }
    assert!(readings < 3000, "{readings}");
}
