//! The C frames that have started a normal scheduler's compiled code.
//!
//! That code has no unwind table, and keeps the VM's registers on the stack, in a block whose size
//! differs between builds. So the return address above that block is searched for, once a thread.

use vmscope_target::arch::{Registers, STACK_POINTER};

use super::image::Image;
use super::machine;
use super::memory::{Mapped, WORD};
use super::switch::{FRAME_POINTER, callers_frames};
use super::unwind::{CFrame, Trail, Unwinder};

const FARTHEST_BYTES: usize = 64 << 10;

/// Innermost first, and empty if they were not found. `base` is the address of the registers.
pub fn find<'a>(
    unwinder: &Unwinder,
    image: &Image,
    base: usize,
    trail: &'a mut Trail,
) -> &'a [CFrame] {
    trail.stack.reset(Mapped::NOTHING);
    for slot in (base..base + FARTHEST_BYTES).step_by(WORD) {
        let Some(word) = trail.stack.word(slot) else { break };
        if !image.code.contains(&word) || !machine::follows_call(word) {
            continue;
        }
        let before = trail.stack.word(slot - WORD).unwrap_or(0);
        let mut frames = callers_frames(slot, before, unwinder.needs_frame_pointer(word - 1));
        let is_root = frames.any(|frame| {
            let mut registers = Registers { pc: word - 1, ..Registers::default() };
            [registers.general[STACK_POINTER], registers.general[FRAME_POINTER]] = frame;
            unwinder.unwind(registers, 0, None, trail).is_whole
        });
        if is_root {
            return without_stale(&trail.frames);
        }
    }
    &[]
}

/// The block still holds the frames of earlier calls. They lead to the root too, but through a
/// caller that has since called something else.
fn without_stale(frames: &[CFrame]) -> &[CFrame] {
    let is_broken = |pair: &[CFrame]| {
        machine::target_before(&Mapped::NOTHING, pair[1].address + 1)
            .is_some_and(|called| called != pair[0].function && pair[1].library.has(called))
    };
    &frames[frames.windows(2).rposition(is_broken).map_or(0, |position| position + 1)..]
}
