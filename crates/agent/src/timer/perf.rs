//! A `perf_event_open` clock that signals a thread after each period of its CPU time.

use std::os::fd::AsRawFd;

use vmscope_target::clock::Tid;
use vmscope_target::perf::{Clock, page_bytes, send_signal};
use vmscope_target::sandbox::Permission;

static PERMISSION: Permission = Permission::new(|| {
    drop(Clock::in_user_code(1 << 30).open(Tid(0)));
    count_switches();
});

/// How often the calling thread has stopped its clock by leaving the CPU. Safe in a signal handler.
pub fn switches() -> Option<u64> {
    PERMISSION.is_safe_to_try().then(count_switches)
}

fn count_switches() -> u64 {
    // SAFETY: all zeros is a valid result, and a valid place for one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    (usage.ru_nvcsw + usage.ru_nivcsw) as u64
}

/// The address of a mapping that keeps a clock running, so that the program sees no descriptor of
/// ours. Forks do not inherit it, and must not drop it.
pub struct Running(usize);

/// Safe in a signal handler.
pub fn start(thread: Tid, period_ns: u64, signal: libc::c_int) -> Option<Running> {
    let is_safe = has_long_signal_queue(period_ns) && PERMISSION.is_safe_to_try();
    let clock = is_safe.then(|| Clock::in_user_code(period_ns).open(thread))?.ok()?;
    send_signal(&clock, thread, signal)?;
    let (anywhere, file) = (std::ptr::null_mut(), clock.as_raw_fd());
    // SAFETY: the mapping is new.
    let page =
        unsafe { libc::mmap(anywhere, page_bytes(), libc::PROT_READ, libc::MAP_SHARED, file, 0) };
    (page != libc::MAP_FAILED).then(|| Running(page as usize))
}

/// A clock that never fires, if one of this period could start too. It is the main thread's, since
/// a thread that has had a clock pays at each switch for good.
pub fn start_silent(period_ns: u64, signal: libc::c_int) -> Option<Running> {
    has_long_signal_queue(period_ns)
        .then(|| start(Tid(std::process::id() as _), 1 << 60, signal))?
}

impl Drop for Running {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.0 as *mut libc::c_void, page_bytes()) };
    }
}

/// A tick that finds the queue full turns into SIGIO, which kills.
fn has_long_signal_queue(period_ns: u64) -> bool {
    const LONGEST_DELAY_NS: u64 = 250_000_000;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_SIGPENDING, &mut limit) };
    limit.rlim_cur >= 256 + LONGEST_DELAY_NS / period_ns
}
