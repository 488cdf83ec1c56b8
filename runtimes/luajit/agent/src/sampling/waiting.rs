//! `--wall`. A signal would cut a waiting system call short, so a thread of ours looks at the
//! threads that are off the CPU, and at the suspended coroutines.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use vmscope_agent::timer::slowed_hz;
use vmscope_agent::{libraries, output, settings, shielded, spawn_without_signals};
use vmscope_journal::{Control, Measure, Settings};
use vmscope_luajit_vm::arch::STORES_TRACE_NUMBER;
use vmscope_luajit_vm::describe::Sampler;
use vmscope_luajit_vm::protocol::{flag, kind};
use vmscope_luajit_vm::structures::Heap;
use vmscope_luajit_vm::walk::{Machine, MachineStack, running_thread};
use vmscope_target::clock::{Tid, now_ns};
use vmscope_target::memory::{Cached, Process};
use vmscope_target::off_cpu::{Account, OffCpu, Usage};
use vmscope_target::proc;

use super::coroutines::Searches;
use crate::spans::batch::BATCH;
use crate::spans::requests;
use crate::state::{self, Journals, Visit};

const MOST_HZ: u32 = 1000;
/// Each look takes a core from a busy server for a moment. The kernel's counts keep the totals right.
const SERVERS_HZ: u32 = 50;
/// For a worker that hardly ever sleeps, and for nginx's master, which does nothing else.
const LEAST_SERVERS_HZ: u32 = 20;
const PAUSED_PERIOD: Duration = Duration::from_millis(20);

static WATCHING: AtomicBool = AtomicBool::new(false);

pub fn after_fork() {
    WATCHING.store(false, Relaxed);
    BATCH.discard();
}

/// Starts the watcher, unless it runs.
pub fn watch() {
    let watch = || {
        shielded(run);
        WATCHING.store(false, Relaxed);
    };
    let start = || Process::can_read_own() && spawn_without_signals(watch).is_ok();
    if !WATCHING.swap(true, Relaxed) && !start() {
        let message =
            "waiting time is missing: it needs a thread and process_vm_readv, and one was refused";
        output::warn("wall-unavailable", message);
    }
}

struct Watched {
    sampler: Sampler,
    /// The thread's CPU time at the latest sample. While that stands still, so does its stack.
    sampled_at_cpu_ns: Option<u64>,
    account: Account,
    /// The part of the last few tenths of a second in which it was asleep.
    sleep_share: f64,
    /// Its `stat` and `schedstat`.
    files: [Option<File>; 2],
}

fn period(looks: u32, watched: &HashMap<Tid, Watched>) -> Duration {
    let Settings { rate_hz, least_rate_hz, .. } = *settings();
    let is_serving = state::visit_all().any(|state| state.has_requests.load(Relaxed));
    let sleep_share = watched.values().map(|watched| watched.sleep_share).fold(1.0, f64::min);
    let hz = match is_serving {
        true if sleep_share < 0.02 => LEAST_SERVERS_HZ,
        true if sleep_share < 0.5 => SERVERS_HZ,
        _ if least_rate_hz == rate_hz => rate_hz,
        true => slowed_hz(rate_hz, SERVERS_HZ, looks),
        false if requests::is_nginx() => LEAST_SERVERS_HZ,
        false => slowed_hz(rate_hz, least_rate_hz, looks),
    };
    Duration::from_secs(1) / hz.min(rate_hz).clamp(1, MOST_HZ)
}

fn run() -> Option<()> {
    // With descriptors of its own, this thread cannot take a number that the program counts on.
    // SAFETY: it closes them only in its own copy of the table.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
    let mut watched: HashMap<Tid, Watched> = HashMap::new();
    let (mut checked_ns, mut searches, mut looks) = (now_ns(), Searches::default(), 0u32);
    loop {
        let control = output::control();
        std::thread::sleep(match control {
            Control::On => period(looks, &watched),
            _ => PAUSED_PERIOD,
        });
        BATCH.send();
        let now = now_ns();
        let elapsed_ns = now - std::mem::replace(&mut checked_ns, now);
        match control {
            Control::Off => return None,
            _ if !output::wants(Measure::WaitingNs) => return None,
            Control::Paused => {
                (watched, searches, looks) = Default::default();
                continue;
            }
            Control::On => looks = looks.saturating_add(1),
        }
        for thread in state::visit_all().map(|state| state.thread()).filter(|thread| thread.0 != 0)
        {
            watched.entry(thread).or_insert_with(|| Watched::new(thread));
        }
        watched.retain(|thread, watched| watched.check(*thread, elapsed_ns).is_some());
        searches.go_on();
    }
}

/// Of the states that a thread has run, the one that it entered last, or else its first.
fn innermost_state(memory: Heap<'_>, thread: Tid) -> Option<Visit> {
    state::visit_all().filter(|state| state.thread() == thread).min_by_key(|state| {
        let running =
            running_thread(state.agent.layout(), state.global_in(memory), &MachineStack::default());
        running.and_then(|thread| thread.c_frame()).map_or(usize::MAX, |(frame, _)| frame.address)
    })
}

impl Watched {
    fn new(thread: Tid) -> Self {
        let open = |name| File::open(format!("/proc/self/task/{}/{name}", thread.0)).ok();
        let (files, account) = (["stat", "schedstat"].map(open), Account::default());
        Self { sampler: Sampler::new(0), sampled_at_cpu_ns: None, account, sleep_share: 1.0, files }
    }

    fn read<T>(&self, file: usize, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let mut text = [0; 64];
        let length = self.files[file].as_ref()?.read_at(&mut text, 0).ok()?;
        parse(&text[..length])
    }

    fn is_asleep(&self) -> Option<bool> {
        self.read(0, |text| {
            let name_end = text.iter().rposition(|byte| *byte == b')')?;
            Some(matches!(text.get(name_end + 2), Some(b'S' | b'D')))
        })
    }

    /// `None` once the thread has ended or has no state.
    fn check(&mut self, thread: Tid, elapsed_ns: u64) -> Option<()> {
        let (cpu_ns, mut stack) = (thread.cpu_ns()?, Vec::new());
        let queued_ns = self.read(1, Usage::parse).map_or(0, |usage| usage.queued_ns);
        let mut is_asleep = self.is_asleep()?;
        let has_run = self.sampled_at_cpu_ns != Some(cpu_ns);
        if is_asleep && has_run {
            self.account.note_short_sleep();
            stack = self.sample(thread)?;
            is_asleep = thread.cpu_ns()? == cpu_ns;
        }
        self.sampled_at_cpu_ns = is_asleep.then_some(cpu_ns);
        let OffCpu { runnable_ns, waiting_ns } =
            self.account.look(elapsed_ns, Usage { cpu_ns, queued_ns }, is_asleep);
        let memory_ns = elapsed_ns.max(200_000_000) as f64;
        self.sleep_share += (waiting_ns as f64 - self.sleep_share * elapsed_ns as f64) / memory_ns;
        if runnable_ns > 0 {
            let state = innermost_state(Heap::of(&Cached::new(Process::own())), thread)?;
            state.tracked.send_runnable(&Journals, runnable_ns);
        }
        if is_asleep {
            self.sampler.send(&Journals, Measure::WaitingNs, waiting_ns, &stack);
            self.sampler.below.flags |= flag::STILL_ASLEEP;
        }
        Some(())
    }

    /// Gives the machine's stack, if that is wanted.
    fn sample(&mut self, thread: Tid) -> Option<Vec<u8>> {
        let lines = Cached::new(Process::own());
        let memory = Heap::of(&lines);
        let read = || proc::sleeping_registers(format_args!("self/task/{}", thread.0));
        let registers = (settings().native || !STORES_TRACE_NUMBER).then(read).flatten();
        let machine = Machine { outer: registers.unwrap_or_default(), ..Machine::default() };
        innermost_state(memory, thread)?.sample(&mut self.sampler, memory, &machine);
        let Some(registers) = registers.filter(|_| settings().native) else {
            return Some(Vec::new());
        };
        let below = &mut self.sampler.below;
        (below.registers, below.flags) = (registers, below.flags | flag::NATIVE);
        libraries::describe(kind::LIBRARY);
        Some(below.copy_stack(&(registers.sp()..usize::MAX), 0, &Process::own()))
    }
}
