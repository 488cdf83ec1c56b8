//! Unwinds a sample's copy of the machine's stack, through the VM's entries and its traces.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use vmscope_journal::Cursor;
use vmscope_luajit_vm::arch::c_frame_bytes;
use vmscope_luajit_vm::protocol::thread_mark;
use vmscope_luajit_vm::structures::{CFrame, Heap, Shape};
use vmscope_modules::{Library, LibraryId, Names};
use vmscope_target::arch::{Registers, STACK_POINTER};
use vmscope_target::memory::{Fixture, Memory};
use vmscope_target::unwind::Rule;

/// The start of the names of our own libraries.
pub const AGENT: &str = "libvmscope";
const MOST_FRAMES: usize = 512;
const MOST_CACHED: usize = 1 << 16;
/// The interpreter links its frame in just before it moves the stack pointer, and out after.
const SLACK_BYTES: usize = 256;

/// Where the libraries of one process lie.
#[derive(Default)]
pub struct Libraries {
    pub interpreter: Range<usize>,
    /// By the start of its code: the end of that, and how far it has been moved.
    placed: BTreeMap<usize, (usize, usize, LibraryId)>,
    rules: FxHashMap<usize, Option<Rule>>,
}

#[derive(Clone, Copy)]
pub struct Code {
    pub library: LibraryId,
    /// In the library's file.
    pub address: usize,
    /// Where its function starts in the process, if that is known.
    pub function: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum NativeFrame {
    Code(Code),
    /// Made at run time by something other than LuaJIT, such as a regular expression.
    Generated,
    /// C code has entered the VM. It has no mark if the VM only protects C code of its own.
    Entry(Option<u16>),
}

/// What a sample has of the processor.
pub struct Machine {
    pub registers: Registers,
    pub stack: Fixture,
    /// The VM's innermost C frame, or zero.
    pub entry: usize,
    /// Whether code outside any library is LuaJIT's own, if it is the innermost.
    pub may_be_in_trace: bool,
    pub is_gc64: bool,
}

#[derive(Clone, Default)]
pub struct Unwound {
    /// Innermost first.
    pub frames: Vec<NativeFrame>,
    /// It has reached the thread's root.
    pub is_whole: bool,
}

impl Unwound {
    /// Older glibcs for aarch64 give `_start` no unwind table.
    fn ends_at_start(&self, names: &Names) -> bool {
        let [.., NativeFrame::Code(called), _] = self.frames[..] else { return false };
        names.symbol(called.library, called.address).is_some_and(|it| it == "__libc_start_main")
    }

    /// What runs below the VM's innermost entry, innermost first.
    pub fn routines(&self) -> &[NativeFrame] {
        self.frames
            .split(|frame| matches!(frame, NativeFrame::Entry(Some(_))))
            .next()
            .unwrap_or_default()
    }
}

impl Libraries {
    /// Reads a `LIBRARY` record. A relative path starts in `folder`.
    pub fn add(
        &mut self,
        mut record: Cursor<'_>,
        folder: &std::path::Path,
        pid: u32,
        names: &mut Names,
    ) -> Option<()> {
        let header = record.u64()? as usize;
        let (path, head) = (super::read_text(&mut record)?, record.bytes()?.into());
        let path = if path.contains('/') { folder.join(path).display().to_string() } else { path };
        let library = Library { path, head, ..Library::default() };
        // One that was being unloaded has no head.
        let Some((first, code)) = library.layout() else { return Some(()) };
        let distance = header.wrapping_sub(first);
        let [start, end] = [code.start, code.end].map(|it| it.wrapping_add(distance));
        let place = (end, distance, names.library(library, Some(pid)));
        if self.placed.get(&start) != Some(&place) {
            self.placed.retain(|old_start, (old_end, ..)| *old_end <= start || end <= *old_start);
            self.placed.insert(start, place);
            self.rules.clear();
        }
        Some(())
    }

    pub fn library_at(&self, address: usize) -> Option<(LibraryId, usize)> {
        let (_, (end, distance, library)) = self.placed.range(..=address).next_back()?;
        (address < *end).then_some((*library, address.wrapping_sub(*distance)))
    }

    fn rule(&mut self, address: usize, names: &Names) -> Option<Rule> {
        let (library, inside) = self.library_at(address)?;
        if self.rules.len() >= MOST_CACHED {
            self.rules.clear();
        }
        *self.rules.entry(address).or_insert_with(|| names.rule(library, inside))
    }

    pub fn code_at(&mut self, at: usize, names: &Names) -> Option<Code> {
        let (library, address) = self.library_at(at)?;
        let function =
            self.rule(at, names).map(|rule| at.wrapping_sub(address).wrapping_add(rule.function));
        Some(Code { library, address, function })
    }

    pub fn unwind(&mut self, machine: &Machine, names: &Names) -> Unwound {
        let shape = Shape { is_gc64: machine.is_gc64, ..Shape::AGENTS };
        let memory = Heap { bytes: Memory::of(&machine.stack), shape };
        let (mut registers, mut entry) =
            (machine.registers, Some(machine.entry).filter(|it| *it != 0));
        let mut unwound = Unwound::default();
        for depth in 0..MOST_FRAMES {
            // A return address may lie past the end of the function that made the call.
            let at = registers.pc.wrapping_sub(usize::from(depth > 0));
            let is_in_vm = self.interpreter.contains(&at);
            if !is_in_vm {
                let (code, rule) = (self.code_at(at, names), self.rule(at, names));
                let is_generated = depth == 0 && !machine.may_be_in_trace;
                unwound.frames.extend(
                    code.map(NativeFrame::Code).or(is_generated.then_some(NativeFrame::Generated)),
                );
                unwound.is_whole = match rule {
                    Some(rule) => rule.is_root(depth > 0),
                    None => unwound.ends_at_start(names),
                };
                let caller = match rule {
                    Some(rule) => rule.caller(registers, |address| memory.read(address)),
                    None if unwound.is_whole => break,
                    None => code.and_then(|_| registers.after_return()),
                };
                if let Some(caller) = caller.filter(|it| entry.is_none_or(|entry| it.sp() <= entry))
                {
                    unwound.is_whole = caller.pc == 0;
                    registers = caller;
                    if unwound.is_whole { break } else { continue }
                }
            }
            // A trace has no unwind table, and the interpreter's is wrong where a trace has called it.
            match entry.take().filter(|entry| registers.sp() <= entry.saturating_add(SLACK_BYTES)) {
                Some(entry) => registers.general[STACK_POINTER] = entry,
                None if is_in_vm => {}
                None => break,
            }
            let frame = CFrame { address: registers.sp(), memory };
            let mark = thread_mark(frame.thread_address().unwrap_or(0));
            unwound.frames.push(NativeFrame::Entry(frame.saved_top().is_none().then_some(mark)));
            unwound.is_whole = false;
            let rule = self.rule(self.interpreter.start, names);
            let caller = rule.and_then(|rule| {
                let above = frame.address.wrapping_add(c_frame_bytes(rule)?);
                rule.caller_above(above, registers, |it| memory.read(it))
            });
            let Some(caller) = caller else { break };
            registers = caller;
        }
        unwound
    }
}
