//! A `perf_event_open` clock that signals a thread after each period of its CPU time.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::clock::Tid;

/// The first version of `perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    rest: [u64; 2],
}

const TYPE_SOFTWARE: u32 = 1;
const TASK_CLOCK: u64 = 1;
/// Needed without privileges. It also means that no system call is ever interrupted.
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const FLAG_CLOSE_ON_EXEC: libc::c_ulong = 8;
const F_SETSIG: libc::c_int = 10;
const F_SETOWN_EX: libc::c_int = 15;
const F_OWNER_TID: libc::c_int = 0;

fn open(thread: Tid, period_ns: u64) -> Option<OwnedFd> {
    let attributes = Attributes {
        kind: TYPE_SOFTWARE,
        size: size_of::<Attributes>() as u32,
        config: TASK_CLOCK,
        sample_period: period_ns,
        flags: EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR,
        ..Attributes::default()
    };
    // SAFETY: `attributes` is as long as it says, and the new descriptor has no other owner.
    unsafe {
        let call = libc::SYS_perf_event_open;
        let event = libc::syscall(call, &attributes, thread.0, -1, -1, FLAG_CLOSE_ON_EXEC);
        (event >= 0).then(|| OwnedFd::from_raw_fd(event as i32))
    }
}

fn page_bytes() -> usize {
    // SAFETY: reads a constant of the process.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Returns the address of a mapping that keeps the clock running, so that the program sees no
/// descriptor of ours. Forks do not inherit it. Safe in a signal handler.
pub fn start(thread: Tid, period_ns: u64, signal: libc::c_int) -> Option<usize> {
    let event = is_safe_to_try().then(|| open(thread, period_ns))??;
    let (event, owner) = (event.as_raw_fd(), [F_OWNER_TID, thread.0]);
    // SAFETY: the descriptor is open, `owner` is an `f_owner_ex`, and the mapping is new.
    unsafe {
        let signalling = libc::fcntl(event, F_SETSIG, signal) == 0
            && libc::fcntl(event, F_SETOWN_EX, &owner) == 0
            && libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC) == 0;
        let anywhere = std::ptr::null_mut();
        let page = signalling.then(|| {
            libc::mmap(anywhere, page_bytes(), libc::PROT_READ, libc::MAP_SHARED, event, 0)
        })?;
        (page != libc::MAP_FAILED).then_some(page as usize)
    }
}

/// # Safety
/// `mapping` came from [`start`] in this process, and has not been stopped.
pub unsafe fn stop(mapping: usize) {
    // SAFETY: by this function's contract.
    unsafe { libc::munmap(mapping as *mut libc::c_void, page_bytes()) };
}

/// Whether we may ask at all. A seccomp filter can answer by killing, as systemd's do,
/// so under a filter a child process asks first.
fn is_safe_to_try() -> bool {
    // SAFETY: only asks for the mode, which the program may have changed since the last time.
    let filtered = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } > 0;
    static REFUSED: AtomicBool = AtomicBool::new(false);
    if filtered && !REFUSED.load(Relaxed) && !child_survives() {
        REFUSED.store(true, Relaxed);
    }
    !REFUSED.load(Relaxed)
}

fn child_survives() -> bool {
    // SAFETY: the child is a copy that makes only system calls. A bare clone runs no fork
    // handlers and sends no SIGCHLD, so the program does not notice it.
    unsafe {
        let child = libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) as libc::pid_t;
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(libc::SIGSYS, libc::SIG_DFL);
            libc::_exit(i32::from(open(Tid(0), 1_000_000_000).is_none()));
        }
        let mut status = 1;
        while child > 0
            && libc::waitpid(child, &mut status, libc::__WCLONE) < 0
            && *libc::__errno_location() == libc::EINTR
        {}
        status == 0
    }
}
