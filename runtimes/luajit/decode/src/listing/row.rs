use super::operation::Operation;
use super::{aarch64, x86_64};

/// One machine instruction of a trace.
pub struct Row {
    pub offset: u32,
    pub(super) instruction: Instruction,
    /// Where it jumps to, or what it calls.
    pub target: Option<u64>,
    pub snapshot: Option<u16>,
    /// The first and last IR instruction that it may have come from.
    pub ir: Option<(u32, u32)>,
}

pub(super) enum Instruction {
    X86_64(iced_x86::Instruction),
    Aarch64(u32),
}

impl Row {
    pub(super) fn new(offset: u32, instruction: Instruction, target: Option<u64>) -> Self {
        Self { offset, instruction, target, snapshot: None, ir: None }
    }

    pub fn length(&self) -> u8 {
        match &self.instruction {
            Instruction::X86_64(instruction) => instruction.len() as u8,
            Instruction::Aarch64(_) => 4,
        }
    }

    pub fn end(&self) -> u32 {
        self.offset + u32::from(self.length())
    }

    pub(super) fn operation(&self) -> Operation {
        match &self.instruction {
            Instruction::X86_64(instruction) => x86_64::operation(instruction),
            Instruction::Aarch64(word) => aarch64::operation(*word),
        }
    }
}
