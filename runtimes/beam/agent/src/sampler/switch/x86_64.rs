//! Compiled code runs on the Erlang stack, and moves `rsp` to the base to call C. But OTP's build
//! for musl has the Erlang stack in `rbp`, and leaves `rsp` near the base. There each frame starts
//! with a slot for its callee's return address, and a call of shared code pushes one on the C stack.

use vmscope_target::arch::{RBP, RBX, RDX, Registers};

use super::super::layout::Process;
use super::super::machine;
use super::super::memory::{Mapped, WORD, read_word};
use super::super::terms::Term;
use super::super::unwind::Unwound;
use super::{Call, Interrupted, is_near_base};

pub const FRAME_POINTER: usize = RBP;
/// Whether the kernel would put a signal's frame on the Erlang stack.
pub const RUNS_ON_ERLANG_STACK: bool = machine::IS_STACK_IN_RSP;
/// How much of the C stack compiled code may take, below the base.
pub const OWN_FRAME_BYTES: usize = if RUNS_ON_ERLANG_STACK { 0 } else { 48 };
/// Whether a return address on the Erlang stack is a part of the frame that it returns to.
pub const HAS_RETURN_SLOT: bool = !RUNS_ON_ERLANG_STACK;

/// It lies in the running process's stack only if compiled code runs.
pub fn erlang_stack(registers: &Registers, base: usize, in_erts: bool) -> Option<usize> {
    if RUNS_ON_ERLANG_STACK {
        return Some(registers.sp());
    }
    let is_compiled = !in_erts && is_near_base(registers.sp(), base);
    is_compiled.then_some(registers.general[RBP])
}

/// Of compiled code that has called C without saving it in the process.
pub fn stack_in_register(unwound: &Unwound, _: &Process) -> Option<usize> {
    unwound.is_whole.then_some(unwound.last.general[RBP])
}

/// Where the compiled code with these registers returns to, if that is not on the Erlang stack.
pub fn link(registers: &Registers, base: usize, is_shared: bool, code: &Mapped) -> Option<usize> {
    match base.wrapping_sub(registers.sp()) {
        _ if RUNS_ON_ERLANG_STACK => None,
        _ if !is_shared => {
            machine::is_returning(code, registers.pc).then_some(registers.general[RDX])
        }
        // It was jumped to, and may be aligning the stack for C.
        0 | 15 | 16 => None,
        // SAFETY: it lies between the stack pointer and the base of this thread's stack.
        _ => unsafe { Mapped::pages(base - WORD, base) }.word(base - WORD),
    }
}

/// The call that a thread was interrupted in, or that it was about to make or had just made.
pub fn interrupted_call(thread: &Interrupted<'_>) -> Option<Call> {
    match thread.base.wrapping_sub(thread.registers.sp()) {
        0 => Some(Call { return_address: thread.registers.pc, link: None }),
        _ => call_from(thread.base, |address| thread.c_stack.word(address)),
    }
}

/// The call that has led here. Not for a signal handler.
pub fn this_call(base: usize) -> Option<Call> {
    call_from(base, read_word)
}

fn call_from(base: usize, read: impl Fn(usize) -> Option<usize>) -> Option<Call> {
    if RUNS_ON_ERLANG_STACK {
        return Some(Call { return_address: read(base.wrapping_sub(WORD))?, link: None });
    }
    // The word at the base keeps `rsp` from before it was aligned.
    let saved = read(base).filter(|saved| is_near_base(*saved, base))?;
    let link = (saved < base).then(|| read(base - WORD)).flatten();
    Some(Call { return_address: read((saved.wrapping_sub(15) & !15).wrapping_sub(WORD))?, link })
}

/// Compiled code keeps their address in `rbx`. They lie just above the base.
pub fn x_registers(registers: &Registers, base: usize, _nif_return: usize) -> Option<usize> {
    const FARTHEST: usize = 4096;
    Some(registers.general[RBX]).filter(|address| address.wrapping_sub(base) < FARTHEST)
}

/// All X registers are in memory.
pub fn update_x_registers(_terms: &mut [Term], _: &Registers, _is_in_c: bool) {}

/// The stack and frame pointers that a function may have, if its return address is in this slot.
pub fn callers_frames(
    slot: usize,
    _before: usize,
    needs_pointer: bool,
) -> impl Iterator<Item = [usize; 2]> {
    const LARGEST_FRAME_BYTES: usize = 512;
    let (top, reach) = (slot + WORD, if needs_pointer { LARGEST_FRAME_BYTES } else { 0 });
    (top..=top + reach).step_by(WORD).map(move |pointer| [top, pointer])
}
