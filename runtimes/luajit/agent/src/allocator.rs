//! What the agent learns from a state's allocator: samples for `--alloc`, and the loop optimiser's
//! table, which alone tells where each copy after `LOOP` came from.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{arch, output, shielded, stack, threads};
use vmscope_journal::{Control, Measure};
use vmscope_luajit_vm::describe::Sampler;
use vmscope_luajit_vm::structures::{Heap, vm_state};
use vmscope_luajit_vm::walk::{Machine, MachineStack};
use vmscope_target::memory::ReadablePages;

use crate::live;
use crate::state::tap::{Need, Resize, Tap};
use crate::state::{self, Allocations, Journals, Running, State};

/// The mean distance between samples starts small, for short programs, and doubles now and then.
const FIRST_MEAN_BYTES: u64 = 4 << 10;
const LAST_MEAN_BYTES: u64 = 256 << 10;
const SAMPLES_PER_DOUBLING: u64 = 1024;

impl Allocations {
    fn mean_bytes(&self) -> u64 {
        (FIRST_MEAN_BYTES << (self.samples / SAMPLES_PER_DOUBLING).min(16)).min(LAST_MEAN_BYTES)
    }

    /// Exponential, so that no pattern of allocations can keep in step with it.
    fn next_distance(&mut self) -> i64 {
        self.random =
            self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let uniform = ((self.random >> 11) + 1) as f64 / (1u64 << 53) as f64;
        (-uniform.ln() * self.mean_bytes() as f64) as i64 + 1
    }
}

pub fn watch(tap: &Tap, resize: Resize, carry_out: &dyn Fn() -> *mut c_void) -> *mut c_void {
    let (Resize { block, old, new }, pointer) = (resize, arch::stack_pointer());
    let is_due = tap.bytes_to_go.load(Relaxed) < 0;
    if is_due || (new == 0 && !block.is_null() && tap.watches_all()) {
        shielded(|| {
            let state = running(tap)?;
            let overshoot = is_due.then(|| tap.bytes_to_go.swap(i64::MAX, Relaxed).unsigned_abs());
            match overshoot {
                Some(overshoot) => sample(state, tap, overshoot, pointer),
                // SAFETY: the block is still the state's.
                None => keep(state, unsafe { std::slice::from_raw_parts(block.cast(), old) }),
            }
        });
    }
    live::watch(tap, resize, pointer, carry_out)
}

/// A host may have given our stub to another state, on another thread.
fn running(tap: &Tap) -> Option<Running<'_>> {
    let global = tap.global.load(Relaxed);
    let state = state::visit_all().find(|state| state.tracked.global == global)?;
    // SAFETY: this thread has entered the state last, and is now in its allocator.
    (state.thread() == threads::current()).then(|| unsafe { Running::in_state(global) })?
}

fn keep(state: Running<'_>, freed: &[u8]) -> Option<()> {
    (state.global().vm_state()? == vm_state::OPTIMISER).then_some(())?;
    let kept = &mut state.allocations()?.last_freed;
    kept.clear();
    kept.try_reserve(freed.len()).ok().map(|()| kept.extend_from_slice(freed))
}

fn sample(state: Running<'_>, tap: &Tap, overshoot: u64, pointer: usize) -> Option<()> {
    let mut allocations = state.allocations().filter(|_| state.needs_tap(Need::Sampling))?;
    // The bytes up to the sampled one stand for a mean distance; the rest are known exactly.
    let weight = if allocations.samples == 0 { 0 } else { allocations.mean_bytes() } + overshoot;
    allocations.samples += 1;
    tap.bytes_to_go.store(allocations.next_distance(), Relaxed);
    (output::control() == Control::On && !output::is_dormant()).then_some(())?;
    let (sampler, machine) = (allocations.sampler.as_mut()?, machine(&state, pointer));
    state.sample(sampler, Heap::of(&ReadablePages::default()), &machine);
    sampler.send(&Journals, Measure::AllocatedBytes, weight, &[])
}

/// The VM has saved its registers before it called a helper.
pub fn machine(state: &State, pointer: usize) -> Machine {
    let stack = MachineStack { pointer, own: stack::of_this_thread(), ..Default::default() };
    let outer = crate::arch::allocator_registers(state.agent, pointer).unwrap_or_default();
    Machine { stack, outer, ..Default::default() }
}

/// May be called again, for a new recording.
pub fn join(state: Running<'_>) -> Option<()> {
    (output::wants(Measure::AllocatedBytes) && !state.needs_tap(Need::Sampling)).then_some(())?;
    let mut allocations = state.allocations()?;
    allocations.sampler = Some(Sampler::new(state.tracked.id));
    (allocations.samples, allocations.random) = (0, vmscope_target::clock::now_ns());
    state.set_tap(Need::Sampling, true)
}
