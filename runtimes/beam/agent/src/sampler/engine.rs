//! The schedulers' timers and the signal handler. A VM has one set, which serves every sampler.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use vmscope_agent::timer::{self, Handlers, Overseer, Tick};
use vmscope_journal::Control;

use super::layout::Caller;
use super::observe::Vm;
use super::sink::Sink;
use super::state::ThreadState;
use super::threads::{Thread, schedulers};
use super::watcher::Watcher;
use super::{Rejected, switch};

/// What the kernel and the timer need on a signal stack, before the handler leaves it.
const SIGNAL_STACK_BYTES: usize = 8 << 10;

static VM: OnceLock<Vm> = OnceLock::new();
static ENGINE: Mutex<Engine> = Mutex::new(Engine {
    sinks: Vec::new(),
    threads: Vec::new(),
    overseer: None,
    watcher: None,
    schedulers: 0,
});
/// The engine's sinks, for the handlers. They change only while there is no timer.
static SINKS: AtomicPtr<Vec<Arc<Sink>>> = AtomicPtr::new(std::ptr::null_mut());

struct Engine {
    sinks: Vec<Arc<Sink>>,
    threads: Vec<Thread>,
    overseer: Option<Overseer>,
    /// While a sink takes native frames.
    watcher: Option<Watcher>,
    /// How many threads the VM has for its schedulers of all kinds.
    schedulers: usize,
}

pub fn check(caller: &Caller) -> Result<&'static Vm, Rejected> {
    let mut engine = lock();
    engine.schedulers = caller.schedulers;
    if let Some(vm) = VM.get() {
        return Ok(vm);
    }
    let vm = Vm::check(caller)?;
    if switch::RUNS_ON_ERLANG_STACK {
        check_signal_stack()?;
    }
    timer::install(Handlers { control, tick, after_end: |_| false });
    Ok(VM.get_or_init(|| vm))
}

pub fn checked() -> Option<&'static Vm> {
    VM.get()
}

/// After [`check`]. True if the timers are the fallback, whose rate the kernel's tick limits.
pub fn subscribe(sink: &Arc<Sink>) -> Result<bool, Rejected> {
    let mut engine = lock();
    timer::reclaim();
    if timer::is_obstructed() {
        return Err(Rejected::SignalTaken);
    }
    engine.restart(|sinks| sinks.push(sink.clone())).inspect_err(|_| engine.remove(sink))?;
    Ok(engine.threads.iter().any(|thread| thread.timer.is_fallback()))
}

/// Whether this address is in the executable, or in a library that came with it.
pub fn stays_loaded(address: usize) -> bool {
    VM.get().is_some_and(|vm| vm.unwinder.knows(address))
}

/// Passes its turn while timers are being started or stopped.
pub fn oversee() {
    if let Ok(Engine { threads, overseer: Some(overseer), .. }) = ENGINE.try_lock().as_deref_mut() {
        overseer.look(threads.iter().map(|thread| &thread.timer));
    }
}

pub fn unsubscribe(sink: &Arc<Sink>) {
    lock().remove(sink);
}

fn lock() -> MutexGuard<'static, Engine> {
    ENGINE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    fn remove(&mut self, sink: &Arc<Sink>) {
        if let Some(position) = self.sinks.iter().position(|known| Arc::ptr_eq(known, sink)) {
            // These timers ran a moment ago, and there is nobody to tell if they no longer do.
            let _ = self.restart(|sinks| drop(sinks.remove(position)));
        }
    }

    fn restart(&mut self, change: impl FnOnce(&mut Vec<Arc<Sink>>)) -> Result<(), Rejected> {
        self.threads.clear();
        (self.overseer, self.watcher) = (None, None);
        change(&mut self.sinks);
        SINKS.store(&raw mut self.sinks, Release);
        let Some(rate_hz) = self.sinks.iter().map(|sink| sink.rate_hz).max() else { return Ok(()) };
        timer::allow_slowing_to(self.sinks.iter().map(|sink| sink.least_rate_hz).fold(1, u32::max));
        let schedulers = schedulers(self.schedulers)?;
        if self.sinks.iter().any(|sink| sink.is_native) {
            let known = schedulers.iter().map(|&(thread, _)| thread).collect();
            self.watcher = Some(Watcher::start(known, rate_hz).map_err(Rejected::Timer)?);
        }
        let overseer = self.overseer.insert(Overseer::start());
        for (thread, dirty) in schedulers {
            let state = ThreadState::scheduler(dirty, self.watcher.as_ref().map(Watcher::native));
            let timed =
                Thread::start(state, |context| overseer.start_timer(thread, rate_hz, context));
            self.threads.push(timed.map_err(Rejected::Timer)?);
        }
        Ok(())
    }
}

/// Without one, the kernel would put a signal's frame on the small stack of an Erlang process.
fn check_signal_stack() -> Result<(), Rejected> {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: it only fills in `stack`.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
    match stack.ss_flags & libc::SS_DISABLE == 0 && stack.ss_size >= SIGNAL_STACK_BYTES {
        true => Ok(()),
        false => Err(Rejected::Layout("its schedulers' signal stacks")),
    }
}

fn sinks() -> &'static [Arc<Sink>] {
    // SAFETY: only a timer calls this, or its start, and the list stays as it is while one exists.
    unsafe { SINKS.load(Acquire).as_ref() }.map_or(&[], Vec::as_slice)
}

fn control() -> Control {
    let keenest = sinks().iter().map(|sink| sink.journal.control()).min_by_key(|&it| it as u8);
    keenest.unwrap_or(Control::Off)
}

fn tick(tick: &Tick<'_>) {
    let _lost = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: the context is this thread's state, which outlives the timer.
        let state = unsafe { &mut *(tick.context as *mut ThreadState) };
        state.sample(VM.get()?, tick, sinks())
    }));
}
