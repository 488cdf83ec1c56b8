//! The thread that native frames need: it gives timers to the threads that are not schedulers, as
//! they come, and copies unwind tables.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_agent::timer::ThreadTimer;
use vmscope_target::clock::Tid;

use super::copies::Copies;
use super::state::{Native, ThreadState};
use super::threads::{self, Thread};

/// A thread's time before it is seen is lost.
const PERIOD: Duration = Duration::from_millis(20);
/// How often it looks whether the threads still take their ticks.
const ROUNDS_PER_CHECK: u64 = 50;

/// Dropping it waits until its timers have gone.
pub struct Watcher {
    native: Native,
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    pub fn start(schedulers: Vec<Tid>, rate_hz: u32) -> io::Result<Self> {
        let (copies, is_stopped) = (Arc::<Copies>::default(), Arc::<AtomicBool>::default());
        let shared = (copies.clone(), is_stopped.clone());
        let thread = thread::Builder::new().name(threads::OURS.into()).spawn(move || {
            let native = Native { copies: shared.0, watcher: thread::current() };
            watch(&native, &schedulers, rate_hz, &shared.1);
        })?;
        let native = Native { copies, watcher: thread.thread().clone() };
        Ok(Self { native, is_stopped, thread: Some(thread) })
    }

    pub fn native(&self) -> Native {
        self.native.clone()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.is_stopped.store(true, Relaxed);
        self.native.watcher.unpark();
        let _panic = self.thread.take().map(JoinHandle::join);
    }
}

fn watch(native: &Native, schedulers: &[Tid], rate_hz: u32, is_stopped: &AtomicBool) {
    let is_other = |thread: &Tid| !schedulers.contains(thread);
    let start = |thread: Tid| {
        let name = threads::name(thread).filter(|name| name != threads::OURS)?;
        let name = format!("thread {} ({name})", thread.0);
        let state = ThreadState::other(thread, name, native.clone());
        Thread::start(state, |context| ThreadTimer::start(thread, rate_hz, context)).ok()
    };
    // A thread that cannot have a timer is not tried again, and this one gets none.
    let mut timed = FxHashMap::from_iter([(Tid::current().0, None)]);
    let (mut due, mut rounds) = (Instant::now(), 0u64);
    while !is_stopped.load(Relaxed) {
        native.copies.catch_up();
        if Instant::now() >= due {
            rounds += 1;
            let is_checked = rounds.is_multiple_of(ROUNDS_PER_CHECK);
            let is_unchanged = threads::count() == Some(schedulers.len() + timed.len())
                && timed.keys().all(|&id| Tid(id).cpu_ns().is_some());
            if (is_checked || !is_unchanged)
                && let Ok(living) = threads::all()
            {
                let living: FxHashSet<_> = living.filter(is_other).map(|thread| thread.0).collect();
                timed.retain(|&id, _| {
                    living.contains(&id) && (!is_checked || threads::takes_ticks(Tid(id)))
                });
                for id in living {
                    if !timed.contains_key(&id) && threads::takes_ticks(Tid(id)) {
                        timed.insert(id, start(Tid(id)));
                    }
                }
            }
            due = Instant::now() + PERIOD;
        }
        thread::park_timeout(due.saturating_duration_since(Instant::now()));
    }
}
