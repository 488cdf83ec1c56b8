//! Holds all threads of a process still, once. They are stopped by `ptrace` and not by a signal,
//! so they go on if we die, and their parent hears nothing of it.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use vmscope_target::arch::Registers;
use vmscope_target::clock::Tid;

use crate::arch;
use crate::family::ids_in;
use crate::ptrace::{self, Change, Order};
use crate::waking::Waking;

/// A thread that has not stopped by then is in the kernel, and will stop before it leaves that.
const TIME_TO_STOP: Duration = Duration::from_millis(250);
const POLLING_INTERVAL: Duration = Duration::from_micros(50);

pub struct Pause {
    /// With what each has stopped at, once it has.
    threads: BTreeMap<i32, Option<Change>>,
    waking: Waking,
}

/// Also gives how long the process has stood still.
pub fn while_paused<T: Send>(
    pid: u32,
    work: impl FnOnce(&mut Pause) -> T + Send,
) -> io::Result<(T, Duration)> {
    let tracer = || {
        let mut pause = Pause { threads: BTreeMap::new(), waking: Waking::new()? };
        let started = Instant::now();
        pause.keep_alive();
        // One that still runs may start another.
        while pause.interrupt_new_threads(pid)? {
            pause.wait();
        }
        let result = work(&mut pause);
        drop(pause);
        Ok((result, started.elapsed()))
    };
    // The end of the tracing thread lets go of those that could not be detached.
    std::thread::scope(|scope| {
        let tracer = std::thread::Builder::new().spawn_scoped(scope, tracer)?;
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Pause {
    /// To be called often. Otherwise we are woken from a stop of our own, and in the end killed.
    pub fn keep_alive(&self) {
        self.waking.put_off();
    }

    pub fn registers(&self) -> Vec<(Tid, Registers)> {
        let of = |id: &i32| Some((Tid(*id), arch::registers(&ptrace::registers(Tid(*id))?)));
        self.threads.keys().filter_map(of).collect()
    }

    /// Whether a thread has stopped at a system call that an allocator makes.
    pub fn is_allocating(&self, thread: Tid) -> bool {
        use libc::{SYS_brk, SYS_madvise, SYS_mmap, SYS_mremap, SYS_munmap};
        let call = ptrace::registers(thread).map(|it| arch::system_call(thread, &it));
        call.is_some_and(|it| {
            [SYS_mmap, SYS_mremap, SYS_munmap, SYS_brk, SYS_madvise].contains(&it)
        })
    }

    /// Lets one thread go on for a moment. False if job control has stopped it.
    pub fn let_run(&mut self, thread: Tid, time: Duration) -> bool {
        let signal = match self.threads.get(&thread.0) {
            Some(Some(Change::Signal(signal))) => *signal,
            Some(Some(Change::Interrupted)) => 0,
            _ => return false,
        };
        self.keep_alive();
        self.threads.insert(thread.0, None);
        ptrace::order(thread, Order::Continue(signal));
        std::thread::sleep(time);
        ptrace::order(thread, Order::Interrupt);
        self.wait();
        true
    }

    /// True if there were any. Fails if not one thread is traced.
    fn interrupt_new_threads(&mut self, pid: u32) -> io::Result<bool> {
        let (before, mut failure) = (self.threads.len(), io::Error::from_raw_os_error(libc::ESRCH));
        for id in ids_in(&format!("/proc/{pid}/task")).map(|id| id as i32) {
            if self.threads.contains_key(&id) {
                continue;
            }
            match ptrace::seize(Tid(id)) {
                Ok(()) => {
                    ptrace::order(Tid(id), Order::Interrupt);
                    self.threads.insert(id, None);
                }
                Err(error) => failure = error,
            }
        }
        if self.threads.is_empty() { Err(failure) } else { Ok(self.threads.len() > before) }
    }

    fn wait(&mut self) {
        let started = Instant::now();
        while !self.note_stops() && started.elapsed() < TIME_TO_STOP {
            std::thread::sleep(POLLING_INTERVAL);
        }
    }

    /// True once all have stopped.
    fn note_stops(&mut self) -> bool {
        for (id, stop) in self.threads.iter_mut().filter(|(_, stop)| stop.is_none()) {
            *stop = ptrace::change_of(Tid(*id));
            if matches!(stop, Some(Change::Interrupted | Change::Signal(_))) {
                restart_call(Tid(*id));
            }
        }
        self.threads.values().all(Option::is_some)
    }
}

/// The kernel restarts most calls by itself, but not `epoll_wait` and the like.
fn restart_call(thread: Tid) -> Option<()> {
    let mut stopped = ptrace::registers(thread)?;
    arch::interrupted_call(thread, &stopped).filter(|(call, _)| *call != libc::SYS_close)?;
    arch::restart_call(thread, &mut stopped)?;
    ptrace::set_registers(thread, stopped);
    Some(())
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.note_stops();
        for (id, stop) in &self.threads {
            let signal = if let Some(Change::Signal(signal)) = stop { *signal } else { 0 };
            ptrace::order(Tid(*id), Order::Detach(signal));
        }
    }
}
