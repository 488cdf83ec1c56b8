//! From `vm_x64.dasc`, `vm_x86.dasc` and `lj_frame.h`.

use std::ops::Range;

use vmscope_target::arch::{R14, RBP, RBX, RDX};
use vmscope_target::memory::Memory;
use vmscope_target::unwind::Rule;

use super::{Distances, InTrace};
use crate::structures::{Global, JitLayout, Layout, Trace, vm_state};

/// The interpreter's registers.
pub const PC: usize = RBX;
pub const BASE: usize = RDX;
pub const DISPATCH: usize = R14;
/// During a call of a helper it has the frame's base or, if that has been saved, the Lua thread.
pub const SPARE_BASE: usize = RBP;

/// With GC64 and without.
pub const CFRAME_OFS_L: [usize; 2] = [16, 24];
pub const CFRAME_OFS_NRES: [usize; 2] = [8, 16];
pub const CFRAME_OFS_PC: [usize; 2] = [24, 28];
pub const CFRAME_OFS_PREV: usize = 32;

/// In `vmstate`, as it starts.
pub const STORES_TRACE_NUMBER: bool = true;
/// `sizeof(MCode)`, in which a snapshot gives its offset.
pub const CODE_UNIT_BYTES: u32 = 1;

/// From the interpreter's unwind table.
pub fn c_frame_bytes(rule: Rule) -> Option<usize> {
    rule.frame_bytes()
}

/// The state whose interpreter has this in [`DISPATCH`].
pub fn global_of(register: usize, layout: &Layout) -> Option<usize> {
    Some(register.wrapping_sub(layout.dispatch?.dynamic))
}

/// The address of the first exit stub in a group. All traces share them.
pub fn exit_stub_group(
    global: Global<'_>,
    jit: &JitLayout,
    _: Trace<'_>,
    group: usize,
) -> Option<usize> {
    global.memory.read(global.exit_stub_groups(jit) + 8 * group)
}

/// The part of a trace that has jumps to its side traces.
pub fn code_with_exits(trace: Trace<'_>) -> Option<Range<usize>> {
    trace.machine_code()
}

/// The trace that runs, if the processor is at this address.
pub fn running_trace<'a>(global: Global<'a>, jit: &JitLayout, _: usize) -> Option<Trace<'a>> {
    global.trace(jit, global.vm_state()?.try_into().ok()?)
}

impl InTrace<'_, '_> {
    /// The trace's number, and where it goes on if it has called a helper. Zero is unknown.
    pub fn place(&self) -> (u16, usize) {
        const MOST_STACK_ADJUSTMENT: u16 = 1024;
        let memory = *self.global.memory;
        let returns_to = |adjustment| {
            let slot = trace_return_slot(self.c_frame, adjustment);
            (slot >= self.machine.stack.pointer).then(|| memory.read::<usize>(slot))?
        };
        if self.vm_state == vm_state::COLLECTOR {
            // The trace's number is gone, and so the size of its frame is not known.
            let mut candidates = (0..=MOST_STACK_ADJUSTMENT).step_by(16).map_while(returns_to);
            (0, candidates.find(|it| follows_collector_call(memory, *it)).unwrap_or(0))
        } else if let (Ok(number), Some(jit)) = (u16::try_from(self.vm_state), &self.layout.jit) {
            let adjustment = self.global.trace(jit, number).and_then(Trace::stack_adjustment);
            (number, adjustment.and_then(returns_to).unwrap_or(0))
        } else {
            (0, 0)
        }
    }
}

/// Where a trace's call of a helper keeps its return address, below the trace's C frame.
pub fn trace_return_slot(c_frame: usize, stack_adjustment: u16) -> usize {
    c_frame.wrapping_sub(24 + usize::from(stack_adjustment))
}

/// Between a jump and the fetch of its target, the instruction before the PC has nothing to do with it.
pub fn is_after_jump(memory: Memory<'_>, instruction: usize) -> bool {
    /// `lea rbx, [rbx + rax * 4 - 0x20000]; mov eax, [rbx]`, after any prefix
    const JUMP_AND_FETCH: [u8; 9] = [0x8d, 0x9c, 0x83, 0, 0, 0xfe, 0xff, 0x8b, 0x03];
    let is_at = |back| memory.read(instruction.wrapping_sub(back)) == Some(JUMP_AND_FETCH);
    [7, 9, 12, 15].into_iter().any(is_at)
}

pub fn is_jump(memory: Memory<'_>, address: usize) -> bool {
    memory.read(address) == Some(0xe9u8)
}

/// The function that a direct call leads to, from its return address.
pub fn callee(memory: Memory<'_>, return_address: usize) -> Option<usize> {
    let [0xe8, distance @ ..] = memory.read::<[u8; 5]>(return_address.checked_sub(5)?)? else {
        return None;
    };
    return_address.checked_add_signed(i32::from_le_bytes(distance) as isize)
}

/// A trace's call of the collector is followed by `test eax, eax`.
fn follows_collector_call(memory: Memory<'_>, address: usize) -> bool {
    matches!(memory.read::<[u8; 3]>(address), Some([0x85, 0xc0, _] | [0x90, 0x85, 0xc0]))
}

pub fn read_interpreter(code: &[u8], _dispatch: usize) -> Distances {
    let number = |bytes: &[u8]| i32::from_le_bytes([0, 1, 2, 3].map(|at| bytes[at])) as isize;
    // mov dword [r14 + distance], state
    let stores = || {
        let stores = code.windows(11).filter(|it| it.starts_with(&[0x41, 0xc7, 0x86]));
        stores.map(|it| (number(&it[3..]), number(&it[7..])))
    };
    // Those of the interpreter, of a C function and of an exit.
    let has_known_states =
        |at: &isize| stores().all(|(place, state)| place != *at || [-1, -2, -4].contains(&state));
    let vm_state =
        stores().find(|(_, state)| *state == -2).map(|(at, _)| at).filter(has_known_states);
    // lea rdi, [r14 + J]; mov [r14 + J.L], rbp
    let hot_loop =
        code.windows(13).find(|it| it[..2] == [0x8d, 0xbe] && it[6..9] == [0x49, 0x89, 0xae]);
    // mov rcx, [r14 + J.trace]; mov rax, [rcx + rax * size]
    let is_lookup = |rest: &[u8]| matches!(rest, [0x48, 0x8b, 0x04, 0xc1] | [0x8b, 0x04, 0x81, _]);
    let entry = code.windows(10).find(|it| it[..2] == [0x8b, 0x8e] && is_lookup(&it[6..]));
    let jit =
        hot_loop.zip(entry).map(|(hot, entry)| [&hot[2..], &hot[9..], &entry[2..]].map(number));
    Distances { vm_state, jit }
}
