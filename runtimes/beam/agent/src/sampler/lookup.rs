//! From an address to its function and line, in a signal handler.
//!
//! ERTS's own look-up reads a module that a purge may be freeing. This one guards each read of
//! memory that can go away, and keeps the answers for as long as their module stays where it is.

use super::erts::Erts;
use super::memo::Memo;
use super::memory::Mapped;
use super::module::{Code, HeaderLayout, Md5, Module};
use super::ranges::{MOST_MODULES, Ranges, Span};

/// Where this VM keeps what is known of its code.
pub struct CodeTables {
    pub ranges: Ranges,
    pub header: HeaderLayout,
    /// As [`first_block`] gives it.
    pub permanent: Mapped,
}

/// The JIT gives a block of its memory back only when that is empty, which the one with the shared
/// code never is. A purge may change what a module there reads as, but cannot make a read fault.
pub fn first_block(shared_code: usize) -> Option<Mapped> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        // The kernel lists private blocks that touch as one, as with `+JMsingle true`.
        let (start, end) = line.split_once(" r-xs ")?.0.split_once('-')?;
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
        let block = Some(start?..end?).filter(|block| block.contains(&shared_code))?;
        // SAFETY: it stays mapped for as long as the VM runs.
        Some(unsafe { Mapped::pages(block.start, block.end - 1) })
    })
}

/// What one thread remembers.
pub struct Answers {
    spans: Vec<Span>,
    /// Counts the samples.
    round: u64,
    /// By first address, each with the round in which it was last seen there.
    modules: Memo<(Module, u64)>,
    /// Each with its module's first address and checksum.
    codes: Memo<(usize, Md5, Code)>,
}

impl Answers {
    pub fn new(slots: u16) -> Self {
        let (modules, codes) = (Memo::new(slots / 8), Memo::new(slots));
        Self { spans: Vec::with_capacity(MOST_MODULES), round: 0, modules, codes }
    }
}

/// Good for one sample.
pub struct Lookup<'a> {
    erts: &'a Erts,
    tables: &'a CodeTables,
    answers: &'a mut Answers,
    /// The code that is read without a guard.
    pub memory: Mapped,
}

impl<'a> Lookup<'a> {
    pub fn new(erts: &'a Erts, tables: &'a CodeTables, answers: &'a mut Answers) -> Self {
        answers.spans.clear();
        answers.round += 1;
        Self { erts, tables, answers, memory: tables.permanent.clone() }
    }

    /// # Safety
    /// The thread was interrupted at this address, on a process's stack. No purge goes on
    /// before that process has left the module.
    pub unsafe fn set_running(&mut self, address: usize) {
        if !self.memory.holds(address, 1)
            && let Some([start, end]) = self.span_at(address)
        {
            // SAFETY: a module is one block.
            self.memory = unsafe { Mapped::pages(start, end - 1) };
        }
    }

    pub fn code_at(&mut self, address: usize) -> Option<Code> {
        let span = self.span_at(address)?;
        let module = self.module(span)?;
        let (start, md5) = (module.span[0], module.md5);
        let find = || module.code_at(self.erts, &self.tables.header, &self.memory, address);
        let is_current = |known: &(usize, Md5, Code)| (known.0, known.1) == (start, md5);
        let found = self.answers.codes.get_if(address, is_current, || Some((start, md5, find()?)));
        found.map(|(.., code)| code)
    }

    /// The code of the call that returns to this address.
    pub fn call_before(&mut self, return_address: usize) -> Option<Code> {
        self.code_at(return_address.wrapping_sub(1))
    }

    fn span_at(&mut self, address: usize) -> Option<Span> {
        if self.answers.spans.is_empty() {
            self.tables.ranges.copy(&mut self.answers.spans);
        }
        span_at(&self.answers.spans, address)
    }

    fn module(&mut self, span: Span) -> Option<Module> {
        let (memory, round) = (&self.memory, self.answers.round);
        let is_current =
            |(module, seen): &(Module, u64)| *seen == round || module.is_at(memory, span);
        let read = || Some((Module::read(&self.tables.header, memory, span)?, round));
        let (module, _) = self.answers.modules.get_if(span[0], is_current, read)?;
        self.answers.modules.set(span[0], (module, round));
        Some(module)
    }
}

pub fn span_at(spans: &[Span], address: usize) -> Option<Span> {
    let after = spans.partition_point(|&[start, _]| start <= address);
    spans
        .get(after.checked_sub(1)?)
        .copied()
        .filter(|&[start, end]| (start..end).contains(&address))
}
