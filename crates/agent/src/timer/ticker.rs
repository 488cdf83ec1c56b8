//! One thread's two timers: when they run, and what each of their ticks weighs.

use std::io;

use vmscope_journal::Control;
use vmscope_target::arch::Registers;
use vmscope_target::clock::{CpuClock, Tid, now_ns, read_ns};

use super::habits::{Counts, Habits, REVIEW_NS};
use super::posix::{self, PosixTimer};
use super::{pace, perf, signal};

/// The POSIX timer's interval, which the kernel rounds up to its tick.
const SHORTEST_INTERVAL_NS: u64 = 1_000_000;
const USUAL_TICK_HZ: u32 = 250;
const PERIODS_PER_REVIEW: u64 = 32;
/// How often a paused thread looks whether it should sample again.
const PAUSED_INTERVAL_NS: u64 = 20_000_000;
/// More CPU time than a child process takes on its way to `exec`.
const DOZE_NS: u64 = 4_000_000;
/// A handler that seems to need a longer one was descheduled.
const LONGEST_REST_NS: u64 = 5_000_000;

/// One interruption of a thread.
pub struct Tick<'a> {
    /// The CPU time that it stands for.
    pub weight_ns: u64,
    pub registers: &'a Registers,
    /// That time was spent in the kernel. Always false for the fallback timer.
    pub is_in_kernel: bool,
    /// What was given to the timer.
    pub context: usize,
}

/// All run in a signal handler, on a stack of its own.
#[derive(Clone, Copy)]
pub struct Handlers {
    pub control: fn() -> Control,
    pub tick: fn(&Tick<'_>),
    /// Takes the place of `tick` once sampling is off. The timer stops when this returns false.
    pub after_end: fn(&Tick<'_>) -> bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Perf,
    Posix,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Obeying(Control),
    Dozing,
    /// Sampling is off, but the agent still has something to do on this thread.
    Ending,
}

pub struct Ticker {
    thread: Tid,
    context: usize,
    first_hz: u32,
    samples: u32,
    period_ns: u64,
    /// False once a clock with a longer period could not be had.
    may_slow_down: bool,
    posix: PosixTimer,
    wants_perf: bool,
    perf_mapping: Option<usize>,
    /// The thread's user time by the kernel's ticks, while those stand in for the perf clock.
    ticked_user_ns: Option<u64>,
    habits: Habits,
    until_review_ns: u64,
    phase: Phase,
    weighed_ns: u64,
    rest_until_ns: u64,
    /// The weight of the ticks since the last sample, outside the kernel and in it.
    skipped_ns: [u64; 2],
    /// The next tick was raised while the handler ran, and stands for none of the program's time.
    next_is_stale: bool,
}

impl Ticker {
    /// `VMSCOPE_TIMER=tick` in the environment forces the fallback.
    pub fn new(thread: Tid, rate_hz: u32, context: usize) -> io::Result<Self> {
        Ok(Self {
            thread,
            context,
            first_hz: rate_hz,
            samples: 0,
            period_ns: pace::period_ns(rate_hz, 0),
            may_slow_down: true,
            posix: PosixTimer::new(thread, signal::number())?,
            wants_perf: std::env::var_os("VMSCOPE_TIMER").is_none_or(|name| name != "tick"),
            perf_mapping: None,
            ticked_user_ns: None,
            habits: Habits::default(),
            until_review_ns: 0,
            phase: Phase::Obeying(Control::Off),
            weighed_ns: 0,
            rest_until_ns: 0,
            skipped_ns: [0; 2],
            next_is_stale: false,
        })
    }

    pub fn begin(&mut self, control: Control) {
        self.obey(Control::On);
        self.wants_perf = self.perf_mapping.is_some();
        if control != Control::On {
            self.obey(control);
        }
    }

    pub fn doze(&mut self) {
        self.phase = Phase::Dozing;
        self.posix.set_interval(DOZE_NS);
    }

    pub fn is_fallback(&self) -> bool {
        !self.wants_perf
    }

    fn read_ns(&self, clock: CpuClock) -> u64 {
        read_ns(self.thread.clock(clock)).unwrap_or(0)
    }

    /// The CPU time that the POSIX timer answers for, since the last call.
    fn take_weight_ns(&mut self) -> u64 {
        let read = |clock| self.read_ns(clock);
        // On a busy core the ticks can miss much of a thread's time, but only they know its parts.
        let all_ns = match self.perf_mapping {
            Some(_) => read(CpuClock::Ticks).saturating_sub(read(CpuClock::UserTicks)),
            None => self.thread.cpu_ns().unwrap_or(0),
        };
        let weight_ns = all_ns.saturating_sub(self.weighed_ns);
        self.weighed_ns += weight_ns;
        weight_ns
    }

    pub fn obey(&mut self, control: Control) {
        self.stop_perf();
        self.phase = Phase::Obeying(control);
        self.period_ns = pace::period_ns(self.first_hz, self.samples);
        if control == Control::On && self.wants_perf {
            self.perf_mapping = perf::start(self.thread, self.period_ns, signal::number());
        }
        (self.weighed_ns, self.skipped_ns, self.ticked_user_ns) = (0, [0; 2], None);
        self.take_weight_ns();
        self.posix.set_interval(match control {
            Control::On => self.posix_interval_ns(),
            Control::Paused => PAUSED_INTERVAL_NS,
            Control::Off => 0,
        });
    }

    /// System time is known only by the kernel's tick, and belongs where that tick came.
    fn posix_interval_ns(&self) -> u64 {
        match self.perf_mapping.is_some() || self.ticked_user_ns.is_some() {
            true => SHORTEST_INTERVAL_NS,
            false => self.period_ns.max(SHORTEST_INTERVAL_NS),
        }
    }

    /// Whether the kernel's tick is to stand in for the perf clock. A chosen rate keeps its clock.
    fn review(&mut self) -> Option<bool> {
        let may_change = self.wants_perf && self.may_slow_down && posix::counts_system_time();
        let is_due = self.until_review_ns == 0 && pace::may_slow_to(USUAL_TICK_HZ, self.first_hz);
        (may_change && is_due).then_some(())?;
        self.until_review_ns = REVIEW_NS.max(PERIODS_PER_REVIEW * self.period_ns);
        let counts = Counts {
            at_ns: now_ns(),
            cpu_ns: self.thread.cpu_ns()?,
            ticked_ns: self.read_ns(CpuClock::Ticks),
            ticked_user_ns: self.read_ns(CpuClock::UserTicks),
            switches: perf::switches()?,
        };
        Some(self.habits.suit_ticks(counts))
    }

    /// Right after a tick of the timer that has the period, so that no part of one is lost.
    fn keep_pace(&mut self) {
        let (period_ns, had_ticks) =
            (pace::period_ns(self.first_hz, self.samples), self.ticked_user_ns.is_some());
        let wants_ticks = self.review().unwrap_or(had_ticks);
        if (period_ns, wants_ticks) == (self.period_ns, had_ticks) || !self.may_slow_down {
            return;
        }
        if wants_ticks {
            self.stop_perf();
        } else if self.perf_mapping.is_some() || had_ticks {
            let Some(mapping) = perf::start(self.thread, period_ns, signal::number()) else {
                // The next review asks again for a clock in the place of ticks.
                self.may_slow_down = had_ticks;
                return;
            };
            self.stop_perf();
            self.perf_mapping = Some(mapping);
        }
        if wants_ticks != had_ticks {
            self.ticked_user_ns = wants_ticks.then(|| self.read_ns(CpuClock::UserTicks));
            self.weighed_ns = 0;
            self.take_weight_ns();
        }
        self.period_ns = period_ns;
        self.posix.set_interval(self.posix_interval_ns());
    }

    /// For a tick of the POSIX timer.
    fn has_come_in_kernel(&mut self) -> bool {
        let Some(before_ns) = self.ticked_user_ns else { return self.perf_mapping.is_some() };
        *self.ticked_user_ns.insert(self.read_ns(CpuClock::UserTicks)) == before_ns
    }

    fn stop_perf(&mut self) {
        if let Some(mapping) = self.perf_mapping.take() {
            // SAFETY: it came from `perf::start`, and has just been taken out.
            unsafe { perf::stop(mapping) };
        }
    }

    pub fn on_tick(&mut self, handlers: &Handlers, source: Source, registers: &Registers) {
        let (context, is_in_kernel) =
            (self.context, source == Source::Posix && self.has_come_in_kernel());
        let tick = |weight_ns| Tick { weight_ns, registers, is_in_kernel, context };
        match (self.phase, (handlers.control)()) {
            (_, Control::Off) if (handlers.after_end)(&tick(0)) => {
                self.stop_perf();
                self.phase = Phase::Ending;
                self.posix.set_interval(SHORTEST_INTERVAL_NS);
            }
            (Phase::Dozing, Control::On) => {
                if let Some(used_ns) = self.thread.cpu_ns().filter(|used| *used >= DOZE_NS) {
                    (handlers.tick)(&tick(used_ns));
                    self.obey(Control::On);
                }
            }
            (Phase::Obeying(Control::On), Control::On) => {
                if let Some(weight_ns) = self.weigh(source, is_in_kernel) {
                    self.sample(|| (handlers.tick)(&tick(weight_ns)));
                    // The perf clock fires in the kernel too, and costs as much there.
                    let count = (weight_ns / self.period_ns).max(1) as u32;
                    pace::count_samples(count);
                    self.samples = self.samples.saturating_add(count);
                    self.until_review_ns = self.until_review_ns.saturating_sub(weight_ns);
                    if !is_in_kernel || self.ticked_user_ns.is_some() {
                        self.keep_pace();
                    }
                }
            }
            (Phase::Obeying(Control::Paused), Control::Paused) => {}
            (Phase::Obeying(Control::Paused), Control::On) => {
                pace::start_over();
                self.obey(Control::On);
            }
            (_, control) => self.obey(control),
        }
    }

    /// `None` for a tick that takes no sample.
    fn weigh(&mut self, source: Source, is_in_kernel: bool) -> Option<u64> {
        let is_stale = self.next_is_stale;
        self.next_is_stale = is_stale && signal::is_pending();
        let weight_ns = match source {
            Source::Posix => self.take_weight_ns(),
            Source::Perf if is_stale => 0,
            Source::Perf => self.period_ns,
        };
        let comes_at_each_tick = is_in_kernel || self.ticked_user_ns.is_some();
        let skipped_ns = &mut self.skipped_ns[usize::from(is_in_kernel)];
        *skipped_ns += weight_ns;
        let is_due = weight_ns > 0 && (!comes_at_each_tick || *skipped_ns >= self.period_ns);
        (is_due && now_ns() >= self.rest_until_ns).then(|| std::mem::take(skipped_ns))
    }

    /// The handler's own time advances the clock. If one that is slower than the period did not
    /// rest, the next tick would always be waiting, and the program would stand still.
    fn sample(&mut self, handler: impl FnOnce()) {
        let start_ns = now_ns();
        handler();
        let end_ns = now_ns();
        let took_ns = end_ns - start_ns;
        if 2 * took_ns > self.period_ns {
            self.rest_until_ns = end_ns + (2 * took_ns).min(LONGEST_REST_NS);
            self.next_is_stale = signal::is_pending();
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.stop_perf();
    }
}
