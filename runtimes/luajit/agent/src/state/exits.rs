//! Counts the exits that the VM reports. Most are taken ten times and then get a side trace;
//! the few that never do can be taken millions of times, and are sent in batches. Most wait
//! in a queue first.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use vmscope_agent::output;
use vmscope_luajit_vm::protocol::kind;

use super::exit_queue::{ExitQueue, PLACES};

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
    queue: ExitQueue,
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

fn send(state: u32, key: u32, count: u32) {
    if count > 0 {
        let (trace, exit) = ((key >> 16) as u16, key as u16);
        output::emit(kind::EXIT, &|out| out.u32(state).u16(trace).u16(exit).u32(count).end());
    }
}

/// Each key of a row of equal ones, with their number.
fn rows(keys: &[u32]) -> impl Iterator<Item = (u32, u32)> {
    keys.chunk_by(u32::eq).map(|row| (row[0], row.len() as u32))
}

impl Entry {
    fn report(&self, state: u32) {
        send(state, self.key.load(Relaxed), self.held_back.swap(0, Relaxed));
    }
}

impl ExitCounts {
    pub fn new() -> Self {
        Self {
            queue: ExitQueue::new(),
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

    /// For a trace that the decoder knows. False if the exit has to be counted now.
    #[inline(always)]
    pub fn queue(&self, trace: u16, exit: u16) -> bool {
        let is_queued =
            self.sent_singly.load(Relaxed) >= ALL_SENT_SINGLY && self.queue.add(key(trace, exit));
        // Only this thread raises it, and one that is too high does no harm.
        self.highest_held.store(self.highest_held.load(Relaxed).max(trace.into()), Relaxed);
        is_queued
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

    /// Counts those in the queue too. `is_busy` gets each trace that has filled a batch.
    pub fn count(&self, state: u32, trace: u16, exit: u16, is_busy: impl Fn(u16)) {
        let mut keys = [0; PLACES];
        let keys = self.queue.take(&mut keys);
        // This fetches their entries all at once.
        let fetch = |key: &u32| self.entries[*key as usize % ENTRIES].key.load(Relaxed);
        std::hint::black_box(keys.iter().map(fetch).max());
        for (key, count) in rows(keys).chain([(key(trace, exit), 1)]) {
            self.add(state, key, count).then(|| is_busy((key >> 16) as u16));
        }
    }

    /// True when it has filled a batch.
    fn add(&self, state: u32, key: u32, count: u32) -> bool {
        let entry = &self.entries[key as usize % ENTRIES];
        if entry.key.load(Relaxed) != key {
            entry.report(state);
            entry.key.store(key, Relaxed);
            entry.seen.store(0, Relaxed);
        }
        let seen = entry.seen.load(Relaxed).saturating_add(count);
        entry.seen.store(seen, Relaxed);
        let (held_back, sent_singly) =
            (entry.held_back.fetch_add(count, Relaxed), self.sent_singly.load(Relaxed));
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
        rows(self.queue.take(&mut [0; PLACES])).for_each(|(key, count)| send(state, key, count));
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
        self.queue.take(&mut [0; PLACES]);
        self.entries.iter().for_each(|entry| entry.held_back.store(0, Relaxed));
    }
}
