//! The clock of every timestamp in a journal.

/// Nanoseconds on a clock that all processes of a host share. Safe in a signal handler.
#[cfg(target_os = "linux")]
pub fn now_ns() -> u64 {
    read_ns(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// Nanoseconds since the first call. Journals stay inside one process on this platform.
#[cfg(not(target_os = "linux"))]
pub fn now_ns() -> u64 {
    static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed().as_nanos() as u64
}

/// Only Linux has an agent that asks.
#[cfg(not(target_os = "linux"))]
pub use self::{now_ns as process_cpu_ns, now_ns as thread_cpu_ns};

/// The CPU time of all our threads, which begins anew in a fork. Safe in a signal handler.
#[cfg(target_os = "linux")]
pub fn process_cpu_ns() -> u64 {
    read_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
}

#[cfg(target_os = "linux")]
pub fn thread_cpu_ns() -> u64 {
    read_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or_else(now_ns)
}

#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(target_os = "linux")]
mod linux {
    /// The kernel's id of a thread.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Tid(pub i32);

    /// The kernel's three CPU clocks of a thread, by their number inside a clock id.
    #[derive(Clone, Copy)]
    pub enum CpuClock {
        /// User and system time, counted in scheduler ticks.
        Ticks = 0,
        UserTicks = 1,
        Exact = 2,
    }

    impl Tid {
        pub fn current() -> Self {
            // SAFETY: gettid has no arguments and cannot fail.
            Self(unsafe { libc::syscall(libc::SYS_gettid) } as i32)
        }

        /// The CPU time of this thread of our process, or `None` once it has ended.
        pub fn cpu_ns(self) -> Option<u64> {
            read_ns(self.clock(CpuClock::Exact))
        }

        pub fn clock(self, which: CpuClock) -> libc::clockid_t {
            const PER_THREAD: i32 = 4;
            (!self.0 << 3) | PER_THREAD | which as i32
        }
    }

    pub fn read_ns(clock: libc::clockid_t) -> Option<u64> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        let status = unsafe { libc::clock_gettime(clock, &mut time) };
        (status == 0).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}
