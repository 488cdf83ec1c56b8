//! `x19` has the scheduler's registers, `x20` the Erlang stack pointer, and `x21` the process.

use std::ops::Range;

use super::super::memory::{Mapped, WORD};
use super::SavedStack;

pub(super) const ALIGNMENT: usize = 4;
/// Every way out of a function pops its return address, which [`stack_change`] knows.
pub(super) const EPILOGUE_BYTES: usize = 0;

const SCHEDULER: u32 = 19;
const STACK: u32 = 20;
const PROCESS: u32 = 21;
const X0: u32 = 25;
const LINK: u32 = 30;
/// `str x30, [x20, #-8]!`
const PUSH_LINK: u32 = 0xf81f_8e9e;

/// A stretch of code. What cannot be read is zero, which is no instruction.
fn read<const N: usize>(memory: &Mapped, address: usize) -> [u32; N] {
    let mut code = [[0; ALIGNMENT]; N];
    memory.bytes(address, code.as_flattened_mut());
    code.map(u32::from_le_bytes)
}

fn read_before<const N: usize>(memory: &Mapped, end: usize) -> [u32; N] {
    read(memory, end.wrapping_sub(N * ALIGNMENT))
}

fn field(instruction: u32, shift: u32, bits: u32) -> u32 {
    instruction >> shift & ((1 << bits) - 1)
}

fn signed_field(instruction: u32, shift: u32, bits: u32) -> isize {
    ((instruction << (32 - shift - bits)) as i32 >> (32 - bits)) as isize
}

/// `bl` or `blr`.
fn is_call(instruction: u32) -> bool {
    instruction >> 26 == 0b10_0101 || instruction & 0xffff_fc1f == 0xd63f_0000
}

/// A call, `b`, `br` or `ret`.
fn always_branches(instruction: u32) -> bool {
    field(instruction, 26, 5) == 0b0_0101 || instruction >> 24 == 0xd6
}

/// An `ldr` or `ldp` of whole registers.
struct Load {
    into: [u32; 2],
    base: u32,
    offset: isize,
    /// It adds the offset to the base register.
    moves_base: bool,
}

fn load(instruction: u32) -> Option<Load> {
    let (first, base) = (field(instruction, 0, 5), field(instruction, 5, 5));
    let (second, offset, moves_base) = match instruction >> 22 {
        0x3e5 => (first, field(instruction, 10, 12) as isize * 8, false),
        0x3e1 if field(instruction, 21, 1) == 0 => {
            (first, signed_field(instruction, 12, 9), field(instruction, 10, 1) == 1)
        }
        kind @ (0x2a3 | 0x2a5 | 0x2a7) => {
            (field(instruction, 10, 5), signed_field(instruction, 15, 7) * 8, kind != 0x2a5)
        }
        _ => return None,
    };
    Some(Load { into: [first, second], base, offset, moves_base })
}

/// The number that the last instructions of `code`, which ends at `end`, put into a register:
/// `movz` and some `movk`, or `ldr` of a constant nearby.
fn constant(memory: &Mapped, code: &[u32], end: usize, register: u32) -> Option<usize> {
    let last = *code.last()?;
    if last >> 24 == 0x58 && field(last, 0, 5) == register {
        let distance = (signed_field(last, 5, 19) - 1) * ALIGNMENT as isize;
        return memory.word(end.wrapping_add_signed(distance));
    }
    let mut number = 0;
    for &instruction in code.iter().rev().take_while(|&&it| field(it, 0, 5) == register) {
        number |= (field(instruction, 5, 16) as usize) << (16 * field(instruction, 21, 2));
        match field(instruction, 23, 8) {
            0xa5 => return Some(number),
            0xe5 => {}
            _ => break,
        }
    }
    None
}

/// What is loaded from the scheduler's registers and the process after a call into C.
fn reloads(memory: &Mapped, return_address: usize) -> impl Iterator<Item = Load> {
    let code = read::<24>(memory, return_address).into_iter();
    code.take_while(|&instruction| !always_branches(instruction)).filter_map(load)
}

/// Looks at whether the code after a call into C takes the stack pointer from the process.
pub fn saved_stack(memory: &Mapped, return_address: usize) -> Option<SavedStack> {
    let is_stack = |load: Load| load.base == PROCESS && load.into.contains(&STACK);
    let is_reloaded = reloads(memory, return_address).any(is_stack);
    Some(if is_reloaded { SavedStack::InProcess } else { SavedStack::InRegister })
}

/// Where the X registers lie in the scheduler's, in bytes. After a NIF, the first are loaded.
pub fn x_registers_offset(nif_return: usize) -> Option<usize> {
    let is_first = |load: &Load| load.base == SCHEDULER && load.into[0] == X0;
    reloads(&Mapped::NOTHING, nif_return).find(is_first)?.offset.try_into().ok()
}

/// Whether `erts_schedule` returns to this address: `mov x21, x0`.
pub fn takes_next_process(return_address: usize) -> bool {
    read(&Mapped::NOTHING, return_address) == [0xaa00_03f5]
}

/// After a NIF, shared code reads `the_active_code_index`: `mov x14, ADDRESS; ldr w14, [x14]`.
pub fn code_index_address(nif_return: usize) -> Option<usize> {
    let code = read::<32>(&Mapped::NOTHING, nif_return);
    let at = code.iter().position(|&instruction| instruction == 0xb940_01ce)?;
    constant(&Mapped::NOTHING, &code[..at], nif_return + at * ALIGNMENT, 14)
}

/// Gives `identify` each number that may be the C function of a BIF called just before this address.
/// A guard BIF is `mov x3, BIF; bl`. Others are `mov x7, BIF; adr x2; bl`.
pub fn called_bif<T>(
    memory: &Mapped,
    return_address: usize,
    identify: impl Fn(usize) -> Option<T>,
) -> Option<T> {
    let code = read_before::<6>(memory, return_address);
    [(1, 3), (2, 7)].into_iter().find_map(|(after, register)| {
        let end = return_address.wrapping_sub(after * ALIGNMENT);
        identify(constant(memory, &code[..code.len() - after], end, register)?)
    })
}

/// The jumps into shared code lie after a module's last function, and are no part of it.
pub fn jumps_to_shared_code(_: &Mapped, _address: usize) -> bool {
    false
}

/// Where the branch at the end of `code` goes, which ends at `end`.
fn target(memory: &Mapped, code: &[u32], end: usize) -> Option<usize> {
    let (&branch, before) = code.split_last()?;
    let start = end.wrapping_sub(ALIGNMENT);
    match field(branch, 26, 5) {
        0b0_0101 => Some(start.wrapping_add_signed(signed_field(branch, 0, 26) * 4)),
        // `br` or `blr`.
        _ if branch & 0xffdf_fc1f == 0xd61f_0000 => {
            constant(memory, before, start, field(branch, 5, 5))
        }
        _ => None,
    }
}

/// Where the call that returns to this address goes, unless that is worked out as it runs.
pub fn target_before(memory: &Mapped, return_address: usize) -> Option<usize> {
    target(memory, &read_before::<5>(memory, return_address), return_address)
}

/// Whether a call, direct or through a register, ends at this address.
pub fn follows_call(address: usize) -> bool {
    address.is_multiple_of(ALIGNMENT) && is_call(read_before::<1>(&Mapped::NOTHING, address)[0])
}

/// Compiled code stays on the Erlang stack up to the call itself, so none is ever about to be made.
pub fn next_call(_: &Mapped, _address: usize) -> Option<usize> {
    None
}

/// Where a far jump at this address goes, `mov x14, ADDRESS; br x14`, or else the address.
pub fn follow_jump(memory: &Mapped, address: usize) -> usize {
    let code = read::<5>(memory, address);
    let jump = code.iter().position(|&instruction| instruction == 0xd61f_01c0);
    jump.and_then(|at| target(memory, &code[..=at], address + (at + 1) * ALIGNMENT))
        .unwrap_or(address)
}

/// What this code calls outside itself, and `with_jumps` where it jumps to. Constants in its midst
/// are noise, which is very unlikely to be the start of any routine.
pub fn targets(memory: &Mapped, code: Range<usize>, with_jumps: bool) -> Vec<usize> {
    let buffer = &mut vec![0; code.len()];
    let words = memory.bytes(code.start, buffer).as_chunks().0.iter();
    let all: Vec<_> = words.map(|&bytes| u32::from_le_bytes(bytes)).collect();
    let wanted = (1..=all.len()).filter(|&end| with_jumps || is_call(all[end - 1]));
    let found = wanted.filter_map(|end| target(memory, &all[..end], code.start + end * ALIGNMENT));
    found.filter(|target| !code.contains(target)).collect()
}

/// How many words the first instruction adds to a function's frame, which is without the return address.
pub(super) fn stack_change(code: &[u8]) -> Option<i32> {
    let instruction = u32::from_le_bytes(*code.first_chunk()?);
    let words = (field(instruction, 10, 12) as usize / WORD) as i32;
    match instruction & 0xffc0_03ff {
        // sub x20, x20, #bytes
        0xd100_0294 => Some(words),
        // add x20, x20, #bytes
        0x9100_0294 => Some(-words),
        _ => {
            let pop = load(instruction).filter(|load| load.base == STACK && load.moves_base)?;
            Some(i32::from(pop.into.contains(&LINK)) - (pop.offset / 8) as i32)
        }
    }
}

/// Whether the function at this address has its return address in the link register: it has yet
/// to push that, or has popped it and is about to leave.
pub fn is_outside_frame(memory: &Mapped, address: usize) -> bool {
    const BEHIND: usize = 4;
    let [before @ .., next] = read_before::<{ BEHIND + 1 }>(memory, address + ALIGNMENT);
    let since_branch = before.into_iter().rev().take_while(|&it| !always_branches(it));
    let is_pop = |load: Load| load.base == STACK && load.into.contains(&LINK);
    next == PUSH_LINK || since_branch.filter_map(load).any(is_pop)
}

/// Whether this is in the shared code of `receive`, which keeps its return address in `x26`: from
/// `mov x26, x30` to `ret x26`.
pub fn returns_through_x26(memory: &Mapped, address: usize) -> bool {
    let is_bound = |&it: &u32| it == 0xaa1e_03fa || it & 0xffff_fc1f == 0xd65f_0000;
    read::<96>(memory, address).into_iter().find(is_bound) == Some(0xd65f_0340)
}

/// Whether a `receive` with clauses starts with this code: `adr x0, .`
pub fn starts_receive(code: [u8; 10]) -> bool {
    code.starts_with(&0x1000_0000_u32.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::super::frame_words;
    use super::*;

    fn address_of(code: &[u32], position: usize) -> usize {
        code.as_ptr().addr() + position * ALIGNMENT
    }

    #[test]
    fn a_return_address_is_found_at_each_instruction() {
        // With the words of the frame, or `None` where the link register has the return address.
        let function = [
            (0xd65f_03c0, None),    // ret, of the function before
            (PUSH_LINK, None),      // str x30, [x20, #-8]!
            (0xd100_4294, Some(0)), // sub x20, x20, #16
            (0x9400_0040, Some(2)), // bl
            (0xf840_8699, Some(2)), // ldr x25, [x20], #8
            (0xa8c1_7a99, Some(1)), // ldp x25, x30, [x20], #16
            (0xf100_06d6, None),    // subs x22, x22, #1
            (0xd65f_03c0, None),    // ret
            (0xaa1a_03f9, Some(0)), // mov x25, x26
            (0xf840_869e, Some(0)), // ldr x30, [x20], #8
            (0x17ff_fff7, None),    // b
        ];
        let code = [&[0; 4][..], &function.map(|(instruction, _)| instruction)].concat();
        let bounds = address_of(&code, 5)..address_of(&code, code.len());
        for (position, (_, expected)) in function.into_iter().enumerate().skip(1) {
            let address = address_of(&code, 4 + position);
            let found = (!is_outside_frame(&Mapped::NOTHING, address))
                .then(|| frame_words(&Mapped::NOTHING, bounds.clone(), address));
            assert_eq!(found, expected, "instruction {position}");
        }
    }

    #[test]
    fn a_call_through_a_register_has_its_constant_as_target() {
        // mov x8, #0x5678; movk x8, #0x1234, lsl 16; movk x8, #0xaaaa, lsl 32; blr x8; bl .-8
        let code = [0, 0xd28a_cf08, 0xf2a2_4688, 0xf2d5_5548, 0xd63f_0100, 0x97ff_fffe];
        let before = |position| target_before(&Mapped::NOTHING, address_of(&code, position));
        assert_eq!(before(5), Some(0xaaaa_1234_5678));
        assert_eq!(before(6), Some(address_of(&code, 3)));
    }
}
