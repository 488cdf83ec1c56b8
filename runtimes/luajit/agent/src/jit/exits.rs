//! Counts the exits from traces, as a `texit` listener would see them.

use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{output, shielded};
use vmscope_luajit_vm::raw::IR_BIAS;
use vmscope_luajit_vm::structures::{Heap, hook};
use vmscope_target::memory::ReadablePages;

use crate::sampling;
use crate::state::{self, Running};

/// The interpreter is about to tell the compiler of an exit.
#[inline(always)]
pub fn take(state: Running<'_>) -> Option<()> {
    let (agent, global) = (state.agent, state.global());
    let is_heard = state.is_joined.load(Relaxed) && !state.listeners.is_muted.load(Relaxed);
    let is_reported = global.hook_mask()? & (hook::EVENT | hook::PROFILE) == 0;
    (agent.sees_exits && is_heard && is_reported).then_some(())?;
    // The VM has just stored each alone, and one load of both would wait for that.
    let taken = global.address + agent.build.taken_exit?;
    let (mut number, mut exit): (u16, u16) =
        (global.memory.read(taken)?, global.memory.read(taken + 4)?);
    // There, a side trace's check of the stack has an exit of its own, which is its parent's.
    if cfg!(target_arch = "aarch64") {
        let trace = global.trace(agent.layout().jit.as_ref()?, number)?;
        if exit == trace.snapshot_count()? {
            [number, exit] = trace.instruction(IR_BIAS.into())?.operands();
        }
    }
    let (tracked, exits) = (&state.tracked, &state.exits);
    // After a fork or a lost record, the decoder has every trace only from the next flush.
    let is_counted = (tracked.is_complete(output::epoch()) && exits.queue(number, exit))
        || (!tracked.misses_events.load(Relaxed) && exits.count_again(number, exit));
    if !is_counted {
        shielded(|| count(state, number, exit));
    }
    Some(())
}

#[inline(never)]
pub fn count(state: Running<'_>, number: u16, exit: u16) -> Option<()> {
    // A child on its way to `exec` leaves the trace in which its parent has forked.
    (!output::is_off() && !output::is_dormant()).then_some(())?;
    let (memory, pages) = (state.view().memory, ReadablePages::default());
    let describer = state::describer(state.agent, &state.tracked, memory, Heap::of(&pages));
    sampling::runs(&state);
    // A listener in the place of ours would leave new traces unsent.
    state.tracked.is_complete(describer.epoch).then(|| state.check_listeners(memory));
    describer.check_for_missed_flush();
    describer.trace(number)?;
    // A trace that is left so often has run, even without a sample.
    let send_whole = |busy| _ = describer.with_checks().older_trace(busy);
    state.exits.count(state.tracked.id, number, exit, send_whole);
    Some(())
}
