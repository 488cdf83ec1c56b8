//! aarch64's machine code.

use vmscope_luajit_vm::arch::a64::{self, Branch};
use vmscope_model::{MachineCode, Name};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction as Decoded, Opcode, Operand};

use super::operation::*;
use super::row::{Instruction, Row};

/// Has the VM's own state.
const GLOBAL: u16 = 22;
const STACK_POINTER: u16 = 31;
const FIRST_FLOAT: usize = 32;

pub fn registers() -> Vec<Name> {
    let general = (0..31).map(|number| format!("x{number}")).chain(["sp".into()]);
    general.chain((0..32).map(|number| format!("d{number}"))).map(|it| Name::new(&it)).collect()
}

fn decode(word: u32) -> Option<Decoded> {
    InstDecoder::default().decode(&mut U8Reader::new(&word.to_le_bytes())).ok()
}

/// The address of an `adr` or `adrp`.
fn address_in(word: u32, place: u64) -> Option<u64> {
    let distance = i64::from((word << 8) as i32 >> 13) << 2 | i64::from(word >> 29 & 3);
    let shift = if word >> 31 == 1 { 12 } else { 0 };
    (word & 0x1f00_0000 == 0x1000_0000)
        .then(|| (place >> shift).wrapping_add_signed(distance) << shift)
}

/// What an instruction puts in its register, if it is one of those that the VM loads an address with.
fn constant(word: u32, place: u64, known: &[Option<u64>; 32]) -> Option<u64> {
    let register = |lowest: u32| known[(word >> lowest & 31) as usize];
    let (half, shift) = (u64::from(word >> 5 & 0xffff), 16 * (word >> 21 & 3));
    let immediate = u64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
    let value = match word >> 23 & 0xff {
        0x25 => !(half << shift),
        0xa5 => half << shift,
        0xe5 => register(0)? & !(0xffff << shift) | half << shift,
        0x22 => register(5)?.wrapping_add(immediate),
        0xa2 => register(5)?.wrapping_sub(immediate),
        // `mov` from a register
        _ if word & 0x7fe0_ffe0 == 0x2a00_03e0 => register(16)?,
        _ => return address_in(word, place),
    };
    Some(if word >> 31 == 1 { value } else { value & 0xffff_ffff })
}

/// Each instruction, with where it jumps to or what it calls. A function that is out of reach is
/// called through a register, which may have been loaded long before.
pub fn with_targets(address: u64, code: &[u8]) -> impl Iterator<Item = (u32, Option<u64>)> {
    let mut known = [None; 32];
    code.as_chunks().0.iter().zip((0..).step_by(4)).map(move |(word, offset)| {
        let (word, place) = (u32::from_le_bytes(*word), address.wrapping_add(offset));
        let direct = Branch::of(word).map(|branch| branch.target(word, place));
        let target = direct.or_else(|| known[a64::called_register(word)?]);
        let is_integer_operation = word >> 26 & 7 == 0b100 || word >> 25 & 7 == 0b101;
        let is_integer_load = word >> 25 & 7 == 0b100 && word >> 22 & 1 == 1;
        if (is_integer_operation || is_integer_load) && word & 31 != 31 {
            known[word as usize & 31] = constant(word, place, &known);
        }
        (word, target)
    })
}

pub fn rows(code: &MachineCode) -> Vec<Row> {
    let row = |((word, target), offset)| Row::new(offset, Instruction::Aarch64(word), target);
    with_targets(code.address, &code.bytes).zip((0..).step_by(4)).map(row).collect()
}

pub fn operation(word: u32) -> Operation {
    use Opcode::*;
    let Some(Decoded { opcode, operands }) = decode(word) else { return NOTHING };
    let base = operands.iter().find_map(|operand| match *operand {
        Operand::RegPreIndex(base, ..)
        | Operand::RegPostIndex(base, _)
        | Operand::RegRegOffset(base, ..) => Some(base),
        _ => None,
    });
    let is_move = matches!(operands[1], Operand::Register(_, 31));
    let kinds = match opcode {
        B => JUMP,
        BL | BLR => CALL,
        FADD => FLOAT_ADD,
        FSUB => FLOAT_SUBTRACT,
        FMUL => FLOAT_MULTIPLY,
        FMADD => FLOAT_ADD,
        FMSUB | FNMSUB => FLOAT_SUBTRACT,
        FDIV => FLOAT_DIVIDE,
        FSQRT | FRINTM | FRINTP | FRINTZ | FABS | FNEG | FCSEL => FLOAT_OTHER,
        SCVTF | UCVTF | FCVTZS | FCVTZU | FCVT => CONVERT,
        ADD | ADDS => super::operation::ADD,
        SUB | SUBS => SUBTRACT,
        MADD | SMADDL => MULTIPLY,
        AND | ANDS | BIC => super::operation::AND,
        ORR if !is_move => OR,
        EOR | EON | ORN => XOR,
        LSLV | LSRV | ASRV | RORV | UBFM | SBFM | EXTR | REV => SHIFT,
        // Spills, constants, and the VM's own state.
        _ if matches!(base, None | Some(STACK_POINTER | GLOBAL)) => 0,
        STR | STRB | STRH | STRW | STUR | STURB | STURH | STP => STORE,
        _ => LOAD,
    };
    let register = match operands[0] {
        Operand::Register(_, number) | Operand::RegisterOrSP(_, number) => Some(number.into()),
        Operand::SIMDRegister(_, number) => Some(FIRST_FLOAT + usize::from(number)),
        _ => None,
    };
    Operation { kinds, register, ..NOTHING }
}

/// With an address in the place of a distance. `place` is the instruction's own.
pub fn text(word: u32, place: u64) -> String {
    let Some(instruction) = decode(word) else { return format!(".long 0x{word:08x}") };
    let text = instruction.to_string();
    let distance = instruction.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(*distance),
        _ => None,
    });
    let Some(((start, _), distance)) = text.rsplit_once('$').zip(distance) else { return text };
    format!("{start}0x{:x}", address_in(word, place).unwrap_or(place.wrapping_add_signed(distance)))
}

/// What comes before the name of a branch's target.
pub fn before_target(word: u32) -> String {
    let text = text(word, 0);
    let start = text.rsplit_once(' ').map_or(&*text, |(start, _)| start);
    format!("{start} {}", if a64::is_call(word) { "" } else { "->" })
}

#[test]
fn a_call_through_a_register_is_followed_to_its_constant() {
    // mov x20, #0x5678; movk x20, #0x1234, lsl #32; str x20, [x0]; add x8, x20, #8; blr x8;
    // ldr x8, [x0]; blr x8
    let code = [
        0xd28a_cf14u32,
        0xf2c2_4694,
        0xf900_0014,
        0x9100_2288,
        0xd63f_0100,
        0xf940_0008,
        0xd63f_0100,
    ];
    let bytes = code.map(u32::to_le_bytes);
    let targets = Vec::from_iter(with_targets(0, bytes.as_flattened()).map(|(_, target)| target));
    assert_eq!(targets[4..], [Some(0x1234_0000_5680), None, None]);
}
