//! One thread's two timers: when they run, and what each of their ticks weighs.

use std::io;

use vmscope_journal::Control;
use vmscope_target::arch::Registers;
use vmscope_target::clock::{Tid, now_ns};

use super::habits::{Habits, USUAL_TICK_HZ};
use super::posix::{self, PosixTimer};
use super::split::{Split, ticked_ns};
use super::{pace, perf, signal};

/// The POSIX timer's interval, which the kernel rounds up to its tick.
const SHORTEST_INTERVAL_NS: u64 = 1_000_000;
/// How often a paused thread looks whether it should sample again.
const PAUSED_INTERVAL_NS: u64 = 20_000_000;
/// More CPU time than a child process takes on its way to `exec`.
const DOZE_NS: u64 = 4_000_000;
/// A handler that seems to need a longer one was descheduled.
const LONGEST_REST_NS: u64 = 5_000_000;
/// More CPU time than passes by chance between two ticks that meet a thread.
const LONGEST_GAP_NS: u64 = 24_000_000;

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

/// What marks the periods of user time.
enum Pacer {
    Perf(#[expect(dead_code, reason = "it runs until it is dropped")] perf::Running),
    /// The kernel's tick stands in for a perf clock that would cost too much.
    Tick(Split),
    /// The POSIX timer alone, which cannot tell user time from system time.
    Posix,
}

/// The time that no sample has weighed yet.
#[derive(Clone, Copy, Default)]
struct Skipped {
    user_ns: u64,
    kernel_ns: u64,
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
    /// It has begun on ticks, and has had no perf clock yet.
    is_spared: bool,
    pacer: Pacer,
    habits: Habits,
    phase: Phase,
    weighed_ns: u64,
    rest_until_ns: u64,
    skipped: Skipped,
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
            is_spared: false,
            pacer: Pacer::Posix,
            habits: Habits::default(),
            phase: Phase::Obeying(Control::Off),
            weighed_ns: 0,
            rest_until_ns: 0,
            skipped: Skipped::default(),
            next_is_stale: false,
        })
    }

    pub fn begin(&mut self, control: Control) {
        self.obey(Control::On);
        self.wants_perf = !matches!(self.pacer, Pacer::Posix);
        if control != Control::On {
            self.obey(control);
        }
    }

    /// Makes a scheduler begin on ticks, if they are allowed and a clock of its period can be had
    /// later.
    pub fn spare(&mut self, has_clocks: impl FnOnce(u64) -> bool) {
        self.habits = Habits::of_scheduler();
        self.is_spared = self.may_use_ticks() && has_clocks(self.period_ns);
    }

    /// Gives a spared thread its clock if ticks may be missing it. Any thread may call this.
    pub fn oversee(&mut self, is_process_busy: bool) {
        let unweighed_ns = || self.thread.cpu_ns().unwrap_or(0).saturating_sub(self.weighed_ns);
        if self.is_spared
            && self.phase == Phase::Obeying(Control::On)
            && (!is_process_busy || unweighed_ns() > 2 * self.period_ns + LONGEST_GAP_NS)
        {
            self.change_pace(self.period_ns, false);
        }
    }

    pub fn doze(&mut self) {
        self.phase = Phase::Dozing;
        self.posix.set_interval(DOZE_NS);
    }

    pub fn is_fallback(&self) -> bool {
        !self.wants_perf
    }

    /// The CPU time that the POSIX timer answers for, since the last call.
    fn take_weight_ns(&mut self) -> u64 {
        // On a busy core the ticks can miss much of a thread's time, but only they know its parts.
        let all_ns = match self.pacer {
            Pacer::Perf(_) => ticked_ns(self.thread)[1],
            _ => self.thread.cpu_ns().unwrap_or(0),
        };
        let weight_ns = all_ns.saturating_sub(self.weighed_ns);
        self.weighed_ns += weight_ns;
        weight_ns
    }

    /// Adds that time to what has been skipped. Tells whether the POSIX timer has fired in the kernel,
    /// if that can be known.
    fn catch_up(&mut self) -> Option<bool> {
        let (interval_ns, weight_ns) = (self.posix_interval_ns(), self.take_weight_ns());
        let (kernel_ns, is_in_kernel) = match &mut self.pacer {
            Pacer::Perf(_) => (weight_ns, Some(true)),
            Pacer::Tick(split) => split.take(ticked_ns(self.thread), weight_ns, interval_ns),
            Pacer::Posix => (0, Some(false)),
        };
        self.skipped.user_ns += weight_ns - kernel_ns;
        self.skipped.kernel_ns += kernel_ns;
        is_in_kernel.filter(|_| weight_ns > 0)
    }

    fn start_perf(&mut self, period_ns: u64) -> Option<Pacer> {
        let clock = perf::start(self.thread, period_ns, signal::number())?;
        self.is_spared = false;
        Some(Pacer::Perf(clock))
    }

    fn is_paced_by_ticks(&self) -> bool {
        matches!(self.pacer, Pacer::Tick(_))
    }

    pub fn obey(&mut self, control: Control) {
        (self.pacer, self.phase) = (Pacer::Posix, Phase::Obeying(control));
        self.period_ns = pace::period_ns(self.first_hz, self.samples);
        if control == Control::On && self.is_spared {
            self.pacer = Pacer::Tick(Split::new(ticked_ns(self.thread)));
        } else if control == Control::On && self.wants_perf {
            self.pacer = self.start_perf(self.period_ns).unwrap_or(Pacer::Posix);
        }
        (self.weighed_ns, self.skipped) = (0, Skipped::default());
        self.take_weight_ns();
        self.posix.set_interval(match control {
            Control::On => self.posix_interval_ns(),
            Control::Paused => PAUSED_INTERVAL_NS,
            Control::Off => 0,
        });
    }

    /// System time is known only by the kernel's tick, and belongs where that tick came. No tick is
    /// of interest before the first that could complete a period.
    fn posix_interval_ns(&self) -> u64 {
        let Skipped { user_ns, kernel_ns } = self.skipped;
        let wanted_ns = match self.pacer {
            Pacer::Perf(_) if !posix::counts_system_time() => 0,
            Pacer::Perf(_) => self.period_ns.saturating_sub(kernel_ns),
            Pacer::Tick(_) => self.period_ns.saturating_sub(user_ns.max(kernel_ns)),
            Pacer::Posix => self.period_ns,
        };
        wanted_ns.max(SHORTEST_INTERVAL_NS)
    }

    /// A chosen rate keeps its clock.
    fn may_use_ticks(&self) -> bool {
        self.wants_perf
            && self.may_slow_down
            && posix::counts_system_time()
            && pace::may_slow_to(USUAL_TICK_HZ, self.first_hz)
    }

    /// Right after a tick of the timer that has the period, so that no part of one is lost.
    fn keep_pace(&mut self) {
        let (period_ns, had_ticks) =
            (pace::period_ns(self.first_hz, self.samples), self.is_paced_by_ticks());
        let verdict = (self.may_use_ticks())
            .then(|| self.habits.review(self.thread, self.period_ns, self.is_spared));
        let wants_ticks = verdict.flatten().unwrap_or(had_ticks);
        if (period_ns, wants_ticks) != (self.period_ns, had_ticks) && self.may_slow_down {
            self.change_pace(period_ns, wants_ticks);
        }
    }

    fn change_pace(&mut self, period_ns: u64, wants_ticks: bool) {
        let had_ticks = self.is_paced_by_ticks();
        self.catch_up();
        match self.pacer {
            Pacer::Tick(_) if wants_ticks => {}
            _ if wants_ticks => self.pacer = Pacer::Tick(Split::new(ticked_ns(self.thread))),
            Pacer::Posix => {}
            _ => match self.start_perf(period_ns) {
                Some(perf) => self.pacer = perf,
                // The next review asks again for a clock in the place of ticks.
                None => {
                    self.may_slow_down = had_ticks;
                    return;
                }
            },
        }
        if wants_ticks != had_ticks {
            self.weighed_ns = 0;
            self.take_weight_ns();
        }
        self.period_ns = period_ns;
        self.posix.set_interval(self.posix_interval_ns());
    }

    pub fn on_tick(&mut self, handlers: &Handlers, source: Source, registers: &Registers) {
        let context = self.context;
        let tick = |weight_ns| Tick { weight_ns, registers, is_in_kernel: false, context };
        match (self.phase, (handlers.control)()) {
            (_, Control::Off) if (handlers.after_end)(&tick(0)) => {
                (self.pacer, self.phase) = (Pacer::Posix, Phase::Ending);
                self.posix.set_interval(SHORTEST_INTERVAL_NS);
            }
            (Phase::Dozing, Control::On) => {
                if let Some(used_ns) = self.thread.cpu_ns().filter(|used| *used >= DOZE_NS) {
                    (handlers.tick)(&tick(used_ns));
                    self.obey(Control::On);
                }
            }
            (Phase::Obeying(Control::On), Control::On) => {
                let interval_ns = self.posix_interval_ns();
                if let Some((weight_ns, is_in_kernel)) = self.weigh(source) {
                    self.sample(|| (handlers.tick)(&Tick { is_in_kernel, ..tick(weight_ns) }));
                    // The perf clock fires in the kernel too, and costs as much there.
                    let count = (weight_ns / self.period_ns).max(1) as u32;
                    pace::count_samples(count);
                    self.samples = self.samples.saturating_add(count);
                    self.habits.count(weight_ns);
                    if !is_in_kernel || self.is_paced_by_ticks() {
                        self.keep_pace();
                    }
                }
                if source == Source::Posix && self.posix_interval_ns() != interval_ns {
                    self.posix.set_interval(self.posix_interval_ns());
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

    /// A sample's weight, and whether it is in the kernel. `None` for a tick that takes none.
    fn weigh(&mut self, source: Source) -> Option<(u64, bool)> {
        let is_stale = self.next_is_stale;
        self.next_is_stale = is_stale && signal::is_pending();
        let is_in_kernel = match source {
            Source::Posix => self.catch_up()?,
            Source::Perf if is_stale => return None,
            Source::Perf => {
                self.skipped.user_ns += self.period_ns;
                false
            }
        };
        let may_be_early = is_in_kernel || self.is_paced_by_ticks();
        let Skipped { user_ns, kernel_ns } = &mut self.skipped;
        let skipped_ns = if is_in_kernel { kernel_ns } else { user_ns };
        let is_due = !may_be_early || *skipped_ns >= self.period_ns;
        (is_due && now_ns() >= self.rest_until_ns)
            .then(|| (std::mem::take(skipped_ns), is_in_kernel))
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
