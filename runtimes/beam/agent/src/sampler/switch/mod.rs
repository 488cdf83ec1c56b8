//! Where compiled code has the Erlang stack and the X registers, and how it switches to C. Each
//! processor has a file with the same items. `base` is as [`c_stack_base`](super::erts::c_stack_base) gives it.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
mod processor;

use vmscope_target::arch::Registers;

pub use self::processor::*;
use super::memory::Mapped;
use super::unwind::Unwound;

/// A call from compiled code into C.
#[derive(Clone, Copy)]
pub struct Call {
    pub return_address: usize,
    /// Where shared code that has made it returns to, if that is not on the Erlang stack.
    pub link: Option<usize>,
}

/// A normal scheduler that was interrupted outside compiled code.
#[cfg_attr(not(target_arch = "aarch64"), expect(dead_code))]
pub struct Interrupted<'a> {
    pub registers: &'a Registers,
    pub unwound: &'a Unwound,
    pub base: usize,
    pub c_stack: &'a Mapped,
    pub code: &'a Mapped,
    pub nif_return: usize,
}

/// Whether compiled code may have this as its C stack pointer.
pub fn is_near_base(pointer: usize, base: usize) -> bool {
    (0..=OWN_FRAME_BYTES).contains(&base.wrapping_sub(pointer))
}
