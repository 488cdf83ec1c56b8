//! Counts a state's collections by watching its collector's current white, which each one flips.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use vmscope_luajit_vm::structures::Collector;

/// Every method is safe in a signal handler.
#[derive(Default)]
pub struct Collections {
    /// Its lowest bit is that of the white.
    flips: AtomicU32,
    /// When the decoder was last told, and of how many.
    told_at_ns: AtomicU64,
    told: AtomicU32,
}

impl Collections {
    /// How many have found their garbage. Two with no call of this between them are missed.
    #[inline]
    pub fn marked(&self, collector: Collector<'_>) -> Option<u32> {
        let (flips, white) = (self.flips.load(Relaxed), u32::from(collector.white()?));
        let flips = flips.wrapping_add((flips ^ white) & 1);
        self.flips.store(flips, Relaxed);
        Some(flips)
    }

    /// How many have also freed it.
    pub fn swept(&self, collector: Collector<'_>) -> Option<u32> {
        Some(self.marked(collector)?.saturating_sub(collector.is_sweeping()?.into()))
    }

    /// True if the decoder is to be told now. A new collection is more urgent than a new size.
    pub fn take_turn(&self, swept: u32, now_ns: u64) -> bool {
        let interval_ns = if swept == self.told.load(Relaxed) { 10_000_000 } else { 1_000_000 };
        let is_due = now_ns >= self.told_at_ns.load(Relaxed) + interval_ns;
        if is_due {
            self.told_at_ns.store(now_ns, Relaxed);
            self.told.store(swept, Relaxed);
        }
        is_due
    }
}
