//! Compiled code has the Erlang stack in `x20`, and leaves `sp` at the base. A function pushes its
//! return address on the Erlang stack. Shared code keeps it in the link register, or in a frame on
//! the C stack while it calls C.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use vmscope_target::arch::FRAME_POINTER;
use vmscope_target::arch::{Registers, without_signature};

use super::super::layout::Process;
use super::super::memory::{Mapped, WORD, read_word};
use super::super::terms::Term;
use super::super::unwind::{MOST_C_FRAMES, Unwound};
use super::super::{backtrace, machine};
use super::{Call, Interrupted, is_near_base};

/// How much of the C stack compiled code may take, below the base: shared code may call shared code.
pub const OWN_FRAME_BYTES: usize = 2 * RECORD_BYTES;
/// Whether the kernel would put a signal's frame on the Erlang stack.
pub const RUNS_ON_ERLANG_STACK: bool = false;
/// Whether a return address on the Erlang stack is a part of the frame that it returns to.
pub const HAS_RETURN_SLOT: bool = false;

/// The caller's frame pointer, and the return address.
const RECORD_BYTES: usize = 2 * WORD;
const STACK: usize = 20;
/// Where the first X registers are. C preserves four of them.
const X_REGISTERS: [usize; 6] = [25, 26, 27, 28, 15, 16];

/// It lies in the running process's stack only if compiled code runs.
pub fn erlang_stack(registers: &Registers, base: usize, in_erts: bool) -> Option<usize> {
    let is_compiled = !in_erts && is_near_base(registers.sp(), base);
    is_compiled.then_some(registers.general[STACK])
}

/// Of compiled code that has called C without saving it in the process.
pub fn stack_in_register(unwound: &Unwound, process: &Process) -> Option<usize> {
    // While a process is switched in, the register still has the stack of the one before.
    let top = unwound.last.general[STACK];
    let is_current = unwound.is_whole && (process.heap..=process.heap_end).contains(&top);
    Some(if is_current { top } else { process.stack_top })
}

/// Where the compiled code with these registers returns to, if that is not on the Erlang stack.
pub fn link(registers: &Registers, base: usize, is_shared: bool, code: &Mapped) -> Option<usize> {
    if !is_shared {
        registers.link().filter(|_| machine::is_outside_frame(code, registers.pc))
    } else if registers.sp() < base {
        // SAFETY: it lies between the stack pointer and the base of this thread's stack.
        unsafe { Mapped::pages(base - WORD, base) }.word(base - WORD)
    } else if machine::returns_through_x26(code, registers.pc) {
        Some(registers.general[26])
    } else {
        registers.link()
    }
}

/// The call that a thread was interrupted in, or that it was about to make or had just made.
pub fn interrupted_call(thread: &Interrupted<'_>) -> Option<Call> {
    let Interrupted { unwound: Unwound { is_whole, last, .. }, base, code, .. } = *thread;
    if *is_whole {
        return Some(Call { return_address: last.pc, link: link(last, base, true, code) });
    }
    by_frame_pointers(thread).or_else(|| by_search_for_nif(thread))
}

/// For a library whose unwind table is not at hand. Compiled code has the base as its frame pointer.
fn by_frame_pointers(thread: &Interrupted<'_>) -> Option<Call> {
    let (mut record, mut inner) = (thread.unwound.last.general[FRAME_POINTER], None);
    for _ in 0..MOST_C_FRAMES {
        (thread.registers.sp()..thread.base).contains(&record).then_some(())?;
        let [next, return_address] = thread.c_stack.array(record)?;
        let return_address = without_signature(return_address);
        if next == thread.base {
            return Some(match inner.filter(|_| record + RECORD_BYTES == next) {
                Some(inner) => Call { return_address: inner, link: Some(return_address) },
                None => Call { return_address, link: None },
            });
        }
        (record, inner) = (next, Some(return_address));
    }
    None
}

/// For a library that keeps no frame pointers either. The outermost frame is that of ERTS.
fn by_search_for_nif(thread: &Interrupted<'_>) -> Option<Call> {
    const SEARCHED_WORDS: usize = 128;
    let slots = (thread.registers.sp()..thread.base).step_by(WORD).rev().take(SEARCHED_WORDS);
    let mut words = slots.filter_map(|at| thread.c_stack.word(at)).map(without_signature);
    let return_address = words.find(|&word| word == thread.nif_return).unwrap_or(0);
    Some(Call { return_address, link: None })
}

/// The call that has led here. Not for a signal handler.
pub fn this_call(base: usize) -> Option<Call> {
    let mut frames = backtrace::frames().into_iter().rev();
    let frame = frames.find(|frame| is_near_base(frame.sp, base))?;
    let link = (frame.sp < base).then(|| read_word(base - WORD)).flatten();
    Some(Call { return_address: frame.return_address, link })
}

/// They lie just above the base, as far as the code after a NIF's call says.
pub fn x_registers(_: &Registers, base: usize, nif_return: usize) -> Option<usize> {
    static OFFSET: AtomicUsize = AtomicUsize::new(0);
    if OFFSET.load(Relaxed) == 0 {
        OFFSET.store(machine::x_registers_offset(nif_return)?, Relaxed);
    }
    (base != 0).then(|| base + OFFSET.load(Relaxed))
}

/// Replaces the X registers from memory with those that the processor has.
pub fn update_x_registers(terms: &mut [Term], registers: &Registers, is_in_c: bool) {
    let kept = &X_REGISTERS[..if is_in_c { 4 } else { X_REGISTERS.len() }];
    terms.iter_mut().zip(kept).for_each(|(term, &number)| *term = registers.general[number]);
}

/// The stack and frame pointers that a function may have, if its return address is in this slot.
/// The word before that points to its frame record, which starts its frame.
pub fn callers_frames(
    slot: usize,
    before: usize,
    _needs_pointer: bool,
) -> impl Iterator<Item = [usize; 2]> {
    (before > slot).then_some([before; 2]).into_iter()
}
