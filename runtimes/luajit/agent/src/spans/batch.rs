//! The requests that a busy nginx has just ended. A record for each would cost it half a percent.
//!
//! Only the thread that serves adds to the batch. It sends a full one, and the watcher what is left.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use super::names::{Span, send_spans};

const MOST_SPANS: usize = 64;

pub static BATCH: Batch = Batch::new();

pub struct Batch {
    spans: [[AtomicU64; 3]; MOST_SPANS],
    state: AtomicU32,
    /// Both only grow.
    added: AtomicUsize,
    taken: AtomicUsize,
    is_being_taken: AtomicBool,
}

impl Batch {
    const fn new() -> Self {
        Self {
            spans: [const { [const { AtomicU64::new(0) }; 3] }; _],
            state: AtomicU32::new(0),
            added: AtomicUsize::new(0),
            taken: AtomicUsize::new(0),
            is_being_taken: AtomicBool::new(false),
        }
    }

    /// `None` if it is full, or holds the spans of another state.
    #[inline(always)]
    pub fn add(&self, state: u32, span: Span) -> Option<()> {
        let added = self.added.load(Relaxed);
        match added - self.taken.load(Acquire) {
            0 => self.state.store(state, Relaxed),
            1..MOST_SPANS if self.state.load(Relaxed) == state => {}
            _ => return None,
        }
        let place = self.spans[added % MOST_SPANS].iter();
        place.zip(span).for_each(|(place, word)| place.store(word, Relaxed));
        self.added.store(added + 1, Release);
        Some(())
    }

    /// Does nothing while another thread is at it.
    fn take(&self, work: impl FnOnce(u32, &[Span])) {
        if self.is_being_taken.swap(true, Acquire) {
            return;
        }
        let (first, end) = (self.taken.load(Relaxed), self.added.load(Acquire));
        if first < end {
            let read =
                |at: usize| self.spans[at % MOST_SPANS].each_ref().map(|word| word.load(Relaxed));
            let mut spans = [Span::default(); MOST_SPANS];
            spans.iter_mut().zip(first..end).for_each(|(span, at)| *span = read(at));
            work(self.state.load(Relaxed), &spans[..end - first]);
            self.taken.store(end, Release);
        }
        self.is_being_taken.store(false, Release);
    }

    pub fn send(&self) {
        self.take(|state, spans| _ = send_spans(state, spans));
    }

    /// As a state or the process ends. The watcher may be in the middle of a send.
    pub fn send_last(&self) {
        const MOST_TRIES: usize = 1000;
        let is_left = |_: &usize| self.taken.load(Acquire) != self.added.load(Relaxed);
        for _ in (0..MOST_TRIES).take_while(is_left) {
            self.send();
            std::thread::yield_now();
        }
    }

    /// For a new child process.
    pub fn discard(&self) {
        self.is_being_taken.store(false, Relaxed);
        self.take(|_, _| {});
    }
}

#[test]
fn each_span_is_taken_once_and_with_its_state_while_two_threads_take() {
    const SPANS: u64 = 20_000;
    let (batch, taken) = (Batch::new(), std::sync::Mutex::new(Vec::new()));
    let take = || {
        batch.take(|state, spans| {
            taken.lock().unwrap().extend(spans.iter().map(|span| (state, *span)));
        });
        std::thread::yield_now();
    };
    let numbered = |number: u64| (number as u32 / 100, [number, number + 1, number + 2]);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..SPANS / 10).for_each(|_| take()));
        for (state, span) in (0..SPANS).map(numbered) {
            while batch.add(state, span).is_none() {
                take();
            }
        }
    });
    take();
    assert!(taken.into_inner().unwrap() == Vec::from_iter((0..SPANS).map(numbered)));
}
