//! Finds the fields that the sampler reads, from inside a NIF call whose circumstances are known.

use std::cell::RefCell;

use super::erts::{Erts, Mfa, c_stack_base};
use super::lookup::{Answers, CodeTables, Lookup, first_block, span_at};
use super::machine::{self, SavedStack};
use super::memory::{Mapped, WORD, read_array, read_word};
use super::module::{HeaderLayout, Md5};
use super::ranges::{MOST_MODULES, Ranges};
use super::terms::{Term, is_local_pid, read_string};
use super::{Rejected, switch};

/// How far into a process the fields are looked for.
const PROCESS_WORDS: usize = 112;
/// The code that all modules share is smaller than this.
const SHARED_CODE_BYTES: usize = 1 << 20;

/// The Erlang function that calls the NIF. It has yielded just before, and does not call it last.
pub struct Caller {
    pub module: Term,
    pub md5: Md5,
    /// The line of the call.
    pub line: u32,
    /// How many schedulers the VM has, with the dirty ones.
    pub schedulers: usize,
    /// The module `vmscope_instructions`, which is loaded.
    pub examples: Term,
}

/// Positions are in words.
pub struct Layout {
    stack_top: usize,
    heap_end: usize,
    resume: usize,
    current: usize,
    scheduler: usize,
    /// Where every NIF returns to on a normal scheduler.
    pub nif_return: usize,
    /// The return address at the bottom of every Erlang stack.
    pub normal_exit: usize,
}

/// The running process, as far as it concerns the sampler.
pub struct Process {
    pub address: usize,
    pub pid: Term,
    /// The stack grows down from the end of the block that it shares with the heap.
    pub heap: usize,
    pub heap_end: usize,
    /// Out of date while compiled code runs, and in most of its helpers.
    pub stack_top: usize,
    /// Where it goes on when it is scheduled in.
    pub resume: usize,
    /// The address of the name of the NIF or heavy BIF that it is in.
    pub current: usize,
}

impl Layout {
    pub fn calibrate(erts: &Erts, caller: &Caller) -> Result<(Self, CodeTables), Rejected> {
        let running =
            erts.scheduler_data().and_then(|data| Some((data, erts.current_process(data)?)));
        let (scheduler, address) = running.ok_or(Rejected::Layout("the running process"))?;
        let process: [usize; PROCESS_WORDS] =
            read_array(address).ok_or(Rejected::Layout("a process"))?;
        let nif_return = switch::this_call(c_stack_base(scheduler))
            .map(|call| call.return_address)
            .filter(|&at| machine::saved_stack(&Mapped::NOTHING, at) == Some(SavedStack::InProcess))
            .ok_or(Rejected::Layout("the switch between the Erlang and the C stack"))?;
        let tables = code_tables(erts, caller, &process, nif_return)?;
        let answers = &mut Answers::new(64);
        let lookup = RefCell::new(Lookup::new(erts, &tables, answers));
        let field = |what, is_it: &dyn Fn(usize) -> bool| {
            process.iter().position(|&field| is_it(field)).ok_or(Rejected::Layout(what))
        };
        let in_caller = |address| {
            lookup.borrow_mut().code_at(address).filter(|at| at.mfa.module == caller.module)
        };
        let is_the_call = |address: usize| {
            in_caller(address.wrapping_sub(1)).is_some_and(|at| {
                at.line == caller.line && read_string(at.file, &mut [0; 1024]).ends_with(b".erl")
            })
        };

        // With `+JPperf` a frame pointer comes before the return address.
        let stack_top = field("a process's stack and its lines", &|field| {
            read_array::<2>(field).into_iter().flatten().any(is_the_call)
        })?;
        let bottom_word = |end: usize| {
            let is_shared = |&word: &usize| {
                word.abs_diff(nif_return) < SHARED_CODE_BYTES
                    && lookup.borrow_mut().code_at(word).is_none()
            };
            read_word(end.wrapping_sub(WORD)).filter(is_shared)
        };
        let heap_end = field("the end of a process's stack", &|field| {
            (1..SHARED_CODE_BYTES).contains(&field.wrapping_sub(process[stack_top]))
                && bottom_word(field).is_some()
        })?;
        let normal_exit = bottom_word(process[heap_end]).unwrap_or_default();
        let scheduler = field("a process's scheduler", &|field| field == scheduler)?;
        let resume = field("where a process goes on", &|field| in_caller(field).is_some())?;
        let current = field("a process's current function", &|field| {
            let is_ours = |mfa: Mfa| erts.atom_text(mfa.module, &mut [0; 16]) == b"vmscope_nif";
            erts.read_mfa(&Mapped::NOTHING, field).is_some_and(is_ours)
        })?;
        let [heap, heap_top] = [heap_end, stack_top].map(|after| process[after.saturating_sub(1)]);
        if !(heap..process[stack_top]).contains(&heap_top) || resume == current {
            return Err(Rejected::Layout("a process's heap"));
        }
        Ok((
            Self { stack_top, heap_end, resume, current, scheduler, nif_return, normal_exit },
            tables,
        ))
    }

    /// `in_erts` is false in compiled code and in NIFs.
    pub fn process(&self, address: usize, in_erts: bool) -> Option<Process> {
        let length = 1 + self.heap_end.max(self.stack_top).max(self.resume).max(self.current);
        let known = match in_erts {
            true => Mapped::NOTHING,
            // SAFETY: a process whose code is running exists, and has these fields.
            false => unsafe { Mapped::pages(address, address + length * WORD - 1) },
        };
        let mut words = [0; PROCESS_WORDS];
        let words = known.words(address, &mut words[..length]);
        Some(Process {
            address,
            pid: *words.first().filter(|&&pid| is_local_pid(pid))?,
            heap: *words.get(self.heap_end - 1)?,
            heap_end: *words.get(self.heap_end)?,
            stack_top: *words.get(self.stack_top)?,
            resume: *words.get(self.resume)?,
            current: *words.get(self.current)?,
        })
    }

    /// While a match specification runs, a stand-in without a heap is the scheduler's process. The
    /// true one is an argument of the C functions, of which these are the frames, outermost first.
    pub fn process_behind_stand_in(
        &self,
        scheduler: usize,
        c_stack: impl Iterator<Item = usize>,
    ) -> Option<Process> {
        let is_on_scheduler = |address: &usize| {
            read_word(address.wrapping_add(self.scheduler * WORD)) == Some(scheduler)
        };
        let mut processes =
            c_stack.filter(is_on_scheduler).filter_map(|address| self.process(address, true));
        processes.find(|process| {
            (process.heap..=process.heap_end).contains(&process.stack_top) && process.heap != 0
        })
    }
}

/// One of the process's fields points into the caller's module, whose header shows the layout.
fn code_tables(
    erts: &Erts,
    caller: &Caller,
    process: &[usize],
    nif_return: usize,
) -> Result<CodeTables, Rejected> {
    let ranges = Ranges::find(&erts.image, nif_return)?;
    let mut spans = Vec::with_capacity(MOST_MODULES);
    ranges.copy(&mut spans);
    let header = (process.iter().filter_map(|&field| span_at(&spans, field)))
        .find_map(|span| HeaderLayout::calibrate(erts, span, caller.module, caller.md5))
        .ok_or(Rejected::Layout("a module's header"))?;
    Ok(CodeTables { ranges, header, permanent: first_block(nif_return).unwrap_or(Mapped::NOTHING) })
}
