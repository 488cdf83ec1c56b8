//! One thread's counters.
//!
//! What is counted is edges: how often control went from one instruction to another. Counts,
//! branches, jumps and opcode pairs all follow from those. An edge's counter runs down, and only
//! when it runs out does the slow path note the stack and time an execution. So one decrement
//! both counts and chooses what to time.

use rustc_hash::FxHashMap;
use vmscope_model::Timing;

use crate::tree::Ledger;

/// The position of a function in which nothing has run yet. After `pc` it is `pc + 1`.
pub(crate) const ENTRY: u32 = 0;

/// A slot that stays empty, and so sends the next step down the slow path.
pub(crate) const PARKED: usize = 0;

#[inline(always)]
pub(crate) const fn slot_of(position: usize) -> usize {
    position + 1
}

/// The first two edges out of one position. The C header knows this layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slot(pub(crate) [Way; 2]);

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Way {
    pub pc: u32,
    /// How many more executions may take the fast path.
    pub left: i32,
}

const NO_PC: u32 = u32::MAX;

impl Slot {
    pub(crate) const EMPTY: Self = Self([Way { pc: NO_PC, left: 0 }; 2]);

    /// Gives `pc` a way, if one is free.
    pub(crate) fn admit(&mut self, pc: u32) -> Option<usize> {
        let free = self.0.iter().position(|way| way.pc == NO_PC)?;
        self.0[free] = Way { pc, left: 0 };
        Some(free)
    }
}

pub(crate) struct Edge {
    pub function: u32,
    /// A position.
    pub from: u32,
    pub to: u32,
    /// The row of `to` in the thread's sites.
    pub site: usize,
    /// The edge that last came after it. Trying that first spares a timed step its look-ups.
    pub successor: usize,
    /// Where its counter is. Without a way it is `spare`, and every execution is slow.
    pub way: Option<usize>,
    pub spare: i32,
    /// What the counter was when it was last read or set.
    pub granted: i32,
    pub count: u64,
    /// The part of `count` that has been handed over.
    pub flushed: u64,
    /// The latest execution that took the slow path stands for those that follow it on the fast
    /// one: its rows in the ledger, and its time.
    pub count_row: usize,
    pub time_row: usize,
    pub latest_ns: Option<f64>,
}

impl Edge {
    pub fn left<'a>(&'a mut self, slots: &'a mut [Slot]) -> &'a mut i32 {
        match self.way {
            Some(way) => &mut slots[slot_of(self.from as usize)].0[way].left,
            None => &mut self.spare,
        }
    }

    /// Books the executions that have passed since the counter was last read.
    pub fn settle(&mut self, slots: &mut [Slot], site: &mut Site, ledger: &mut Ledger) {
        let left = (*self.left(slots)).max(0).min(self.granted);
        let passed = (self.granted - left) as u64;
        self.granted = left;
        if passed > 0 {
            self.count += passed;
            ledger.rows[self.count_row].1.instructions += passed;
            if let Some(ns) = self.latest_ns {
                site.times.add(ns, passed);
                let amounts = &mut ledger.rows[self.time_row].1;
                amounts.ns += ns * passed as f64;
                amounts.executions += passed;
            }
        }
    }
}

/// One instruction.
#[derive(Default)]
pub(crate) struct Site {
    pub function: u32,
    pub pc: u32,
    pub opcode: u32,
    pub times: RawTimes,
    /// The longest of its recent times.
    pub peak_ns: f64,
    pub reads: u64,
    pub writes: u64,
}

const MOST_UNSORTED: usize = 256;

/// Times that still include the reading of the clock.
#[derive(Default)]
pub(crate) struct RawTimes {
    pub timed: u64,
    pub executions: u64,
    pub total_ns: f64,
    range_ns: Option<(f64, f64)>,
    buckets: FxHashMap<u16, u64>,
    /// Single executions, sorted into `buckets` many at a time: between two instructions of a
    /// large VM, that table has left the processor's cache.
    unsorted: Vec<u16>,
}

impl RawTimes {
    #[inline(always)]
    pub fn add(&mut self, ns: f64, executions: u64) {
        let (min, max) = self.range_ns.unwrap_or((ns, ns));
        self.range_ns = Some((min.min(ns), max.max(ns)));
        self.executions += executions;
        self.total_ns += ns * executions as f64;
        if executions != 1 {
            *self.buckets.entry(Timing::bucket_of(ns)).or_default() += executions;
            return;
        }
        if self.unsorted.len() == MOST_UNSORTED {
            self.unsorted
                .drain(..)
                .for_each(|bucket| *self.buckets.entry(bucket).or_default() += 1);
        }
        self.unsorted.push(Timing::bucket_of(ns));
    }

    pub fn total_above(&self, floor_ns: f64) -> f64 {
        (self.total_ns - floor_ns * self.executions as f64).max(0.0)
    }

    /// Adds the times to `timing`, each less `floor_ns`.
    pub fn add_to(&self, timing: &mut Timing, floor_ns: f64) {
        let Some((min, max)) = self.range_ns else { return };
        let net = |ns: f64| (ns - floor_ns).max(0.0);
        let (timed, total_ns) = (self.timed, self.total_above(floor_ns));
        let (min_ns, max_ns) = (net(min), net(max));
        let mut part = Timing { timed, total_ns, min_ns, max_ns, ..Timing::default() };
        for (bucket, executions) in
            self.buckets.iter().chain(self.unsorted.iter().map(|bucket| (bucket, &1)))
        {
            let bucket = Timing::bucket_of(net(Timing::bucket_middle(*bucket)));
            *part.buckets.entry(bucket).or_default() += executions;
        }
        timing.merge(&part);
    }
}
