//! A POSIX timer that signals a thread after each interval of its CPU time.

use std::ffi::CStr;
use std::io;
use std::sync::LazyLock;

use vmscope_target::clock::{CpuClock, Tid};

/// Older kernels send a CPU timer's signal in the middle of a system call, which then fails with
/// EINTR if it sleeps. There the timer counts user time only. `VMSCOPE_TIMER=user` forces that.
static COUNTS_SYSTEM_TIME: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: it fills in `names`, each of which is a C string.
    let release = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    signals_after_system_calls(&release)
        && std::env::var_os("VMSCOPE_TIMER").is_none_or(|name| name != "user")
});

/// Whether the kernel has `CONFIG_POSIX_CPU_TIMERS_TASK_WORK`.
fn signals_after_system_calls(release: &str) -> bool {
    let numbers = release.split(|it: char| !it.is_ascii_digit()).map(str::parse::<u32>);
    numbers.map_while(Result::ok).ge([5, 9])
}

pub fn counts_system_time() -> bool {
    *COUNTS_SYSTEM_TIME
}

/// The code and message of a warning, where one is due.
pub fn system_time_warning() -> Option<(&'static str, &'static str)> {
    let message = "before Linux 5.9 a sample could interrupt a system call, so none is taken in \
                   one, and system time is charged to the code that runs a little later";
    (!*COUNTS_SYSTEM_TIME).then_some(("system-time-misplaced", message))
}

pub struct PosixTimer(i32);

impl PosixTimer {
    pub fn new(thread: Tid, signal: libc::c_int) -> io::Result<Self> {
        let clock = if *COUNTS_SYSTEM_TIME { CpuClock::Ticks } else { CpuClock::UserTicks };
        let mut timer = 0i32;
        // SAFETY: all zeros is a valid event, and `timer` is a valid place for the kernel's id.
        let status = unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = thread.0;
            libc::syscall(libc::SYS_timer_create, thread.clock(clock), &event, &mut timer)
        };
        if status == 0 { Ok(Self(timer)) } else { Err(io::Error::last_os_error()) }
    }

    /// Zero stops it. Safe in a signal handler.
    pub fn set_interval(&self, interval_ns: u64) {
        let (tv_sec, tv_nsec) = (interval_ns / 1_000_000_000, interval_ns % 1_000_000_000);
        let time = libc::timespec { tv_sec: tv_sec as _, tv_nsec: tv_nsec as _ };
        let setting = libc::itimerspec { it_interval: time, it_value: time };
        // SAFETY: `setting` is valid, and the old one is not asked for.
        unsafe { libc::syscall(libc::SYS_timer_settime, self.0, 0, &setting, 0usize) };
    }
}

impl Drop for PosixTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

#[test]
fn releases_are_compared_by_number() {
    let releases = ["4.18.0-553.el8.x86_64", "5.4.0-150-generic", "5.9", "5.10.0-28", "6.1.0+"];
    assert_eq!(releases.map(signals_after_system_calls), [false, false, true, true, true]);
}
