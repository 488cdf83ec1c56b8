//! The timers' signal: which one it is, and how it is shared with whoever else uses it.
//!
//! It is one of the two that the C library keeps for itself. A program cannot block, wait for or
//! handle those through the library, so it never meets a tick. The library's own handlers ignore
//! what it has not sent, and get from us what it has.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

/// The C library installs a handler for it at the first `pthread_cancel`. musl's other two will
/// not do: it resets 32 for a timer's thread, and 34 at each `setuid`.
const CANCEL: c_int = if cfg!(target_env = "musl") { 33 } else { 32 };
/// glibc installs a handler for it at the first `pthread_create`, and never again.
const SET_ID: c_int = 33;
const SA_RESTORER: u64 = 0x0400_0000;
const MASK_BYTES: usize = 8;

/// Returns false for a signal that is not a tick.
type OnSignal = unsafe fn(&libc::siginfo_t, *mut libc::ucontext_t) -> bool;

static ON_SIGNAL: OnceLock<OnSignal> = OnceLock::new();
static NUMBER: AtomicI32 = AtomicI32::new(0);
static DISPLACED_HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static DISPLACED_MASK: AtomicU64 = AtomicU64::new(0);

/// The kernel's `struct sigaction`. The C library's wrapper refuses its reserved signals.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

fn action(signal: c_int) -> Action {
    let mut action = Action::default();
    // SAFETY: it only fills in `action`.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0usize, &mut action, MASK_BYTES) };
    action
}

/// Changes the calling thread's mask, and gives the old one.
fn change_mask(how: c_int, mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both masks have the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &mask, &mut old, MASK_BYTES) };
    old
}

pub fn number() -> c_int {
    NUMBER.load(Relaxed)
}

pub fn install(on_signal: OnSignal) {
    ON_SIGNAL.get_or_init(|| on_signal);
    let number = if std::env::var_os("VMSCOPE_SIGNAL").is_some_and(|name| name == "SIGURG") {
        libc::SIGURG
    } else if action(SET_ID).handler > libc::SIG_IGN {
        SET_ID
    } else {
        CANCEL
    };
    NUMBER.store(number, Relaxed);
    take_over();
}

/// Takes the signal back from the C library's first `pthread_cancel`.
pub fn reclaim() {
    if number() == CANCEL && DISPLACED_HANDLER.load(Relaxed) <= libc::SIG_IGN && !is_installed() {
        take_over();
    }
}

fn is_installed() -> bool {
    action(number()).handler == entry as *const () as usize
}

fn take_over() {
    let displaced = action(number());
    if displaced.handler == entry as *const () as usize {
        return;
    }
    DISPLACED_MASK.store(displaced.mask, Relaxed);
    DISPLACED_HANDLER.store(displaced.handler, Release);
    let ours = Action {
        handler: entry as *const () as usize,
        flags: (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64 | SA_RESTORER,
        restorer: crate::arch::signal_restorer(),
        // A handler of the program's must not run, or jump away, in the middle of ours.
        mask: !(bit(libc::SIGSEGV) | bit(libc::SIGBUS) | bit(libc::SIGSYS)),
    };
    // SAFETY: `entry` is a handler for SA_SIGINFO, and the restorer returns from one.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, number(), &ours, 0usize, MASK_BYTES) };
}

/// Whether the program has since replaced our handler, or blocked our signal on this thread.
pub fn is_obstructed() -> bool {
    number() != 0 && (!is_installed() || change_mask(libc::SIG_BLOCK, 0) & bit(number()) != 0)
}

/// Lets the calling thread receive ticks, if it was started with every signal blocked. False if
/// the program has singled our signal out, to wait for it itself.
pub fn unblock() -> bool {
    let blocked = change_mask(libc::SIG_BLOCK, 0);
    let singled_out = blocked & bit(number()) != 0 && blocked & bit(libc::SIGWINCH) == 0;
    if !singled_out {
        change_mask(libc::SIG_UNBLOCK, bit(number()));
    }
    !singled_out
}

/// In the handler: whether another of our signals waits for it to return.
pub fn is_pending() -> bool {
    let mut pending = 0u64;
    // SAFETY: the mask has the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigpending, &mut pending, MASK_BYTES) };
    pending & bit(number()) != 0
}

// glibc's handler ends a thread by unwinding its stack, so it is jumped to, and not called.
crate::jump_to_result!(entry, dispatch);

/// Gives the handler that must run next, or zero.
extern "C" fn dispatch(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) -> usize {
    // SAFETY: the kernel passes valid pointers, and errno is this thread's. Of the C library's
    // larger mask, only the kernel's part is read.
    unsafe {
        let (errno, context) = (*libc::__errno_location(), context.cast::<libc::ucontext_t>());
        let is_ours = ON_SIGNAL.get().is_some_and(|on_signal| on_signal(&*info, context));
        let next = DISPLACED_HANDLER.load(Acquire);
        let passes_on = !is_ours && next > libc::SIG_IGN;
        if passes_on {
            let interrupted = (&raw const (*context).uc_sigmask).cast::<u64>().read();
            let mask = interrupted | DISPLACED_MASK.load(Relaxed) | bit(signal);
            change_mask(libc::SIG_SETMASK, mask);
        }
        *libc::__errno_location() = errno;
        if passes_on { next } else { 0 }
    }
}
