//! One prototype of a `CODE` record.

use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::{NONE, constant};
use vmscope_luajit_vm::raw::{Bytecode, opcode};
use vmscope_luajit_vm::variables::{Variable, read_variables};

pub enum Object {
    /// The start of a string, and its whole length.
    Text(Vec<u8>, u32),
    Prototype {
        first_line: u32,
    },
    Other,
}

pub struct Prototype {
    pub parameters: u8,
    pub first_line: u32,
    pub line_count: u32,
    /// As compiled.
    pub code: Vec<Bytecode>,
    pub numbers: Vec<u64>,
    pub objects: Vec<Object>,
    /// From pc 1 on, counted from the first line. Empty if the code was stripped.
    line_offsets: Vec<u32>,
    pub upvalues: Vec<String>,
    pub variables: Vec<Variable>,
}

/// A prototype, where it lives, and the addresses of its children by their constant's index.
pub struct Placed {
    pub address: u64,
    pub prototype: Prototype,
    pub children: Vec<(usize, u64)>,
}

impl Prototype {
    pub fn read(cursor: &mut Cursor<'_>, funcf: u8) -> Option<Placed> {
        let (address, parameters) = (cursor.u64()?, cursor.u8()?);
        let (first_line, line_count) = (cursor.u32()?, cursor.u32()?);
        let code = cursor.bytes()?.as_chunks().0.iter();
        let code = code
            .map(|word| unpatched(Bytecode(u32::from_le_bytes(*word)), funcf))
            .collect::<Vec<_>>();
        let numbers =
            cursor.bytes()?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let width = match line_count {
            0..256 => 1,
            256..65536 => 2,
            _ => 4,
        };
        let little_endian =
            |bytes: &[u8]| bytes.iter().rfold(0, |value, byte| value << 8 | u32::from(*byte));
        let line_offsets = cursor.bytes()?.chunks_exact(width).map(little_endian).collect();
        let upvalues = cursor.bytes()?.split(|byte| *byte == 0).map(text).collect();
        let variables = read_variables(Cursor(cursor.bytes()?));
        let (mut objects, mut children) = (Vec::new(), Vec::new());
        for index in 0..cursor.u32()? as usize {
            objects.push(match cursor.u8()? {
                constant::STRING => {
                    let length = cursor.u32()?;
                    Object::Text(cursor.bytes()?.into(), length)
                }
                constant::PROTOTYPE => {
                    children.push((index, cursor.u64()?));
                    Object::Prototype { first_line: cursor.u32()? }
                }
                _ => Object::Other,
            });
        }
        let prototype = Self {
            parameters,
            first_line,
            line_count,
            code,
            numbers,
            objects,
            line_offsets,
            upvalues,
            variables,
        };
        (!prototype.code.is_empty()).then_some(Placed { address, prototype, children })
    }

    /// The same for the same code, in any process and however the VM has patched it. Labels are
    /// made from these bytes, so they must stay as they are.
    pub fn fingerprint(&self, mut write: impl FnMut(&[u8])) {
        let counts =
            [self.code.len(), self.numbers.len(), self.objects.len(), self.line_offsets.len()];
        let code = self.code.iter().map(|instruction| match instruction.opcode() {
            // The VM turns these two into their general forms when a loop is not over `pairs`.
            opcode::ITERN => instruction.with_opcode(opcode::ITERC).0,
            opcode::ISNEXT => instruction.with_opcode(opcode::JMP).0,
            _ => instruction.0,
        });
        let words = counts.map(|count| count as u32).into_iter().chain([self.first_line]);
        let words = words.chain(code).chain(self.line_offsets.iter().copied());
        words.for_each(|word| write(&word.to_le_bytes()));
        self.numbers.iter().for_each(|number| write(&number.to_le_bytes()));
        for object in &self.objects {
            let (tag, number, text) = match object {
                Object::Text(start, length) => (b"t", *length, &start[..]),
                Object::Prototype { first_line } => (b"f", *first_line, &[][..]),
                Object::Other => (b"k", 0, &[][..]),
            };
            [tag, &number.to_le_bytes()[..], text].into_iter().for_each(&mut write);
        }
        for name in &self.upvalues {
            write(name.as_bytes());
            write(&[0]);
        }
    }

    pub fn is_stripped(&self) -> bool {
        self.line_offsets.is_empty()
    }

    /// One of the library functions that LuaJIT itself writes in Lua.
    pub fn is_builtin(&self) -> bool {
        self.first_line == NONE
    }

    pub fn line(&self, pc: u32) -> Option<u32> {
        let offset = match pc.checked_sub(1) {
            Some(index) => *self.line_offsets.get(index as usize)?,
            None if self.is_stripped() => return None,
            None => 0,
        };
        Some(self.first_line.saturating_add(offset).max(1))
    }

    pub fn instruction(&self, pc: u32) -> Option<Bytecode> {
        self.code.get(pc as usize).copied()
    }

    pub fn text(&self, index: impl Into<usize>) -> Option<String> {
        match self.objects.get(index.into())? {
            Object::Text(bytes, _) => Some(text(bytes)),
            _ => None,
        }
    }

    /// The local variable that a slot holds at `pc`.
    pub fn variable(&self, slot: u8, pc: u32) -> Option<&str> {
        let started = self.variables.iter().take_while(|variable| variable.start <= pc);
        let variable = started.filter(|variable| pc < variable.end).nth(slot.into())?;
        Some(variable.name.as_str()).filter(|name| !name.is_empty())
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Undoes what the VM does to a loop that it has compiled or blacklisted. The agent has already
/// put back the instructions that a trace's number had replaced.
fn unpatched(instruction: Bytecode, funcf: u8) -> Bytecode {
    let before = instruction.opcode().wrapping_sub(1);
    let has_variant =
        [opcode::FORI, opcode::FORL, opcode::ITERL, opcode::LOOP, funcf, funcf.wrapping_add(3)];
    if has_variant.contains(&before) { instruction.with_opcode(before) } else { instruction }
}
