//! Samples a state's suspended coroutines while the VM runs on.
//!
//! The VM has no list of them, so its allocator's memory is searched, a block at a time. Each
//! coroutine in a block stands for the time since that block was last searched.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use vmscope_target::clock::{now_ns, thread_cpu_ns};
use vmscope_target::memory::{Fixture, Memory};

use crate::structures::{Collector, Global, Heap, Thread, object, object_type};

const BLOCK_BYTES: usize = 64 << 10;
/// The search takes at most one part in so many of a core.
const TIME_PARTS: u64 = 40;
const LONGEST_SEARCH_NS: i64 = 1_000_000;
/// The least time between two searches of a block that had a coroutine, and of one that had none.
const INTERVALS_NS: [u64; 2] = [10_000_000, 100_000_000];

/// The code and message of the warning for a state that cannot be searched.
pub const NO_SEGMENTS: (&str, &str) = (
    "coroutines-unseen",
    "a Lua state has an allocator of its host's, so the waits of its coroutines are missing",
);

#[derive(Default)]
pub struct Coroutines {
    segments: Vec<Range<usize>>,
    listed_ns: u64,
    known: BTreeSet<usize>,
    /// For each of the intervals: where its blocks start, and when they were last searched.
    queues: [VecDeque<(usize, u64)>; 2],
    allowance: Allowance,
    has_been_listed: bool,
    /// The heap's size and its newest object, and when they were first seen.
    unchanged: (Option<[usize; 2]>, u64),
}

/// The CPU time that the search may take. By the wall clock, a wait for a core in the middle of a
/// turn would stop the search for forty times as long.
#[derive(Default)]
struct Allowance {
    renewed_ns: u64,
    credit_ns: i64,
}

struct Turn {
    end_ns: u64,
    start_cpu_ns: u64,
}

impl Allowance {
    /// `None` while earlier turns are being paid off.
    fn begin(&mut self, states: usize) -> Option<Turn> {
        let now = now_ns();
        let earned_ns = (now - std::mem::replace(&mut self.renewed_ns, now)) / TIME_PARTS;
        self.credit_ns = LONGEST_SEARCH_NS.min(self.credit_ns + (earned_ns / states as u64) as i64);
        let end_ns = now + u64::try_from(self.credit_ns).ok()?;
        Some(Turn { end_ns, start_cpu_ns: thread_cpu_ns() })
    }

    fn pay(&mut self, turn: Turn) {
        self.credit_ns -= thread_cpu_ns().saturating_sub(turn.start_cpu_ns) as i64;
    }
}

impl Coroutines {
    /// Searches some of the blocks that are due, and gives each suspended coroutine with its weight.
    /// `states` share the time. `None`, once, if the state's memory cannot be found.
    pub fn search(
        &mut self,
        global: Global<'_>,
        states: usize,
        found: &mut dyn FnMut(usize, u64),
    ) -> Option<()> {
        let Some(turn) = self.allowance.begin(states) else { return Some(()) };
        let mut now = now_ns();
        if now - self.listed_ns >= INTERVALS_NS[1] / 2 {
            self.list_blocks(global, now)?;
        }
        if self.is_due(1, now) {
            self.pass_over_unchanged(global, now);
        }
        while now < turn.end_ns {
            let searched = [0, 1].map(|queue| self.search_next(queue, global, now, found));
            now = now_ns();
            if searched == [None; 2] {
                break;
            }
        }
        self.allowance.pay(turn);
        Some(())
    }

    fn list_blocks(&mut self, global: Global<'_>, now: u64) -> Option<()> {
        let is_first = !std::mem::replace(&mut self.has_been_listed, true);
        let before_ns = std::mem::replace(&mut self.listed_ns, now);
        // The allocator may be changing its list.
        let Some(segments) = global.segments() else { return (!is_first).then_some(()) };
        if segments == self.segments {
            return Some(());
        }
        for Range { start, end } in &segments {
            let blocks = (start - start % BLOCK_BYTES..*end).step_by(BLOCK_BYTES);
            let new = blocks.filter(|block| self.known.insert(*block));
            self.queues[1].extend(new.map(|block| (block, if is_first { now } else { before_ns })));
        }
        (self.segments, self.unchanged) = (segments, (None, now));
        if is_first {
            self.queues.swap(0, 1);
        }
        Some(())
    }

    fn is_due(&self, queue: usize, now: u64) -> bool {
        let first = self.queues[queue].front();
        first.is_some_and(|(_, searched_ns)| now - searched_ns >= INTERVALS_NS[queue])
    }

    /// A block without a coroutine stays so while nothing is allocated, as in an idle process.
    fn pass_over_unchanged(&mut self, global: Global<'_>, now: u64) {
        let mark = Collector::find(global).and_then(|it| Some([it.total()?, it.first_object()?]));
        if mark.is_none() || mark != self.unchanged.0 {
            self.unchanged = (mark, now);
        } else if self.queues[1][0].1 > self.unchanged.1 {
            self.queues[1].iter_mut().for_each(|(_, searched_ns)| *searched_ns = now);
        }
    }

    /// `None` if no block of the queue is due.
    fn search_next(
        &mut self,
        queue: usize,
        global: Global<'_>,
        now: u64,
        found: &mut dyn FnMut(usize, u64),
    ) -> Option<()> {
        let (block, searched_ns) =
            self.is_due(queue, now).then(|| self.queues[queue].pop_front())??;
        let end = block + BLOCK_BYTES;
        let later = &self.segments[self.segments.partition_point(|it| it.end <= block)..];
        let parts = later.iter().take_while(|it| it.start < end);
        let has_thread = parts
            .map(|it| it.start.max(block)..it.end.min(end))
            .map(|part| search_part(global, part, &mut |thread| found(thread, now - searched_ns)));
        match has_thread.reduce(|one, other| one | other) {
            Some(has_thread) => self.queues[usize::from(!has_thread)].push_back((block, now)),
            None => _ = self.known.remove(&block),
        }
        Some(())
    }
}

/// Whether it has a coroutine, suspended or not.
fn search_part(global: Global<'_>, part: Range<usize>, found: &mut dyn FnMut(usize)) -> bool {
    let mut copy = Fixture { start: part.start, bytes: vec![0; part.len()] };
    if global.memory.copy(part.start, &mut copy.bytes).is_none() {
        return false;
    }
    let memory = Heap { bytes: Memory::of(&copy), ..global.memory };
    // A thread points to its global state, and every object is aligned to eight bytes.
    let (offset, low_half) = (Thread::global_offset(memory.shape), global.address as u32);
    let words = copy.bytes.as_chunks::<8>().0.iter().enumerate();
    let pointers = words.filter(|(_, word)| u64::from_le_bytes(**word) as u32 == low_half);
    let (main, mut has_thread) = (global.main_address(), false);
    let starts = pointers.map(|(index, _)| part.start + 8 * index - offset);
    for address in
        starts.filter(|it| object_type(memory, *it).is_none_or(|it| it == object::THREAD))
    {
        let status = Thread { address, memory }.status();
        has_thread |= Some(address) != main;
        if status.is_none_or(|status| status == Thread::SUSPENDED) {
            found(address);
        }
    }
    has_thread
}

#[test]
fn a_turn_pays_for_its_work_and_not_for_its_waits() {
    let mut allowance = Allowance::default();
    let turn = allowance.begin(1).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(100));
    allowance.pay(turn);
    let turn = allowance.begin(1).unwrap();
    while thread_cpu_ns() - turn.start_cpu_ns < 20_000_000 {}
    allowance.pay(turn);
    assert!(allowance.credit_ns <= -19_000_000);
}
