//! `--heap`: samples blocks as they are allocated, and tells the decoder when each is freed and
//! how many collections there have been. The decoder works out what stays.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::{output, shielded, stack, threads};
use vmscope_journal::{Control, Fill, Measure};
use vmscope_luajit_vm::describe::Sampler;
use vmscope_luajit_vm::protocol::kind;
use vmscope_luajit_vm::structures::{Collector, Global, Heap, vm_state};
use vmscope_target::clock::now_ns;
use vmscope_target::memory::{Memory, ReadablePages};

use crate::state::live::{Block, Freed, Odds, Site, Tracker};
use crate::state::tap::{Need, Resize, Tap};
use crate::state::{self, Journals, Running, State};
use crate::{allocator, arch};

pub fn join(state: Running<'_>) -> Option<()> {
    (output::wants(Measure::LiveBytes) && !state.needs_tap(Need::Tracking)).then_some(())?;
    let pages = ReadablePages::default();
    let found = Collector::find(state.global_in(Heap::of(&pages))).map(|it| it.address);
    if found != Some(collector(&state).address) {
        let message = "this LuaJIT's collector failed vmscope's checks, so --heap measures nothing";
        output::warn("heap-unreadable", message);
        return None;
    }
    let (sampler, odds) = (Sampler::new(state.tracked.id), Odds::new(now_ns()));
    let (distance, blocks, latest, unsent) = Default::default();
    let mut tracker = state.live.tracker.try_lock().ok()?;
    tracker.get_or_insert_with(|| {
        Box::new(Tracker { sampler, odds, distance, blocks, latest, unsent })
    });
    state.set_tap(Need::Tracking, true)?;
    report(&state, true)
}

fn global(state: &State) -> Global<'_> {
    // SAFETY: we leave a state before its memory goes. Other threads' frames are not read.
    state.global_in(Heap::new(unsafe { Memory::trusted() }))
}

fn collector(state: &State) -> Collector<'_> {
    let Global { address, memory } = global(state);
    Collector { address: address + Collector::OFFSET, memory }
}

/// A child that has had nothing to record has no journal, and nobody knows the blocks of its parent.
fn emit(kind: u16, fill: Fill<'_>) -> Option<()> {
    if output::is_dormant() { Some(()) } else { output::emit_for(Measure::LiveBytes, kind, fill) }
}

/// Sends the heap's size and the number of collections, now and then. Safe in a signal handler.
pub fn report(state: &State, is_urgent: bool) -> Option<()> {
    state.is_tracked().then_some(())?;
    let (collector, collections, at_ns) = (collector(state), &state.live.collections, now_ns());
    let (swept, bytes) = (collections.swept(collector)?, collector.total()? as u64);
    (collections.take_turn(swept, at_ns) || is_urgent).then_some(())?;
    let allocated = state.live.allocated_bytes.load(Relaxed);
    emit(kind::HEAP, &|out| {
        out.u32(state.tracked.id).u64(at_ns).u32(swept).u64(bytes).u64(allocated).end()
    })
}

/// Carries out a call of the allocator. `pointer` is the machine's stack pointer.
pub fn watch(
    tap: &Tap,
    resize: Resize,
    pointer: usize,
    carry_out: &dyn Fn() -> *mut c_void,
) -> *mut c_void {
    let Resize { block, old, new } = resize;
    let is_candidate =
        new != 0 && tap.is_tracking.load(Relaxed) && tap.bytes_to_candidate.load(Relaxed) < 0;
    let is_concerned = is_candidate || (old != 0 && tap.may_track(block));
    let state = is_concerned.then(|| state::visit(tap.global.load(Relaxed))).flatten();
    let mut tracker = state.as_ref().and_then(|state| state.live.tracker.try_lock().ok());
    let (Some(state), Some(Some(tracker))) = (&state, tracker.as_deref_mut()) else {
        return carry_out();
    };
    // The stack is walked first, since it may be the block that is about to move.
    let born =
        is_candidate.then(|| shielded(|| tracker.consider(state, tap, new, pointer))).flatten();
    let resized = carry_out();
    if born.is_some() || old != 0 {
        shielded(|| {
            let has_failed = resized.is_null() && new != 0;
            let gone = if has_failed { born } else { tracker.blocks.remove(block as usize) };
            let unseen = born
                .filter(|_| !has_failed)
                .and_then(|it| tracker.blocks.insert(resized as usize, it));
            gone.into_iter().chain(unseen).try_for_each(|it| tracker.note_freed(state, tap, it))
        });
    }
    resized
}

/// Tells the places that allocate apart, at the cost of a few loads.
fn place(state: &State, pointer: usize) -> Option<[u64; 2]> {
    let (global, layout) = (global(state), state.agent.layout());
    let own = pointer..stack::of_this_thread().end;
    let (frame, _) = global.current_thread(layout)?.c_frame()?;
    (stack::of_this_thread().contains(&pointer) && own.contains(&frame.address)).then_some(())?;
    match global.vm_state()? {
        ..0 => Some([0, frame.saved_pc()? as u64]),
        _ => arch::calling_place(state.agent, global, pointer..frame.address),
    }
}

impl Tracker {
    /// Sends the stack of a candidate, if it is chosen.
    fn consider(
        &mut self,
        state: &State,
        tap: &Tap,
        bytes: usize,
        pointer: usize,
    ) -> Option<Block> {
        // Otherwise it may be another state that allocates, and this one may be running.
        let is_ours = state.thread() == threads::current();
        let chosen = is_ours.then(|| {
            let site = Site::of(place(state, pointer).unwrap_or_default(), bytes);
            let marked = state.live.collections.marked(collector(state))?;
            Some((site, marked, self.odds.choose(site, bytes, now_ns)?))
        });
        let allocated = self.distance.abs_diff(tap.bytes_to_candidate.load(Relaxed));
        state.live.allocated_bytes.fetch_add(allocated, Relaxed);
        self.distance = self.odds.distance();
        tap.bytes_to_candidate.store(self.distance, Relaxed);
        let (site, marked, weight) = chosen??;
        self.send_freed(state)?;
        report(state, false);
        (output::control() == Control::On && !output::is_dormant()).then_some(())?;
        // It would be charged to whichever line made the last string that fitted.
        (!global(state).is_resizing_strings(bytes)?).then_some(())?;
        self.blocks.make_room()?;

        let machine = allocator::machine(state, pointer);
        state.sample(&mut self.sampler, Heap::of(&ReadablePages::default()), &machine);
        self.sampler.send(&Journals, Measure::LiveBytes, weight, &[])?;
        let number = self.latest.0 + 1;
        emit(kind::BLOCK, &|out| out.u32(state.tracked.id).u64(number).u32(marked).end())?;
        self.latest = (number, self.distance);
        self.odds.count_block(site, 1);
        Some(Block { number, site })
    }

    fn note_freed(
        &mut self,
        state: &State,
        tap: &Tap,
        Block { number, site }: Block,
    ) -> Option<()> {
        self.odds.count_block(site, -1);
        state.live.collections.marked(collector(state));
        let is_collected = global(state).vm_state()? == vm_state::COLLECTOR;
        // A table that grows frees its old part right after it has allocated the new one.
        let (latest, count) = self.latest;
        let is_replaced = !is_collected && count == tap.bytes_to_candidate.load(Relaxed);
        self.unsent.try_reserve(1).ok()?;
        self.unsent.push(Freed {
            number,
            is_collected,
            successor: if is_replaced { latest } else { 0 },
        });
        self.send_freed(state);
        Some(())
    }

    /// One that was lost would look like a leak for good.
    fn send_freed(&mut self, state: &State) -> Option<()> {
        while let Some(Freed { number, is_collected, successor }) = self.unsent.last().copied() {
            emit(kind::FREED, &|out| {
                out.u32(state.tracked.id).u64(number).u8(is_collected.into()).u64(successor).end()
            })?;
            self.unsent.pop();
        }
        Some(())
    }
}
