//! Follows Lua frames from a given one down to the root, through the resumers of coroutines.

use super::machine::MachineStack;
use crate::protocol::Failure::{self, *};
use crate::protocol::{Callable, Frame, FunctionWord, NATIVE_OBJECT, NONE, thread_mark};
use crate::raw::{Bytecode, FrameLink};
use crate::structures::*;

pub const MOST_FRAMES: usize = 1024;
/// A function that keeps calling itself from one place is shown at most this many times in a row.
const MOST_REPEATS: u32 = 64;
const MOST_C_FRAMES: usize = 256;

/// Where a frame stands in its function.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    /// The interpreter's PC, which must lie in the function.
    Before(usize),
    Entered,
    /// As one of the thread's C frames has it, if one does.
    Saved,
    Unknown,
}

/// How far a stack could be followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Whole,
    Cut,
}

pub type Walk = Result<Extent, Failure>;

pub struct Walker<'a, 'b> {
    pub layout: &'b Layout,
    pub global: Global<'a>,
    pub stack: &'b MachineStack,
    /// The C function whose calls are named after their first argument.
    pub dispatcher: Option<Callable>,
    /// Never grows past its capacity.
    pub frames: &'b mut Vec<Frame>,
}

pub fn c_frames(thread: Thread<'_>) -> impl Iterator<Item = (CFrame<'_>, bool)> {
    std::iter::successors(thread.c_frame(), |(frame, _)| frame.previous()).take(MOST_C_FRAMES)
}

/// The base of the frame whose call returns to `next`, from that of the callee.
pub fn caller_base(thread: Thread<'_>, base: usize, next: usize) -> Option<usize> {
    let call = Bytecode(thread.memory.read(next.checked_sub(4)?)?);
    base.checked_sub(thread.memory.shape.frame_bytes() + SLOT_BYTES * usize::from(call.a()))
}

/// The innermost thread that has entered the VM on this part of the machine's stack, if the main
/// thread or the host's own has: otherwise the search would be long, and usually in vain.
pub fn thread_above<'a>(global: Global<'a>, stack: &MachineStack) -> Option<Thread<'a>> {
    let entry = |address| {
        let thread = global.thread_at(address)?;
        Some((thread, thread.c_frame().filter(|(frame, _)| stack.holds(*frame))?.0.address))
    };
    let (outer, end) = entry(global.main_address()?).or_else(|| entry(stack.entered))?;
    thread_between(global, stack.pointer, end).or((stack.pointer <= end).then_some(outer))
}

fn thread_between(global: Global<'_>, from: usize, end: usize) -> Option<Thread<'_>> {
    const MOST_SEARCHED_BYTES: usize = 16 << 10;
    const FARTHEST_C_FRAME_BYTES: usize = 1 << 20;
    let owner = |address: usize| {
        let frame = CFrame { address, memory: global.memory };
        let previous = frame.tagged_previous()?;
        (previous == 0 || previous.wrapping_sub(address) < FARTHEST_C_FRAME_BYTES).then_some(())?;
        let thread = global.thread_at(frame.thread_address()?)?;
        (thread.c_frame()?.0.address == address).then_some(thread)
    };
    let end = end.min(from.saturating_add(MOST_SEARCHED_BYTES));
    (from.checked_next_multiple_of(16)?..end).step_by(16).find_map(owner)
}

impl<'a> Walker<'a, '_> {
    /// Fails, with no frames left behind, unless this is the innermost frame of a sound stack.
    pub fn walk(&mut self, mut thread: Thread<'a>, base: usize, position: Position) -> Walk {
        self.frames.clear();
        let walk = self.walk_thread(thread, base, position);
        let mut extent = walk.inspect_err(|_| self.frames.clear())?;
        for _ in 0..MOST_C_FRAMES {
            let resumer = self.resumer(thread).filter(|_| extent == Extent::Whole);
            let Some((resumer, base)) = resumer.and_then(|it| Some((it, it.base()?))) else {
                break;
            };
            extent = self.walk_thread(resumer, base, Position::Saved).unwrap_or(Extent::Cut);
            thread = resumer;
        }
        Ok(extent)
    }

    /// From the base that the thread has saved.
    pub fn walk_saved(&mut self, thread: Thread<'a>, position: Position) -> Walk {
        self.walk(thread, thread.base().ok_or(Unreadable)?, position)
    }

    fn resumer(&self, thread: Thread<'a>) -> Option<Thread<'a>> {
        const NEARBY_BYTES: usize = 2048;
        (thread.address != self.global.main_address()?).then_some(())?;
        let (entry, resumed) = c_frames(thread).last()?;
        let above = entry.address.checked_add(self.layout.c_frame_bytes)?;
        if !resumed {
            // C code has called it, as newer builds do with the thread of their event handlers.
            thread_between(self.global, above, above.saturating_add(NEARBY_BYTES))
        } else if self.layout.interpreter.contains(&thread.memory.read(above - 8)?) {
            self.global
                .thread_at(CFrame { address: above, memory: thread.memory }.thread_address()?)
        } else {
            thread_above(self.global, &self.stack.above(above))
        }
    }

    fn walk_thread(&mut self, thread: Thread<'a>, mut base: usize, mut position: Position) -> Walk {
        let bases = thread.bases().ok_or(Unreadable)?;
        let (mut previous, mut repeats) = ((0, 0), 0);
        while base != bases.start {
            if !bases.contains(&base) || !base.is_multiple_of(SLOT_BYTES) {
                return Err(if self.frames.is_empty() { BaseOutsideStack } else { BadLink });
            }
            let words = thread.frame(base).ok_or(Unreadable)?;
            repeats = if words == previous { repeats + 1 } else { 0 };
            previous = words;
            let link = FrameLink::new(words.1 as u64);
            // A vararg function has two frames: its own, and below that the one it was called with.
            if repeats < MOST_REPEATS && !matches!(link, FrameLink::Vararg(_)) {
                if self.frames.len() == self.frames.capacity() {
                    return Ok(Extent::Cut);
                }
                let frame = self.frame(thread, words.0, base, position)?;
                self.frames.extend(frame);
            }
            (base, position) = follow(thread, base, link, position).ok_or(BadLink)?;
            let is_from_c = matches!(link, FrameLink::C(_) | FrameLink::Continuation(_));
            if let Some(frame) =
                self.frames.last_mut().filter(|_| is_from_c && position == Position::Saved)
            {
                frame.entered = thread_mark(thread.address);
            }
        }
        Ok(Extent::Whole)
    }

    /// `None` for a frame that the VM has put there for its own ends.
    fn frame(
        &self,
        thread: Thread<'_>,
        function: usize,
        base: usize,
        position: Position,
    ) -> Result<Option<Frame>, Failure> {
        let memory = thread.memory;
        if function == thread.address {
            return Ok(None);
        }
        let function = Function::at(memory, function);
        let mut callable = function.and_then(Function::callable).ok_or(NoFunction)?;
        if Some(callable) == self.dispatcher
            && let Some(name) = Value::at(memory, base).and_then(|it| it.object(object::STRING))
        {
            callable = Callable::Native(NATIVE_OBJECT | name as u64);
        }
        let function = FunctionWord::pack(callable);
        let prototype = match (callable, position) {
            (Callable::Lua(address), _) => Prototype::at(memory, address as usize),
            (_, Position::Before(_)) => return Err(PcOutsideFunction),
            _ => return Ok(Some(Frame { function, pc: NONE, ..Frame::default() })),
        };
        let prototype = prototype.ok_or(NoFunction)?;
        let pc = match position {
            Position::Before(next) if next == prototype.code() => 0,
            Position::Before(next) => prototype.pc_before(next).ok_or(PcOutsideFunction)?,
            Position::Entered => 0,
            Position::Saved => c_frames(thread)
                .find_map(|(frame, _)| prototype.pc_before(frame.saved_pc()?))
                .unwrap_or(NONE),
            Position::Unknown => NONE,
        };
        Ok(Some(Frame { function, pc, jit_off: prototype.is_jit_off().into(), entered: 0 }))
    }
}

/// The base and position of the frame that a link leads to.
pub fn follow(
    thread: Thread<'_>,
    base: usize,
    link: FrameLink,
    position: Position,
) -> Option<(usize, Position)> {
    let below = |distance: u64| base.checked_sub(distance as usize).filter(|_| distance > 0);
    Some(match link {
        FrameLink::Lua(next) => {
            (caller_base(thread, base, next as usize)?, Position::Before(next as usize))
        }
        FrameLink::Vararg(distance) => (below(distance)?, position),
        FrameLink::C(distance) | FrameLink::ProtectedCall(distance) => {
            (below(distance)?, Position::Saved)
        }
        FrameLink::Continuation(distance) => {
            let frame = base.wrapping_sub(thread.memory.shape.frame_bytes());
            let [code, next] = thread.memory.references_before(frame)?;
            // The first two are no code: they mark a tail call from C, and an FFI callback.
            (below(distance)?, if code > 1 { Position::Before(next) } else { Position::Saved })
        }
    })
}
