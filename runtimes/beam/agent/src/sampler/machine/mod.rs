//! The few sequences of the JIT's machine code that the sampler recognises. Each processor has a
//! file with the same items.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
mod processor;

use std::ops::Range;

pub use self::processor::*;
use super::memory::Mapped;

/// Where compiled code left the Erlang stack pointer before it called C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavedStack {
    InProcess,
    InRegister,
}

/// How many words the running function most likely has on the stack, judging by the nearest changes
/// to the stack pointer on either side of `address`.
pub fn frame_words(memory: &Mapped, function: Range<usize>, address: usize) -> usize {
    const REACH: usize = 1024;
    let mut code = [0; 2 * REACH];
    let behind = address.saturating_sub(function.start).min(REACH);
    let start = address - behind;
    let ahead = function.end.saturating_sub(address).min(REACH);
    let code = memory.bytes(start, &mut code[..behind + ahead]);
    let change = |at: usize| Some((at, stack_change(code.get(at..)?)?));
    let mut before = (0..behind).step_by(ALIGNMENT).rev().filter_map(change);
    let after = (behind..code.len()).step_by(ALIGNMENT).find_map(change);
    match (before.find(|&(_, words)| words != 0), after) {
        (_, Some((_, 0..))) => 0,
        (Some((_, allocated @ 0..)), _) => allocated as usize,
        (Some((at, _)), _) if at + EPILOGUE_BYTES >= behind => 0,
        (_, Some((_, freed))) => freed.unsigned_abs() as usize,
        (_, None) => 0,
    }
}
