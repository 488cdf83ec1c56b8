//! The threads that run Lua: each gets a timer when it is first seen doing so.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_probe::clock::Tid;
use vmscope_probe::timer::{self, Handlers, ThreadTimer, Tick};

use super::agent::Agent;
use super::memory::{Memory, ReadablePages};
use super::sample::{Machine, Sampler, running_thread};
use super::state::{self, State, Visit};
use super::{exact, output, waiting};
use crate::protocol::Measure;

/// CPU time between two looks at the counts and parameters that no event reports.
const HOUSEKEEPING_NS: u64 = 100_000_000;

/// Belongs to the signal handler once the timer runs.
struct Context {
    thread: Tid,
    sampler: Sampler,
    until_housekeeping_ns: u64,
}

struct Sampled {
    /// Dropped first, so that no tick finds its context gone.
    _timer: ThreadTimer,
    _context: Box<UnsafeCell<Context>>,
}

thread_local! {
    /// Zero until the thread has been seen.
    static THREAD: Cell<i32> = const { Cell::new(0) };
    static TIMED_IN: Cell<u32> = const { Cell::new(0) };
 static SAMPLED: RefCell<Option<Sampled>> = const { RefCell::new(None) };
}

/// A timer stops for good once no journal wants samples, so a new one needs new timers.
static GENERATION: AtomicU32 = AtomicU32::new(1);

pub fn restart_timers() {
    GENERATION.fetch_add(1, Relaxed);
}

/// Notes that the calling thread runs this state.
#[inline]
pub fn runs(agent: &'static Agent, state: &State) -> Option<()> {
    let generation = GENERATION.load(Relaxed);
    if TIMED_IN.replace(generation) != generation {
        THREAD.set(Tid::current().0);
        state.set_thread(Tid(THREAD.get()));
        let _thread_is_ending = SAMPLED.try_with(RefCell::take);
        (!output::is_off()).then(|| start_timer(agent, state));
    }
    state.set_thread(Tid(THREAD.get()));
    Some(())
}

#[cold]
fn start_timer(agent: &'static Agent, state: &State) {
    timer::install(Handlers { control: output::control, tick: on_tick });
    if !timer::unblock() {
        return output::warn(
            "no-timer",
            "a thread waits for SIGURG itself, and so could not be sampled",
        );
    }
    let thread = Tid::current();
    let mut sampler = Sampler::new();
    sampler.belong_to(state);
    let context = Box::new(UnsafeCell::new(Context { thread, sampler, until_housekeeping_ns: 0 }));
    match ThreadTimer::start(thread, agent.settings.rate_hz, context.get() as usize) {
        Ok(timer) => {
            output::setting("timer", if timer.is_fallback() { "kernel tick" } else { "perf" });
            if timer.is_fallback() {
                let message = "perf_event_open is not allowed here, so samples come from a timer that \
                               the kernel's tick limits, usually to 250 a second";
                output::warn("fallback-timer", message);
            }
            let _thread_is_ending = SAMPLED
                .try_with(|slot| slot.replace(Some(Sampled { _timer: timer, _context: context })));
        }
        Err(error) => output::warn("no-timer", &format!("a thread could not be sampled: {error}")),
    }
    if agent.settings.wall {
        waiting::watch();
    }
}

/// The child has only the thread that forked, under a new id and without its timers.
pub fn after_fork(agent: &'static Agent) {
    let parents_thread = Tid(THREAD.replace(0));
    restart_timers();
    let _thread_is_ending = SAMPLED.try_with(RefCell::take);
    timer::forget_all();
    waiting::after_fork();
    state::for_each(|state| match state.thread() {
        thread if thread == parents_thread => _ = runs(agent, state),
        _ => state.set_thread(Tid(0)),
    });
}

/// Of the states that a thread has run, the one that it entered last, or else its first.
pub fn innermost_state(
    agent: &Agent,
    memory: Memory<'_>,
    thread: Tid,
    stack: usize,
) -> Option<Visit> {
    let states = || state::visit_all().filter(|state| state.thread() == thread);
    if states().count() == 1 {
        return states().next();
    }
    states().min_by_key(|state| {
        let running = running_thread(agent.layout(), state.global(memory), stack);
        let entered_at =
            running.and_then(|thread| thread.c_frame()).map(|(frame, _)| frame.address);
        entered_at.and_then(|address| address.checked_sub(stack)).unwrap_or(usize::MAX)
    })
}

fn on_tick(tick: &Tick<'_>) {
    let Some(agent) = Agent::get() else { return };
    // SAFETY: the context outlives its timer, whose handler does not nest.
    let context = unsafe { &mut *(tick.context as *mut Context) };
    let pages = ReadablePages::new();
    let (memory, machine) = (Memory::checked(&pages), Machine::interrupted(tick.registers));
    match innermost_state(agent, memory, context.thread, machine.stack) {
        Some(state) => {
            context.sampler.take(agent, &state, memory, &machine);
            context.until_housekeeping_ns =
                context.until_housekeeping_ns.saturating_sub(tick.weight_ns);
            if context.until_housekeeping_ns == 0 && context.sampler.is_in_lua() {
                context.until_housekeeping_ns = HOUSEKEEPING_NS;
                state.report_counts();
                state.hearing.check(memory);
                // SAFETY: we have just found this thread running the state.
                unsafe { exact::repair(agent, &state) };
                state.report_parameters(agent, memory);
            }
        }
        None => context.sampler.take_outside(),
    }
    context.sampler.send(Measure::CpuNs, tick.weight_ns);
}
