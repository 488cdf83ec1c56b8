//! Calls a handler on a thread at intervals of that thread's CPU time.
//!
//! Two timers run side by side. A perf clock ticks at the chosen rate in user code, and each tick
//! weighs one period. A POSIX CPU timer fires on the kernel's tick and weighs the system time
//! since its last; where perf is forbidden or costs too much, it weighs all the time. Neither cuts
//! a system call short.

mod habits;
mod overseer;
mod pace;
mod perf;
mod posix;
mod signal;
mod signal_stack;
mod split;
mod ticker;

use std::cell::UnsafeCell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicUsize};

use vmscope_journal::Control;
use vmscope_target::arch::Registers;
use vmscope_target::clock::Tid;

pub use self::overseer::Overseer;
pub use self::pace::{allow_slowing_to, slowed_hz};
pub use self::posix::system_time_warning;
pub use self::signal::{is_obstructed, reclaim, unblock};
use self::signal_stack::SignalStack;
pub use self::ticker::{Handlers, Tick};
use self::ticker::{Source, Ticker};
use crate::stack::Spare;

const MOST_THREADS: usize = 2048;

static HANDLERS: OnceLock<Handlers> = OnceLock::new();

/// Zero before the first timer, and then one more than whether the latest is the fallback.
static LATEST: AtomicU8 = AtomicU8::new(0);

pub(crate) fn latest_is_fallback() -> Option<bool> {
    LATEST.load(Relaxed).checked_sub(1).map(|is_fallback| is_fallback != 0)
}

/// Installs the signal handler for good. Only the first call's handlers count.
pub fn install(handlers: Handlers) {
    HANDLERS.get_or_init(|| {
        signal::install(on_signal);
        handlers
    });
    reclaim();
}

/// For a new child process, which has inherited none of the timers.
pub fn forget_all() {
    pace::start_over();
    for slot in &SLOTS[..SLOTS_USED.load(Acquire)] {
        slot.release();
    }
}

struct Timers {
    ticker: Ticker,
    handler_stack: Spare,
    signal_stack: SignalStack,
}

/// Where a thread's signal handler finds its timers.
struct Slot {
    /// Zero while the slot is free.
    thread: AtomicI32,
    /// Whoever sets it may use `timers`.
    busy: AtomicBool,
    timers: UnsafeCell<*mut Timers>,
}

// SAFETY: `busy` guards what is not atomic.
unsafe impl Sync for Slot {}

// SAFETY: all zeros is a free slot.
static SLOTS: [Slot; MOST_THREADS] = unsafe { std::mem::zeroed() };
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);

impl Slot {
    fn tid(&self) -> Tid {
        Tid(self.thread.load(Relaxed))
    }

    /// On success the slot is the thread's, and busy.
    fn claim(&self, thread: Tid) -> bool {
        if self.tid().0 != 0 || self.busy.swap(true, Acquire) {
            return false;
        }
        let is_free = self.thread.compare_exchange(0, thread.0, Relaxed, Relaxed).is_ok();
        self.busy.store(is_free, Release);
        is_free
    }

    fn release(&self) {
        self.thread.store(0, Relaxed);
        self.busy.store(false, Release);
    }
}

/// False for a signal that is not one of our ticks.
///
/// # Safety
/// `context` is the one that the kernel has passed to the running signal handler.
unsafe fn on_signal(info: &libc::siginfo_t, context: *mut libc::ucontext_t) -> bool {
    let source = match info.si_code {
        libc::SI_TIMER => Source::Posix,
        vmscope_target::perf::POLL_IN => Source::Perf,
        _ => return false,
    };
    let thread = Tid::current();
    let slot = SLOTS[..SLOTS_USED.load(Acquire)].iter().find(|slot| slot.tid() == thread);
    let Some((slot, handlers)) = slot.zip(HANDLERS.get()) else { return false };
    if slot.busy.swap(true, Acquire) {
        return true;
    }
    if slot.tid() == thread {
        // SAFETY: we hold `busy`, and a slot has timers as long as it has a thread. The kernel's
        // context is shorter than the C library's, but has these two fields.
        let (Timers { ticker, handler_stack, signal_stack }, registers, alternate) = unsafe {
            (&mut **slot.timers.get(), &(*context).uc_mcontext, &mut (*context).uc_stack)
        };
        handler_stack.run(&mut || {
            let registers = &Registers::interrupted(registers);
            let pointer = registers.sp();
            // The return from a signal puts back the signal stack that the context names.
            *alternate = signal_stack.lend_if_needed(*alternate, pointer).unwrap_or(*alternate);
            let tick = || ticker.on_tick(handlers, source, registers);
            if catch_unwind(AssertUnwindSafe(tick)).is_err() {
                ticker.obey(Control::Off);
            }
        });
    }
    slot.busy.store(false, Release);
    true
}

/// Samples one thread until it is dropped, which waits for a running handler to return.
pub struct ThreadTimer {
    slot: &'static Slot,
    timers: *mut Timers,
    pid: u32,
    is_fallback: bool,
}

// SAFETY: its timers are used only under its slot's `busy`.
unsafe impl Send for ThreadTimer {}

impl ThreadTimer {
    /// Needs [`install`] first.
    pub fn start(thread: Tid, rate_hz: u32, context: usize) -> io::Result<Self> {
        Self::with(thread, Ticker::new(thread, rate_hz, context)?, Ticker::begin)
            .inspect(|timer| LATEST.store(1 + u8::from(timer.is_fallback), Relaxed))
    }

    /// For the thread of a new child process, which may be about to run another program. It has
    /// no perf clock and no tick until it has used a few milliseconds, which the first tick weighs.
    pub fn start_dozing(rate_hz: u32, context: usize) -> io::Result<Self> {
        let thread = Tid::current();
        Self::with(thread, Ticker::new(thread, rate_hz, context)?, |ticker, _| ticker.doze())
    }

    fn with(thread: Tid, ticker: Ticker, begin: fn(&mut Ticker, Control)) -> io::Result<Self> {
        let handlers = HANDLERS.get().ok_or(io::ErrorKind::NotConnected)?;
        let index = SLOTS.iter().position(|slot| slot.claim(thread));
        let index = index.ok_or(io::ErrorKind::OutOfMemory)?;
        let signal_stack = match thread == Tid::current() {
            true => SignalStack::for_this_thread(),
            false => SignalStack::for_another_thread(),
        };
        let mut timers = Box::new(Timers { ticker, handler_stack: Spare::default(), signal_stack });
        SLOTS_USED.fetch_max(index + 1, Release);
        begin(&mut timers.ticker, (handlers.control)());
        let (slot, is_fallback) = (&SLOTS[index], timers.ticker.is_fallback());
        let timers = Box::into_raw(timers);
        // SAFETY: the claim has set `busy`.
        unsafe { *slot.timers.get() = timers };
        slot.busy.store(false, Release);
        Ok(Self { slot, timers, pid: std::process::id(), is_fallback })
    }

    fn oversee(&self, is_process_busy: bool) {
        if self.pid == std::process::id() && !self.slot.busy.swap(true, Acquire) {
            // SAFETY: we hold `busy`, and the timers last as long as `self`.
            unsafe { (*self.timers).ticker.oversee(is_process_busy) };
            self.slot.busy.store(false, Release);
        }
    }

    /// True where perf is forbidden, and the kernel's tick limits the rate to 100 to 1000 Hz.
    pub fn is_fallback(&self) -> bool {
        self.is_fallback
    }
}

impl Drop for ThreadTimer {
    fn drop(&mut self) {
        let is_inherited = self.pid != std::process::id();
        while !is_inherited && self.slot.busy.swap(true, Acquire) {
            std::thread::yield_now();
        }
        // SAFETY: it came from a box, and no handler can use it now.
        let Timers { ticker, .. } = *unsafe { Box::from_raw(self.timers) };
        if is_inherited {
            // A fork inherits neither timer, and there the same ids may by now be someone else's.
            return std::mem::forget(ticker);
        }
        drop(ticker);
        self.slot.release();
    }
}
