//! Keeps the tracer running. A traced thread waits for it at every signal, so it must never stop.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

fn signals(numbers: &[libc::c_int]) -> libc::sigset_t {
    // SAFETY: the set is emptied before anything is added.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        numbers.iter().for_each(|number| _ = libc::sigaddset(&mut set, *number));
        set
    }
}

/// A stopped thread waits for this one, which so should not wait for a core. It takes a privilege.
pub fn hurry() {
    const MOST_URGENT: libc::c_int = -20;
    // SAFETY: it takes no pointer. On Linux it concerns only the calling thread.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, MOST_URGENT) };
}

/// For a process of its own, before it starts a thread. It leaves the terminal's job control.
pub fn become_tracer() {
    let _is_a_leader_already = rustix::process::setsid();
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let raised = rustix::process::Rlimit { current: limit.maximum, ..limit };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Nofile, raised);
    // SAFETY: the set is valid, and no handler is installed.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let set = signals(&[libc::SIGCHLD, libc::SIGCONT, libc::SIGTSTP]);
        libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
    }
}

/// The signals that come unless they are put off, and after how many milliseconds. A SIGSTOP may
/// discard a SIGCONT that is on its way. Death frees the threads of a tracer that is frozen, or
/// that waits for the kernel in a deadlock with an `exec`.
const ALARMS: [(libc::c_int, i64); 3] =
    [(libc::SIGCONT, 200), (libc::SIGCONT, 290), (libc::SIGKILL, 5000)];

pub struct Waking {
    /// Readable when a traced thread has changed.
    pub signals: OwnedFd,
    timers: [libc::timer_t; ALARMS.len()],
}

impl Waking {
    pub fn new() -> io::Result<Self> {
        let check = |status| if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) };
        // SAFETY: all zeros is a valid event, and the new descriptor has no other owner.
        unsafe {
            let (mut event, mut timers): (libc::sigevent, [_; ALARMS.len()]) = std::mem::zeroed();
            for (timer, (signal, _)) in timers.iter_mut().zip(ALARMS) {
                (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
                check(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, timer))?;
            }
            let set = signals(&[libc::SIGCHLD, libc::SIGCONT]);
            let signals = check(libc::signalfd(-1, &set, libc::SFD_NONBLOCK | libc::SFD_CLOEXEC))?;
            Ok(Self { signals: OwnedFd::from_raw_fd(signals), timers })
        }
    }

    /// If this is not called again soon, the process is woken from a SIGSTOP.
    pub fn put_off(&self) {
        for (timer, (_, delay_ms)) in self.timers.into_iter().zip(ALARMS) {
            let time =
                libc::timespec { tv_sec: delay_ms / 1000, tv_nsec: delay_ms % 1000 * 1_000_000 };
            let setting = libc::itimerspec { it_interval: time, it_value: time };
            // SAFETY: the timer is ours, and the old setting is not asked for.
            unsafe { libc::timer_settime(timer, 0, &setting, std::ptr::null_mut()) };
        }
    }

    pub fn take_signals(&self) {
        let _none_left =
            rustix::io::read(&self.signals, &mut [0u8; 4 * size_of::<libc::signalfd_siginfo>()]);
    }
}

impl Drop for Waking {
    fn drop(&mut self) {
        // SAFETY: the timers are ours, and are not used again.
        self.timers.iter().for_each(|timer| _ = unsafe { libc::timer_delete(*timer) });
    }
}
