use std::arch::{asm, naked_asm};
use std::ops::Range;

pub(crate) const JUMP_BYTES: usize = 4;
/// How far a jump leads in either direction, less a margin.
pub(crate) const REACH_BYTES: usize = 120 << 20;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

/// Rises steadily, at a rate of the machine's own.
#[inline(always)]
pub fn counter() -> u64 {
    let count;
    // SAFETY: Linux lets every program read this register.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack)) };
    count
}

/// Has every core fetch the instructions that were just written. Safe in a signal handler.
///
/// # Safety
/// They can be read.
pub unsafe fn publish_code(code: Range<usize>) {
    let cache_type: usize;
    // SAFETY: Linux lets a program read this register and maintain the caches, whose content stays.
    unsafe {
        asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack));
        let lines = |field: usize| {
            let bytes = 4 << (cache_type >> field & 15);
            (code.start & !(bytes - 1)..code.end).step_by(bytes)
        };
        lines(16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack)));
        asm!("dsb ish", options(nostack));
        lines(0).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack)));
        asm!("dsb ish", "isb", options(nostack));
    }
}

/// Declares a function of up to three arguments that passes them and its return address to
/// `$choose`, and then jumps to the address that this gives, or returns if that is zero.
#[macro_export]
macro_rules! jump_to_result {
    ($(#[$attribute:meta])* $name:ident, $choose:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "bti c",
                "stp x0, x1, [sp, #-32]!; stp x2, x30, [sp, #16]",
                "mov x3, x30; bl {choose}",
                // A function's `bti c` admits a jump through this register.
                "mov x16, x0",
                "ldp x2, x30, [sp, #16]; ldp x0, x1, [sp], #32",
                "cbz x16, 2f",
                "br x16",
                "2: mov x0, #0; ret",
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
    naked_asm!(
        ".cfi_startproc",
        "bti c",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov x29, sp; .cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

pub(crate) fn signal_restorer() -> usize {
    return_from_signal as *const () as usize + 4
}

/// Unwinders know a signal's frame by these very instructions. They look up the byte before a
/// return address first, which must not be another function's.
#[unsafe(naked)]
unsafe extern "C" fn return_from_signal() {
    naked_asm!("nop", "mov x8, #{number}", "svc #0", number = const libc::SYS_rt_sigreturn)
}

/// By its opcode.
#[derive(Clone, Copy)]
pub(crate) enum Branch {
    Call = 0b100101,
    Jump = 0b000101,
}

impl Branch {
    pub fn encode(self, place: usize, target: usize) -> Option<[u8; JUMP_BYTES]> {
        Some(((self as u32) << 26 | displacement(place, target, 26)?).to_le_bytes())
    }

    pub fn target(place: usize, branch: [u8; JUMP_BYTES]) -> Option<usize> {
        place.checked_add_signed(4 * signed(u32::from_le_bytes(branch), 26))
    }
}

/// The field of so many bits with which the instruction at `place` refers to `target`.
pub fn displacement(place: usize, target: usize, bits: u32) -> Option<u32> {
    let words = target.wrapping_sub(place) as isize >> 2;
    let field = words as u32 & ((1 << bits) - 1);
    (signed(field, bits) == words).then_some(field)
}

/// The number in the lowest bits.
fn signed(field: u32, bits: u32) -> isize {
    ((field << (32 - bits)) as i32 >> (32 - bits)) as isize
}

/// `ldr` of the word that is two instructions ahead.
fn load(register: u32) -> u32 {
    0x5800_0040 | register
}

fn with_word(instructions: [u32; 2], word: usize) -> Vec<u8> {
    [instructions.map(u32::to_le_bytes).as_flattened(), &word.to_le_bytes()].concat()
}

/// Code for `place` that does what the function does: the instruction that the jump replaces, and
/// a jump to the rest. That one is direct, since no `bti` awaits it.
pub(crate) fn trampoline(code: &[u8; 32], function: usize, place: usize) -> Option<Vec<u8>> {
    const SKIP_WORD: u32 = 0x1400_0003;
    let first = u32::from_le_bytes(*code.first_chunk()?);
    let moved = match first {
        // `adr` and `adrp`
        _ if first & 0x1f00_0000 == 0x1000_0000 => {
            let distance = signed(first >> 5, 19) << 2 | (first >> 29 & 3) as isize;
            let shift = if first >> 31 == 1 { 12 } else { 0 };
            let address = (function >> shift).checked_add_signed(distance)? << shift;
            with_word([load(first & 31), SKIP_WORD], address)
        }
        _ if first >> 26 == Branch::Jump as u32 => {
            let target = Branch::target(function, first.to_le_bytes())?;
            return Some(Branch::Jump.encode(place, target)?.into());
        }
        // `bl`, `cbz` and `tbz` with their opposites, `b.cond`, and the load of a literal
        _ if first >> 26 == Branch::Call as u32
            || first & 0x7c00_0000 == 0x3400_0000
            || first >> 24 == 0x54
            || first & 0x3b00_0000 == 0x1800_0000 =>
        {
            return None;
        }
        _ => first.to_le_bytes().into(),
    };
    let back = Branch::Jump.encode(place + moved.len(), function + JUMP_BYTES)?;
    Some([&moved[..], &back].concat())
}

/// Through `x16`, which any call may change.
pub(crate) fn far_jump(to: usize) -> Vec<u8> {
    const BR_X16: u32 = 0xd61f_0200;
    with_word([load(16), BR_X16], to)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(first: u32) -> Option<Vec<u32>> {
        let mut code = [0; 32];
        code[..4].copy_from_slice(&first.to_le_bytes());
        let moved = trampoline(&code, 0x5010, 0x4000)?;
        Some(moved.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect())
    }

    #[test]
    fn a_moved_instruction_still_refers_to_the_same_address() {
        const ADRP_X1_NEXT_PAGE: u32 = 0xb000_0001;
        assert_eq!(
            moved(ADRP_X1_NEXT_PAGE).unwrap(),
            [load(1), 0x1400_0003, 0x6000, 0, 0x1400_0401]
        );
    }

    #[test]
    fn a_function_that_opens_with_a_test_is_left_alone() {
        const CBZ_X0: u32 = 0xb400_0040;
        assert_eq!(moved(CBZ_X0), None);
    }

    /// The page checks branch targets, and the function signs its return address.
    #[test]
    fn a_guarded_function_can_be_redirected() {
        use crate::detour::{Detour, EXECUTABLE, map_near, protect};
        const PROT_BTI: libc::c_int = 0x10;
        /// `paciasp; mov w0, #7; autiasp; ret`
        const SEVEN: [u32; 4] = [0xd503_233f, 0x5280_00e0, 0xd503_23bf, 0xd65f_03c0];
        extern "C" fn eight() -> u32 {
            8
        }
        let function = map_near(eight as *const () as usize, 32).unwrap();
        // SAFETY: the page is ours, and has a function of this type.
        unsafe {
            let call = |address| std::mem::transmute::<usize, extern "C" fn() -> u32>(address)();
            (function as *mut [u32; 4]).write(SEVEN);
            publish_code(function..function + 16);
            // Older processors have no guards.
            protect(function, 32, EXECUTABLE | PROT_BTI)
                .or_else(|| protect(function, 32, EXECUTABLE))
                .unwrap();
            let detour = Detour::of_function(function, eight as *const () as usize).unwrap();
            assert_eq!([function, detour.original].map(call), [7, 7]);
            detour.apply().unwrap();
            assert_eq!([function, detour.original].map(call), [8, 7]);
        }
    }
}
