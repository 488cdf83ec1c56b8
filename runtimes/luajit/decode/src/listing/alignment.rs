//! Infers which IR instruction each machine instruction came from.
//!
//! The VM records only where each snapshot's code starts, and a loop without guards is a single
//! snapshot. But it emits code in the order of the IR, into the registers that the IR names. So
//! the best order-keeping match of operations pins most instructions down, and the rest lie
//! between two that are pinned.

use vmscope_model::{IrInstruction, Location, Name, Operand, Symbol, TraceBody};

use super::operation::*;
use super::row::Row;

/// Past this, a snapshot's instructions keep its whole range.
const MOST_PAIRS: usize = 1 << 20;

/// The score of a call that the IR names, which no run of likelier guesses outweighs.
const SAME_CALLEE: u32 = 1 << 10;

/// `None` for an instruction that makes no call.
fn callee(instruction: &IrInstruction) -> Option<Callee> {
    Some(Callee::OneOf(match (instruction.opcode.as_str(), instruction.operands[1]) {
        ("CALLXS", _) => return Some(Callee::Any),
        ("CALLN" | "CALLA" | "CALLL" | "CALLS", Operand::Word(name)) => {
            return Some(Callee::Named(name));
        }
        ("CALLN" | "CALLA" | "CALLL" | "CALLS", _) => return Some(Callee::Any),
        ("SNEW" | "XSNEW", _) => &["lj_str_new"],
        ("TNEW", _) => &["lj_tab_new1"],
        ("TDUP", _) => &["lj_tab_dup"],
        ("CNEW" | "CNEWI", _) => &["lj_mem_newgco", "lj_cdata_newv"],
        ("BUFPUT", _) => &[
            "lj_buf_putstr",
            "lj_buf_putchar",
            "lj_buf_putmem",
            "lj_strfmt_putint",
            "lj_strfmt_putnum",
        ],
        ("BUFSTR", _) => &["lj_buf_tostr"],
        ("TOSTR", _) => &["lj_strfmt_num", "lj_strfmt_int", "lj_strfmt_char"],
        ("STRTO", _) => &["lj_strscan_num"],
        ("NEWREF", _) => &["lj_tab_newkey"],
        ("ALEN", _) => &["lj_tab_len", "lj_tab_len_hint"],
        ("OBAR", _) => &["lj_gc_barrieruv"],
        ("POW", _) => &["pow", "lj_carith_powi64", "lj_carith_powu64"],
        ("DIV", _) if instruction.kind != "num" => &["lj_carith_divi64", "lj_carith_divu64"],
        ("MOD", _) => &["lj_vm_modi", "lj_carith_modi64", "lj_carith_modu64"],
        ("FPMATH", _) => &["log", "lj_vm_log2"],
        _ => return None,
    }))
}

/// Whether an IR instruction has no machine code of its own.
pub fn is_silent(instruction: &IrInstruction) -> bool {
    // A BUFPUT formats or copies the value itself, and then nothing needs the string.
    let is_fused = instruction.location == Location::None
        && matches!(instruction.opcode.as_str(), "TOSTR" | "SNEW");
    is_fused
        || matches!(instruction.location, Location::Sunk(_))
        || matches!(instruction.opcode.as_str(), "NOP" | "CARG" | "PHI" | "RENAME" | "USE" | "XBAR")
}

fn of_ir(instruction: &IrInstruction, registers: &[Name]) -> Operation {
    let is_float = matches!(instruction.kind.as_str(), "num" | "flt");
    let kinds = match (instruction.opcode.as_str(), is_float) {
        _ if is_silent(instruction) => return NOTHING,
        ("LOOP", _) => return NOTHING,
        ("ADD", true) | ("TOBIT", _) => FLOAT_ADD,
        ("SUB", true) => FLOAT_SUBTRACT,
        ("MUL", true) => FLOAT_MULTIPLY,
        ("DIV", true) => FLOAT_DIVIDE,
        ("NEG" | "ABS" | "MIN" | "MAX", true) => FLOAT_OTHER,
        ("FPMATH", _) => FLOAT_OTHER,
        ("CONV", _) => CONVERT,
        ("ADD" | "ADDOV" | "AREF" | "STRREF", _) => ADD,
        ("SUB" | "SUBOV", _) => SUBTRACT | ADD,
        ("MUL" | "MULOV", _) => MULTIPLY,
        ("BAND", _) => AND,
        ("BOR", _) => OR,
        ("BXOR" | "BNOT", _) => XOR,
        ("BSHL" | "BSHR" | "BSAR" | "BROL" | "BROR" | "BSWAP", _) => SHIFT,
        ("HREF" | "UREFO" | "UREFC", _) => LOAD,
        (opcode, _) if opcode.ends_with("LOAD") => LOAD,
        (opcode, _) if opcode.ends_with("STORE") => STORE,
        _ => 0,
    };
    let register = match instruction.location {
        Location::Register(name) => registers.iter().position(|known| name == *known),
        _ => None,
    };
    let callee = callee(instruction);
    let kinds = kinds | callee.map_or(0, |_| CALL) | if instruction.guard { GUARD } else { 0 };
    Operation { kinds, register, callee: callee.unwrap_or(Callee::Any) }
}

fn of_machine(row: &Row, symbol: Option<Symbol>) -> Operation {
    let operation = row.operation();
    match (operation.kinds, symbol) {
        (JUMP, _) => NOTHING,
        (_, Some(Symbol::Exit(_))) => Operation { kinds: GUARD, ..NOTHING },
        // The collector's step belongs to no one allocation.
        (CALL, Some(Symbol::Function(name))) if name == "lj_gc_step_jit" => NOTHING,
        (_, Some(Symbol::Function(name))) => Operation { callee: Callee::Named(name), ..operation },
        _ => operation,
    }
}

fn score(machine: Operation, ir: Operation) -> u32 {
    let same_register = machine.register.is_some() && machine.register == ir.register;
    match machine.kinds & ir.kinds {
        0 => 0,
        kind if kind & COMMON != 0 => 2 * u32::from(same_register),
        GUARD | STORE => 1,
        CALL => match (machine.callee, ir.callee) {
            (Callee::Named(called), Callee::Named(name)) => SAME_CALLEE * u32::from(called == name),
            (Callee::Named(called), Callee::OneOf(names)) => {
                SAME_CALLEE * u32::from(names.contains(&called.as_str()))
            }
            (Callee::Any, Callee::Any) => 5,
            _ => 4,
        },
        _ => 2 + 2 * u32::from(same_register),
    }
}

/// The IR index that each machine instruction is pinned to, in the match with the highest score.
fn best_match(machine: &[Operation], ir: &[Operation]) -> Vec<Option<usize>> {
    let mut pinned = vec![None; machine.len()];
    let matchable = |operations: &[Operation]| -> (Vec<usize>, Vec<Operation>) {
        operations.iter().copied().enumerate().filter(|(_, it)| it.kinds != 0).unzip()
    };
    let ((machine_places, machine), (ir_places, ir)) = (matchable(machine), matchable(ir));
    if machine.len() * ir.len() > MOST_PAIRS {
        return pinned;
    }
    let width = ir.len() + 1;
    let mut best = vec![0; (machine.len() + 1) * width];
    for (row, one) in machine.iter().enumerate().rev() {
        for (column, other) in ir.iter().enumerate().rev() {
            let at = row * width + column;
            best[at] = (score(*one, *other) + best[at + width + 1])
                .max(best[at + 1])
                .max(best[at + width]);
        }
    }
    let (mut row, mut column) = (0, 0);
    while row < machine.len() && column < ir.len() {
        let (at, gain) = (row * width + column, score(machine[row], ir[column]));
        if gain > 0 && best[at] == gain + best[at + width + 1] {
            pinned[machine_places[row]] = Some(ir_places[column]);
            (row, column) = (row + 1, column + 1);
        } else if best[at] == best[at + width] {
            row += 1;
        } else {
            column += 1;
        }
    }
    pinned
}

/// Sets `ir` for the rows of one snapshot.
pub fn align(body: &TraceBody, registers: &[Name], rows: &mut [Row]) {
    let Some(snapshot) = rows.first().and_then(|row| row.snapshot).map(usize::from) else { return };
    // The first snapshot's code also has what precedes it: a side trace's inherited values.
    let first = if snapshot == 0 { 1 } else { body.snapshots[snapshot].ir.max(1) };
    let end = body.snapshots.get(snapshot + 1).map_or(body.ir.len() as u32 + 1, |next| next.ir);
    let instructions =
        body.ir.get(first as usize - 1..end.saturating_sub(1) as usize).unwrap_or_default();
    let Some(last) = instructions.iter().rposition(|instruction| !is_silent(instruction)) else {
        return;
    };
    let symbol = |row: &Row| {
        let target = row.target?;
        body.machine
            .symbols
            .iter()
            .find(|(address, _)| *address == target)
            .map(|(_, symbol)| *symbol)
    };
    let pinned = match last {
        0 => vec![None; rows.len()],
        _ => best_match(
            &rows.iter().map(|row| of_machine(row, symbol(row))).collect::<Vec<_>>(),
            &instructions.iter().map(|it| of_ir(it, registers)).collect::<Vec<_>>(),
        ),
    };
    let mut earlier = 0;
    for (row, pin) in rows.iter_mut().zip(&pinned) {
        earlier = pin.unwrap_or(earlier);
        row.ir = Some((first + earlier as u32, 0));
    }
    let mut later = last;
    for (row, pin) in rows.iter_mut().zip(&pinned).rev() {
        later = pin.unwrap_or(later);
        row.ir = row.ir.map(|(from, _)| (from, first + later as u32));
    }
}
