//! Compiled code runs on the Erlang stack, and moves `rsp` to the base to call C.

use vmscope_target::arch::{RBP, RBX, Registers};

use super::super::layout::Process;
use super::super::memory::{Mapped, WORD, read_word};
use super::super::terms::Term;
use super::super::unwind::Unwound;
use super::{Call, Interrupted};

pub const FRAME_POINTER: usize = RBP;
/// How much of the C stack compiled code may take, below the base.
pub const OWN_FRAME_BYTES: usize = 0;
/// Whether the kernel would put a signal's frame on the Erlang stack.
pub const RUNS_ON_ERLANG_STACK: bool = true;

/// It lies in the running process's stack only if compiled code runs.
pub fn erlang_stack(registers: &Registers, _base: usize, _in_erts: bool) -> Option<usize> {
    Some(registers.sp())
}

/// Of compiled code that has called C without saving it in the process.
pub fn stack_in_register(unwound: &Unwound, _: &Process) -> Option<usize> {
    unwound.is_whole.then_some(unwound.last.general[RBP])
}

/// A return address is always on the Erlang stack.
pub fn link(_: &Registers, _base: usize, _is_shared: bool, _code: &Mapped) -> Option<usize> {
    None
}

/// The call that a thread was interrupted in, or that it was about to make or had just made.
pub fn interrupted_call(thread: &Interrupted<'_>) -> Option<Call> {
    let return_address = match thread.registers.sp() == thread.base {
        true => thread.registers.pc,
        false => thread.c_stack.word(thread.base - WORD)?,
    };
    Some(Call { return_address, link: None })
}

/// The call that has led here. Not for a signal handler.
pub fn this_call(base: usize) -> Option<Call> {
    Some(Call { return_address: read_word(base.wrapping_sub(WORD))?, link: None })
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
