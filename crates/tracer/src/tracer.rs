//! The threads that are traced, and the loop that serves them. It belongs to one thread, and they
//! are free again when that ends.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{Timespec, epoll};
use vmscope_target::clock::Tid;

use crate::family::{Births, ids_in};
use crate::pace::Pace;
use crate::ptrace::{self, Change, Order};
use crate::thread::{Handler, Thread, Timing};
use crate::waking::Waking;

/// Each waking takes a core from the program on a busy machine.
const LONGEST_WAIT: Duration = Duration::from_millis(50);
/// While there is something to start or to finish.
const SHORT_WAIT: Duration = Duration::from_millis(5);
const SEARCH_INTERVAL: Duration = Duration::from_millis(90);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Comes due once in each interval.
pub struct Schedule {
    interval: Duration,
    last: Instant,
}

impl Schedule {
    pub fn every(interval: Duration) -> Self {
        Self { interval, last: Instant::now() }
    }

    /// If it is due, the time since it last was.
    pub fn take(&mut self) -> Option<Duration> {
        let elapsed = Some(self.last.elapsed()).filter(|elapsed| *elapsed >= self.interval)?;
        self.last += elapsed;
        Some(elapsed)
    }

    pub fn remaining(&self) -> Duration {
        self.interval.saturating_sub(self.last.elapsed())
    }
}

pub struct Tracer {
    /// Whether each is being sampled.
    processes: HashMap<u32, bool>,
    threads: HashMap<Tid, Thread>,
    pace: Pace,
    period: Schedule,
    search: Schedule,
    births: Births,
    check: Schedule,
    samples_sleep: bool,
    may_use_perf: bool,
    waking: Waking,
    poll: OwnedFd,
}

impl Tracer {
    /// Needs [`become_tracer`](crate::become_tracer) first. `VMSCOPE_TIMER=tick` forces interrupts.
    pub fn new(pace: Pace, samples_sleep: bool) -> io::Result<Self> {
        crate::waking::hurry();
        let (waking, poll) = (Waking::new()?, epoll::create(epoll::CreateFlags::CLOEXEC)?);
        epoll::add(&poll, &waking.signals, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        Ok(Self {
            processes: HashMap::new(),
            threads: HashMap::new(),
            period: Schedule::every(pace.period),
            pace,
            search: Schedule::every(SEARCH_INTERVAL),
            check: Schedule::every(CHECK_INTERVAL),
            births: Births::default(),
            samples_sleep,
            may_use_perf: std::env::var_os("VMSCOPE_TIMER").is_none_or(|name| name != "tick"),
            waking,
            poll,
        })
    }

    /// It is not sampled until [`Tracer::set_sampling`] says so.
    pub fn add(&mut self, pid: u32) -> io::Result<()> {
        self.waking.put_off();
        self.add_threads(pid)?;
        self.processes.insert(pid, false);
        Ok(())
    }

    /// False once it has ended, or run another program.
    pub fn has(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn has_thread(&self, thread: Tid) -> bool {
        self.threads.contains_key(&thread)
    }

    /// Fails if not one of its threads is traced.
    fn add_threads(&mut self, pid: u32) -> io::Result<()> {
        let (mut has_one, mut failure) = (false, io::Error::from_raw_os_error(libc::ESRCH));
        for id in ids_in(&format!("/proc/{pid}/task")).map(|id| Tid(id as i32)) {
            if !self.has_thread(id) {
                match Thread::seize(pid, id) {
                    Ok(thread) => _ = self.threads.insert(id, thread),
                    Err(error) => failure = error,
                }
            }
            has_one |= self.has_thread(id);
        }
        if has_one { Ok(()) } else { Err(failure) }
    }

    pub fn set_sampling(&mut self, pid: u32, is_on: bool) {
        if self
            .processes
            .get_mut(&pid)
            .is_some_and(|was_on| std::mem::replace(was_on, is_on) != is_on)
        {
            self.update_clocks();
        }
    }

    /// Starts only a few, since the threads that have theirs may be waiting. The rest come later.
    fn update_clocks(&mut self) {
        let mut starts = 0..8;
        for thread in self.threads.values_mut() {
            match (thread.is_on, self.processes.get(&thread.pid) == Some(&true)) {
                (true, false) => thread.stop(),
                (false, true) if starts.next().is_some() => {
                    thread.start(self.pace.period.as_nanos() as u64, self.may_use_perf);
                    let (data, flags) = (
                        epoll::EventData::new_u64(thread.id.0 as u64),
                        epoll::EventFlags::IN | epoll::EventFlags::ET,
                    );
                    if thread
                        .kernel_clock
                        .as_ref()
                        .is_some_and(|it| epoll::add(&self.poll, &it.file, data, flags).is_err())
                    {
                        thread.kernel_clock = None;
                    }
                }
                _ => {}
            }
        }
    }

    /// Waits for a moment at most, and hands over the ticks that have come.
    pub fn poll(&mut self, handler: Handler<'_>) {
        let is_polled =
            |it: &Thread| it.is_on && (self.samples_sleep || it.timing() == Timing::Interrupts);
        let has_polling = self.threads.values().any(is_polled);
        let is_settled = !self.processes.is_empty()
            && self
                .threads
                .values()
                .all(|it| it.is_on == (self.processes.get(&it.pid) == Some(&true)));
        let longest = if is_settled { LONGEST_WAIT } else { SHORT_WAIT };
        let wait = if has_polling { self.period.remaining().min(longest) } else { longest };
        let mut events = Vec::with_capacity(64);
        let timeout = Timespec { tv_sec: 0, tv_nsec: wait.as_nanos() as _ };
        let _interrupted =
            epoll::wait(&self.poll, rustix::buffer::spare_capacity(&mut events), Some(&timeout));
        // A stop that comes between these two is served by the third.
        self.serve_stops(handler);
        self.waking.take_signals();
        self.serve_stops(handler);
        for event in events {
            if let Some(thread) = self.threads.get_mut(&Tid(event.data.u64() as i32)) {
                thread.take_kernel_ticks(handler);
            }
        }
        if let Some(elapsed) = self.period.take().filter(|_| has_polling) {
            for thread in self.threads.values_mut() {
                if thread.timing() == Timing::Interrupts {
                    thread.interrupt_if_due();
                }
                if self.samples_sleep {
                    thread.sample_sleep(elapsed.as_nanos() as u64, handler);
                }
            }
        }
        self.update_clocks();
        if self.search.take().is_some() {
            self.waking.put_off();
            self.births.take().then(|| self.search(handler));
        }
    }

    fn search(&mut self, handler: Handler<'_>) {
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            if self.add_threads(pid).is_err() {
                self.processes.remove(&pid);
            }
            self.serve_stops(handler);
        }
        for id in
            Vec::from_iter(self.check.take().into_iter().flat_map(|_| self.threads.keys().copied()))
        {
            self.threads.get_mut(&id).into_iter().for_each(Thread::check_clocks);
            self.serve_stops(handler);
        }
    }

    fn serve_stops(&mut self, handler: Handler<'_>) {
        // Enough to empty the queue, and an end if the signals do not stop.
        for (id, change) in std::iter::from_fn(ptrace::next_change).take(4 * self.threads.len() + 4)
        {
            let start = Instant::now();
            let order = match (change, self.threads.get_mut(&id)) {
                (Change::Signal(signal), Some(thread)) => {
                    Order::Continue(thread.on_signal(signal, handler))
                }
                (Change::Signal(signal), None) => Order::Continue(signal),
                (Change::GroupStop, _) => Order::Listen,
                (Change::Interrupted, thread) => {
                    thread.into_iter().for_each(|thread| thread.on_interrupt(handler));
                    Order::Continue(0)
                }
                (Change::Exec, _) => {
                    self.forget(id.0 as u32);
                    Order::Detach(0)
                }
                (Change::Ended, _) => {
                    self.threads.remove(&id);
                    // A process's first thread is the last to be reported.
                    self.forget(id.0 as u32);
                    continue;
                }
            };
            ptrace::order(id, order);
            let was_tick = matches!(order, Order::Continue(0));
            if was_tick && self.pace.note(start.elapsed()) {
                self.period.interval = self.pace.period;
                self.threads.values_mut().for_each(Thread::stop);
            }
        }
    }

    fn forget(&mut self, pid: u32) {
        if self.processes.remove(&pid).is_some() {
            self.threads.retain(|_, thread| thread.pid != pid);
        }
    }

    /// Stops the clocks, and swallows the ticks that were on their way.
    pub fn finish(mut self) {
        self.processes.clear();
        self.update_clocks();
        let mut end = Schedule::every(4 * SHORT_WAIT);
        while !self.threads.is_empty() && end.take().is_none() {
            self.poll(&mut |_| false);
        }
    }
}
