//! A trace's bytecode, IR, snapshots and machine code.

use std::ops::Range;

use vmscope_luajit_vm::arch;
use vmscope_luajit_vm::protocol::{FunctionWord, Start};
use vmscope_luajit_vm::raw::{self, IR_BIAS, Ir, ir_opcode, ir_type};
use vmscope_model::*;

use super::Scene;
use super::functions::Resolver;
use super::origins::steps_of_ir;
use super::raw_body::RawBody;
use super::symbols::symbols;
use crate::vocabulary::Vocabulary;

/// Turns the VM's references into the model's operands.
struct References {
    /// The index of each constant, from the lowest reference up.
    constants: Vec<u32>,
    instructions: u16,
}

impl References {
    #[inline]
    fn operand(&self, reference: u16) -> Operand {
        match reference.checked_sub(IR_BIAS) {
            Some(number) if number <= self.instructions => Operand::Result(number.into()),
            Some(_) => Operand::None,
            None => (self.constants.len().checked_sub(usize::from(IR_BIAS - reference)))
                .map_or(Operand::None, |position| Operand::Constant(self.constants[position])),
        }
    }
}

fn constants(raw: &RawBody<'_>, functions: &mut Resolver<'_>) -> (Vec<Constant>, References) {
    let mut references = References {
        constants: Vec::with_capacity(raw.constants.len()),
        instructions: raw.ir.len() as u16,
    };
    let mut found = Vec::with_capacity(raw.constants.len());
    let mut next = IR_BIAS - raw.constants.len() as u16;
    while let Some(constant) = raw.at(next).filter(|_| next < IR_BIAS) {
        let words = (1 + u16::from(constant.is_wide(raw.is_gc64))).min(IR_BIAS - next);
        references.constants.extend(std::iter::repeat_n(found.len() as u32, words.into()));
        found.push((next, constant));
        next += words;
    }
    let constant = |(reference, word): (u16, Ir)| {
        let value = word.value(raw.is_gc64, || raw.at(reference + 1)).unwrap_or(0);
        match (word.opcode(), references.operand(word.operands()[0])) {
            (ir_opcode::KPRI, _) => {
                Constant::Word(WORDS.primitives[usize::from(word.kind()).min(2)])
            }
            (ir_opcode::KNUM, _) => Constant::Number(f64::from_bits(value)),
            (ir_opcode::KINT64, _) => Constant::Integer64(value as i64),
            (ir_opcode::KPTR | ir_opcode::KKPTR, _) => {
                Constant::Address { kind: WORDS.pointer, address: value }
            }
            (ir_opcode::KNULL, _) if word.kind() < USERDATA => {
                Constant::Address { kind: WORDS.pointer, address: 0 }
            }
            (ir_opcode::KNULL, _) => Constant::Integer(0),
            (ir_opcode::KSLOT, Operand::Constant(key)) => {
                Constant::Slot { key, slot: word.operands()[1].into() }
            }
            (ir_opcode::KGC, _) => object(raw, reference, word.kind(), value, functions),
            _ => Constant::Integer(word.integer().into()),
        }
    };
    (found.into_iter().map(constant).collect(), references)
}

const USERDATA: u8 = 12;

struct Words {
    primitives: [Name; 3],
    pointer: Name,
    /// By IR type.
    objects: [Name; 13],
}

static WORDS: std::sync::LazyLock<Words> = std::sync::LazyLock::new(|| Words {
    primitives: ["nil", "false", "true"].map(Name::new),
    pointer: "pointer".into(),
    objects: [
        "", "", "", "", "string", "upval", "thread", "proto", "function", "trace", "cdata",
        "table", "userdata",
    ]
    .map(Name::new),
});

fn object(
    raw: &RawBody<'_>,
    reference: u16,
    kind: u8,
    address: u64,
    functions: &mut Resolver<'_>,
) -> Constant {
    // The VM shows the address of a userdata's contents.
    let userdata_header_bytes = if raw.is_gc64 { 48 } else { 24 };
    let sent = raw
        .objects
        .binary_search_by_key(&reference, |(known, ..)| *known)
        .map(|found| raw.objects[found]);
    match (kind, sent) {
        (ir_type::STRING, Ok((_, length, text))) => {
            Constant::String { text: text.into(), length: length as u32 }
        }
        (ir_type::FUNCTION, Ok((_, function, _))) => {
            Constant::Function(functions.id(FunctionWord(function)))
        }
        _ => raw.foreign_name(address).map(|text| Constant::Object(text.into())).unwrap_or(
            Constant::Address {
                kind: WORDS.objects[usize::from(kind.min(USERDATA))],
                address: address.wrapping_add(if kind == USERDATA {
                    userdata_header_bytes
                } else {
                    0
                }),
            },
        ),
    }
}

#[inline(always)]
fn instruction(
    word: Ir,
    number: u32,
    step: Option<u32>,
    references: &References,
    vocabulary: &Vocabulary,
) -> IrInstruction {
    const SUNK: [u8; 2] = [253, 254];
    let (words, [first, second]) = (&vocabulary.ir, word.operands());
    let opcode = words.opcode(word.opcode());
    let operands = [
        match opcode.operands[0] {
            b'r' => references.operand(first),
            b'i' => Operand::Literal(first.into()),
            _ => Operand::None,
        },
        match opcode.operands[1] {
            b'r' => references.operand(second),
            b'i' => words
                .literal(opcode, second)
                .map_or_else(|plain| Operand::Literal(plain.into()), Operand::Word),
            _ => Operand::None,
        },
    ];
    let location = match word.spill_slot() {
        0 | 255 if SUNK.contains(&word.register()) => Location::Sunk(None),
        back if SUNK.contains(&word.register()) => Location::Sunk(number.checked_sub(back.into())),
        0 => words.register(word.register()).map_or(Location::None, Location::Register),
        slot => Location::Spill(4 * u16::from(slot)),
    };
    let (guard, phi) = (word.is_guard(), word.is_phi());
    IrInstruction {
        opcode: opcode.name,
        kind: words.kind(word.kind()),
        operands,
        guard,
        phi,
        location,
        step,
    }
}

impl Scene<'_> {
    /// `link` is the number of the other trace that this one ends in, or zero.
    pub fn body(&mut self, raw: &RawBody<'_>, start: Start, link: u16) -> TraceBody {
        let vocabulary = self.functions.vocabulary();
        let (constants, references) = constants(raw, &mut self.functions);
        let ir =
            raw.ir.iter().zip(1..).zip(steps_of_ir(raw, start)).map(|((word, number), step)| {
                instruction(Ir(u64::from_le_bytes(*word)), number, step, &references, &vocabulary)
            });
        let snapshots = raw.snapshots().map(|snapshot| Snapshot {
            ir: u32::from(snapshot.header.reference.saturating_sub(IR_BIAS))
                .min(raw.ir.len() as u32 + 1),
            // The VM trims the end of the code after it has noted these.
            offset: (u32::from(snapshot.header.machine_offset) * arch::CODE_UNIT_BYTES)
                .min(raw.machine.len() as u32),
            resume: self
                .functions
                .locate(snapshot.resume)
                // Without steps, nothing else tells where a built-in was called.
                .or_else(|| {
                    self.functions.locate(snapshot.last_call().filter(|_| raw.steps.is_empty())?)
                })
                .map(|(function, pc)| self.functions.place(function, pc)),
            slot_count: snapshot.header.slots.into(),
            slots: (snapshot.entries.iter().map(|entry| Slot {
                number: entry.slot().into(),
                value: references.operand(entry.reference()),
                frame: entry.is_frame(),
                continuation: entry.is_continuation(),
            }))
            .collect(),
        });
        let (ir, mut snapshots): (Vec<_>, Vec<_>) = (ir.collect(), snapshots.collect());
        let mut symbols = symbols(raw, start, &vocabulary);
        symbols.extend(
            self.state.traces.get(&link).map(|next| (next.code.start, Symbol::Trace(next.id))),
        );
        let loop_offset =
            Some(raw.loop_offset).filter(|offset| (1..raw.machine.len() as u32).contains(offset));
        if raw.snapshots().any(|it| it.header.machine_offset == raw::Snapshot::NO_OFFSET) {
            infer_offsets(raw, &symbols, &ir, &mut snapshots);
        }
        let machine =
            MachineCode { address: raw.address, bytes: raw.machine.into(), loop_offset, symbols };
        TraceBody { steps: self.functions.steps(&raw.steps), ir, constants, snapshots, machine }
    }
}

/// Builds from before 2021 do not note where a snapshot's code starts. That is after the last
/// guard of the one before.
fn infer_offsets(
    raw: &RawBody<'_>,
    symbols: &[(u64, Symbol)],
    ir: &[IrInstruction],
    snapshots: &mut [Snapshot],
) {
    // For each snapshot, from the start of its first jump to the end of its last.
    let mut jumps: Vec<Option<Range<u32>>> = vec![None; snapshots.len()];
    for (end, jump) in (6u32..).zip(raw.machine.windows(6)) {
        let ([0x0f, 0x80..=0x8f, a, b, c, d] | [_, 0xe9, a, b, c, d]) = *jump else { continue };
        let target = raw
            .address
            .wrapping_add(end.into())
            .wrapping_add(i32::from_le_bytes([a, b, c, d]) as u64);
        if let Some((_, Symbol::Exit(exit))) = symbols.iter().find(|(stub, _)| *stub == target)
            && let Some(jumps) = jumps.get_mut(usize::from(*exit))
        {
            jumps.get_or_insert(end - 5..end).end = end;
        }
    }
    let mut offset = 0;
    for (snapshot, jumps) in snapshots.iter_mut().zip(jumps) {
        let first = ir.get((snapshot.ir as usize).wrapping_sub(1));
        let least = match (first, &jumps) {
            (Some(first), _) if first.opcode == "LOOP" => raw.loop_offset,
            // What lies before a comparison's jump is still the snapshot's before.
            (Some(first), Some(jumps))
                if first.guard && snapshot.ir > 1 && !first.opcode.contains("LOAD") =>
            {
                jumps.start
            }
            _ => 0,
        };
        snapshot.offset = offset.max(least).min(raw.machine.len() as u32);
        offset = snapshot.offset.max(jumps.map_or(0, |it| it.end));
    }
}
