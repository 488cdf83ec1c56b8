//! What one run of a command costs.

use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::time::ClockId;
use nix::unistd::Pid;
use wait4::Wait4;

use crate::shell::words;

pub struct Usage {
    pub status: ExitStatus,
    pub wall: Duration,
    /// Of the process and every descendant that was waited for.
    pub cpu: Duration,
    /// Of the process alone.
    pub parent_cpu: Duration,
    /// Of the largest process.
    pub peak_bytes: u64,
}

pub fn measure(command: &mut Command) -> Result<Usage> {
    // A child's peak memory starts at its parent's. This resets ours to what is in use now.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let started = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot start {}", words(command)))?;
    let pid = Pid::from_raw(child.id().try_into()?);
    // Until it is reaped, its clock still tells its own time from its children's.
    waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)?;
    let wall = started.elapsed();
    let parent_cpu = ClockId::pid_cpu_clock_id(pid)?.now()?.into();
    let ended = child.wait4()?;
    let cpu = ended.rusage.utime + ended.rusage.stime;
    Ok(Usage { status: ended.status, wall, cpu, parent_cpu, peak_bytes: ended.rusage.maxrss })
}
