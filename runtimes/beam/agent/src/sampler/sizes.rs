//! How large the list, binary, table, heap or mailbox is that a sample works on.
//!
//! Registers may be stale and terms may have moved, so every read is guarded, and each measure has
//! a budget of reads. When that runs out, the size is a lower bound.

use vmscope_target::arch::Registers;

use super::erts::{Mfa, c_stack_base};
use super::layout::Process;
use super::memory::{Mapped, WORD, Window, read_array};
use super::observe::{Callee, Observation, Vm};
use super::processes::{self, Processes, read_words};
use super::switch;
use super::terms::{Term, boxed, list_cell, small_integer};
use super::unwind::CFrame;
use super::walk::Frame;
use crate::wire::lists::{MOST_COUNTED, Walk};
use crate::wire::routine::Routine;
use crate::wire::sample::Activity;

const PAGE_WORDS: usize = 512;
const MOST_PAGES: usize = 16;
/// The X registers that are looked at.
const ARGUMENTS: usize = 12;
/// ETS goes through this many objects before a scan yields.
const SCANNED_BEFORE_YIELD: usize = 1000;
const LONG_MAILBOX: usize = 1000;

/// What is known of a sample so far. Frames are innermost first.
pub struct Scene<'a> {
    pub vm: &'a Vm,
    pub registers: &'a Registers,
    pub seen: &'a Observation,
    pub routine: Option<Routine>,
    pub erlang: &'a [Frame],
    pub called: &'a [CFrame],
}

/// A thread's buffer.
pub struct Sizer {
    page: Window<PAGE_WORDS>,
}

impl Sizer {
    pub fn new() -> Self {
        Self { page: Window::new() }
    }

    /// With the routine, which a collection's circumstances may change.
    pub fn measure(&mut self, scene: &Scene<'_>) -> (Option<Routine>, Option<usize>) {
        self.page.reset(Mapped::NOTHING);
        self.page.reads_left = MOST_PAGES;
        let Some(process) = &scene.seen.process else { return (scene.routine, None) };
        match scene.seen.activity {
            Activity::Gc if scene.routine != Some(Routine::Literals) => {
                collection(process).unwrap_or((scene.routine, None))
            }
            Activity::Compiled | Activity::Native => (scene.routine, self.work(scene, process)),
            _ => (scene.routine, None),
        }
    }

    fn work(&mut self, scene: &Scene<'_>, process: &Process) -> Option<usize> {
        match scene.routine {
            Some(Routine::Mailbox) => return self.passed_over(processes::known()?, process),
            Some(Routine::AppendBinary) => return scene.copied_binary(),
            Some(Routine::Length) => return self.counted(scene),
            _ => {}
        }
        let (Frame::Native(mfa, _) | Frame::Erlang(super::module::Code { mfa, .. }, _)) =
            *scene.erlang.first()?
        else {
            return None;
        };
        let [module, function] = &mut [[0; 32]; 2];
        let module = scene.vm.erts.atom_text(mfa.module, module);
        let function = scene.vm.erts.atom_text(mfa.function, function);
        match Walk::of(module, function) {
            Some(walk) => self.walked(scene, walk, mfa),
            None if module == b"binary" && matches!(function, b"match" | b"matches" | b"split") => {
                self.searched(scene)
            }
            None if module == b"ets" => {
                // The scan of an `ordered_set` goes on as `ets:select/1`, and others under names
                // that no program calls.
                let Callee::Known(running, _) = scene.seen.callee else { return None };
                let is_select = function == b"select" && running.arity == 1;
                (is_select || !scene.vm.bifs.has(running)).then_some(SCANNED_BEFORE_YIELD)
            }
            None if scene.seen.activity == Activity::Compiled && scene.routine.is_none() => {
                Some(backlog(processes::known()?, process)).filter(|&messages| messages > 1)
            }
            None => None,
        }
    }

    fn walked(&mut self, scene: &Scene<'_>, walk: Walk, mfa: Mfa) -> Option<usize> {
        let all = scene.arguments()?;
        let arguments = all.get(..mfa.arity)?.iter().copied();
        match walk {
            Walk::Count => self.counted(scene),
            // It has yielded, and goes on with a reference to its state.
            Walk::Append if boxed(all[0]).is_some() => Some(MOST_COUNTED),
            // Joining two lists of a size, or putting a batch in front, has no cheaper way.
            Walk::Append => {
                let added = self.length(all[1], MOST_COUNTED / 2);
                self.page.reads_left = MOST_PAGES;
                let copied = self.length(all[0], MOST_COUNTED);
                Some(if copied > 2 * added { copied } else { 0 })
            }
            Walk::Index => arguments.filter_map(small_integer).next()?.try_into().ok(),
            _ => arguments.map(|term| self.length(term, MOST_COUNTED)).max(),
        }
    }

    /// The bytes of the subject, if the pattern is a list that has yet to be compiled.
    fn searched(&mut self, scene: &Scene<'_>) -> Option<usize> {
        const MOST_ON_HEAP: usize = 64;
        let [subject, patterns, ..] = scene.arguments()?;
        (self.length(patterns, 2) == 2).then_some(())?;
        Some(processes::known()?.binary_bytes(subject).unwrap_or(MOST_ON_HEAP))
    }

    /// `length/1` keeps the rest of its list and the count so far in two X registers above the live
    /// ones. It writes them back at its end, so some machine register points to them.
    fn counted(&mut self, scene: &Scene<'_>) -> Option<usize> {
        const X_REGISTERS: usize = 1024;
        let first = scene.x_registers()?;
        let pointers = scene.registers.general.into_iter();
        let pointers = pointers.filter(|it| (first..first + X_REGISTERS * WORD).contains(it));
        let [rest, count] = read_array(pointers.max()?)?;
        let count = usize::try_from(small_integer(count)?).ok()?;
        Some(count.saturating_add(self.length(rest, MOST_COUNTED)))
    }

    /// How many messages a `receive` has found no clause for. Beyond a few, the whole mailbox.
    fn passed_over(&mut self, processes: &Processes, process: &Process) -> Option<usize> {
        // `ErtsSignalPrivQueues` starts with `first`, `last` and `save`.
        let mut link = process.address + processes.heap.as_ref()?.first_message * WORD;
        let [_, _, save] = read_array(link)?;
        for passed in 0..MOST_PAGES {
            if link == save {
                return Some(passed);
            }
            link = self.page.word(link)?;
        }
        Some(backlog(processes, process))
    }

    fn length(&mut self, mut list: Term, most: usize) -> usize {
        let mut next = || {
            list = self.page.word(list_cell(list)? + WORD)?;
            Some(())
        };
        (0..most).take_while(|_| next().is_some()).count()
    }
}

impl Scene<'_> {
    /// Those of compiled code.
    fn machine_registers(&self) -> &Registers {
        self.seen.unwound.as_ref().map_or(self.registers, |unwound| &unwound.last)
    }

    /// Their address.
    fn x_registers(&self) -> Option<usize> {
        let base = c_stack_base(self.vm.erts.scheduler_data()?);
        switch::x_registers(self.machine_registers(), base, self.vm.layout.nif_return)
    }

    fn arguments(&self) -> Option<[Term; ARGUMENTS]> {
        let mut terms = read_array(self.x_registers()?)?;
        // A BIF gets its arguments in memory.
        if !matches!(self.erlang.first(), Some(Frame::Native(..))) {
            let is_in_c = self.seen.unwound.is_some();
            switch::update_x_registers(&mut terms, self.machine_registers(), is_in_c);
        }
        Some(terms)
    }

    /// In bytes. An append that cannot write in place calls `memcpy` itself, or through one helper.
    /// One that only needs more room does so from deep inside the allocator.
    fn copied_binary(&self) -> Option<usize> {
        let leaf = self.called.first().filter(|_| self.called.len() <= 3)?;
        (!self.vm.erts.image.code.contains(&leaf.address)).then_some(())?;
        let (processes, terms) = (processes::known()?, self.arguments()?);
        terms.into_iter().filter_map(|term| processes.binary_bytes(term)).max()
    }
}

fn backlog(processes: &Processes, process: &Process) -> usize {
    processes.fields.messages(&read_words(process.address))
}

/// What sets a collection apart, with the mailbox's length if that is it, or else the heap's bytes.
fn collection(process: &Process) -> Option<(Option<Routine>, Option<usize>)> {
    /// More than one instruction is likely to ask for.
    const SPARE_BYTES: usize = 64 * WORD;
    /// The default of `min_bin_vheap_size`.
    const BINARY_WORDS: usize = 46422;
    let (processes, words) = (processes::known()?, read_words(process.address));
    let heap = processes.heap.as_ref()?;
    let [young, old] = heap.heaps(&processes.fields, &words);
    let (messages, spare) =
        (processes.fields.messages(&words), process.stack_top.checked_sub(young.end)?);
    // What lies outside the heap brings a collection on too.
    let spare = spare.saturating_sub(words[heap.fragments].saturating_mul(WORD));
    let has_room = spare > SPARE_BYTES.max(young.len() / 32) && words[heap.binaries] < BINARY_WORDS;
    let bytes = young.len().checked_add(old.len());
    Some(match () {
        _ if messages >= LONG_MAILBOX => (Some(Routine::CollectMailbox), Some(messages)),
        _ if has_room => (Some(Routine::CollectEarly), bytes),
        _ => (None, bytes),
    })
}
