//! Starts a program as vmscope's own parent would have, and learns how a process ended.
//! For the command line, not for agents.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

const STANDARD_SIGNALS: std::ops::Range<libc::c_int> = 1..32;
const STANDARD_STREAMS: std::ops::Range<libc::c_int> = 0..3;

/// A bit for each signal.
static IGNORED: AtomicU64 = AtomicU64::new(0);
/// A bit for each descriptor.
static CLOSED: AtomicU8 = AtomicU8::new(0);

/// Before `main`, Rust ignores SIGPIPE and opens `/dev/null` on closed streams. A service that
/// systemd starts with SIGPIPE ignored would die of it if that were not passed on.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_inheritance;

extern "C" fn note_inheritance() {
    for signal in STANDARD_SIGNALS {
        // SAFETY: all zeros is a valid action, and the call only reads the disposition.
        let ignored = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        };
        IGNORED.fetch_or(u64::from(ignored) << signal, Relaxed);
    }
    for stream in STANDARD_STREAMS {
        // SAFETY: only reads the descriptor's flags.
        let closed = unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0;
        CLOSED.fetch_or(u8::from(closed) << stream, Relaxed);
    }
}

/// Whether this process was started with the signal ignored, as by `nohup`.
pub fn was_ignored(signal: libc::c_int) -> bool {
    IGNORED.load(Relaxed) & (1 << signal) != 0
}

/// Gives the program the ignored signals and closed streams that this process was started with.
pub fn as_inherited(command: &mut Command) -> &mut Command {
    let restore = || {
        for signal in STANDARD_SIGNALS.filter(|signal| was_ignored(*signal)) {
            // SAFETY: installs no handler.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        for stream in STANDARD_STREAMS.filter(|stream| CLOSED.load(Relaxed) & (1 << stream) != 0) {
            // SAFETY: nothing uses the stream between here and `exec`.
            unsafe { libc::close(stream) };
        }
        Ok(())
    };
    // SAFETY: the closure makes only calls that are safe after `fork`.
    unsafe { command.pre_exec(restore) }
}

/// Where only ancestors may trace a process, lets this process's other children trace the program.
pub fn traceable(command: &mut Command) -> &mut Command {
    let tracer = std::process::id() as libc::c_ulong;
    let allow = move || {
        // SAFETY: it takes no pointer, and fails where there is no such rule.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, tracer) };
        Ok(())
    };
    // SAFETY: the closure makes only a system call.
    unsafe { command.pre_exec(allow) }
}

/// Signals sent to the program stay pending, where `/proc` shows them.
pub fn with_signals_blocked(command: &mut Command) -> &mut Command {
    let block = || {
        // SAFETY: the set is filled before it is read.
        unsafe {
            let mut all: libc::sigset_t = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        }
        Ok(())
    };
    // SAFETY: the closure makes only calls that are safe after `fork`.
    unsafe { command.pre_exec(block) }
}

/// For a pidfd. `None` until the process has been waited for; then its status as `wait` gave it,
/// if the kernel keeps that.
pub fn final_status(process: &OwnedFd) -> Option<Option<i32>> {
    /// The first version of `struct pidfd_info`.
    #[repr(C)]
    #[derive(Default)]
    struct Information {
        mask: u64,
        ids: [u32; 13],
        status: i32,
    }
    const GET_INFORMATION: libc::Ioctl = 0xc040_ff0b_u32 as _;
    const HAS_STATUS: u64 = 1 << 3;
    let (process, mut found) = (process.as_raw_fd(), Information::default());
    found.mask = HAS_STATUS;
    // SAFETY: signal 0 only asks whether the process exists, and `found` has the size that the
    // request says.
    unsafe {
        let exists = libc::syscall(libc::SYS_pidfd_send_signal, process, 0, 0usize, 0) == 0;
        let is_gone = !exists && *libc::__errno_location() == libc::ESRCH;
        is_gone.then(|| {
            let answered = libc::ioctl(process, GET_INFORMATION, &mut found) == 0;
            (answered && found.mask & HAS_STATUS != 0).then_some(found.status)
        })
    }
}

/// A child that has ended. Its figures include the descendants that it waited for.
pub struct Reaped {
    pub pid: i32,
    /// As a shell gives it.
    pub status: u8,
    pub cpu: Duration,
    /// Of the largest process.
    pub peak_bytes: u64,
}

/// Any one, without waiting.
pub fn reap() -> Option<Reaped> {
    let mut status = 0;
    // SAFETY: all zeros is a valid usage, and both pointers are to locals.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage), usage)
    };
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    let status = match libc::WIFSIGNALED(status) {
        true => 128 + libc::WTERMSIG(status),
        false => libc::WEXITSTATUS(status),
    };
    (pid > 0).then(|| Reaped {
        pid,
        status: status as u8,
        cpu: time(usage.ru_utime) + time(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as u64 * 1024,
    })
}

/// glibc's loader replaces this in a library's path, and musl's takes it as it stands.
pub const PLATFORM_TOKEN: &str = "${PLATFORM}";

/// What the loader of our own C library may make of [`PLATFORM_TOKEN`]. Empty if nothing.
pub fn platform_names() -> Vec<String> {
    if cfg!(target_env = "musl") {
        return vec![PLATFORM_TOKEN.into()];
    }
    // SAFETY: the kernel gives a C string that lasts, or null.
    let of_kernel = unsafe {
        let name = libc::getauxval(libc::AT_PLATFORM) as *const libc::c_char;
        name.as_ref().and_then(|name| std::ffi::CStr::from_ptr(name).to_str().ok())
    };
    // glibc has names of its own for some of Intel's processors.
    of_kernel.into_iter().flat_map(|name| [name, "haswell", "xeon_phi"]).map(Into::into).collect()
}
