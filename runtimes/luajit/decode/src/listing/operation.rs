//! What a machine instruction or an IR instruction does, in terms that the two share.

use vmscope_model::Name;

// Operations, as bits, since one IR instruction may become any of several.
pub const FLOAT_ADD: u32 = 1;
pub const FLOAT_SUBTRACT: u32 = 1 << 1;
pub const FLOAT_MULTIPLY: u32 = 1 << 2;
pub const FLOAT_DIVIDE: u32 = 1 << 3;
pub const FLOAT_OTHER: u32 = 1 << 4;
pub const CONVERT: u32 = 1 << 5;
pub const CALL: u32 = 1 << 6;
pub const GUARD: u32 = 1 << 7;
pub const STORE: u32 = 1 << 8;
pub const ADD: u32 = 1 << 9;
pub const SUBTRACT: u32 = 1 << 10;
pub const MULTIPLY: u32 = 1 << 11;
pub const AND: u32 = 1 << 12;
pub const OR: u32 = 1 << 13;
pub const XOR: u32 = 1 << 14;
pub const SHIFT: u32 = 1 << 15;
pub const LOAD: u32 = 1 << 16;
/// One without a condition, which is no guard.
pub const JUMP: u32 = 1 << 17;
/// These also appear in the handling of tags and addresses, so the register must agree.
pub const COMMON: u32 = ADD | SUBTRACT | MULTIPLY | AND | OR | XOR | SHIFT | LOAD;

#[derive(Clone, Copy)]
pub struct Operation {
    pub kinds: u32,
    pub register: Option<usize>,
    pub callee: Callee,
}

#[derive(Clone, Copy)]
pub enum Callee {
    /// A function without a symbol, or whichever one an FFI call makes.
    Any,
    Named(Name),
    /// The helpers that the VM's assembler may call for an opcode.
    OneOf(&'static [&'static str]),
}

pub const NOTHING: Operation = Operation { kinds: 0, register: None, callee: Callee::Any };
