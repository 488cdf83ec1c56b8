//! Samples what processes allocate. The VM calls the tracer before each collection, and what the
//! process has gained since the last one goes to the stack that has run out of room.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock};

use fastrand::Rng;
use rustc_hash::FxBuildHasher;
use rustler::sys::{ERL_NIF_THR_NORMAL_SCHEDULER, enif_thread_type};
use vmscope_journal::Control;
use vmscope_target::clock::now_ns;
use vmscope_target::memory::Memory;

use super::erts::c_stack_base;
use super::lookup::{Answers, Lookup};
use super::memory::{Mapped, WORD};
use super::observe::{Callee, Leaf, Observation, Vm};
use super::sink::{Draft, Sink};
use super::terms::Term;
use super::walk::Walker;
use super::{engine, machine, processes, switch};
use crate::wire::sample::Activity;

/// The mean distance between samples stays within these.
const FINEST_BYTES: f64 = 4096.0;
const COARSEST_BYTES: f64 = 64e6;
const SURVIVOR_SLOTS: usize = 1 << 14;

/// Each with the state of its tracer.
static SINKS: RwLock<Vec<(i64, Arc<Sink>)>> = RwLock::new(Vec::new());
/// The words of binaries that processes had after their last collection, under a part of a hash
/// of the pid.
static SURVIVORS: [AtomicU64; SURVIVOR_SLOTS] = [const { AtomicU64::new(0) }; _];

thread_local!(static THREAD: RefCell<Option<Box<ThreadState>>> = const { RefCell::new(None) });

struct ThreadState {
    random: Rng,
    step_bytes: f64,
    sampled_ns: u64,
    answers: Answers,
    walker: Walker,
    draft: Draft,
}

pub fn subscribe(state: i64, sink: &Arc<Sink>) {
    SINKS.write().unwrap_or_else(PoisonError::into_inner).push((state, sink.clone()));
}

pub fn unsubscribe(sink: &Arc<Sink>) {
    SINKS.write().unwrap_or_else(PoisonError::into_inner).retain(|it| !Arc::ptr_eq(&it.1, sink));
}

fn sink(state: i64) -> Option<Arc<Sink>> {
    let sinks = SINKS.read().unwrap_or_else(PoisonError::into_inner);
    sinks.iter().find(|it| it.0 == state).map(|it| it.1.clone())
}

pub fn samples_allocations(state: i64) -> bool {
    sink(state).is_some()
}

/// For the tracer's `enabled` callback, when a collection starts or has ended.
pub fn note_collection(state: i64, pid: Term, is_start: bool) -> Option<()> {
    let (vm, processes) = (engine::checked()?, processes::known()?);
    let (fields, heap) = (&processes.fields, processes.heap.as_ref()?);
    let address = processes.table.at(processes.table.slot_of(pid));
    // SAFETY: the slot is empty, or has the process that is being collected, which is not freed
    // meanwhile.
    let field =
        |position: usize| unsafe { Memory::trusted() }.read::<usize>(address + position * WORD);
    field(0).filter(|&found| found == pid)?;
    let binaries = field(heap.binaries)?;
    let hash = FxBuildHasher.hash_one(pid);
    let (slot, owner) = (&SURVIVORS[hash as usize % SURVIVOR_SLOTS], hash >> 40);
    let known = Some(slot.load(Relaxed)).filter(|entry| entry >> 40 == owner);
    if !is_start {
        if binaries > 0 || known.is_some() {
            slot.store((owner << 40) | (binaries as u64 % (1 << 40)), Relaxed);
        }
        return Some(());
    }
    let new_binaries = binaries.saturating_sub(known.unwrap_or(0) as usize % (1 << 40));
    let on_heap = field(fields.stack_top - 1)?.saturating_sub(field(heap.high_water)?);
    let bytes = (on_heap + (field(heap.fragments)? + new_binaries) * WORD) as f64;
    THREAD.with_borrow_mut(|thread| {
        let thread = thread.get_or_insert_with(ThreadState::new);
        let is_chosen = thread.random.f64() * thread.step_bytes < bytes;
        is_chosen.then(|| thread.sample(vm, &*sink(state)?, address, bytes))?
    })
}

impl ThreadState {
    fn new() -> Box<Self> {
        Box::new(Self {
            random: Rng::with_seed(now_ns()),
            step_bytes: FINEST_BYTES,
            sampled_ns: 0,
            answers: Answers::new(1024),
            walker: Walker::new(),
            draft: Draft::new(),
        })
    }

    fn sample(&mut self, vm: &Vm, sink: &Sink, address: usize, bytes: f64) -> Option<()> {
        let (at_ns, bytes) = (now_ns(), bytes.max(self.step_bytes) as u64);
        // The step follows the rate that was asked for.
        let gap_ns = at_ns - std::mem::replace(&mut self.sampled_ns, at_ns);
        let gaps = gap_ns as f64 * f64::from(sink.rate_hz) / 1e9;
        let change = (1.0 + (1.0 - gaps) / 16.0).max(0.5);
        self.step_bytes = (self.step_bytes * change).clamp(FINEST_BYTES, COARSEST_BYTES);
        (sink.journal.control() == Control::On).then_some(())?;

        let process = vm.layout.process(address, true)?;
        // SAFETY: any thread may ask.
        let is_normal = unsafe { enif_thread_type() } == ERL_NIF_THR_NORMAL_SCHEDULER;
        let base = vm.erts.scheduler_data().filter(|_| is_normal).map(c_stack_base);
        let call = base.and_then(switch::this_call);
        // A scheduler also collects a process that it is switching in, and a dirty one a large heap.
        let call = call.filter(|call| !machine::takes_next_process(call.return_address));
        let caller = call.map(|call| call.return_address);
        let seen = Observation {
            activity: Activity::Gc,
            callee: Callee::SeeCaller,
            leaf: Some(caller.map_or(Leaf::Running(process.resume), Leaf::Returning)),
            link: call.and_then(|call| call.link),
            stack: Some(process.stack_top),
            process: Some(process),
            memory: Mapped::NOTHING,
            unwound: None,
        };
        let code = &mut Lookup::new(vm.erts, &vm.code, &mut self.answers);
        let (frames, _) = self.walker.walk(vm, code, &seen);
        sink.write_allocation(vm, &mut self.draft, seen.process.as_ref()?, frames, at_ns, bytes)
    }
}
