//! Works out from a scheduler's registers what it is doing, and where the Erlang stack is.

use super::Rejected;
use super::erts::{Bifs, Erts, Mfa, symbol};
use super::layout::{Caller, Layout, Process, c_stack_base};
use super::machine::{self, SavedStack};
use super::memory::{WORD, read_word};
use super::unwind::{Landmark, Registers, Unwinder, Unwound};
use crate::wire::sample::{Activity, Language};

/// All that has been checked about this VM.
pub struct Vm {
    pub erts: Erts,
    pub bifs: Bifs,
    layout: Layout,
    unwinder: Unwinder,
    length: Option<Mfa>,
}

pub struct Observation {
    pub activity: Activity,
    pub process: Option<Process>,
    pub callee: Callee,
    /// An address in the innermost Erlang function, unless that is on the stack.
    pub leaf: Option<Leaf>,
    /// The top of the Erlang stack.
    pub stack: Option<usize>,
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
        if !vmscope_probe::memory::is_available() {
            return Err(Rejected::NoGuardedReads);
        }
        let erts = Erts::find(caller.atoms)?;
        let layout = Layout::calibrate(&erts, caller)?;
        let bifs = Bifs::find(&erts)?;
        let length = symbol(c"length_1").and_then(|address| bifs.at(address));
        Ok(Self { erts, bifs, layout, unwinder: Unwinder::new()?, length })
    }

    /// For the thread that was interrupted with these registers.
    pub fn observe(&self, registers: Registers, dirty: bool) -> Option<Observation> {
        let scheduler = Some(self.erts.scheduler_data()).filter(|&data| data != 0)?;
        let process = self.layout.running_process(scheduler);
        let bare = |activity, process| Observation {
            activity,
            process,
            callee: Callee::None,
            leaf: None,
            stack: None,
        };
        if process.as_ref().is_some_and(|it| (it.heap..=it.heap_end).contains(&registers.rsp)) {
            let (leaf, stack) = (Some(Leaf::Running(registers.rip)), Some(registers.rsp));
            return Some(Observation { leaf, stack, ..bare(Activity::Compiled, process) });
        }
        let base = if dirty { 0 } else { c_stack_base(scheduler) };
        let unwound = self.unwinder.unwind(registers, base);
        let Some(process) = process else { return Some(bare(chore(&unwound), None)) };
        if unwound.passed(Landmark::Exit) {
            return Some(bare(Activity::Exit, Some(process)));
        }

        let current = |language| {
            let mfa = self.erts.read_mfa(process.current);
            mfa.map_or(Callee::None, |mfa| Callee::Known(mfa, language))
        };
        let mut seen = bare(Activity::Native, None);
        if dirty || unwound.passed(Landmark::Schedule) {
            // Only a NIF leads a dirty scheduler into a library that was loaded later.
            if dirty && (unwound.left_erts || unwound.passed(Landmark::DirtyNif)) {
                seen.callee = current(Language::Nif);
            } else if !unwound.passed(Landmark::HeavyBif) {
                seen.activity = Activity::Scheduling;
            }
            (seen.leaf, seen.stack) =
                (Some(Leaf::Running(process.resume)), Some(process.stack_top));
        } else {
            let in_compiled_code = registers.rsp == base;
            let caller = if in_compiled_code { registers.rip } else { read_word(base - WORD)? };
            seen.leaf = Some(Leaf::Returning(caller));
            seen.stack = match machine::saved_stack(caller) {
                Some(SavedStack::InRbp) => (unwound.last.rsp == base).then_some(unwound.last.rbp),
                Some(SavedStack::InProcess) | None => Some(process.stack_top),
            };
            seen.callee = match self.length {
                _ if caller == self.layout.nif_return => current(Language::Nif),
                Some(length) if unwound.passed(Landmark::Length) => {
                    Callee::Known(length, Language::Bif)
                }
                _ => Callee::SeeCaller,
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
