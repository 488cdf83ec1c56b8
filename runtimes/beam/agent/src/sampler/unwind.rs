//! Walks a thread's C frames by their unwind tables, to learn what the VM is doing.

use rustc_hash::FxHashMap;
use vmscope_target::arch::{Registers, STACK_POINTER, without_signature};
use vmscope_target::unwind::{self, Rules, Tables};

use super::Rejected;
use super::copies::Copies;
use super::image::Image;
use super::landmarks::{self, Landmark, NEEDED};
use super::libraries::{Library, Permanent, Recent};
use super::machine;
use super::memo::Memo;
use super::memory::{Mapped, WORD, Window};
use super::switch::{FRAME_POINTER, is_near_base};
use super::{backtrace, routines};
use crate::wire::routine::Routine;

pub const MOST_C_FRAMES: usize = 250;

#[derive(Clone, Copy)]
pub struct CFrame {
    pub library: Library,
    /// For a caller, one less than the return address.
    pub address: usize,
    /// Where its function starts, or else `address`.
    pub function: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Unwound {
    landmarks: u16,
    /// The registers of the first frame that has no unwind table.
    pub last: Registers,
    /// A frame is in a library that was loaded later, or in compiled Erlang code.
    pub left_erts: bool,
    pub routine: Option<Routine>,
    /// It came to `base`, or to the thread's first frame.
    pub is_whole: bool,
    /// How many frames there are up to the outermost landmark.
    pub under_landmark: usize,
}

impl Unwound {
    pub fn passed(&self, landmark: Landmark) -> bool {
        self.landmarks & 1 << landmark as u16 != 0
    }
}

/// What one thread unwinds with.
pub struct Trail {
    pub stack: Window,
    /// Innermost first. Never grows beyond its first capacity.
    pub frames: Vec<CFrame>,
    /// Each with the id and the bias of its library.
    rules: Memo<((u64, usize), Rule)>,
    recent: Recent,
}

impl Trail {
    pub fn new(slots: u16) -> Self {
        let (frames, rules) = (Vec::with_capacity(MOST_C_FRAMES), Memo::new(slots));
        Self { stack: Window::new(), frames, rules, recent: Recent::default() }
    }
}

pub struct Unwinder {
    tables: Tables,
    permanent: Permanent,
    landmarks: Vec<(usize, Landmark)>,
    routines: FxHashMap<usize, Routine>,
    /// Where a thread's own function returns to, if the C library has no unwind table to say so.
    thread_start: Option<usize>,
}

impl Unwinder {
    pub fn new(image: &Image) -> Result<Self, Rejected> {
        // SAFETY: only objects that stay loaded are asked for.
        let tables = unsafe { vmscope_agent::loader::unwind_tables(&[]) };
        let (landmarks, routines) =
            (landmarks::find(image, &tables), routines::find(image, &tables));
        let thread_start = cfg!(target_env = "musl").then(thread_start).flatten();
        let permanent = Permanent::find(&tables);
        let unwinder = Self { landmarks, routines, permanent, thread_start, tables };
        let rules = unwinder.landmarks.iter().filter_map(|&(address, _)| unwinder.rule(address));
        let found = rules.fold(0, |all, rule| all | rule.landmarks);
        match NEEDED.iter().all(|&landmark| found & 1 << landmark as u16 != 0) {
            true => Ok(unwinder),
            false => Err(Rejected::Layout("its C functions and their unwind tables")),
        }
    }

    /// Whether this is in the executable, or in a library that came with it.
    pub fn knows(&self, address: usize) -> bool {
        self.tables.cover(address)
    }

    /// Stops at the compiled code above `base`, if not before. Without `copies`, it stops in
    /// the first library that was loaded later.
    pub fn unwind(
        &self,
        registers: Registers,
        base: usize,
        copies: Option<&Copies>,
        trail: &mut Trail,
    ) -> Unwound {
        trail.frames.clear();
        trail.recent.begin_sample();
        let unwound =
            self.go_on(Unwound { last: registers, ..Unwound::default() }, base, copies, trail);
        match trail.frames[..] {
            [leaf] if !unwound.is_whole && (copies.is_some() || leaf.library.is_permanent) => {
                self.recover(registers, base, copies, trail).unwrap_or(unwound)
            }
            _ => unwound,
        }
    }

    /// For an innermost function whose table is missing, as musl's are, or wrong: assembly, such as
    /// glibc's for long numbers, pushes registers without telling it. Its caller is then in the link
    /// register, or is the nearest call from which the rest unwinds.
    fn recover(
        &self,
        registers: Registers,
        base: usize,
        copies: Option<&Copies>,
        trail: &mut Trail,
    ) -> Option<Unwound> {
        const MOST_PUSHES: usize = 8;
        const SEARCHED_WORDS: usize = 96;
        const MOST_CALLS: usize = 4;
        let (top, leaf) = (registers.sp(), trail.frames[0]);
        let lacks_table = leaf.library.is_permanent && self.tables.rule(leaf.address).is_none();
        let mut words = [0; SEARCHED_WORDS];
        let words = &mut words[..if lacks_table { SEARCHED_WORDS } else { MOST_PUSHES }];
        for (word, at) in words.iter_mut().zip((top..).step_by(WORD)) {
            *word = without_signature(trail.stack.word(at).unwrap_or(0));
        }
        let is_call = |&position: &usize| match (lacks_table, words[position]) {
            (true, _) if is_near_base(top + (position + 1) * WORD, base) => true,
            (true, word) => self.tables.rule(word).is_some() && machine::follows_call(word),
            (false, word) => {
                leaf.library.has(word)
                    && machine::target_before(&Mapped::NOTHING, word) == Some(leaf.function)
            }
        };
        let on_stack = (0..words.len()).filter(is_call).take(MOST_CALLS).flat_map(|position| {
            // The frame pointer may be among what was pushed.
            let pushed = &words[position.saturating_sub(MOST_PUSHES)..position];
            let mut caller = Registers { pc: words[position], ..registers.without_link() };
            caller.general[STACK_POINTER] = top + (position + 1) * WORD;
            [&registers.general[FRAME_POINTER]].into_iter().chain(pushed).map(move |&pointer| {
                caller.general[FRAME_POINTER] = pointer;
                caller
            })
        });
        registers.after_return().into_iter().chain(on_stack).find_map(|last| {
            let left_erts = !leaf.library.is_permanent;
            let unwound =
                self.go_on(Unwound { last, left_erts, ..Unwound::default() }, base, copies, trail);
            if !unwound.is_whole {
                trail.frames.truncate(1);
            }
            unwound.is_whole.then_some(unwound)
        })
    }

    /// Whether these are the registers of compiled code, or of the start of a thread.
    fn is_at_end(&self, registers: &Registers, base: usize) -> bool {
        let is_at_base = is_near_base(registers.sp(), base);
        (is_at_base && !self.knows(registers.pc)) || self.thread_start == Some(registers.pc)
    }

    fn go_on(
        &self,
        mut unwound: Unwound,
        base: usize,
        copies: Option<&Copies>,
        Trail { stack, frames, rules, recent }: &mut Trail,
    ) -> Unwound {
        while !self.is_at_end(&unwound.last, base) && frames.len() < MOST_C_FRAMES {
            // A return address may lie past the end of the function that made the call.
            let is_caller = !frames.is_empty();
            let address = unwound.last.pc.wrapping_sub(is_caller.into());
            let library = self.permanent.at(address).or_else(|| {
                unwound.left_erts = true;
                (!is_caller || copies.is_some()).then(|| recent.at(address))?
            });
            let Some(library) = library else { break };
            let find = || match library.is_permanent {
                true => self.rule(address),
                false => copies?.rule(&library, address).map(|step| self.classify(step)),
            };
            let owner = (library.id, library.bias);
            let rule = rules.get_if(address, |it| it.0 == owner, || Some((owner, find()?)));
            let function = rule.map_or(address, |(_, rule)| rule.step.function);
            frames.push(CFrame { library, address, function });
            let Some((_, rule)) = rule else { break };
            if rule.landmarks != 0 {
                unwound.landmarks |= rule.landmarks;
                unwound.under_landmark = frames.len();
            }
            // A function that takes a lock calls one of its own library only if the lock is not free.
            let calls_own =
                matches!(frames[..], [.., callee, _] if callee.library.id == library.id);
            let is_waiting = calls_own && rule.routine == Some(Routine::Locking);
            let routine = if is_waiting { Some(Routine::Lock) } else { rule.routine };
            unwound.routine = Routine::choose(routine, unwound.routine);
            let Some(caller) = rule.step.caller(unwound.last, |at| stack.word(at)) else {
                // Guesses get here too, so only the table's own word counts.
                return Unwound { is_whole: rule.step.is_root(false), ..unwound };
            };
            unwound.last = caller;
        }
        Unwound { is_whole: self.is_at_end(&unwound.last, base), ..unwound }
    }

    /// Whether the frame at this address of ERTS is found by its frame pointer.
    pub fn needs_frame_pointer(&self, address: usize) -> bool {
        self.tables.rule(address).is_some_and(|rule| rule.frame_bytes().is_none())
    }

    fn rule(&self, address: usize) -> Option<Rule> {
        Some(self.classify(self.tables.rule(address)?))
    }

    fn classify(&self, step: unwind::Rule) -> Rule {
        let here = self.landmarks.iter().filter(|(at, _)| *at == step.function);
        let landmarks = here.fold(0, |all, (_, landmark)| all | 1 << *landmark as u16);
        Rule { landmarks, routine: self.routines.get(&step.function).copied(), step }
    }
}

fn thread_start() -> Option<usize> {
    let frames = vmscope_agent::spawn_without_signals(backtrace::frames).ok()?.join().ok()?;
    Some(frames.last()?.return_address)
}

/// What is known of one address.
#[derive(Clone, Copy)]
struct Rule {
    landmarks: u16,
    routine: Option<Routine>,
    step: unwind::Rule,
}
