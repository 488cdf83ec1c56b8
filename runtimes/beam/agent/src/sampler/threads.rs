//! The VM's threads, and their timers.

use std::cell::UnsafeCell;
use std::io;
use std::os::unix::fs::MetadataExt;

use vmscope_agent::timer::ThreadTimer;
use vmscope_target::clock::Tid;

use super::Rejected;
use super::state::ThreadState;

/// The name of the threads that vmscope starts.
pub const OURS: &str = "vmscope";

/// Is sampled until it is dropped.
pub struct Thread {
    /// Dropped first, which waits for the handler.
    pub timer: ThreadTimer,
    _state: Box<UnsafeCell<ThreadState>>,
}

impl Thread {
    /// `start_timer` gets the context for its ticks.
    pub fn start(
        state: ThreadState,
        start_timer: impl FnOnce(usize) -> io::Result<ThreadTimer>,
    ) -> io::Result<Self> {
        let state = Box::new(UnsafeCell::new(state));
        Ok(Self { timer: start_timer(state.get() as usize)?, _state: state })
    }
}

/// Oldest first.
pub fn all() -> io::Result<impl Iterator<Item = Tid>> {
    let tasks = std::fs::read_dir("/proc/self/task")?.flatten();
    Ok(tasks.filter_map(|task| task.file_name().to_str()?.parse().ok().map(Tid)))
}

/// Far cheaper than listing them: the folder has a link for each, and two of its own.
pub fn count() -> Option<usize> {
    (std::fs::metadata("/proc/self/task").ok()?.nlink() as usize).checked_sub(2)
}

pub fn name(thread: Tid) -> Option<String> {
    let name = std::fs::read(format!("/proc/self/task/{}/comm", thread.0)).ok()?;
    Some(String::from_utf8_lossy(&name).trim_end().into())
}

/// False for one that has ended, or that blocks the C library's own signals by a raw system call.
/// Its ticks would pile up, and a full queue ends the process.
pub fn takes_ticks(thread: Tid) -> bool {
    const SIGNALS_32_AND_33: u64 = 0b11 << 31;
    let status = std::fs::read(format!("/proc/self/task/{}/status", thread.0)).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let blocked = status.lines().find_map(|line| line.strip_prefix("SigBlk:"));
    let blocked = blocked.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    blocked.is_some_and(|mask| mask & SIGNALS_32_AND_33 == 0)
}

/// Each scheduler's thread, and whether it is a dirty one.
pub fn schedulers(expected: usize) -> Result<Vec<(Tid, bool)>, Rejected> {
    let kind = |thread: Tid| {
        let name = name(thread)?;
        // `1_scheduler` and `1_dirty_cpu_sch`, or in later releases `erts_sched_1` and `erts_dcpus_1`.
        let name = name.trim_matches(|it: char| it.is_ascii_digit() || it.is_whitespace());
        let dirty = name.starts_with("_dirty_") || ["erts_dcpus_", "erts_dios_"].contains(&name);
        (dirty || ["_scheduler", "erts_sched_"].contains(&name)).then_some((thread, dirty))
    };
    let mut threads: Vec<_> = all().map_err(Rejected::Timer)?.filter_map(kind).collect();
    if threads.len() < expected {
        return Err(Rejected::Layout("its schedulers' threads"));
    }
    // A thread that a NIF starts inherits its scheduler's name, and is listed after them all.
    threads.truncate(expected);
    Ok(threads)
}
