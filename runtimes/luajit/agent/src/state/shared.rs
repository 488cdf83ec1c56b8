//! A state's parts, and what anyone may do with them.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

use vmscope_agent::threads;
use vmscope_luajit_vm::describe::{Sampler, Tracked};
use vmscope_luajit_vm::structures::{Global, Heap};
use vmscope_target::clock::Tid;

use super::attempt::Attempt;
use super::counters::Counters;
use super::exits::ExitCounts;
use super::listeners::Listeners;
use super::live::Live;
use super::tap::{Need, Tapped};
use super::thunks::Thunks;
use crate::agent::Agent;
use crate::patches::SEES_ENTRIES;

pub struct State {
    pub agent: &'static Agent,
    pub tracked: Tracked,
    /// The thread that was last seen running it.
    thread: AtomicI32,
    pub(super) has_moved: AtomicBool,
    pub is_joined: AtomicBool,
    /// The agent has given it back to the program, until another recording starts.
    pub has_left: AtomicBool,
    /// In exact mode, whether the program would have the JIT on.
    pub wants_jit: AtomicBool,
    /// What `abort_guard` passes on from a call to its event.
    pub endangered_callee: AtomicU64,
    /// The packed `SpanTag` of the request whose Lua code runs.
    pub request: AtomicU64,
    pub has_requests: AtomicBool,
    pub capture: Capture,
    pub live: Live,
    pub listeners: Listeners,
    pub exits: ExitCounts,
    pub thunks: Thunks,
    pub counters: Counters,
    pub(super) tapped: Tapped,
    pub(super) attempt: RefCell<Attempt>,
    pub(super) allocations: RefCell<Allocations>,
}

/// How far `--capture` has come.
#[derive(Default)]
pub struct Capture {
    /// Both are values, or zero.
    pub original: AtomicU64,
    pub wrapper: AtomicU64,
    pub was_tried: AtomicBool,
    pub looks: AtomicU32,
    /// How many the hook is still to watch.
    pub instructions: AtomicU32,
    pub chunks: AtomicU32,
}

/// What the allocator's calls have shown.
#[derive(Default)]
pub struct Allocations {
    /// The last block that the optimiser freed.
    pub last_freed: Vec<u8>,
    pub sampler: Option<Sampler>,
    pub samples: u64,
    pub random: u64,
}

impl State {
    pub(super) fn new(agent: &'static Agent, tracked: Tracked) -> Self {
        let (has_moved, is_joined, has_left, wants_jit, endangered_callee) = Default::default();
        let (thunks, counters, tapped, attempt, allocations) = Default::default();
        let (request, has_requests, capture) = Default::default();
        let (thread, exits) = (threads::current().0.into(), ExitCounts::new());
        Self {
            agent,
            tracked,
            thread,
            has_moved,
            is_joined,
            has_left,
            wants_jit,
            endangered_callee,
            request,
            has_requests,
            capture,
            live: Live::default(),
            listeners: Listeners::new(agent.sees_exits),
            exits,
            thunks,
            counters,
            tapped,
            attempt,
            allocations,
        }
    }

    #[inline]
    pub fn global_in<'a>(&self, memory: Heap<'a>) -> Global<'a> {
        Global { address: self.tracked.global, memory }
    }

    pub fn thread(&self) -> Tid {
        Tid(self.thread.load(Relaxed))
    }

    pub fn set_thread(&self, thread: Tid) {
        self.thread.store(thread.0, Relaxed);
    }

    /// Whether a thread may be running it while another, which has run it before, takes a sample.
    pub fn is_shared(&self) -> bool {
        self.has_moved.load(SeqCst) || !SEES_ENTRIES.load(Relaxed)
    }

    /// Whether `--heap` follows its blocks.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.tapped.has(Need::Tracking)
    }

    /// Sends the counts that have been held back. Safe in a signal handler.
    pub fn report_counts(&self) {
        self.exits.report(self.tracked.id);
        self.thunks.report(self.tracked.id);
        self.counters.report(self.tracked.id);
    }

    /// Safe in a signal handler.
    pub fn check_listeners(&self, memory: Heap<'_>) {
        self.tracked.misses_events.fetch_or(self.listeners.check(memory), Relaxed);
    }
}
