//! One traced profile: which processes it follows, and what they have left to be drained.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

use rustler::LocalPid;

use super::capture::Capture;
use super::durations::Durations;
use super::encoder::Encoder;
use super::filter::Filter;
use super::increment::Increment;
use super::lock;
use super::terms::Mfa;
use crate::sampler::Subjects;
use crate::wire::{Batch, note};

static RUNS: Mutex<Vec<Arc<Run>>> = Mutex::new(Vec::new());
/// These spare the usual event a look at [`RUNS`].
static STREAMING_RUNS: AtomicUsize = AtomicUsize::new(0);
static LOCAL_CAPTURES: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Run {
    /// Names a capture in the state of its meta tracer. Never zero.
    pub(super) id: u64,
    /// It follows every new process, whoever spawns it.
    pub(super) everyone: bool,
    pub(super) filter: Option<Filter>,
    /// It keeps rows in time order, and is read as rows rather than drained.
    pub(super) timeline: bool,
    pub(super) stream: Option<Stream>,
    pub(super) capture: Option<Capture>,
    /// Its last drain is at `halt`, when Erlang code can no longer say where a module came from.
    pub(super) watches_loading: bool,
    pub(super) progress: Progress,
}

/// Where every event goes, as a trace message.
#[derive(Clone, Copy)]
pub struct Stream {
    pub to: LocalPid,
    pub with_gc: bool,
}

#[derive(Default)]
pub(super) struct Progress {
    pub is_paused: AtomicBool,
    pub is_stopped: AtomicBool,
    threads: AtomicU32,
    pub closed: Mutex<Vec<Increment>>,
    pub encoder: Mutex<Encoder>,
    pub notes: Mutex<Batch>,
    pub subjects: Mutex<Subjects>,
    /// Held while a call's increments are kept, so that a drain has both or neither.
    pub durations: Mutex<Durations>,
}

pub fn find(which: impl Fn(&Run) -> bool) -> Vec<Arc<Run>> {
    lock(&RUNS).iter().filter(|run| which(run)).cloned().collect()
}

#[inline]
pub fn any_streams() -> bool {
    STREAMING_RUNS.load(Relaxed) > 0
}

#[inline]
pub fn any_captures_locally() -> bool {
    LOCAL_CAPTURES.load(Relaxed) > 0
}

pub fn change_runs(change: impl FnOnce(&mut Vec<Arc<Run>>)) {
    let mut runs = lock(&RUNS);
    change(&mut runs);
    STREAMING_RUNS.store(runs.iter().filter(|run| run.stream.is_some()).count(), Relaxed);
    let captures = runs.iter().filter_map(|run| run.capture.as_ref());
    LOCAL_CAPTURES.store(captures.filter(|capture| capture.is_local).count(), Relaxed);
}

impl Run {
    pub(super) fn start(self) -> Arc<Self> {
        let run = Arc::new(self);
        change_runs(|runs| runs.push(run.clone()));
        run
    }

    pub(super) fn next_thread(&self) -> u32 {
        self.progress.threads.fetch_add(1, Relaxed)
    }

    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.progress.is_paused.load(Relaxed)
    }

    pub(super) fn captures(&self, function: Mfa) -> bool {
        self.capture.as_ref().is_some_and(|capture| capture.function == function)
    }

    pub(super) fn keep(&self, increments: impl IntoIterator<Item = Increment>) {
        lock(&self.progress.closed).extend(increments);
    }

    pub(super) fn take_call(&self, call: u32) -> Vec<Increment> {
        let mut closed = lock(&self.progress.closed);
        closed.extract_if(.., |increment| increment.identity.call == call).collect()
    }

    pub(super) fn warn(&self, code: String, message: String) {
        lock(&self.progress.encoder).warn(code, message);
    }

    pub(super) fn describe(&self, module: &str, source: &str) {
        lock(&self.progress.notes)
            .push(note::KIND, &note::payload(&["module", module, source, ""]));
    }
}
