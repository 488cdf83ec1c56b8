//! What a thread's signal handler does: finds the state that the thread runs, and samples it.

use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::timer::Tick;
use vmscope_agent::{libraries, settings};
use vmscope_journal::Measure;
use vmscope_luajit_vm::protocol::{flag, kind};
use vmscope_luajit_vm::structures::{Heap, vm_state};
use vmscope_luajit_vm::walk::{Machine, MachineStack, running_thread};
use vmscope_target::memory::{Cached, Process, ReadablePages};

use crate::agent::Agent;
use crate::sampling::{Context, Own};
use crate::spans::capture;
use crate::state::{self, Journals, Running, State, Visit, last_entry};
use crate::{detach, exact, live};

/// CPU time between two checks of the counts and parameters that no event reports.
const HOUSEKEEPING_NS: u64 = 100_000_000;

impl Context {
    /// Another thread may have entered a state while this one is in a C function of it.
    fn states(&self) -> impl Iterator<Item = Visit> {
        let entered = self.entered_global.load(Relaxed);
        state::visit_all()
            .filter(move |state| state.thread() == self.thread || state.tracked.global == entered)
    }
}

/// One tick's view of its thread.
struct Scene<'a> {
    context: &'a Context,
    tick: &'a Tick<'a>,
    checked: Heap<'a>,
    /// For what another thread may free at any moment.
    copied: Heap<'a>,
}

impl<'a> Scene<'a> {
    fn with<T>(tick: &Tick<'_>, work: impl FnOnce(&Scene<'_>, &mut Own) -> Option<T>) -> Option<T> {
        // SAFETY: the context outlives its timer, whose handler does not nest.
        let (context, own) = unsafe {
            let context = &*(tick.context as *const Context);
            (context, &mut *context.own.get())
        };
        let (pages, lines) = (ReadablePages::default(), Cached::new(Process::own()));
        let checked = Heap::of(&pages);
        own.may_copy.1 = own.may_copy.1.saturating_sub(tick.weight_ns);
        if own.may_copy.1 == 0 && context.states().any(|state| state.is_shared()) {
            own.may_copy = (Process::can_read_own(), HOUSEKEEPING_NS);
        }
        let copied = if own.may_copy.0 { Heap::of(&lines) } else { checked };
        work(&Scene { context, tick, checked, copied }, own)
    }

    fn machine(&self, state: &State) -> Machine {
        let stack = MachineStack {
            own: self.context.stack.clone(),
            may_be_fibre: state.thread() == self.context.thread,
            entered: self.context.entered_lua.load(Relaxed),
            ..MachineStack::default()
        };
        Machine::interrupted(*self.tick.registers, stack)
    }

    /// How far above the stack pointer this thread has entered the state. `None` if it has not.
    fn depth(&self, state: &State) -> Option<usize> {
        let memory = if state.is_shared() { self.copied } else { self.checked };
        let stack = self.machine(state).stack;
        let running = running_thread(state.agent.layout(), state.global_in(memory), &stack)?;
        Some(running.c_frame()?.0.address.saturating_sub(stack.pointer))
    }

    /// The state that the thread entered last of those that it is in, or else its first.
    fn innermost_state(&self) -> Option<Visit> {
        if self.context.states().count() == 1 {
            return self.context.states().next();
        }
        self.context.states().min_by_key(|state| self.depth(state).unwrap_or(usize::MAX))
    }

    /// Whether no other thread can be using the state. Hosts let go of theirs only in C functions.
    fn holds(&self, state: &State) -> bool {
        let runs_vm = || {
            let (global, stack) = (state.global_in(self.copied), self.machine(state).stack);
            let (frame, _) = global.current_thread(state.agent.layout())?.c_frame()?;
            // The global state lives as long as our visit, and is read afresh.
            let vm_state = state.global_in(self.checked).vm_state()?;
            Some(stack.is_own(frame) && vm_state != vm_state::C)
        };
        let before = state.global_in(self.checked).vm_state();
        !state.is_shared() || (before != Some(vm_state::C) && runs_vm() == Some(true))
    }

    /// For a state that this thread holds.
    fn look_for_captured(&self, state: &State) -> Option<()> {
        let global = settings().capture.as_ref().map(|_| state.global_in(self.checked))?;
        self.machine(state).runs_lua_of(state.agent.layout(), global).then_some(())?;
        // SAFETY: the thread runs this state, and was interrupted in its interpreter or a trace.
        capture::look(unsafe { Running::in_state(global.address) }?, self.checked)
    }
}

pub fn take_sample(tick: &Tick<'_>) {
    Scene::with(tick, |scene, own| {
        match scene.innermost_state() {
            Some(state) => {
                let is_held = scene.holds(&state);
                let memory = if is_held { scene.checked } else { scene.copied };
                state.sample(&mut own.sampler, memory, &scene.machine(&state));
                is_held.then(|| live::report(&state, false));
                own.until_housekeeping_ns =
                    own.until_housekeeping_ns.saturating_sub(tick.weight_ns);
                if is_held && (capture::is_eager(&state) || own.until_housekeeping_ns == 0) {
                    scene.look_for_captured(&state);
                }
                if own.until_housekeeping_ns == 0 && is_held && own.sampler.is_in_lua() {
                    own.until_housekeeping_ns = HOUSEKEEPING_NS;
                    state.report_counts();
                    state.check_listeners(memory);
                    // SAFETY: we have just found this thread running the state.
                    unsafe { exact::repair(&state) };
                    state.describer(memory).parameters();
                }
            }
            None => own.sampler.take_outside(*tick.registers),
        }
        let below = &mut own.sampler.below;
        below.flags |= if tick.is_in_kernel { flag::IN_KERNEL } else { 0 };
        below.flags |= if settings().native { flag::NATIVE } else { 0 };
        if !settings().activities {
            return own.sampler.send(&Journals, Measure::CpuNs, tick.weight_ns, &[]);
        }
        let range = below.stack_range(&scene.context.stack, Agent::get()?.layout().c_frame_bytes);
        if !range.is_empty() {
            libraries::describe(kind::LIBRARY);
        }
        // SAFETY: the interrupted frames of this thread, which stand still.
        let stack = unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) };
        own.sampler.send(&Journals, Measure::CpuNs, tick.weight_ns, stack)
    });
}

/// Leaves the state that the thread is in. True while there is one left. The others are left when
/// they are next entered.
pub fn after_end(tick: &Tick<'_>) -> bool {
    last_entry::forget_all();
    let has_work_left = Scene::with(tick, |scene, _| {
        let state = scene.innermost_state()?;
        let global = state.global_in(scene.checked);
        if scene.holds(&state) && scene.machine(&state).runs_lua_of(state.agent.layout(), global) {
            // SAFETY: the thread runs this state, and was interrupted in its interpreter or a trace.
            unsafe { Running::in_state(global.address).and_then(|state| detach::step_out(state)) };
        }
        let is_inside =
            |state: Visit| !state.has_left.load(Relaxed) && scene.depth(&state).is_some();
        scene.context.states().any(is_inside).then_some(())
    });
    has_work_left.is_some()
}
