pub(crate) const JUMP_BYTES: usize = 5;
/// How far a jump leads in either direction, less a margin.
pub(crate) const REACH_BYTES: usize = 1000 << 20;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

/// Rises steadily, at a rate of the machine's own.
#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: the C library's clock uses this instruction too.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// This processor notices by itself that instructions have been written.
///
/// # Safety
/// They can be read.
pub unsafe fn publish_code(_: std::ops::Range<usize>) {}

/// Declares a function of up to three arguments that passes them and its return address to
/// `$choose`, and then jumps to the address that this gives, or returns if that is zero.
#[macro_export]
macro_rules! jump_to_result {
    ($(#[$attribute:meta])* $name:ident, $choose:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "mov rcx, [rsp]; push rdi; push rsi; push rdx",
                "call {choose}",
                "pop rdx; pop rsi; pop rdi",
                "test rax, rax; jz 2f",
                "jmp rax",
                "2: ret",
                choose = sym $choose,
            )
        }
    };
}

/// Its unwind table lets a debugger, or the program's crash handler, follow the switch.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_on_stack(
    work: *mut &mut dyn FnMut(),
    call: extern "C" fn(*mut &mut dyn FnMut()),
    top: *mut u8,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

pub(crate) fn signal_restorer() -> usize {
    return_from_signal as *const () as usize + 1
}

/// Unwinders know a signal's frame by these very bytes. They look up the byte before a return
/// address first, which must not be another function's.
#[unsafe(naked)]
unsafe extern "C" fn return_from_signal() {
    // nop; mov rax, SYS_rt_sigreturn; syscall
    std::arch::naked_asm!(".byte 0x90, 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05")
}

/// By its opcode.
#[derive(Clone, Copy)]
pub(crate) enum Branch {
    Call = 0xe8,
    Jump = 0xe9,
}

impl Branch {
    pub fn encode(self, place: usize, target: usize) -> Option<[u8; JUMP_BYTES]> {
        displacement(place + JUMP_BYTES, target).map(|[a, b, c, d]| [self as u8, a, b, c, d])
    }

    pub fn target(place: usize, [_, distance @ ..]: [u8; JUMP_BYTES]) -> Option<usize> {
        (place + JUMP_BYTES).checked_add_signed(i32::from_le_bytes(distance) as isize)
    }
}

/// The displacement to `target`, for an instruction that ends at `end`.
pub fn displacement(end: usize, target: usize) -> Option<[u8; 4]> {
    i32::try_from(target as i64 - end as i64).ok().map(i32::to_le_bytes)
}

/// The length of an instruction of the kinds that open a function, and the place of its
/// displacement if it is relative to itself. `None` for any other, jumps above all.
fn measure(code: &[u8]) -> Option<(usize, Option<usize>)> {
    if code.starts_with(&[0xf3, 0x0f, 0x1e, 0xfa]) {
        return Some((4, None));
    }
    let sse = code[0] == 0x66;
    let mut at = usize::from(sse);
    let rex = if code[at] & 0xf0 == 0x40 { code[at] } else { 0 };
    at += usize::from(rex != 0) + 1;
    let immediate = match (code[at - 1], sse) {
        (0x50..=0x57, false) => return Some((at, None)),
        (0xb8..=0xbf, false) => return Some((at + if rex & 8 != 0 { 8 } else { 4 }, None)),
        (0x31 | 0x63 | 0x85 | 0x89 | 0x8b | 0x8d, false) => 0,
        (0x80 | 0x83 | 0xc1, false) => 1,
        (0x81, false) => 4,
        (0x0f, _) if matches!(code[at], 0x57 | 0x6e | 0xb6 | 0xef) => {
            at += 1;
            0
        }
        _ => return None,
    };
    let (mode, operand) = (code[at] >> 6, code[at] & 7);
    let indexed = mode != 3 && operand == 4;
    let relative = mode == 0 && operand == 5;
    let absolute = mode == 0 && indexed && code[at + 1] & 7 == 5;
    at += 1 + usize::from(indexed);
    let offset_bytes = if mode == 2 || relative || absolute { 4 } else { usize::from(mode == 1) };
    Some((at + offset_bytes + immediate, relative.then_some(at)))
}

/// A copy of the instructions that the jump replaces, fit to run at `place`.
fn relocate(code: &[u8; 32], function: usize, place: usize) -> Option<Vec<u8>> {
    let mut moved = Vec::new();
    while moved.len() < JUMP_BYTES {
        let start = moved.len();
        let (length, relative) = measure(&code[start..])?;
        moved.extend(&code[start..start + length]);
        if let Some(at) = relative {
            let field = moved[start + at..].first_chunk_mut()?;
            let target = function.checked_add_signed(i32::from_le_bytes(*field) as isize)?;
            *field = displacement(place, target)?;
        }
    }
    Some(moved)
}

/// Code for `place` that does what the function does: its first instructions, and a jump to the rest.
pub(crate) fn trampoline(code: &[u8; 32], function: usize, place: usize) -> Option<Vec<u8>> {
    let moved = relocate(code, function, place)?;
    let back = far_jump(function + moved.len());
    Some([moved, back].concat())
}

pub(crate) fn far_jump(to: usize) -> Vec<u8> {
    [&[0xff, 0x25, 0, 0, 0, 0], &to.to_le_bytes()[..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn padded(code: &[u8]) -> [u8; 32] {
        let mut bytes = [0xcc; 32];
        bytes[..code.len()].copy_from_slice(code);
        bytes
    }

    #[test]
    fn a_moved_instruction_still_refers_to_the_same_address() {
        let push_and_lea = padded(&[0x41, 0x54, 0x48, 0x8d, 0x05, 0x10, 0, 0, 0]);
        let moved = relocate(&push_and_lea, 0x5000, 0x4000);
        assert_eq!(moved.unwrap(), [0x41, 0x54, 0x48, 0x8d, 0x05, 0x10, 0x10, 0, 0]);
    }

    #[test]
    fn a_function_that_opens_with_a_jump_is_left_alone() {
        assert_eq!(relocate(&padded(&[0x55, 0x74, 0x10]), 0x5000, 0x4000), None);
    }
}
