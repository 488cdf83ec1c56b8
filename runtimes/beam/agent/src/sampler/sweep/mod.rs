//! Samples where processes wait, on a thread of its own.
//!
//! Time is cut into rounds. Some processes that have run lately are watched, and looked at on each
//! tick. All others are passed once in a round, at a random moment, and stand for all of it. Who is
//! watched is settled before the round starts, so neither part is biased. Both take a fixed share
//! of a core: with more processes, rounds and ticks get longer.

mod ledger;
mod probe;
mod round;
mod scan;

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustc_hash::FxHashSet;
use vmscope_journal::Control;
use vmscope_target::clock::Tid;

use self::round::Rounds;
use super::observe::Vm;
use super::processes::Processes;
use super::sink::Sink;
use super::terms::Term;
use super::threads;

/// Dropping it writes what has been seen.
pub struct Sweep {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    is_stopped: AtomicBool,
    crowded: Mutex<FxHashSet<Term>>,
}

impl Sweep {
    pub fn start(
        vm: &'static Vm,
        processes: &'static Processes,
        sink: Arc<Sink>,
        schedulers: Vec<Tid>,
    ) -> io::Result<Self> {
        let (shared, (named, has_name)) = (Arc::<Shared>::default(), mpsc::channel::<()>());
        let own = shared.clone();
        let thread = thread::Builder::new().name(threads::OURS.into()).spawn(move || {
            drop(named);
            sweep(Rounds::new(vm, processes, &sink, schedulers), &sink, &own);
        })?;
        // By its name it is kept out of the samples.
        let _ = has_name.recv();
        Ok(Self { shared, thread: Some(thread) })
    }

    /// The processes whose mailbox may have been long since the last call.
    pub fn take_crowded(&self) -> Vec<Term> {
        self.shared.crowded.lock().unwrap_or_else(PoisonError::into_inner).drain().collect()
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _panic = thread.join();
        }
    }
}

fn sweep(mut rounds: Rounds<'_>, sink: &Sink, shared: &Shared) {
    const MOST_CROWDED: usize = 256;
    let mut is_on = false;
    while !shared.is_stopped.load(Relaxed) {
        let was_on = std::mem::replace(&mut is_on, sink.journal.control() == Control::On);
        match (was_on, is_on) {
            (false, true) => rounds.begin(),
            (true, true) => rounds.tick(),
            (true, false) => rounds.finish(),
            (false, false) => {}
        }
        let mut crowded = shared.crowded.lock().unwrap_or_else(PoisonError::into_inner);
        let room = MOST_CROWDED.saturating_sub(crowded.len());
        crowded.extend(rounds.take_crowded().take(room));
        drop(crowded);
        thread::park_timeout(Duration::from_nanos(rounds.rest_ns()));
    }
    if is_on {
        rounds.finish();
    }
}
