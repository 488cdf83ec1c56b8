//! `--count-exits`. The VM reports no exit that has a side trace, so the jumps that lead there
//! are sent through a thunk that counts them.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use vmscope_agent::arch::publish_code;
use vmscope_agent::detour::{EXECUTABLE, make_executable, map_near, protect};
use vmscope_agent::output;
use vmscope_luajit_vm::arch::code_with_exits;
use vmscope_luajit_vm::protocol::kind;
use vmscope_luajit_vm::structures::{Global, JitLayout, Trace};

use crate::arch::{self, THUNK_BYTES};

const THUNKS_PER_BLOCK: usize = 4096;
/// Enough for the 65,535 traces that the VM can number, twice over.
const MOST_BLOCKS: usize = 32;
const CODE_BYTES: usize = THUNKS_PER_BLOCK * THUNK_BYTES;
const BLOCK_BYTES: usize = CODE_BYTES + THUNKS_PER_BLOCK * size_of::<Counter>();

/// A block has the code of its thunks, which never changes, and then one of these for each.
#[repr(C)]
struct Counter {
    count: AtomicU64,
    target: AtomicUsize,
    parent_address: AtomicU64,
    parent_number: AtomicU32,
    exit: AtomicU32,
}

#[derive(Default)]
pub struct Thunks {
    blocks: [AtomicUsize; MOST_BLOCKS],
    used: AtomicUsize,
}

fn counter_address(block: usize, index: usize) -> usize {
    block + CODE_BYTES + index * size_of::<Counter>()
}

fn new_block(near: usize) -> Option<usize> {
    let block = map_near(near, BLOCK_BYTES)?;
    for index in 0..THUNKS_PER_BLOCK {
        let (thunk, counter) = (block + index * THUNK_BYTES, counter_address(block, index));
        let code =
            arch::exit_thunk(thunk, counter, counter + std::mem::offset_of!(Counter, target))?;
        // SAFETY: inside the new mapping.
        unsafe { code.as_ptr().copy_to(thunk as *mut u8, code.len()) };
    }
    // SAFETY: the code is finished, and ends on a page boundary.
    unsafe { make_executable(block, CODE_BYTES) }.map(|()| block)
}

/// Sends a trace's jumps to one place to another. Safe in a signal handler.
///
/// # Safety
/// `code` is that of a live trace, and no other thread runs its state.
unsafe fn retarget(code: Range<usize>, from: usize, to: usize, protected: bool) -> Option<()> {
    // SAFETY: by this function's contract. The code gets back the protection that the VM expects.
    unsafe {
        let allow =
            |access| if protected { protect(code.start, code.len(), access) } else { Some(()) };
        allow(libc::PROT_READ | libc::PROT_WRITE)?;
        let changed = arch::retarget(code.clone(), from, to);
        publish_code(code.clone());
        changed.and(allow(EXECUTABLE))
    }
}

impl Thunks {
    fn address(&self, number: usize) -> usize {
        self.blocks[number / THUNKS_PER_BLOCK].load(Relaxed)
            + number % THUNKS_PER_BLOCK * THUNK_BYTES
    }

    /// Only for a thunk whose block exists.
    fn counter(&self, number: usize) -> &Counter {
        let block = self.blocks[number / THUNKS_PER_BLOCK].load(Relaxed);
        // SAFETY: the block is mapped until `self` is dropped, and any bits are a counter.
        unsafe { &*(counter_address(block, number % THUNKS_PER_BLOCK) as *const Counter) }
    }

    fn counters(&self) -> impl Iterator<Item = &Counter> {
        (0..self.used.load(Acquire)).map(|number| self.counter(number))
    }

    /// Counts the jumps from `parent` to `side` from now on.
    ///
    /// # Safety
    /// `side` is the machine code of a live side trace of `parent`, and no trace of their state is running.
    pub unsafe fn divert(
        &self,
        parent: Trace<'_>,
        exit: u16,
        side: usize,
        jit: &JitLayout,
    ) -> Option<()> {
        let (number, code) = (self.used.load(Relaxed), code_with_exits(parent)?);
        let block = self.blocks.get(number / THUNKS_PER_BLOCK)?;
        if block.load(Relaxed) == 0 {
            block.store(new_block(code.start)?, Relaxed);
        }
        let counter = self.counter(number);
        counter.count.store(0, Relaxed);
        counter.target.store(side, Relaxed);
        counter.parent_address.store(code.start as u64, Relaxed);
        counter.parent_number.store(parent.number()?.into(), Relaxed);
        counter.exit.store(exit.into(), Relaxed);
        self.used.store(number + 1, Release);
        // SAFETY: by this function's contract.
        unsafe { retarget(code, side, self.address(number), jit.protects_code) }
    }

    /// Makes the jumps lead straight to their side traces again. Safe in a signal handler.
    ///
    /// # Safety
    /// The caller runs the state, whose compiler is idle.
    pub unsafe fn undo(&self, global: Global<'_>, jit: &JitLayout) {
        for (number, counter) in self.counters().enumerate() {
            // A flush may have been missed.
            let parent = global.trace(jit, counter.parent_number.load(Relaxed) as u16);
            if let Some(code) = parent.and_then(code_with_exits)
                && code.start as u64 == counter.parent_address.load(Relaxed)
            {
                let side = counter.target.load(Relaxed);
                // SAFETY: by this function's contract.
                unsafe { retarget(code, self.address(number), side, jit.protects_code) };
            }
        }
    }

    /// Safe in a signal handler.
    pub fn report(&self, state: u32) {
        for counter in self.counters().filter(|counter| counter.count.load(Relaxed) > 0) {
            let count = counter.count.swap(0, Relaxed);
            output::emit(kind::COUNTED_EXIT, &|out| {
                out.u32(state).u64(counter.parent_address.load(Relaxed));
                out.u16(counter.exit.load(Relaxed) as u16).u64(count).end()
            });
        }
    }

    pub fn discard(&self) {
        self.counters().for_each(|counter| counter.count.store(0, Relaxed));
    }

    /// After a flush no trace jumps to a thunk.
    pub fn recycle(&self) {
        self.used.store(0, Release);
    }
}

impl Drop for Thunks {
    fn drop(&mut self) {
        // A finaliser that runs after ours may still enter a trace, so blocks in use stay mapped.
        let in_use = self.used.get_mut().div_ceil(THUNKS_PER_BLOCK);
        for block in
            self.blocks[in_use..].iter_mut().map(AtomicUsize::get_mut).filter(|block| **block != 0)
        {
            // SAFETY: ours, and no trace refers to it.
            unsafe { libc::munmap(*block as _, BLOCK_BYTES) };
        }
    }
}
