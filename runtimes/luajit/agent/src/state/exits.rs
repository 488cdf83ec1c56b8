//! Counts the exits that the VM reports. Most are taken ten times and then get a side trace;
//! the few that never do can be taken millions of times, and are sent in batches.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use vmscope_agent::output;
use vmscope_luajit_vm::protocol::kind;

/// Up to here each exit is sent at once, so that a kill loses none: of one exit, and of all.
const SENT_SINGLY: u32 = 100;
const ALL_SENT_SINGLY: u32 = 2000;
const BATCH: u32 = 1000;
/// A flush loop has about a thousand exits that are on their way to a side trace.
const ENTRIES: usize = 1021;
const WORD_BITS: usize = u64::BITS as usize;

#[derive(Default)]
struct Entry {
    /// The trace's number and the exit's.
    key: AtomicU32,
    seen: AtomicU32,
    held_back: AtomicU32,
}

pub struct ExitCounts {
    entries: [Entry; ENTRIES],
    /// A bit for each entry that may hold some back.
    holding: [AtomicU64; ENTRIES.div_ceil(WORD_BITS)],
    /// No trace with a higher number has counts held back.
    highest_held: AtomicU32,
    sent_singly: AtomicU32,
}

fn key(trace: u16, exit: u16) -> u32 {
    u32::from(trace) << 16 | u32::from(exit)
}

impl Entry {
    fn report(&self, state: u32) {
        let (key, count) = (self.key.load(Relaxed), self.held_back.swap(0, Relaxed));
        if count > 0 {
            let (trace, exit) = ((key >> 16) as u16, key as u16);
            output::emit(kind::EXIT, &|out| out.u32(state).u16(trace).u16(exit).u32(count).end());
        }
    }
}

impl ExitCounts {
    pub fn new() -> Self {
        Self {
            entries: std::array::from_fn(|_| Entry::default()),
            holding: Default::default(),
            highest_held: AtomicU32::new(0),
            sent_singly: AtomicU32::new(0),
        }
    }

    fn hold(&self, key: u32) {
        let index = key as usize % ENTRIES;
        self.holding[index / WORD_BITS].fetch_or(1 << (index % WORD_BITS), Relaxed);
        self.highest_held.fetch_max(key >> 16, Relaxed);
    }

    /// False unless counts of this exit are being held back, and there is room for one more.
    #[inline(always)]
    pub fn count_again(&self, trace: u16, exit: u16) -> bool {
        let key = key(trace, exit);
        let entry = &self.entries[key as usize % ENTRIES];
        let fits = (1..BATCH).contains(&entry.held_back.load(Relaxed));
        let is_held = fits && entry.key.load(Relaxed) == key;
        // A signal handler may have sent them just now.
        if is_held && entry.held_back.fetch_add(1, Relaxed) == 0 {
            self.hold(key);
        }
        is_held
    }

    /// True when it has filled a batch.
    pub fn count(&self, state: u32, trace: u16, exit: u16) -> bool {
        let key = key(trace, exit);
        let entry = &self.entries[key as usize % ENTRIES];
        if entry.key.load(Relaxed) != key {
            entry.report(state);
            entry.key.store(key, Relaxed);
            entry.seen.store(0, Relaxed);
        }
        let seen = entry.seen.load(Relaxed).saturating_add(1);
        entry.seen.store(seen, Relaxed);
        let (held_back, sent_singly) =
            (entry.held_back.fetch_add(1, Relaxed), self.sent_singly.load(Relaxed));
        if held_back >= BATCH || (seen <= SENT_SINGLY && sent_singly < ALL_SENT_SINGLY) {
            self.sent_singly.store(sent_singly.saturating_add(1), Relaxed);
            entry.report(state);
        } else if held_back == 0 {
            self.hold(key);
        }
        held_back >= BATCH
    }

    /// For a new trace, whose number may be that of a collected one.
    pub fn report_before(&self, state: u32, trace: u16) {
        if u32::from(trace) <= self.highest_held.load(Relaxed) {
            self.report(state);
        }
    }

    /// Safe in a signal handler.
    pub fn report(&self, state: u32) {
        self.highest_held.store(0, Relaxed);
        for (holding, entries) in self.holding.iter().zip(self.entries.chunks(WORD_BITS)) {
            let mut holding = holding.swap(0, Relaxed);
            while holding != 0 {
                entries[holding.trailing_zeros() as usize].report(state);
                holding &= holding - 1;
            }
        }
    }

    pub fn discard(&self) {
        self.sent_singly.store(0, Relaxed);
        self.entries.iter().for_each(|entry| entry.held_back.store(0, Relaxed));
    }
}
