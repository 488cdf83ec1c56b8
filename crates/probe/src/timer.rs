//! Calls a handler on a thread at intervals of that thread's CPU time.
//!
//! Two timers run side by side. A perf clock ticks at the chosen rate in user code, and each tick
//! weighs one period. A POSIX CPU timer fires on the kernel's tick and weighs the system time
//! since its last; where perf is forbidden, it weighs all the time. Neither cuts a system call short.

use std::ffi::c_void;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use crate::clock::{CpuClock, Tid, now_ns, read_ns};
use crate::{Control, perf};

/// It leaves SIGPROF to the program, does not queue up while blocked, and is ignored by default:
/// one that is pending across `exec`, or after the program has reset its handlers, does no harm.
const SIGNAL: libc::c_int = libc::SIGURG;
/// The POSIX timer's interval, which the kernel rounds up to its tick.
const SHORTEST_INTERVAL_NS: u64 = 1_000_000;
/// How often a paused thread looks whether it should sample again.
const PAUSED_INTERVAL_NS: u64 = 20_000_000;
/// A handler that seems to need a longer one was descheduled.
const LONGEST_REST_NS: u64 = 5_000_000;
/// With a round period, the kernel's tick could keep landing in the delivery of our signal, and
/// count all of that time as system time. A program's own rhythms are round too.
const ODD_SECOND_NS: u64 = 986_300_000;
const MOST_THREADS: usize = 2048;

/// One interruption of a thread.
pub struct Tick<'a> {
    /// The CPU time that it stands for.
    pub weight_ns: u64,
    pub registers: &'a libc::ucontext_t,
    /// What was given to [`ThreadTimer::start`].
    pub context: usize,
}

/// Both run in a signal handler, on the thread's alternate stack if it has one.
#[derive(Clone, Copy)]
pub struct Handlers {
    pub control: fn() -> Control,
    pub tick: fn(&Tick<'_>),
}

struct Installed {
    handlers: Handlers,
    previous: libc::sigaction,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// Installs the signal handler for good. Only the first call counts.
pub fn install(handlers: Handlers) {
    // SAFETY: all zeros is a valid action, and `on_signal` has the signature that SA_SIGINFO needs.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        libc::sigaction(SIGNAL, std::ptr::null(), &mut previous);
        if INSTALLED.set(Installed { handlers, previous }).is_ok() {
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            // A handler of the program's must not run, or jump away, in the middle of ours.
            libc::sigfillset(&mut action.sa_mask);
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGSYS] {
                libc::sigdelset(&mut action.sa_mask, fault);
            }
            libc::sigaction(SIGNAL, &action, std::ptr::null_mut());
        }
    }
}

/// Whether the program has since replaced our handler, or blocked our signal on this thread.
pub fn is_obstructed() -> bool {
    // SAFETY: both calls only fill in what they are given.
    unsafe {
        let (mut action, mut blocked): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
        libc::sigaction(SIGNAL, std::ptr::null(), &mut action);
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        action.sa_sigaction != on_signal as *const () as usize
            || libc::sigismember(&blocked, SIGNAL) == 1
    }
}

/// Lets the calling thread receive ticks, if it was started with every signal blocked. False if
/// the program has singled our signal out, to wait for it itself.
pub fn unblock() -> bool {
    // SAFETY: all zeros is the empty set.
    unsafe {
        let (mut ours, mut blocked): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        let is_blocked = |signal| libc::sigismember(&blocked, signal) == 1;
        let singled_out = is_blocked(SIGNAL) && !is_blocked(libc::SIGWINCH);
        libc::sigaddset(&mut ours, SIGNAL);
        !singled_out && libc::pthread_sigmask(libc::SIG_UNBLOCK, &ours, std::ptr::null_mut()) == 0
    }
}

/// For a new child process, which has inherited none of the timers.
pub fn forget_all() {
    for slot in &SLOTS[..SLOTS_USED.load(Acquire)] {
        slot.release();
    }
}

/// A thread's timers. Whoever sets `busy` owns the other fields.
#[derive(Default)]
struct Slot {
    /// Zero while the slot is free.
    thread: AtomicI32,
    busy: AtomicBool,
    context: AtomicUsize,
    period_ns: AtomicU64,
    posix_timer: AtomicI32,
    wants_perf: AtomicBool,
    perf_mapping: AtomicUsize,
    sampling: AtomicBool,
    weighed_ns: AtomicU64,
    rest_until_ns: AtomicU64,
    /// The weight of the ticks that came during a rest.
    skipped_ns: AtomicU64,
}

// SAFETY: all zeros is a free slot.
static SLOTS: [Slot; MOST_THREADS] = unsafe { std::mem::zeroed() };
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);

impl Slot {
    fn tid(&self) -> Tid {
        Tid(self.thread.load(Relaxed))
    }

    fn release(&self) {
        self.perf_mapping.store(0, Relaxed);
        self.thread.store(0, Relaxed);
        self.busy.store(false, Release);
    }

    fn has_perf(&self) -> bool {
        self.perf_mapping.load(Relaxed) != 0
    }

    /// The CPU time that the POSIX timer answers for, since the last call.
    fn take_weight_ns(&self) -> u64 {
        let read = |clock| read_ns(self.tid().clock(clock)).unwrap_or(0);
        let all = read(CpuClock::Ticks);
        let now = if self.has_perf() { all.saturating_sub(read(CpuClock::UserTicks)) } else { all };
        now.saturating_sub(self.weighed_ns.fetch_max(now, Relaxed))
    }

    fn set_interval(&self, interval_ns: u64) {
        let (tv_sec, tv_nsec) = (interval_ns / 1_000_000_000, interval_ns % 1_000_000_000);
        let time = libc::timespec { tv_sec: tv_sec as _, tv_nsec: tv_nsec as _ };
        let setting = libc::itimerspec { it_interval: time, it_value: time };
        let timer = self.posix_timer.load(Relaxed);
        // SAFETY: `setting` is valid, and the old one is not asked for.
        unsafe { libc::syscall(libc::SYS_timer_settime, timer, 0, &setting, 0usize) };
    }

    fn obey(&self, control: Control) {
        let mapping = self.perf_mapping.swap(0, Relaxed);
        if mapping != 0 {
            // SAFETY: it came from `perf::start`, and the swap took it out of the slot.
            unsafe { perf::stop(mapping) };
        }
        let period_ns = self.period_ns.load(Relaxed);
        self.sampling.store(control == Control::On, Relaxed);
        if control == Control::On && self.wants_perf.load(Relaxed) {
            self.perf_mapping
                .store(perf::start(self.tid(), period_ns, SIGNAL).unwrap_or(0), Relaxed);
        }
        self.weighed_ns.store(0, Relaxed);
        self.skipped_ns.store(0, Relaxed);
        self.take_weight_ns();
        self.set_interval(match control {
            Control::On => period_ns.max(SHORTEST_INTERVAL_NS),
            Control::Paused => PAUSED_INTERVAL_NS,
            Control::Off => 0,
        });
    }

    fn on_tick(&self, handlers: Handlers, from_posix_timer: bool, registers: &libc::ucontext_t) {
        let control = (handlers.control)();
        if control == Control::Off || (control == Control::On) != self.sampling.load(Relaxed) {
            return self.obey(control);
        }
        let weight_ns =
            if from_posix_timer { self.take_weight_ns() } else { self.period_ns.load(Relaxed) };
        if control != Control::On || weight_ns == 0 {
            return;
        }
        // The handler's own time advances the clock. If one that is slower than the period did not
        // rest, the next tick would always be waiting, and the program would stand still.
        let start_ns = now_ns();
        self.skipped_ns.fetch_add(weight_ns, Relaxed);
        if start_ns >= self.rest_until_ns.load(Relaxed) {
            let (weight_ns, context) =
                (self.skipped_ns.swap(0, Relaxed), self.context.load(Relaxed));
            (handlers.tick)(&Tick { weight_ns, registers, context });
            let end_ns = now_ns();
            let took_ns = end_ns - start_ns;
            let is_slow = 2 * took_ns > self.period_ns.load(Relaxed);
            let rest_ns = if is_slow { (2 * took_ns).min(LONGEST_REST_NS) } else { 0 };
            self.rest_until_ns.store(end_ns + rest_ns, Relaxed);
        }
    }
}

extern "C" fn on_signal(signal: libc::c_int, info: *mut libc::siginfo_t, registers: *mut c_void) {
    const POLL_IN: libc::c_int = 1;
    let Some(installed) = INSTALLED.get() else { return };
    // SAFETY: the kernel passes valid pointers, and errno is this thread's.
    let (code, context, errno) =
        unsafe { ((*info).si_code, &*registers.cast(), *libc::__errno_location()) };
    let thread = Tid::current();
    let slot = SLOTS[..SLOTS_USED.load(Acquire)].iter().find(|slot| slot.tid() == thread);
    match slot.filter(|_| code == libc::SI_TIMER || code == POLL_IN) {
        Some(slot) if !slot.busy.swap(true, Acquire) => {
            let tick = || slot.on_tick(installed.handlers, code == libc::SI_TIMER, context);
            if slot.tid() == thread && std::panic::catch_unwind(tick).is_err() {
                slot.obey(Control::Off);
            }
            slot.busy.store(false, Release);
        }
        Some(_) => {}
        None => forward(&installed.previous, signal, info, registers),
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

/// Gives a signal that is not ours to the handler that was there before.
fn forward(to: &libc::sigaction, signal: i32, info: *mut libc::siginfo_t, registers: *mut c_void) {
    type Handler = extern "C" fn(libc::c_int, *mut libc::siginfo_t, *mut c_void);
    if to.sa_sigaction > libc::SIG_IGN {
        // SAFETY: it was installed as a handler. One without SA_SIGINFO ignores the other arguments.
        let handler = unsafe { std::mem::transmute::<usize, Handler>(to.sa_sigaction) };
        handler(signal, info, registers);
    }
}

/// Samples one thread until it is dropped, which waits for a running handler to return.
pub struct ThreadTimer {
    slot: &'static Slot,
    pid: u32,
}

impl ThreadTimer {
    /// Needs [`install`] first. `VMSCOPE_TIMER=tick` in the environment forces the fallback.
    pub fn start(thread: Tid, rate_hz: u32, context: usize) -> io::Result<Self> {
        let installed = INSTALLED.get().ok_or(io::ErrorKind::NotConnected)?;
        let claim = |slot: &Slot| {
            slot.tid().0 == 0
                && !slot.busy.swap(true, Acquire)
                && (slot.thread.compare_exchange(0, thread.0, Relaxed, Relaxed).is_ok()
                    || !slot.busy.swap(false, Release))
        };
        let index = SLOTS.iter().position(claim).ok_or(io::ErrorKind::OutOfMemory)?;
        SLOTS_USED.fetch_max(index + 1, Release);
        let slot = &SLOTS[index];
        let created = create_posix_timer(thread).map(|timer| {
            let forced_tick = std::env::var_os("VMSCOPE_TIMER").is_some_and(|name| name == "tick");
            slot.posix_timer.store(timer, Relaxed);
            slot.context.store(context, Relaxed);
            slot.period_ns.store(ODD_SECOND_NS / u64::from(rate_hz.clamp(1, 100_000)), Relaxed);
            slot.wants_perf.store(!forced_tick, Relaxed);
            slot.obey(Control::On);
            slot.wants_perf.store(slot.has_perf(), Relaxed);
            match (installed.handlers.control)() {
                Control::On => {}
                control => slot.obey(control),
            }
            Self { slot, pid: std::process::id() }
        });
        if created.is_err() {
            slot.thread.store(0, Relaxed);
        }
        slot.busy.store(false, Release);
        created
    }

    /// True where perf is forbidden, and the kernel's tick limits the rate to 100 to 1000 Hz.
    pub fn is_fallback(&self) -> bool {
        !self.slot.wants_perf.load(Relaxed)
    }
}

fn create_posix_timer(thread: Tid) -> io::Result<i32> {
    let mut timer = 0i32;
    // SAFETY: all zeros is a valid event, and `timer` is a valid place for the kernel's id.
    let status = unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
        event.sigev_notify_thread_id = thread.0;
        libc::syscall(libc::SYS_timer_create, thread.clock(CpuClock::Ticks), &event, &mut timer)
    };
    if status == 0 { Ok(timer) } else { Err(io::Error::last_os_error()) }
}

impl Drop for ThreadTimer {
    fn drop(&mut self) {
        let slot = self.slot;
        // A fork inherits neither timer, and there the same ids may by now be someone else's.
        if self.pid == std::process::id() {
            while slot.busy.swap(true, Acquire) {
                std::thread::yield_now();
            }
            slot.obey(Control::Off);
            // SAFETY: the timer is ours.
            unsafe { libc::syscall(libc::SYS_timer_delete, slot.posix_timer.load(Relaxed)) };
            slot.release();
        }
    }
}
