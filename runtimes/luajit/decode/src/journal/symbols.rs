//! The names of the places that a trace's machine code jumps to and calls.

use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::Start;
use vmscope_luajit_vm::raw;
use vmscope_model::{Name, Symbol};

use super::raw_body::RawBody;
use crate::listing::{Processor, aarch64};
use crate::vocabulary::Vocabulary;

pub fn symbols(raw: &RawBody<'_>, start: Start, vocabulary: &Vocabulary) -> Vec<(u64, Symbol)> {
    let stub = |exit: usize| {
        let group = u64::from_le_bytes(*raw.stub_groups.get(exit / raw::EXITS_PER_GROUP)?);
        Some(group.wrapping_add(raw::EXIT_STUB_BYTES * (exit % raw::EXITS_PER_GROUP) as u64))
    };
    let exit = |exit: usize| Some((stub(exit)?, Symbol::Exit(exit as u16)));
    let mut symbols: Vec<_> = (0..raw.snapshots.len()).filter_map(exit).collect();
    // A side trace's check of the stack leaves through its parent's exit, or has a stub of its own.
    let (stack_check, targets) = if Processor::own() == Processor::Aarch64 {
        let own = stub(raw.snapshots.len()).filter(|_| start.parent != 0);
        let targets = aarch64::with_targets(raw.address, raw.machine).filter_map(|it| it.1);
        (own.map(|stub| (stub, Symbol::Function("stack_check".into()))), targets.collect())
    } else {
        let inherited = Some(start.parent_exit()).filter(|exit| *exit >= raw.snapshots.len());
        (inherited.and_then(exit), x86_64_calls(raw))
    };
    symbols.extend(stack_check);
    let exits = symbols.len();
    for target in targets {
        if let Some(name) = vocabulary.helpers_by_address.get(&target)
            && symbols[exits..].iter().all(|(known, _)| *known != target)
        {
            symbols.push((target, Symbol::Function(*name)));
        }
    }
    let is_symbol =
        |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let calls = raw.foreign.iter().filter(|(_, name)| is_symbol(name) && !name.ends_with("LL"));
    symbols.extend(calls.map(|(address, name)| (*address, Symbol::Function(Name::new(name)))));
    symbols
}

/// Disassembling every trace would cost more than all the rest, so calls are found by their
/// opcode's byte. A byte that only looks like one leads to no known address, or does no harm.
fn x86_64_calls(raw: &RawBody<'_>) -> Vec<u64> {
    const CALL: u8 = 0xe8;
    /// With `mov rax, imm64` before it, for a function that is out of reach.
    const CALL_RAX: [u8; 2] = [0xff, 0xd0];
    let code = raw.machine;
    let target = |at: usize| {
        if code[at] == CALL {
            let distance = Cursor(&code[at + 1..]).u32()? as i32;
            Some(raw.address.wrapping_add(at as u64 + 5).wrapping_add_signed(distance.into()))
        } else {
            let from = at.checked_sub(9).filter(|_| code[at - 1] == CALL_RAX[0])?;
            Cursor(&code[from..]).u64()
        }
    };
    memchr::memchr2_iter(CALL, CALL_RAX[1], code).filter_map(target).collect()
}
