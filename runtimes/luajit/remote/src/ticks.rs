//! The tracer's thread: finds the stack of each tick, and leaves all else to the other.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};

use vmscope_journal::{Control, Measure};
use vmscope_luajit_vm::arch::{DISPATCH, PC, global_of};
use vmscope_luajit_vm::describe::{Sampler, Tracked};
use vmscope_luajit_vm::protocol::{Phase, flag};
use vmscope_luajit_vm::structures::Trace;
use vmscope_luajit_vm::walk::{Machine, MachineStack, running_thread};
use vmscope_modules::Space;
use vmscope_target::arch::ADDRESS_BITS;
use vmscope_target::clock::Tid;
use vmscope_target::memory::{Fixture, Memory, Process, Source};
use vmscope_tracer::{Moment, Tick, Timing, Tracer};

use crate::target::Target;

#[derive(Clone)]
pub struct Sample {
    pub state: Arc<Tracked>,
    pub stack: Sampler,
    pub machine_stack: Vec<u8>,
    /// Tells the running trace from a later one with its number.
    pub trace_code: Option<usize>,
}

pub enum News {
    /// Whether the process could be traced.
    Traced(std::io::Result<()>),
    Sample(Box<Sample>, Measure, u64, Timing),
    Runnable(Arc<Tracked>, u64),
    /// The interpreter runs with this dispatch table, which is not that of a known state.
    Dispatch(usize),
    /// An address is in no mapping that is known.
    NewMapping,
    Ended,
}

#[derive(Default)]
struct Thread {
    /// The state that it was last seen running.
    state: Option<Arc<Tracked>>,
    ticks: u64,
    /// For each place that makes system calls: the latest stack that could be read in time, and
    /// until there is one, the time that it is owed.
    calls: HashMap<[usize; 3], Result<Sample, u64>>,
    asleep: Option<Sample>,
}

/// Ends when nobody can send it a target any more.
pub fn run(mut tracer: Tracer, arrivals: &Receiver<Arc<Target>>, news: &Sender<(u32, News)>) {
    let (mut targets, mut threads) = (HashMap::new(), HashMap::<Tid, Thread>::new());
    let mut outbox = Vec::new();
    loop {
        match arrivals.try_recv() {
            Ok(target) => {
                let traced = tracer.add(target.pid);
                outbox.push((target.pid, News::Traced(traced)));
                targets.insert(target.pid, target);
            }
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return tracer.finish(),
        }
        targets.retain(|pid, target| {
            tracer.set_sampling(*pid, target.journal.control() == Control::On);
            outbox.extend((!tracer.has(*pid)).then_some((*pid, News::Ended)));
            tracer.has(*pid)
        });
        threads.retain(|id, _| tracer.has_thread(*id));
        // Only now, so that no thread stands still while the other one is woken.
        outbox.drain(..).for_each(|item| _ = news.send(item));
        tracer.poll(&mut |tick| {
            let (Some(target), thread) =
                (targets.get(&tick.pid), threads.entry(tick.thread).or_default())
            else {
                return false;
            };
            Scene { target, space: &target.space.get(), tick, thread, outbox: &mut outbox }
                .handle();
            thread.state.is_some()
        });
    }
}

struct Scene<'a> {
    target: &'a Target,
    space: &'a Space,
    tick: &'a Tick<'a>,
    thread: &'a mut Thread,
    outbox: &'a mut Vec<(u32, News)>,
}

impl Scene<'_> {
    fn handle(&mut self) -> Option<()> {
        const LONGEST_BACKLOG: u32 = 2048;
        let (sample, measure, weight_ns) = match self.tick.moment {
            Moment::Stopped => {
                let sample = self.observe(&self.target.memory())?;
                (self.with_machine_stack(sample, &[]), Measure::CpuNs, self.tick.weight_ns)
            }
            Moment::InKernel(top) => {
                let (mut sample, weight_ns) = self.observe_later(top)?;
                sample.stack.below.flags |= flag::IN_KERNEL;
                sample.stack.below.registers = self.tick.registers;
                (self.with_machine_stack(sample, top), Measure::CpuNs, weight_ns)
            }
            Moment::Asleep => {
                let sample = self.observe(&self.target.memory());
                self.thread.asleep = sample.map(|sample| self.with_machine_stack(sample, &[]));
                return None;
            }
            Moment::Runnable => {
                let news = News::Runnable(self.thread.state.clone()?, self.tick.weight_ns);
                self.outbox.push((self.target.pid, news));
                return None;
            }
            Moment::Unchanged => {
                let asleep = self.thread.asleep.as_mut()?;
                let sample = Sample {
                    machine_stack: std::mem::take(&mut asleep.machine_stack),
                    ..asleep.clone()
                };
                asleep.stack.below.flags |= flag::STILL_ASLEEP;
                (sample, Measure::WaitingNs, self.tick.weight_ns)
            }
        };
        if self.target.backlog.load(Relaxed) >= LONGEST_BACKLOG {
            self.target
                .warn("lost-samples", "vmscope fell behind the program, and samples were dropped");
            return None;
        }
        self.target.backlog.fetch_add(1, Relaxed);
        self.outbox.push((
            self.target.pid,
            News::Sample(sample.into(), measure, weight_ns, self.tick.timing),
        ));
        Some(())
    }

    /// `top` is an earlier copy of its innermost part.
    fn with_machine_stack(&mut self, mut sample: Sample, top: &[u8]) -> Sample {
        let (own, memory) = (self.machine().stack.own, Process(self.target.pid as i32));
        sample.stack.below.flags |= if self.target.wants_native { flag::NATIVE } else { 0 };
        sample.machine_stack =
            sample.stack.below.copy_stack(&own, self.target.layout.c_frame_bytes, &memory);
        sample.machine_stack.iter_mut().zip(top).for_each(|(now, then)| *now = *then);
        sample
    }

    fn machine(&mut self) -> Machine {
        const LIKELY_STACK_BYTES: usize = 64 << 10;
        let (pc, pointer) = (self.tick.registers.pc, self.tick.registers.sp());
        let own = self.space.mapping_at(pointer).map(|it| it.range.clone());
        if own.is_none() || self.space.mapping_at(pc).is_none() {
            self.outbox.push((self.target.pid, News::NewMapping));
        }
        let own = own.unwrap_or(pointer..pointer.saturating_add(LIKELY_STACK_BYTES));
        Machine::interrupted(
            self.tick.registers,
            MachineStack { own, may_be_fibre: false, ..Default::default() },
        )
    }

    /// The state that the thread entered last of those that it is in.
    fn running_state(&mut self, source: &dyn Source, machine: &Machine) -> Option<Arc<Tracked>> {
        const MOST_TRIED: usize = 16;
        const TICKS_PER_SEARCH: u64 = 8;
        let (layout, states) = (&self.target.layout, self.target.states.get());
        self.thread.ticks += 1;
        // Unwinding takes a while, and with one state it can only find a new one.
        if states.len() != 1 || self.thread.ticks % TICKS_PER_SEARCH == 1 {
            let registers = machine.vms_registers(layout, self.space, Memory::of(source));
            let dispatch = registers.map_or(0, |it| it.general[DISPATCH]);
            let global = global_of(dispatch, layout)?;
            match states.iter().find(|state| state.global == global) {
                Some(state) => return Some(state.clone()),
                None if registers.is_none() && states.len() > MOST_TRIED => return None,
                None if (1..1 << ADDRESS_BITS).contains(&dispatch)
                    && self.space.mapping_at(dispatch).is_none_or(|it| it.is_heap()) =>
                {
                    self.outbox.push((self.target.pid, News::Dispatch(dispatch)));
                }
                None => {}
            }
        }
        let depth = |state: &Arc<Tracked>| {
            let thread = running_thread(
                layout,
                self.target.describer(state, source).global(),
                &machine.stack,
            )?;
            Some((thread.c_frame()?.0.address, state.clone()))
        };
        let tried = self.thread.state.iter().chain(states.iter().take(MOST_TRIED));
        tried.filter_map(depth).min_by_key(|(frame, _)| *frame).map(|(_, state)| state)
    }

    /// Time outside any state is that of the thread's last one. Only the first thread counts as
    /// having one before it has run Lua.
    fn in_host(&mut self) -> Option<Sample> {
        if self.thread.state.is_none() && self.tick.thread.0 as u32 == self.target.pid {
            self.thread.state = self.target.states.get().first().cloned();
        }
        let state = self.thread.state.clone()?;
        let mut stack = Sampler::outside(state.id);
        stack.take_outside(self.tick.registers);
        Some(Sample { stack, state, machine_stack: Vec::new(), trace_code: None })
    }

    fn observe(&mut self, source: &dyn Source) -> Option<Sample> {
        let mut machine = self.machine();
        let Some(state) = self.running_state(source, &machine) else { return self.in_host() };
        if matches!(self.tick.moment, Moment::Asleep) {
            (machine.outer, machine.registers.pc) = (machine.registers, 0);
        }
        let (vm, mut stack) = (self.target.describer(&state, source), Sampler::outside(state.id));
        stack.observe(&vm, &machine, self.space, 0..0);
        stack.frames.shrink_to_fit();
        let trace_code = vm.find_trace(stack.seen.trace).and_then(Trace::machine_address);
        self.thread.state = Some(state.clone());
        stack.below.registers = self.tick.registers;
        Some(Sample { state, stack, machine_stack: Vec::new(), trace_code })
    }

    /// For a tick in the kernel. The Lua stack counts only if the machine's is still, or again, as
    /// it was then. Otherwise an earlier one from the same place stands in. Also gives its weight.
    fn observe_later(&mut self, stack: &[u8]) -> Option<(Sample, u64)> {
        const MOST_PLACES: usize = 1024;
        const ATTEMPTS: usize = 4;
        let (machine, start) = (self.machine(), self.tick.registers.sp());
        let copy = Fixture { start, bytes: stack.into() };
        let Some(entry) = machine.vms_registers(&self.target.layout, self.space, Memory::of(&copy))
        else {
            return Some((self.in_host()?, self.tick.weight_ns));
        };
        let returns = entry.sp().saturating_sub(8).max(start);
        let is_unchanged = |pid| {
            let read = |source: &dyn Source| {
                [start, returns].map(|at| Memory::of(source).read::<usize>(at))
            };
            read(&Process(pid)) == read(&copy)
        };
        let (pid, is_in_vm) = (self.target.pid as i32, entry.sp() == start);
        let observe = |_| {
            let sample = is_unchanged(pid).then(|| self.observe(&self.target.memory()))??;
            let seen = sample.stack.seen;
            let is_in_call = seen.return_address == entry.pc
                || (seen.phase != Phase::Trace
                    && self.target.layout.interpreter.contains(&entry.pc));
            (seen.walk.is_ok()
                && seen.phase != Phase::Host
                && (is_in_vm || is_in_call)
                && is_unchanged(pid))
            .then_some(sample)
        };
        let sample = (0..ATTEMPTS).find_map(observe);
        if self.thread.calls.len() >= MOST_PLACES {
            self.thread.calls.clear();
        }
        let bytecode =
            if self.target.layout.interpreter.contains(&entry.pc) { entry.general[PC] } else { 0 };
        let known = self.thread.calls.entry([entry.pc, entry.sp(), bytecode]).or_insert(Err(0));
        let weight_ns = self.tick.weight_ns + known.as_ref().err().unwrap_or(&0);
        match (sample, &*known) {
            (Some(sample), _) => *known = Ok(sample),
            (None, Err(_)) => *known = Err(weight_ns),
            (None, Ok(_)) => {}
        }
        Some((known.clone().ok()?, weight_ns))
    }
}
