//! x86-64's machine code.

use iced_x86::{
    Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, Mnemonic, OpKind, Register,
};
use vmscope_model::{MachineCode, Name};

use super::operation::*;
use super::row::{self, Row};

pub fn registers() -> Vec<Name> {
    let named = ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"].map(String::from);
    let general = named.into_iter().chain((8..16).map(|number| format!("r{number}")));
    general.chain((0..16).map(|number| format!("xmm{number}"))).map(|it| Name::new(&it)).collect()
}

pub fn rows(code: &MachineCode) -> Vec<Row> {
    let (mut rows, mut before) = (Vec::with_capacity(code.bytes.len() / 4), Instruction::default());
    for instruction in Decoder::with_ip(64, &code.bytes, code.address, DecoderOptions::NONE) {
        let offset = instruction.ip().wrapping_sub(code.address) as u32;
        // A function that is out of reach is called through a register.
        let is_loaded = (instruction.mnemonic(), before.op1_kind())
            == (Mnemonic::Call, OpKind::Immediate64)
            && instruction.op0_register() != Register::None
            && instruction.op0_register() == before.op0_register();
        let target = match instruction.op0_kind() {
            OpKind::NearBranch64 => Some(instruction.near_branch64()),
            _ => is_loaded.then(|| before.immediate64()),
        };
        rows.push(Row::new(offset, row::Instruction::X86_64(instruction), target));
        before = instruction;
    }
    rows
}

fn register_number(register: Register) -> Option<usize> {
    let banks = [(Register::EAX, 0), (Register::RAX, 0), (Register::XMM0, 16)];
    banks.into_iter().find_map(|(first, base)| {
        (register as usize)
            .checked_sub(first as usize)
            .filter(|number| *number < 16)
            .map(|number| base + number)
    })
}

pub fn operation(instruction: &Instruction) -> Operation {
    use Mnemonic::*;
    let kinds = match instruction.mnemonic() {
        Jmp => JUMP,
        Call => CALL,
        Addsd => FLOAT_ADD,
        Subsd => FLOAT_SUBTRACT,
        Mulsd => FLOAT_MULTIPLY,
        Divsd => FLOAT_DIVIDE,
        Sqrtsd | Roundsd | Minsd | Maxsd | Andps => FLOAT_OTHER,
        Cvtsi2sd | Cvttsd2si | Cvtss2sd | Cvtsd2ss | Cvtsi2ss | Cvttss2si => CONVERT,
        Add | Lea => ADD,
        Sub | Neg => SUBTRACT,
        Imul => MULTIPLY,
        And => AND,
        Or => OR,
        Xor | Not => XOR,
        Shl | Shr | Sar | Rol | Ror | Shlx | Shrx | Sarx | Rorx | Bswap => SHIFT,
        Mov | Movsd | Movss | Movzx | Movsx => {
            match (instruction.op0_kind(), instruction.memory_base()) {
                // Spills, and the VM's own state.
                (_, Register::None | Register::RSP | Register::R14 | Register::RIP) => 0,
                (OpKind::Memory, _) => STORE,
                _ => LOAD,
            }
        }
        _ => 0,
    };
    Operation { kinds, register: register_number(instruction.op0_register()), ..NOTHING }
}

pub struct Printer(IntelFormatter);

impl Printer {
    pub fn new() -> Self {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_space_after_operand_separator(true);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_signed_immediate_operands(false);
        Self(formatter)
    }

    pub fn text(&mut self, instruction: &Instruction) -> String {
        let mut text = String::with_capacity(32);
        self.0.format(instruction, &mut text);
        text
    }

    /// What comes before the name of a branch's target.
    pub fn before_target(&mut self, instruction: &Instruction) -> String {
        let mut text = String::with_capacity(32);
        self.0.format_mnemonic(instruction, &mut text);
        text + if instruction.mnemonic() == Mnemonic::Call { " " } else { " ->" }
    }
}
