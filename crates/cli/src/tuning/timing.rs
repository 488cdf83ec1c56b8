//! One run of the command, against the clock.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, kill_process_group};
use vmscope_analysis::trials::Usage;
use vmscope_target::spawn;

use crate::session::{Signals, asks_to_end, cannot_run};

/// How long a run gets to end when it is asked to.
const GRACE: Duration = Duration::from_secs(2);
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

#[derive(Clone, Copy)]
pub enum Timed {
    /// With the status that a shell would give.
    Ended(u8, Usage),
    TooSlow,
    Interrupted(Signal),
}

pub fn interruption(signals: &mut Signals) -> Option<Signal> {
    let received = signals.received().into_iter();
    let mut others = received.filter(|it| ![Signal::CHILD, Signal::USR1].contains(&it.signal));
    others.find(asks_to_end).map(|it| it.signal)
}

/// The run has a process group of its own, so that all of it can be ended, and nothing else.
pub fn time(mut command: Command, limit: Duration, signals: &mut Signals) -> anyhow::Result<Timed> {
    if let Some(signal) = interruption(signals) {
        return Ok(Timed::Interrupted(signal));
    }
    command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let started = Instant::now();
    let child = spawn::as_inherited(&mut command).spawn();
    let pid = Pid::from_child(&child.or_else(|error| cannot_run(command.get_program(), error))?);
    let (mut usage, mut status, mut cut) = (Usage::default(), None, None::<(Timed, Instant)>);
    loop {
        let _ = rustix::event::poll(&mut [PollFd::new(signals, PollFlags::IN)], Some(&TICK));
        let interrupted = interruption(signals);
        // Its orphans are our children too.
        while let Some(ended) = spawn::reap() {
            usage.cpu_ns += ended.cpu.as_nanos() as f64;
            usage.peak_bytes = usage.peak_bytes.max(ended.peak_bytes as f64);
            if ended.pid == pid.as_raw_pid() {
                (usage.wall_ns, status) = (started.elapsed().as_nanos() as f64, Some(ended.status));
            }
        }
        let is_late = cut.is_none() && status.is_none() && started.elapsed() > limit;
        if interrupted.is_some() || is_late {
            let _ = kill_process_group(pid, interrupted.unwrap_or(Signal::TERM));
            let since = cut.map_or_else(Instant::now, |(_, since)| since);
            cut = Some((interrupted.map_or(Timed::TooSlow, Timed::Interrupted), since));
        }
        if let Some((outcome, since)) = cut {
            let is_overdue = since.elapsed() > GRACE;
            if is_overdue {
                let _ = kill_process_group(pid, Signal::KILL);
            }
            let is_gone = || rustix::process::test_kill_process_group(pid).is_err();
            if status.is_some() && (is_overdue || is_gone()) {
                return Ok(outcome);
            }
        } else if let Some(status) = status {
            return Ok(Timed::Ended(status, usage));
        }
    }
}
