//! Turns an Erlang stack into frames. It has no frame pointers, but its return addresses are the
//! only words that are neither terms nor addresses in the stack itself.

use super::erts::Mfa;
use super::lookup::Lookup;
use super::machine;
use super::memory::WORD;
use super::module::Code;
use super::observe::{Callee, Leaf, Observation, Vm};
use super::switch::HAS_RETURN_SLOT;
use crate::wire::routine::Routine;
use crate::wire::sample::{Activity, Language};

/// Of a longer stack, this much is read at the top and at the bottom.
const TOP_WORDS: usize = 4096;
const BOTTOM_WORDS: usize = 1024;
const TOP_FRAMES: usize = 384;
pub const MOST_FRAMES: usize = 512;

#[derive(Clone, Copy)]
pub enum Frame {
    /// The second line is the other end of a range.
    Erlang(Code, u32),
    Native(Mfa, Language),
    Cut,
}

/// A thread's buffers.
pub struct Walker {
    words: Box<[usize]>,
    /// Never grows beyond its first capacity.
    frames: Vec<Frame>,
}

impl Walker {
    pub fn new() -> Self {
        Self { words: vec![0; 1 + TOP_WORDS].into(), frames: Vec::with_capacity(MOST_FRAMES) }
    }

    /// Innermost first, with direct recursion as one frame. The routine is the one that the
    /// innermost function has called.
    pub fn walk(
        &mut self,
        vm: &Vm,
        code: &mut Lookup<'_>,
        seen: &Observation,
    ) -> (&[Frame], Option<Routine>) {
        let mut frames = Frames { vm, code, list: &mut self.frames, recent: [0; 2], routine: None };
        frames.list.clear();
        let Some(process) = &seen.process else { return (&self.frames, None) };
        let top = seen.stack.filter(|top| top.is_multiple_of(WORD));
        // In the middle of a collection the two ends may belong to different copies.
        let depth = top
            .filter(|top| (process.heap..=process.heap_end).contains(top))
            .map(|top| (process.heap_end - top) / WORD);
        let wanted = depth.unwrap_or(TOP_WORDS).min(TOP_WORDS);
        let read = top.map_or(0, |top| seen.memory.words(top, &mut self.words[1..=wanted]).len());
        // Shared code that was jumped to may still have the address that its function has pushed.
        let link = seen.link.filter(|link| self.words[1..=read].first() != Some(link));
        self.words[0] = link.unwrap_or(0);
        let words = frames.push_innermost(
            seen,
            link.is_some(),
            &self.words[usize::from(link.is_none())..=read],
        );
        if let Some(unread) = frames.push_callers(words)
            && seen.leaf.is_some()
            && depth != Some(0)
        {
            let cut_at = frames.list.len();
            frames.list.push(Frame::Cut);
            let rest = depth.map_or(0, |depth| (depth - wanted + unread).min(BOTTOM_WORDS));
            let bottom = seen.memory.words(process.heap_end - rest * WORD, &mut self.words[..rest]);
            frames.push_outermost(bottom, cut_at);
        }
        let routine = frames.routine;
        (&self.frames, routine)
    }
}

struct Frames<'a, 'b> {
    vm: &'a Vm,
    code: &'a mut Lookup<'b>,
    list: &'a mut Vec<Frame>,
    /// Return addresses in the function that was pushed last, which recursion repeats.
    recent: [usize; 2],
    routine: Option<Routine>,
}

impl Frames<'_, '_> {
    /// Gives the words that are left to be searched.
    fn push_innermost<'w>(
        &mut self,
        seen: &Observation,
        has_link: bool,
        words: &'w [usize],
    ) -> &'w [usize] {
        if let Callee::Known(mfa, language) = seen.callee {
            self.list.push(Frame::Native(mfa, language));
        }
        let (address, code) = match seen.leaf {
            Some(Leaf::Running(address)) => {
                let code = self.code.code_at(address);
                (
                    address,
                    code.filter(|_| !machine::jumps_to_shared_code(&self.code.memory, address)),
                )
            }
            Some(Leaf::Returning(address)) => (address, self.code.call_before(address)),
            None => return words,
        };
        if let Some(code) = code {
            if matches!(seen.leaf, Some(Leaf::Returning(_))) {
                let (instructions, memory) = (&self.vm.instructions, &self.code.memory);
                let is_returning = machine::target_before(memory, address).is_some();
                let call =
                    if is_returning { Some(address) } else { machine::next_call(memory, address) };
                self.routine = call.and_then(|call| instructions.before(memory, call));
            }
            let is_marked =
                matches!((seen.leaf, seen.callee), (Some(Leaf::Returning(_)), Callee::Known(..)));
            self.list.push(Frame::Erlang(code, if is_marked { code.line } else { code.next_line }));
            let has_frame = seen.link.is_none();
            return if has_frame { self.below_frame(address, &code, words) } else { words };
        }
        // This is code that all modules share. Its return address need not be aligned, and may
        // lie under that of more shared code, or under a frame pointer.
        for (position, &word) in words.iter().enumerate().take(3) {
            if let Some(code) = self.code.call_before(word) {
                if matches!(seen.activity, Activity::Compiled | Activity::Native) {
                    self.routine = self.vm.instructions.before(&self.code.memory, word);
                }
                // A BIF that has yielded goes on under a name that no program calls.
                let is_unnamed = match seen.callee {
                    Callee::Known(mfa, Language::Bif) => !self.vm.bifs.has(mfa),
                    callee => matches!(callee, Callee::SeeCaller),
                };
                let called =
                    || machine::called_bif(&self.code.memory, word, |at| self.vm.bifs.at(at));
                if let Some(mfa) = is_unnamed.then(called).flatten() {
                    self.list.clear();
                    self.list.push(Frame::Native(mfa, Language::Bif));
                }
                let is_marked = !self.list.is_empty();
                self.list
                    .push(Frame::Erlang(code, if is_marked { code.line } else { code.next_line }));
                let is_in_frame = HAS_RETURN_SLOT && !(has_link && position == 0);
                return self.below_frame(
                    word,
                    &code,
                    &words[position + usize::from(!is_in_frame)..],
                );
            }
        }
        words
    }

    /// A function fills in its frame only when it makes a call. Until then, the slots still hold
    /// the return addresses of calls that are long over.
    fn below_frame<'w>(&mut self, address: usize, code: &Code, words: &'w [usize]) -> &'w [usize] {
        let below =
            words.get(machine::frame_words(&self.code.memory, code.header..code.end, address)..);
        let is_return =
            |word| word == self.vm.layout.normal_exit || self.code.call_before(word).is_some();
        below.filter(|below| below.first().copied().is_some_and(is_return)).unwrap_or(words)
    }

    /// `None` if it came to the bottom of the stack, or else how many words it had no room for.
    fn push_callers(&mut self, words: &[usize]) -> Option<usize> {
        const TAG_BITS: usize = 0b11;
        for (position, &word) in words.iter().enumerate() {
            if word & TAG_BITS != 0 || self.recent.contains(&word) {
                continue;
            }
            if word == self.vm.layout.normal_exit {
                return None;
            }
            let Some(code) = self.code.call_before(word) else { continue };
            if self.list.last().is_some_and(|last| last.is_in(&code)) {
                self.recent = [word, self.recent[0]];
            } else if self.list.len() < TOP_FRAMES {
                self.list.push(Frame::Erlang(code, code.line));
                self.recent = [word; 2];
            } else {
                return Some(words.len() - position);
            }
        }
        Some(0)
    }

    /// Adds the frames below the cut, which is dropped if one recursion runs through it.
    fn push_outermost(&mut self, words: &[usize], cut_at: usize) {
        // Read from the bottom, so that the root is kept when there is no room for all.
        for &word in words.iter().rev().filter(|word| word.is_multiple_of(4)) {
            let Some(code) = self.code.call_before(word) else { continue };
            let is_recursion = self.list.last().is_some_and(|last| last.is_in(&code));
            if !is_recursion && self.list.len() < MOST_FRAMES {
                self.list.push(Frame::Erlang(code, code.line));
            }
        }
        self.list[cut_at + 1..].reverse();
        if let [.., above] = self.list[..cut_at]
            && let Some(Frame::Erlang(below, _)) = self.list.get(cut_at + 1)
            && above.is_in(below)
        {
            self.list.drain(cut_at..cut_at + 2);
        }
    }
}

impl Frame {
    fn is_in(&self, function: &Code) -> bool {
        matches!(self, Self::Erlang(code, _) if code.header == function.header)
    }
}
