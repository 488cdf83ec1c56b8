//! One traced thread: its clocks, and what each of its ticks weighs.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use vmscope_target::arch::Registers;
use vmscope_target::clock::Tid;
use vmscope_target::memory::{Memory, Process};
use vmscope_target::off_cpu::{Account, OffCpu, Usage};
use vmscope_target::perf::{self, Clock};
use vmscope_target::proc;

use crate::arch;
use crate::family::Status;
use crate::kernel_clock::KernelClock;
use crate::ptrace::{self, Order};

/// How a thread's ticks come about, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timing {
    Exact,
    /// Time in the kernel goes to the next tick in the thread's own code.
    UserClock,
    /// The tracer interrupts a thread that it finds running, perhaps in a system call.
    Interrupts,
}

pub enum Moment<'a> {
    /// The thread stands still until the handler returns.
    Stopped,
    /// It has run on since, and this is what its stack held from the stack pointer up.
    InKernel(&'a [u8]),
    /// Only its stack pointer is known. A tick that is `Unchanged` confirms this one.
    Asleep,
    /// It has not run since the tick before.
    Unchanged,
    /// It has been ready to run for this long, somewhere near its last tick.
    Runnable,
}

pub struct Tick<'a> {
    pub pid: u32,
    pub thread: Tid,
    pub moment: Moment<'a>,
    pub registers: Registers,
    pub weight_ns: u64,
    pub timing: Timing,
}

/// Returns whether the thread's sleep is of interest.
pub type Handler<'a> = &'a mut dyn FnMut(&Tick<'_>) -> bool;

/// So that the two clocks keep in step neither with each other nor with the program.
const USER_PERIOD: f64 = 0.9863;
const KERNEL_PERIOD: f64 = 1.0531;

pub struct Thread {
    pub pid: u32,
    pub id: Tid,
    period_ns: u64,
    statistics: Option<File>,
    user_clock: Option<OwnedFd>,
    signal: libc::c_int,
    /// Its ticks may still be pending after it has been closed.
    user_clock_number: Option<RawFd>,
    pub kernel_clock: Option<KernelClock>,
    pub is_on: bool,
    weighed_ns: u64,
    is_interrupted: bool,
    is_watched: bool,
    /// Its CPU time when it was last found asleep.
    asleep_at_ns: Option<u64>,
    account: Account,
    /// Its CPU time when a system call was last restarted.
    restarted_at_ns: Option<u64>,
}

impl Thread {
    pub fn seize(pid: u32, id: Tid) -> std::io::Result<Self> {
        ptrace::seize(id)?;
        Ok(Self {
            pid,
            id,
            period_ns: 0,
            statistics: File::open(format!("/proc/{pid}/task/{}/schedstat", id.0)).ok(),
            user_clock: None,
            signal: 0,
            user_clock_number: None,
            kernel_clock: None,
            is_on: false,
            weighed_ns: 0,
            is_interrupted: false,
            is_watched: true,
            asleep_at_ns: None,
            account: Account::default(),
            restarted_at_ns: None,
        })
    }

    fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(format!("/proc/{}/task/{}/{name}", self.pid, self.id.0)).ok()
    }

    fn cpu_ns(&self) -> Option<u64> {
        self.usage().map(|usage| usage.cpu_ns)
    }

    fn usage(&self) -> Option<Usage> {
        let mut text = [0; 64];
        let length = self.statistics.as_ref()?.read_at(&mut text, 0).ok()?;
        Usage::parse(&text[..length])
    }

    fn period_ns(&self, factor: f64) -> u64 {
        (self.period_ns as f64 * factor) as u64
    }

    /// The first of the two signals that do nothing by default and that the program has no use for.
    /// Neither queues, so a tick could swallow one of the program's own.
    fn free_signal(&self) -> Option<libc::c_int> {
        let (status, user) = (Status::of(self.id.0).ok()?, rustix::process::geteuid().as_raw());
        // The kernel sends a clock's signal to another user's thread only for root.
        (user == 0 || status.number("Uid") == Some(user)).then_some(())?;
        let awaited = self.awaited_signals().unwrap_or(0);
        let is_used = |signal| {
            status.has("SigBlk", signal)
                || status.has("SigCgt", signal)
                || awaited >> (signal - 1) & 1 == 1
        };
        [libc::SIGURG, libc::SIGWINCH].into_iter().find(|signal| !is_used(*signal))
    }

    /// During `sigwait`, these do not show as blocked.
    fn awaited_signals(&self) -> Option<u64> {
        let call = self.read("syscall")?;
        let set =
            call.strip_prefix(&format!("{} 0x", libc::SYS_rt_sigtimedwait))?.split(' ').next()?;
        Memory::of(&Process(self.pid as i32)).read(usize::from_str_radix(set, 16).ok()?)
    }

    pub fn start(&mut self, period_ns: u64, may_use_perf: bool) {
        (self.is_on, self.period_ns, self.weighed_ns) =
            (true, period_ns, self.cpu_ns().unwrap_or(0));
        let Some(signal) = may_use_perf.then(|| self.free_signal()).flatten() else { return };
        let clock = Clock::in_user_code(self.period_ns(USER_PERIOD)).open(self.id).ok();
        self.user_clock = clock.filter(|clock| perf::send_signal(clock, self.id, signal).is_some());
        if let Some(clock) = &self.user_clock {
            (self.signal, self.user_clock_number) = (signal, Some(clock.as_raw_fd()));
            self.kernel_clock = KernelClock::open(self.id, self.period_ns(KERNEL_PERIOD)).ok();
        }
    }

    pub fn stop(&mut self) {
        (self.is_on, self.user_clock, self.kernel_clock) = (false, None, None);
    }

    pub fn timing(&self) -> Timing {
        match (&self.user_clock, &self.kernel_clock) {
            (None, _) => Timing::Interrupts,
            (_, None) => Timing::UserClock,
            _ => Timing::Exact,
        }
    }

    fn tick(
        &mut self,
        moment: Moment<'_>,
        registers: Registers,
        weight_ns: u64,
        handler: Handler<'_>,
    ) {
        let (pid, thread, timing) = (self.pid, self.id, self.timing());
        self.is_watched = handler(&Tick { pid, thread, moment, registers, weight_ns, timing });
    }

    fn unweighed_ns(&self) -> u64 {
        self.cpu_ns().map_or(self.period_ns, |now| now.saturating_sub(self.weighed_ns))
    }

    fn sample(&mut self, registers: Registers, handler: Handler<'_>) {
        let is_exact = self.timing() == Timing::Exact;
        let weight_ns = if is_exact { self.period_ns(USER_PERIOD) } else { self.unweighed_ns() };
        self.weighed_ns += weight_ns;
        if self.is_on {
            self.tick(Moment::Stopped, registers, weight_ns, handler);
        }
    }

    pub fn take_kernel_ticks(&mut self, handler: Handler<'_>) {
        while let Some((registers, stack)) =
            self.kernel_clock.as_mut().and_then(KernelClock::next_tick)
        {
            self.tick(Moment::InKernel(&stack), registers, self.period_ns(KERNEL_PERIOD), handler);
        }
    }

    /// Gives the signal that the thread is to get, or zero.
    pub fn on_signal(&mut self, signal: libc::c_int, handler: Handler<'_>) -> libc::c_int {
        let origin = (signal == self.signal).then(|| ptrace::signal_origin(self.id)).flatten();
        let is_tick = origin.is_some_and(|(code, file)| {
            code == perf::POLL_IN && Some(file) == self.user_clock_number
        });
        if let Some(stopped) = ptrace::registers(self.id) {
            self.repair_call(stopped, |this| is_tick || this.ignores(signal));
            if is_tick {
                self.sample(arch::registers(&stopped), handler);
            }
        }
        if is_tick { 0 } else { signal }
    }

    /// A SIGCONT leads here too.
    pub fn on_interrupt(&mut self, handler: Handler<'_>) {
        let Some(stopped) = ptrace::registers(self.id) else { return };
        self.repair_call(stopped, |_| true);
        if std::mem::take(&mut self.is_interrupted) {
            self.sample(arch::registers(&stopped), handler);
        }
    }

    /// The kernel drops such a signal at once, unless the thread is traced.
    fn ignores(&self, signal: libc::c_int) -> bool {
        let by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH].contains(&signal);
        Status::of(self.id.0)
            .is_ok_and(|it| it.has("SigIgn", signal) || (by_default && !it.has("SigCgt", signal)))
    }

    /// Restarts a system call that has failed only because the thread is traced. Its timeout starts
    /// again, so that is done once in a sleep.
    fn repair_call(
        &mut self,
        mut stopped: arch::Stopped,
        is_our_doing: impl FnOnce(&Self) -> bool,
    ) {
        const ONE_WAKING_NS: u64 = 100_000;
        let Some((call, timeout)) = arch::interrupted_call(self.id, &stopped) else { return };
        if call == libc::SYS_close || !is_our_doing(self) {
            return;
        }
        let has_no_timeout = arch::EPOLL_CALLS.contains(&call) && timeout < 0;
        let (before, now) = (self.restarted_at_ns.take(), self.cpu_ns());
        if has_no_timeout
            || before.zip(now).is_none_or(|(before, now)| now > before + ONE_WAKING_NS)
        {
            self.restarted_at_ns = now;
            if arch::restart_call(self.id, &mut stopped).is_some() {
                ptrace::set_registers(self.id, stopped);
            }
        }
    }

    /// Once a period, for a thread without a clock.
    pub fn interrupt_if_due(&mut self) {
        let is_due =
            self.is_on && !self.is_interrupted && self.unweighed_ns() >= self.period_ns * 3 / 4;
        if is_due && self.read("syscall").is_some_and(|it| it.starts_with("running")) {
            self.is_interrupted = true;
            ptrace::order(self.id, Order::Interrupt);
        }
    }

    /// Gives up the clocks if the thread has found a use for their signal since.
    pub fn check_clocks(&mut self) {
        if self.user_clock.is_some() && self.free_signal() != Some(self.signal) {
            self.stop();
            self.start(self.period_ns, false);
        }
    }

    pub fn sample_sleep(&mut self, elapsed_ns: u64, handler: Handler<'_>) -> Option<()> {
        let Some(usage) = (self.is_on && self.is_watched).then(|| self.usage()).flatten() else {
            self.account = Account::default();
            return None;
        };
        let registers = proc::sleeping_registers(format_args!("{}/task/{}", self.pid, self.id.0));
        let mut is_asleep = registers.is_some();
        if let Some(registers) = registers.filter(|_| self.asleep_at_ns != Some(usage.cpu_ns)) {
            self.account.note_short_sleep();
            self.tick(Moment::Asleep, registers, 0, handler);
            is_asleep = self.cpu_ns()? == usage.cpu_ns;
        }
        self.asleep_at_ns = is_asleep.then_some(usage.cpu_ns);
        let OffCpu { runnable_ns, waiting_ns } = self.account.look(elapsed_ns, usage, is_asleep);
        if runnable_ns > 0 {
            self.tick(Moment::Runnable, Registers::default(), runnable_ns, handler);
        }
        is_asleep.then(|| self.tick(Moment::Unchanged, Registers::default(), waiting_ns, handler))
    }
}
