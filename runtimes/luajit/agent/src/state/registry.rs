//! Every open state, where a signal handler can find it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use vmscope_agent::{loader, output, settings};
use vmscope_journal::{Fill, Measure};
use vmscope_luajit_vm::describe::{Describer, Outlet, Sampler, Sent, Tracked};
use vmscope_luajit_vm::protocol::kind;
use vmscope_luajit_vm::structures::Heap;
use vmscope_luajit_vm::walk::Machine;
use vmscope_target::clock::Tid;

use super::last_entry;
use super::shared::State;
use crate::agent::Agent;

const MOST_STATES: usize = 4096;

struct Slot {
    /// Zero while the slot is free.
    global: AtomicUsize,
    state: AtomicPtr<State>,
    /// Signal handlers and other threads that are looking at the state.
    visitors: AtomicU32,
}

impl Slot {
    fn wait_for_visitors(&self) {
        while self.visitors.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
}

// SAFETY: all zeros is a free slot.
static SLOTS: [Slot; MOST_STATES] = unsafe { std::mem::zeroed() };
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
static STATES_MADE: AtomicU32 = AtomicU32::new(0);

fn slots() -> &'static [Slot] {
    &SLOTS[..SLOTS_USED.load(SeqCst)]
}

#[inline]
fn slot_of(global: usize) -> Option<&'static Slot> {
    slots().iter().find(|slot| slot.global.load(Relaxed) == global)
}

/// # Safety
/// The caller runs the Lua state that has this global state, and does not keep the result
/// past that state's end.
#[inline]
pub(super) unsafe fn find<'a>(global: usize) -> Option<&'a State> {
    // SAFETY: only the thread that runs a state removes it.
    unsafe { slot_of(global)?.state.load(Relaxed).as_ref() }
}

/// Keeps a state from being removed, from any thread or a signal handler.
pub struct Visit(&'static Slot, *const State);

impl std::ops::Deref for Visit {
    type Target = State;

    fn deref(&self) -> &State {
        // SAFETY: `remove` waits for its visitors.
        unsafe { &*self.1 }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.visitors.fetch_sub(1, SeqCst);
    }
}

fn visit_slot(slot: &'static Slot) -> Option<Visit> {
    slot.visitors.fetch_add(1, SeqCst);
    Some(Visit(slot, slot.state.load(SeqCst))).filter(|visit| !visit.1.is_null())
}

pub fn visit_all() -> impl Iterator<Item = Visit> {
    slots().iter().filter(|slot| slot.global.load(Relaxed) != 0).filter_map(visit_slot)
}

pub fn visit(global: usize) -> Option<Visit> {
    visit_slot(slot_of(global)?).filter(|state| state.tracked.global == global)
}

pub fn add(agent: &'static Agent, global: usize, registry: usize) -> Option<()> {
    let claim = |slot: &Slot| slot.global.compare_exchange(0, global, SeqCst, Relaxed).is_ok();
    let Some(index) = SLOTS.iter().position(claim) else {
        output::warn(
            "too-many-states",
            "more than 4096 Lua states were open at once; the rest are not recorded",
        );
        return None;
    };
    let tracked = Tracked::new(STATES_MADE.fetch_add(1, Relaxed) + 1, global, registry);
    tracked.announce(&Journals, false);
    SLOTS[index].state.store(Box::into_raw(Box::new(State::new(agent, tracked))), SeqCst);
    SLOTS_USED.fetch_max(index + 1, SeqCst);
    last_entry::forget_others(global);
    Some(())
}

/// # Safety
/// The caller runs this state, and holds no reference to our part of it.
pub unsafe fn remove(global: usize) -> Option<()> {
    let slot = slot_of(global)?;
    let state = slot.state.swap(std::ptr::null_mut(), SeqCst);
    slot.wait_for_visitors();
    slot.global.store(0, SeqCst);
    // SAFETY: it came from `add`, and nobody can reach it any more.
    let state = (!state.is_null()).then(|| unsafe { Box::from_raw(state) })?;
    output::emit(kind::CLOSE, &|out| out.u32(state.tracked.id).end())
}

pub fn after_fork() {
    // Those were threads of the parent.
    slots().iter().for_each(|slot| slot.visitors.store(0, SeqCst));
    visit_all().for_each(|state| {
        state.exits.discard();
        state.thunks.discard();
        state.counters.clear();
    });
}

/// The agent's journals, and this process's loader.
pub struct Journals;

impl Outlet for Journals {
    fn emit(&self, kind: u16, fill: Fill<'_>) -> Option<()> {
        output::emit(kind, fill)
    }

    fn emit_sample(&self, measure: Measure, kind: u16, fill: Fill<'_>) -> Option<()> {
        output::emit_sample(measure, kind, fill)
    }

    fn is_nearly_full(&self) -> bool {
        output::is_nearly_full()
    }

    fn may_outline(&self) -> bool {
        !output::has_had_drop_in() && !settings().all_traces
    }

    fn emit_held_counts(&self, state: &Tracked) {
        visit_all().find(|it| it.tracked.id == state.id).inspect(|it| it.report_counts());
    }

    fn library_of<'b>(&self, address: usize, path: &'b mut [u8]) -> Option<(&'b [u8], usize)> {
        vmscope_agent::libraries::library_of(address, path)
    }

    fn symbol_at(&self, address: usize) -> Option<String> {
        // SAFETY: the library stays loaded while the trace that calls it is being finished.
        unsafe { loader::symbol_at(address) }
    }
}

#[inline]
pub fn describer<'a>(
    agent: &'a Agent,
    state: &'a Tracked,
    memory: Heap<'a>,
    checked: Heap<'a>,
) -> Describer<'a> {
    static SENT: Sent = Sent::nothing();
    let (epoch, layout) = (output::epoch(), agent.layout());
    Describer { outlet: &Journals, sent: &SENT, epoch, layout, state, memory, checked }
}

impl State {
    /// For a memory that is not a trusted one.
    pub fn describer<'a>(&'a self, memory: Heap<'a>) -> Describer<'a> {
        describer(self.agent, &self.tracked, memory, memory)
    }

    pub fn sample(&self, sampler: &mut Sampler, memory: Heap<'_>, machine: &Machine) {
        let Agent { unwind_tables, handlers, .. } = self.agent;
        let describer = self.describer(memory);
        sampler.request = self.request.load(Relaxed);
        loop {
            sampler.observe(&describer, machine, unwind_tables, self.counters.stubs());
            if !sampler.describe(&describer, handlers) {
                return;
            }
        }
    }

    /// For the thread that is about to run the state, and is not visiting it.
    pub fn move_to(&self, thread: Tid) {
        self.set_thread(thread);
        last_entry::forget_others(self.tracked.global);
        // The last thread's signal handler may be reading it, in the belief that it stands still.
        if !self.has_moved.swap(true, SeqCst) {
            slot_of(self.tracked.global).inspect(|slot| slot.wait_for_visitors());
        }
    }
}
