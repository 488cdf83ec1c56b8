//! `r13` has the process, and `rsp` or `rbp` the Erlang stack pointer.

use std::ops::Range;

use super::super::memory::Mapped;
use super::SavedStack;

/// OTP does not trust musl to keep signals off a small stack.
pub const IS_STACK_IN_RSP: bool = cfg!(not(target_env = "musl"));
/// The number of that register, in an instruction's operand byte.
const STACK: u8 = if IS_STACK_IN_RSP { 4 } else { 5 };

pub(super) const ALIGNMENT: usize = 1;
/// Between giving up a frame and leaving the function.
pub(super) const EPILOGUE_BYTES: usize = 24;

/// Looks at how the code after a call into C switches back.
pub fn saved_stack(memory: &Mapped, return_address: usize) -> Option<SavedStack> {
    memory.bytes(return_address, &mut [0; 96]).windows(3).find_map(|bytes| match bytes {
        // mov STACK, [r13 + disp8]
        [0x49, 0x8b, operands] if *operands == 0x45 | STACK << 3 => Some(SavedStack::InProcess),
        // mov rsp, rbp
        [0x48, 0x89, 0xec] | [0x48, 0x8b, 0xe5] => Some(SavedStack::InRegister),
        // mov rsp, [rbx + disp]
        [0x48, 0x8b, 0x63 | 0xa3] if !IS_STACK_IN_RSP => Some(SavedStack::InRegister),
        _ => None,
    })
}

/// Whether `erts_schedule` returns to this address: `mov r13, rax`.
pub fn takes_next_process(return_address: usize) -> bool {
    matches!(
        Mapped::NOTHING.bytes(return_address, &mut [0; 3]),
        [0x49, 0x89, 0xc5] | [0x4c, 0x8b, 0xe8]
    )
}

/// After a NIF, shared code reads `the_active_code_index`: `mov rdi, ADDRESS; mov edi, [rdi]`.
pub fn code_index_address(nif_return: usize) -> Option<usize> {
    let mut code = [0; 512];
    let code = Mapped::NOTHING.bytes(nif_return, &mut code);
    code.windows(12).find_map(|bytes| match *bytes {
        [0x48, 0xbf, ref address @ .., 0x8b, 0x3f] => {
            Some(usize::from_le_bytes(address.try_into().ok()?))
        }
        // An executable that is not position-independent has addresses of four bytes.
        [.., 0xbf | 0xc7, a, b, c, d, 0x8b, 0x3f] => {
            Some(u32::from_le_bytes([a, b, c, d]) as usize)
        }
        _ => None,
    })
}

/// Gives `identify` each number that may be the C function of a BIF called just before this address.
pub fn called_bif<T>(
    memory: &Mapped,
    return_address: usize,
    identify: impl Fn(usize) -> Option<T>,
) -> Option<T> {
    let mut code = [0; 32];
    let length = memory.bytes(return_address.wrapping_sub(code.len()), &mut code).len();
    (length == code.len()).then(|| bif_operands(&code).find_map(identify))?
}

/// A guard BIF is `mov rcx, BIF; call`. Others are `mov rax, BIF; lea rdx, [rip + N]; nop; call`.
fn bif_operands(code: &[u8; 32]) -> impl Iterator<Item = usize> {
    const MOV_RAX: u8 = 0xb8;
    const MOV_RCX: u8 = 0xb9;
    const LEA_RDX: [u8; 3] = [0x48, 0x8d, 0x15];
    let guard = [5, 6].map(|call| (code.len() - call, MOV_RCX));
    let light = (5..=9).map(|call_and_nop| (code.len() - call_and_nop - 7, MOV_RAX));
    let ends = guard.into_iter().chain(light.filter(|&(end, _)| code[end..end + 3] == LEA_RDX));
    // An executable that is not position-independent has addresses of four bytes.
    ends.flat_map(move |(end, opcode)| {
        [8, 4].into_iter().filter_map(move |size| {
            let mut operand = [0; 8];
            operand[..size].copy_from_slice(&code[end - size..end]);
            let is_move = size == 4 || code[end - size - 1] == opcode;
            is_move.then_some(usize::from_le_bytes(operand))
        })
    })
}

/// Whether this is a far jump, which compiled code takes only into code that all modules share.
/// Such jumps are gathered at a module's end, where they count as part of its last function.
pub fn jumps_to_shared_code(memory: &Mapped, address: usize) -> bool {
    matches!(memory.bytes(address, &mut [0; 2]), [0x40, 0xe9] | [0xff, 0x25])
}

/// The longest that [`target`] knows.
const BRANCH_BYTES: usize = 6;

/// Where the call or jump at the start of `code` goes, which ends at `end`.
fn target(memory: &Mapped, code: &[u8], end: usize) -> Option<usize> {
    let (opcode, distance) = code.split_last_chunk()?;
    let address = end.wrapping_add_signed(i32::from_le_bytes(*distance) as isize);
    match opcode {
        [.., 0xe8 | 0xe9] => Some(address),
        // Through a table of addresses.
        [0xff, 0x15 | 0x25] => memory.word(address),
        _ => None,
    }
}

/// Where the call that returns to this address goes, unless that is in a register.
pub fn target_before(memory: &Mapped, return_address: usize) -> Option<usize> {
    let buffer = &mut [0; BRANCH_BYTES];
    target(memory, memory.bytes(return_address.wrapping_sub(BRANCH_BYTES), buffer), return_address)
}

/// Whether a call, direct or through a register, ends at this address.
pub fn follows_call(address: usize) -> bool {
    let buffer = &mut [0; 5];
    let code = Mapped::NOTHING.bytes(address.wrapping_sub(buffer.len()), buffer);
    matches!(code, [0xe8, ..] | [0x15, ..] | [.., 0xff, 0xd0..=0xd7])
}

/// The return address of the call that code which has just left the Erlang stack is about to make.
pub fn next_call(memory: &Mapped, address: usize) -> Option<usize> {
    let buffer = &mut [0; 48];
    let is_call = |bytes: &[u8]| matches!(bytes, [0x40, 0xe8] | [0xff, 0x15]);
    Some(address + memory.bytes(address, buffer).windows(2).position(is_call)? + BRANCH_BYTES)
}

/// Where a far jump at this address goes, or else the address.
pub fn follow_jump(memory: &Mapped, address: usize) -> usize {
    let is_jump = jumps_to_shared_code(memory, address);
    is_jump.then(|| target_before(memory, address + BRANCH_BYTES)).flatten().unwrap_or(address)
}

/// What this code calls outside itself, and `with_jumps` where it jumps to. Nothing is decoded, so
/// there is some noise, which is very unlikely to be the start of any routine.
pub fn targets(memory: &Mapped, code: Range<usize>, with_jumps: bool) -> Vec<usize> {
    let buffer = &mut vec![0; code.len() + 1];
    let windows = memory.bytes(code.start.wrapping_sub(1), buffer).windows(BRANCH_BYTES);
    let windows = windows.zip(code.start + BRANCH_BYTES - 1..);
    let wanted = windows.filter(|(bytes, _)| with_jumps || matches!(bytes[1], 0xe8 | 0x15));
    let found = wanted.filter_map(|(bytes, end)| target(memory, bytes, end));
    found.filter(|target| !code.contains(target)).collect()
}

/// How many words the first instruction adds to a function's frame.
pub(super) fn stack_change(code: &[u8]) -> Option<i32> {
    const SUB: u8 = 0xe8 | STACK;
    const ADD: u8 = 0xc0 | STACK;
    let bytes = match *code {
        [0x48, 0x83, SUB, bytes, ..] => i32::from(bytes),
        [0x48, 0x83, ADD, bytes, ..] => -i32::from(bytes),
        [0x48, 0x81, SUB, low, high, 0, 0, ..] => i32::from_le_bytes([low, high, 0, 0]),
        [0x48, 0x81, ADD, low, high, 0, 0, ..] => -i32::from_le_bytes([low, high, 0, 0]),
        _ => return None,
    };
    Some(bytes / 8)
}

/// Whether a function has moved its return address from the stack in `rbp` to `rdx`, and has yet
/// to count a reduction, test the count, or jump.
pub fn is_returning(memory: &Mapped, address: usize) -> bool {
    /// `mov rdx, [rbp]; mov qword [rbp], imm32`
    const TAKE: [u8; 8] = [0x48, 0x8b, 0x55, 0, 0x48, 0xc7, 0x45, 0];
    let buffer = &mut [0; 21];
    let code = memory.bytes(address.wrapping_sub(buffer.len()), buffer);
    [0, 3, 5, 9]
        .into_iter()
        .any(|since| code.get(9 - since..).is_some_and(|it| it.starts_with(&TAKE)))
}

/// Whether a `receive` with clauses starts with this code: `lea rdi, [this instruction]`, perhaps
/// after some padding.
pub fn starts_receive(code: [u8; 10]) -> bool {
    const OWN_ADDRESS: [u8; 7] = [0x48, 0x8d, 0x3d, 0xf9, 0xff, 0xff, 0xff];
    code.windows(OWN_ADDRESS.len()).any(|bytes| bytes == OWN_ADDRESS)
}
