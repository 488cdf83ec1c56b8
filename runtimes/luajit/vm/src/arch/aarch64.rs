//! From `vm_arm64.dasc`, `lj_asm_arm64.h` and `lj_frame.h`.

use std::ops::Range;

use vmscope_target::arch::{FRAME_POINTER, Registers, without_signature};
use vmscope_target::memory::Memory;
use vmscope_target::unwind::Rule;

use super::a64::{self, Branch};
use super::{Distances, InTrace};
use crate::raw::{EXIT_STUB_BYTES, EXITS_PER_GROUP};
use crate::structures::{Global, JitLayout, Layout, Trace};
use crate::walk::unwind_to_vm;

/// The interpreter's registers.
pub const PC: usize = 21;
pub const BASE: usize = 19;
/// Has the `global_State` itself.
pub const DISPATCH: usize = 22;
/// A helper leaves the base where it is.
pub const SPARE_BASE: usize = BASE;

/// Every build is GC64.
pub const CFRAME_OFS_L: [usize; 2] = [16; 2];
pub const CFRAME_OFS_NRES: [usize; 2] = [40; 2];
pub const CFRAME_OFS_PC: [usize; 2] = [8; 2];
pub const CFRAME_OFS_PREV: usize = 0;
const CFRAME_SIZE: usize = 208;
/// Where the frame pointer points, in the interpreter and in traces.
const SAVE_FP_LR: usize = 192;

/// A trace is found by an address in its code, and a helper's caller by unwinding.
pub const STORES_TRACE_NUMBER: bool = false;
/// `sizeof(MCode)`, in which a snapshot gives its offset.
pub const CODE_UNIT_BYTES: u32 = 4;

/// From the interpreter's unwind table. Builds from before October 2021 have another frame.
pub fn c_frame_bytes(rule: Rule) -> Option<usize> {
    let is_known = rule.frame() == Some((FRAME_POINTER, (CFRAME_SIZE - SAVE_FP_LR) as i32));
    is_known.then_some(CFRAME_SIZE)
}

/// The state whose interpreter has this in [`DISPATCH`].
pub fn global_of(register: usize, _: &Layout) -> Option<usize> {
    Some(register)
}

fn instructions(code: &[u8]) -> Vec<u32> {
    code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// The exit stubs follow each trace's code. They start with `str lr, [sp]`, a call of the exit
/// handler in one or two instructions, and `movz w0, number`. Gives the number and the first stub.
fn stubs_at(memory: Memory<'_>, address: usize) -> Option<(u16, usize)> {
    let [first, rest @ ..] = memory.read::<[u32; 4]>(address)?;
    let position = if matches!(Branch::of(rest[0]), Some(Branch::Call)) { 1 } else { 2 };
    (first == a64::STR_LR && rest[position] & 0xffe0_001f == 0x5280_0000)
        .then_some(((rest[position] >> 5) as u16, address + 4 * (position + 2)))
}

/// The stubs that come next after an address, unless that is in a function.
fn stubs_after(memory: Memory<'_>, address: usize) -> Option<(u16, usize)> {
    const LARGEST_TRACE_BYTES: usize = 256 << 10;
    const LINE_BYTES: usize = 128;
    let end = address.checked_add(LARGEST_TRACE_BYTES)?;
    for line in (address & !(LINE_BYTES - 1)..end).step_by(LINE_BYTES) {
        let words = memory.read::<[u32; LINE_BYTES / 4]>(line)?;
        for (word, at) in words.into_iter().zip((line..).step_by(4)).filter(|it| it.1 >= address) {
            match word {
                a64::RET | 0 => return None,
                a64::STR_LR if stubs_at(memory, at).is_some() => return stubs_at(memory, at),
                _ => {}
            }
        }
    }
    None
}

/// The address of a trace's first exit stub in a group.
pub fn exit_stub_group(
    _: Global<'_>,
    _: &JitLayout,
    trace: Trace<'_>,
    group: usize,
) -> Option<usize> {
    let (_, first) = stubs_after(*trace.memory, trace.machine_code()?.end)?;
    Some(first + group * EXITS_PER_GROUP * EXIT_STUB_BYTES as usize)
}

/// The part of a trace that has jumps to its side traces.
pub fn code_with_exits(trace: Trace<'_>) -> Option<Range<usize>> {
    let code = trace.machine_code()?;
    let (_, first) = stubs_after(*trace.memory, code.end)?;
    Some(code.start..first + EXIT_STUB_BYTES as usize * usize::from(trace.snapshot_count()?))
}

/// The trace that runs, if the processor is at this address.
pub fn running_trace<'a>(global: Global<'a>, jit: &JitLayout, address: usize) -> Option<Trace<'a>> {
    let trace = global.trace(jit, stubs_after(*global.memory, address)?.0)?;
    trace.machine_code()?.contains(&address).then_some(trace)
}

impl InTrace<'_, '_> {
    /// The trace's number, and where it goes on if it has called a helper. Zero is unknown.
    pub fn place(&self) -> (u16, usize) {
        let registers = if self.machine.registers.pc == 0 {
            self.machine.outer
        } else {
            self.machine.registers
        };
        if self.layout.interpreter.contains(&registers.pc) {
            return self.under_interpreter(registers).unwrap_or_default();
        }
        let memory = *self.global.memory;
        let last = unwind_to_vm(registers, self.layout, self.rules, memory);
        if last.is_some_and(|last| last.pc == registers.pc)
            && let Some(number) = self.trace_at(registers.pc).or_else(|| self.leaving(registers.pc))
        {
            return (number, 0);
        }
        let by_tables = last.and_then(|last| self.returning_to(last.pc));
        let found = by_tables.or_else(|| match last.unwrap_or(registers) {
            last if last.general[FRAME_POINTER] == 0 => self.only_frame_record(last.sp()),
            last => self.by_frame_pointers(last),
        });
        found.unwrap_or_default()
    }

    fn trace_at(&self, address: usize) -> Option<u16> {
        running_trace(self.global, self.layout.jit.as_ref()?, address)?.number()
    }

    fn returning_to(&self, address: usize) -> Option<(u16, usize)> {
        let address = without_signature(address);
        a64::is_call(self.global.memory.read(address.wrapping_sub(4))?).then_some(())?;
        Some((self.trace_at(address)?, address))
    }

    /// The trace whose exit stubs have this address.
    fn leaving(&self, address: usize) -> Option<u16> {
        const MOST_EXITS: usize = 1024;
        let memory = *self.global.memory;
        let is_stub = |at: &usize| {
            matches!(memory.read(*at).and_then(Branch::of), Some(Branch::Call | Branch::Jump))
        };
        let mut before = (0..MOST_EXITS).map(|back| address.wrapping_sub(4 * back));
        let in_start = before.find(|at| !is_stub(at))?;
        Some((0..4).find_map(|back| stubs_at(memory, in_start.wrapping_sub(4 * back)))?.0)
    }

    /// In a helper that is written in assembly, or in the exit handler. Elsewhere in the
    /// interpreter, the link register is left over from some earlier call.
    fn under_interpreter(&self, registers: Registers) -> Option<(u16, usize)> {
        let is_entering = a64::is_indirect_jump(self.global.memory.read(registers.pc)?);
        let link = registers.link().filter(|_| registers.sp() < self.c_frame && !is_entering)?;
        self.returning_to(link).or_else(|| Some((self.leaving(link)?, 0)))
    }

    /// For a library whose tables we lack.
    fn by_frame_pointers(&self, registers: Registers) -> Option<(u16, usize)> {
        const MOST_FRAMES: usize = 64;
        let (mut frame, mut link) = (registers.general[FRAME_POINTER], registers.link());
        for _ in 0..MOST_FRAMES {
            if frame == self.c_frame + SAVE_FP_LR {
                return self.returning_to(link?);
            }
            (registers.sp()..self.c_frame).contains(&frame).then_some(())?;
            let [previous, saved] = self.global.memory.read(frame)?;
            (frame, link) = (previous, Some(saved));
        }
        None
    }

    /// For a sleeping thread, of which only the stack is known. The callee has saved the trace's
    /// frame pointer before its return address. So may earlier ones have, and then we cannot tell.
    fn only_frame_record(&self, pointer: usize) -> Option<(u16, usize)> {
        const SEARCHED_BYTES: usize = 8 << 10;
        let lowest = pointer.max(self.c_frame.saturating_sub(SEARCHED_BYTES));
        let mut records = (lowest..self.c_frame).step_by(16).filter_map(|at| {
            let [frame, link]: [usize; 2] = self.global.memory.read(at)?;
            (frame == self.c_frame + SAVE_FP_LR).then(|| self.returning_to(link))?
        });
        records.next().filter(|first| pointer != 0 && records.all(|other| other == *first))
    }
}

/// Between a jump and the fetch of its target, the instruction before the PC has nothing to do with it.
pub fn is_after_jump(memory: Memory<'_>, instruction: usize) -> bool {
    /// `ldr w16, [x21], #4`
    const FETCH: u32 = 0xb840_46b0;
    // `csel x21, ...` and `sub x21, ..., #0x20000`
    let sets_pc = |it: &u32| it & 0xffe0_0c1f == 0x9a80_0015 || it & 0xffff_fc1f == 0xd140_8015;
    let before = memory.read::<[u32; 3]>(instruction.wrapping_sub(12)).unwrap_or_default();
    before.iter().rev().take_while(|it| **it != FETCH && Branch::of(**it).is_none()).any(sets_pc)
}

pub fn is_jump(memory: Memory<'_>, address: usize) -> bool {
    matches!(memory.read(address).and_then(Branch::of), Some(Branch::Jump))
}

/// The function that a direct call leads to, from its return address.
pub fn callee(memory: Memory<'_>, return_address: usize) -> Option<usize> {
    let call = return_address.checked_sub(4)?;
    let word = memory.read(call)?;
    matches!(Branch::of(word), Some(Branch::Call))
        .then(|| Branch::Call.target(word, call as u64) as usize)
}

/// `dispatch` is the table's offset from the `global_State`, from which this interpreter counts.
pub fn read_interpreter(code: &[u8], dispatch: usize) -> Distances {
    const OPERATION_AND_BASE: u32 = 0xffc0_03e0;
    let code = instructions(code);
    let distance = |word: u32, scale: usize| {
        (word >> 10 & 0xfff) as isize * scale as isize - dispatch as isize
    };
    // `str wN, [x22, #offset]`, after `movn wN, #state`
    let stores = || {
        code.windows(5).filter(|it| it[4] & OPERATION_AND_BASE == 0xb900_02c0).filter_map(|it| {
            let load =
                it[..4].iter().rfind(|load| *load & 0xffe0_001f == 0x1280_0000 | it[4] & 31)?;
            Some((distance(it[4], 4), !(load >> 5 & 0xffff) as i32))
        })
    };
    // Those of the interpreter, of a C function and of an exit.
    let has_known_states =
        |at: &isize| stores().all(|(place, state)| place != *at || [-1, -2, -4].contains(&state));
    let vm_state =
        stores().find(|(_, state)| *state == -2).map(|(at, _)| at).filter(has_known_states);
    // add x0, x22, #J; three more; mov x1, x21; str x23, [x22, #J.L]
    let hot_loop = code.windows(6).find(|it| {
        it[0] & 0xffc0_03ff == 0x9100_02c0
            && it[4] == 0xaa15_03e1
            && it[5] & 0xffc0_03ff == 0xf900_02d7
    });
    // ldr x0, [x22, #J.trace]; one more; ldr x28, [x0, x28, lsl #3]
    let entry =
        code.windows(3).find(|it| it[0] & 0xffc0_03ff == 0xf940_02c0 && it[2] == 0xf87c_781c);
    let jit = hot_loop
        .zip(entry)
        .map(|(hot, entry)| [distance(hot[0], 1), distance(hot[5], 8), distance(entry[0], 8)]);
    Distances { vm_state, jit }
}
