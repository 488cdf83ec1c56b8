//! Keeps the decoder up to date about one target: its states, their JITs and their samples.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use vmscope_journal::{Control, Measure, SETTING, Settings, Writer};
use vmscope_luajit_vm::describe::{
    Coroutines, Greeting, NO_SEGMENTS, Outlet, Sampler, Sent, Tracked,
};
use vmscope_luajit_vm::protocol::{Callable, RUNTIME, kind};
use vmscope_luajit_vm::structures::Trace;
use vmscope_modules::Space;
use vmscope_target::memory::{Memory, Process};
use vmscope_tracer::{Schedule, Timing};

use crate::greeting::{greeting, name_builtins};
use crate::inference::Inferred;
use crate::jit::Jit;
use crate::target::{Latest, Target};
use crate::ticks::Sample;

const POLLING_INTERVAL: Duration = Duration::from_millis(5);

pub struct Survey {
    pub target: Arc<Target>,
    greeting: Greeting,
    /// An empty name is one that has been looked for in vain.
    builtins: BTreeMap<u8, String>,
    /// By the states' ids.
    jits: HashMap<u32, (Jit, Schedule)>,
    /// The first bytes of each library that has been sent, by their address.
    heads: HashMap<usize, [u8; 1024]>,
    heads_check: Schedule,
    /// By the states' ids.
    coroutines: HashMap<u32, Coroutines>,
    states_seen: u32,
    worst_timing: Option<Timing>,
}

impl Survey {
    pub fn new(
        pid: u32,
        space: Space,
        build: &Inferred,
        settings: &Settings,
    ) -> std::io::Result<Self> {
        let target = Target {
            pid,
            journal: Writer::connect_about(Some(pid), settings, RUNTIME)?,
            shape: build.shape,
            layout: build.layout.clone(),
            space: Latest::default(),
            states: Latest::default(),
            sent: Box::new(Sent::nothing()),
            epoch: 1.into(),
            wants_native: settings.native,
            backlog: 0.into(),
            sources: settings.keep_source.then(Default::default),
        };
        let (state, memory) = (Tracked::new(0, 0, build.registry), target.memory());
        let greeting =
            greeting(&space, &target.layout, target.describer(&state, &memory).registry());
        target.space.set(space);
        let (builtins, jits, coroutines) = Default::default();
        Ok(Self {
            target: target.into(),
            greeting,
            builtins,
            jits,
            coroutines,
            heads: HashMap::new(),
            heads_check: Schedule::every(2 * POLLING_INTERVAL),
            states_seen: 0,
            worst_timing: None,
        })
    }

    /// Once the process is traced, and again when a library has brought new built-ins.
    fn greet(&mut self, state: &Tracked) {
        let (target, memory) = (&*self.target, self.target.memory());
        let vm = target.describer(state, &memory);
        name_builtins(&mut self.builtins, vm.global(), &target.layout, vm.registry());
        let named = self.builtins.iter().filter(|(_, name)| !name.is_empty());
        let builtins = named.map(|(id, name)| format!("{id} {name}\n")).collect();
        if std::mem::replace(&mut self.greeting.builtins, builtins) != self.greeting.builtins {
            self.greeting.send(&target.journal, &target.layout, target.shape.is_gc64, &[]);
            target.epoch.fetch_add(1, Relaxed);
        }
    }

    pub fn set_space(&mut self, space: Space) {
        let (memory, old) = (Process(self.target.pid as i32), std::mem::take(&mut self.heads));
        for (start, module) in space.modules() {
            let Some(head) = Memory::of(&memory).read::<[u8; 1024]>(start) else { continue };
            let send = || {
                self.target.emit(kind::LIBRARY, &|out| {
                    out.u64(start as u64).bytes(module.path.as_bytes()).bytes(&head).end()
                })
            };
            if old.get(&start) == Some(&head) || send().is_some() {
                self.heads.insert(start, head);
            }
        }
        self.target.space.set(space);
    }

    /// Now and then, looks whether a library has taken the place of another.
    pub fn has_stale_space(&mut self) -> bool {
        let memory = Process(self.target.pid as i32);
        let differs = |(start, head): (&usize, &[u8; 1024])| {
            Memory::of(&memory).read(*start).is_some_and(|now: [u8; 1024]| now != *head)
        };
        self.heads.is_empty()
            || (self.heads_check.take().is_some() && self.heads.iter().any(differs))
    }

    pub fn knows(&self, global: usize) -> bool {
        self.target.states.get().iter().any(|state| state.global == global)
    }

    pub fn add_state(&mut self, global: usize, registry: usize) {
        self.states_seen += 1;
        let state = Arc::new(Tracked::new(self.states_seen, global, registry));
        self.greet(&state);
        state.announce(&*self.target, true);
        let mut jit = Jit::default();
        jit.poll(&self.target.describer(&state, &self.target.memory()));
        self.jits.insert(state.id, (jit, Schedule::every(POLLING_INTERVAL)));
        self.target.states.set([&self.target.states.get()[..], &[state]].concat());
    }

    pub fn drop_closed_states(&mut self) {
        let mut states = Vec::clone(&self.target.states.get());
        states.retain(|state| {
            let memory = self.target.memory();
            let vm = self.target.describer(state, &memory);
            let is_open =
                vm.global().main_thread().is_some() && vm.registry().loaded_modules().is_some();
            if !is_open {
                self.jits.remove(&state.id);
                self.coroutines.remove(&state.id);
                self.target.emit(kind::CLOSE, &|out| out.u32(state.id).end());
            }
            is_open
        });
        self.target.states.set(states);
    }

    /// Sends some of the traces that are waiting. True if there were any.
    pub fn catch_up(&mut self) -> bool {
        let states = self.target.states.get();
        let behind = states
            .iter()
            .find(|state| self.jits.get(&state.id).is_some_and(|(jit, _)| jit.is_behind()));
        let poll = |state: &Arc<Tracked>| {
            self.jits
                .get_mut(&state.id)?
                .0
                .poll(&self.target.describer(state, &self.target.memory()))
        };
        behind.and_then(poll).is_some()
    }

    pub fn send(&mut self, sample: Sample, measure: Measure, weight_ns: u64, timing: Timing) {
        let Sample { state, mut stack, machine_stack, trace_code } = sample;
        self.target.backlog.fetch_sub(1, Relaxed);
        if Some(timing) > self.worst_timing {
            self.worst_timing = Some(timing);
            self.describe_timing(timing);
        }
        self.name_builtins_in(&stack, &state);
        let (target, memory) = (&*self.target, self.target.memory());
        let vm = target.describer(&state, &memory);
        // An idle state compiles nothing, so it needs no polling.
        if let Some((jit, schedule)) =
            self.jits.get_mut(&state.id).filter(|_| measure == Measure::CpuNs)
        {
            schedule.take().and_then(|_| jit.poll(&vm));
            for callable in stack.frames.iter().filter_map(|frame| frame.function.unpack()) {
                let Callable::Lua(address) = callable else { continue };
                jit.search_function(&vm, address as usize);
            }
        }
        if vm.find_trace(stack.seen.trace).and_then(Trace::machine_address) != trace_code {
            (stack.seen.trace, stack.seen.return_address) = (0, 0);
            let pc = &mut stack.below.registers.pc;
            *pc = if target.space.get().module_at(*pc).is_some() { *pc } else { 1 };
        }
        stack.describe(&vm, &[]);
        stack.send(target, measure, weight_ns, &machine_stack);
    }

    fn name_builtins_in(&mut self, stack: &Sampler, state: &Tracked) {
        for callable in stack.frames.iter().filter_map(|frame| frame.function.unpack()) {
            if let Callable::Builtin(id) = callable
                && !self.builtins.contains_key(&id)
            {
                self.greet(state);
                self.builtins.entry(id).or_default();
            }
        }
    }

    /// All `processes` share the time that this may take.
    pub fn sample_coroutines(&mut self, processes: usize) {
        let (target, mut earlier) = (self.target.clone(), std::mem::take(&mut self.coroutines));
        let (states, process) = (target.states.get(), Process(target.pid as i32));
        let mut stack = Sampler::outside(0);
        for state in states.iter().filter(|_| target.journal.control() == Control::On) {
            let mut search = earlier.remove(&state.id).unwrap_or_default();
            let mut sample = |thread, weight_ns| {
                let memory = target.memory();
                if stack.observe_suspended(&target.describer(state, &memory), thread).is_some() {
                    self.name_builtins_in(&stack, state);
                    stack.describe(&target.describer(state, &memory), &[]);
                    stack.send(&*target, Measure::WaitedNs, weight_ns, &[]);
                }
            };
            let global = target.describer(state, &process).global();
            if search.search(global, states.len() * processes, &mut sample).is_none() {
                target.warn(NO_SEGMENTS.0, NO_SEGMENTS.1);
            }
            self.coroutines.insert(state.id, search);
        }
    }

    fn describe_timing(&self, timing: Timing) {
        let name = if timing == Timing::Interrupts {
            "interrupts from outside"
        } else {
            "perf from outside"
        };
        self.target.journal.emit_pair(SETTING, "timer", name);
        let (code, message) = match timing {
            Timing::Exact => return,
            Timing::UserClock => (
                "system-time-misplaced",
                "without CAP_PERFMON no sample is taken in the kernel, so system time is charged to the code that runs a little later",
            ),
            Timing::Interrupts => (
                "fallback-timer",
                "perf_event_open is not allowed here, or a thread uses both SIGURG and SIGWINCH, so it is interrupted by the wall clock. On a busy machine that favours the places where it waits for a core, and a long write to a pipe or a socket may return early",
            ),
        };
        self.target.warn(code, message);
    }
}
