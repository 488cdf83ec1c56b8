//! Where the values in a function's bytecode come from and go to. It follows the order of the
//! code, not its jumps, which is enough inside one statement.

use std::ops::Range;

use vmscope_luajit_decode::operands_of;
use vmscope_model::Instruction;

use super::loops::operand;

pub fn is_call(instruction: &Instruction) -> bool {
    instruction.opcode.starts_with("CALL")
}

/// Each operand's kind, as [`operands_of`] spells it, and its number.
fn operands(instruction: &Instruction) -> impl Iterator<Item = (u8, u32)> {
    let kinds = operands_of(instruction.opcode).unwrap_or(*b"rrr").into_iter();
    let present = kinds.filter(|kind| *kind != b'-').enumerate();
    present.filter_map(|(position, kind)| Some((kind, operand(instruction, position)?)))
}

pub fn written(instruction: &Instruction) -> Option<u32> {
    (operands_of(instruction.opcode)?[0] == b'w').then(|| operand(instruction, 0))?
}

/// In doubt, it does.
pub fn reads(instruction: &Instruction, slot: u32) -> bool {
    let number = |position| operand(instruction, position).unwrap_or(0);
    match instruction.opcode.as_str() {
        "JMP" | "LOOP" | "UCLO" | "RET0" | "KNIL" | "FUNCF" | "FUNCV" => false,
        "FNEW" => true,
        "CAT" => (number(1)..=number(2)).contains(&slot),
        "RET" | "RETM" => slot >= number(0),
        _ if is_call(instruction) => slot >= number(0),
        _ => operands(instruction).any(|operand| operand == (b'r', slot)),
    }
}

/// The position of the last instruction before another that writes a slot.
pub fn source(code: &[Instruction], before: usize, slot: u32) -> Option<usize> {
    code[..before].iter().rposition(|instruction| written(instruction) == Some(slot))
}

/// As [`source`], through copies.
pub fn origin(code: &[Instruction], mut at: usize) -> Option<usize> {
    while code[at].opcode == "MOV" {
        at = source(code, at, operand(&code[at], 1)?)?;
    }
    Some(at)
}

pub struct Call<'a> {
    code: &'a [Instruction],
    /// The global, field or upvalue that it calls. Empty for a local.
    pub callee: &'a str,
    /// For each argument, the positions of the instructions that compute it.
    pub arguments: Vec<Range<usize>>,
}

/// As [`Call::callee`], without the search for the arguments.
pub fn callee(code: &[Instruction], at: usize) -> Option<&str> {
    let call = code.get(at).filter(|it| is_call(it))?;
    Some(loaded_name(&code[source(code, at, operand(call, 0)?)?]))
}

fn loaded_name(load: &Instruction) -> &str {
    load.comment.trim_matches('"')
}

impl<'a> Call<'a> {
    pub fn at(code: &'a [Instruction], at: usize) -> Option<Self> {
        let call = code.get(at).filter(|it| is_call(it))?;
        let base = operand(call, 0)?;
        let count = operand(call, if call.opcode.ends_with('T') { 1 } else { 2 })?;
        let count = count.checked_sub(u32::from(!call.opcode.starts_with("CALLM")))?;
        let load = source(code, at, base)?;
        // A method's object is copied before the method is looked up.
        let is_method =
            load > 0 && code[load - 1].opcode == "MOV" && written(&code[load - 1]) > Some(base);
        let mut start = load - usize::from(is_method);
        // With GC64, a slot is left free after the function.
        let has_gap = code[start..at].iter().all(|it| written(it) != Some(base + 1));
        let arguments = (0..count).map(|index| {
            let end = source(code, at, base + 1 + u32::from(has_gap) + index)? + 1;
            Some(std::mem::replace(&mut start, end.max(load + 1))..end)
        });
        let mut arguments: Vec<_> = arguments.collect::<Option<_>>()?;
        // The last may be all the results of another call.
        arguments.extend((call.opcode.starts_with("CALLM") && start < at).then_some(start..at));
        Some(Self { code, callee: loaded_name(&code[load]), arguments })
    }

    /// The instruction that makes an argument's value.
    pub fn argument(&self, index: usize) -> Option<&'a Instruction> {
        Some(&self.code[origin(self.code, self.arguments.get(index)?.end - 1)?])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Key,
    Returned,
    Other,
}

/// What becomes of an instruction's result, if all its uses agree.
pub fn use_of(code: &[Instruction], at: usize) -> Use {
    let Some(slot) = written(&code[at]) else { return Use::Returned };
    let mut uses = Vec::new();
    for (position, next) in code.iter().enumerate().skip(at + 1) {
        if reads(next, slot) {
            uses.push(match next.opcode.as_str() {
                "TGETV" | "TSETV" if operand(next, 2) == Some(slot) => Use::Key,
                "RET1" => Use::Returned,
                "MOV" => use_of(code, position),
                _ => Use::Other,
            });
        }
        if written(next) == Some(slot) || uses.last().is_some_and(|last| *last != Use::Key) {
            break;
        }
    }
    uses.first().copied().filter(|first| uses.iter().all(|it| it == first)).unwrap_or(Use::Other)
}
