//! Works out from a scheduler's registers what it is doing, and where the Erlang stack is.

use vmscope_target::arch::Registers;

use super::Rejected;
use super::bifs::Bifs;
use super::copies::Copies;
use super::erts::{Erts, Mfa, c_stack_base};
use super::identity::Identities;
use super::instructions::Instructions;
use super::landmarks::Landmark;
use super::layout::{Caller, Layout, Process};
use super::lookup::{CodeTables, Lookup};
use super::machine::{self, SavedStack};
use super::memo::Memo;
use super::memory::{Mapped, WORD};
use super::study::{Study, studied};
use super::switch::{self, Call, Interrupted};
use super::unwind::{Trail, Unwinder, Unwound};
use crate::wire::sample::{Activity, Language};

/// The outermost C frames save the register that holds the process.
const SEARCHED_C_WORDS: usize = 512;

/// All that has been checked about this VM.
pub struct Vm {
    pub erts: &'static Erts,
    pub identities: Option<&'static Identities>,
    pub bifs: Bifs,
    pub code: CodeTables,
    pub layout: Layout,
    pub instructions: Instructions,
    pub unwinder: Unwinder,
}

/// What one thread keeps between samples, so that the next costs less.
pub struct Experience {
    c_stack: Mapped,
    pub trail: Trail,
    /// For the code that all modules share.
    saved_stacks: Memo<SavedStack>,
}

impl Experience {
    pub fn new() -> Self {
        Self { c_stack: Mapped::NOTHING, trail: Trail::new(1024), saved_stacks: Memo::new(64) }
    }
}

pub struct Observation {
    pub activity: Activity,
    pub process: Option<Process>,
    pub callee: Callee,
    /// An address in the innermost Erlang function, unless that is on the stack.
    pub leaf: Option<Leaf>,
    /// A return address that belongs on top of the Erlang stack, and is kept elsewhere.
    pub link: Option<usize>,
    /// The top of the Erlang stack.
    pub stack: Option<usize>,
    /// As much of that stack as is sure to be there.
    pub memory: Mapped,
    /// `None` on an Erlang stack. The frames are in the thread's trail.
    pub unwound: Option<Unwound>,
}

/// The C function that the innermost Erlang function has called.
#[derive(Clone, Copy)]
pub enum Callee {
    None,
    Known(Mfa, Language),
    /// Shared code has called C, and the call of that shared code tells whether it is a BIF.
    SeeCaller,
}

#[derive(Clone, Copy)]
pub enum Leaf {
    /// Anywhere in the function.
    Running(usize),
    /// After a call.
    Returning(usize),
}

impl Vm {
    pub fn check(caller: &Caller) -> Result<Self, Rejected> {
        let Study { erts, identities } = studied().ok_or(Rejected::Layout("a process"))?;
        let (layout, code) = Layout::calibrate(erts, caller)?;
        let (bifs, unwinder) = (Bifs::find(erts)?, Unwinder::new(&erts.image)?);
        let instructions = Instructions::read(erts, &code, caller.examples);
        Ok(Self {
            erts,
            identities: identities.as_ref(),
            bifs,
            code,
            layout,
            instructions,
            unwinder,
        })
    }

    /// For the thread that was interrupted with these registers.
    pub fn observe(
        &self,
        registers: Registers,
        dirty: bool,
        copies: Option<&Copies>,
        experience: &mut Experience,
        code: &mut Lookup<'_>,
    ) -> Option<Observation> {
        let scheduler = self.erts.scheduler_data()?;
        let in_erts = self.unwinder.knows(registers.pc);
        let process =
            self.erts.current_process(scheduler).and_then(|at| self.layout.process(at, in_erts));
        let bare = |activity, process| Observation {
            activity,
            process,
            callee: Callee::None,
            leaf: None,
            link: None,
            stack: None,
            memory: Mapped::NOTHING,
            unwound: None,
        };
        let base = if dirty { 0 } else { c_stack_base(scheduler) };
        if let Some(Process { heap, heap_end, .. }) = process
            && let Some(top) = switch::erlang_stack(&registers, base, in_erts)
            && (heap..=heap_end).contains(&top)
        {
            let memory = match in_erts {
                true => Mapped::NOTHING,
                // SAFETY: this is the stack that the thread runs on, and only C moves its ends.
                false => unsafe { Mapped::pages(top, heap_end - 1) },
            };
            // SAFETY: the thread is on a process's stack.
            unsafe { code.set_running(registers.pc) };
            let is_shared = code.code_at(registers.pc).is_none();
            let link = switch::link(&registers, base, is_shared, &code.memory);
            let (leaf, stack) = (Some(Leaf::Running(registers.pc)), Some(top));
            let seen = bare(Activity::Compiled, process);
            return Some(Observation { leaf, link, stack, memory, ..seen });
        }
        let Experience { c_stack, trail, saved_stacks } = experience;
        if base != 0 {
            // SAFETY: a normal scheduler keeps its registers on its own stack.
            unsafe { c_stack.follow_stack(registers.sp(), base) };
        }
        trail.stack.reset(c_stack.clone());
        let unwound = self.unwinder.unwind(registers, base, copies, trail);
        let bare =
            |activity, process| Observation { unwound: Some(unwound), ..bare(activity, process) };
        let process = match process {
            Some(Process { heap_end: 0, .. }) => {
                let end = if dirty { unwound.last.sp() } else { base };
                let words = (registers.sp()..end).step_by(WORD).rev().take(SEARCHED_C_WORDS);
                let words = words.filter_map(|at| c_stack.word(at));
                let pointers = words.filter(|&word| word != 0 && word.is_multiple_of(WORD));
                self.layout.process_behind_stand_in(scheduler, pointers)
            }
            process => process,
        };
        let Some(process) = process else { return Some(bare(chore(&unwound), None)) };
        if unwound.passed(Landmark::Exit) {
            return Some(bare(Activity::Exit, Some(process)));
        }

        let current = |language| {
            let mfa = self.erts.read_mfa(&Mapped::NOTHING, process.current);
            mfa.map_or(Callee::None, |mfa| Callee::Known(mfa, language))
        };
        let mut seen = bare(Activity::Native, None);
        if dirty || unwound.passed(Landmark::Schedule) {
            // Only a NIF leads a dirty scheduler into a library that was loaded later.
            if dirty && (unwound.left_erts || unwound.passed(Landmark::DirtyNif)) {
                seen.callee = current(Language::Nif);
            } else if let bif @ Callee::Known(mfa, _) = current(Language::Bif)
                && !unwound.passed(Landmark::Schedule)
                && self.bifs.has(mfa)
            {
                seen.callee = bif;
            } else if cfg!(target_env = "musl")
                && !unwound.is_whole
                && !unwound.passed(Landmark::Schedule)
            {
                // It is deep in the C library, which has no unwind tables.
                seen.callee = current(Language::Nif);
            } else if !unwound.passed(Landmark::HeavyBif) {
                seen.activity = Activity::Scheduling;
            }
            (seen.leaf, seen.stack) =
                (Some(Leaf::Running(process.resume)), Some(process.stack_top));
        } else {
            let Call { return_address: caller, link } = switch::interrupted_call(&Interrupted {
                registers: &registers,
                unwound: &unwound,
                base,
                c_stack,
                code: &code.memory,
                nif_return: self.layout.nif_return,
            })?;
            let function = code.code_at(caller);
            seen.leaf = Some(Leaf::Returning(caller));
            seen.link = link.filter(|_| function.is_none());
            let saved = match function {
                Some(_) => machine::saved_stack(&code.memory, caller),
                None => saved_stacks.get(caller, || machine::saved_stack(&Mapped::NOTHING, caller)),
            };
            seen.stack = match saved {
                Some(SavedStack::InRegister) => switch::stack_in_register(&unwound, &process),
                Some(SavedStack::InProcess) | None => Some(process.stack_top),
            };
            seen.callee = if caller == self.layout.nif_return {
                current(Language::Nif)
            } else if unwound.passed(Landmark::Length) {
                Callee::Known(self.bifs.length, Language::Bif)
            } else {
                Callee::SeeCaller
            };
        }
        if unwound.passed(Landmark::Collect) {
            (seen.activity, seen.callee) = (Activity::Gc, Callee::None);
        } else if unwound.passed(Landmark::HeavyBif) {
            seen.callee = current(Language::Bif);
        }
        Some(Observation { process: Some(process), ..seen })
    }
}

/// What a scheduler without a process is doing.
fn chore(unwound: &Unwound) -> Activity {
    let chores = [
        (Landmark::Exit, Activity::Exit),
        (Landmark::Port, Activity::Port),
        (Landmark::Poll, Activity::Poll),
        (Landmark::Timers, Activity::Timers),
    ];
    let found = chores.into_iter().find(|&(landmark, _)| unwound.passed(landmark));
    found.map_or(Activity::Scheduling, |(_, activity)| activity)
}
