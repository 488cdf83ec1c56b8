//! The text of traces, in the notation of LuaJIT's own tools.

pub(crate) mod aarch64;
mod alignment;
mod ir;
pub mod jdump;
pub(crate) mod machine;
mod operation;
mod processor;
mod row;
pub(crate) mod text;
mod x86_64;

use vmscope_model::{MachineRow, Profile, Symbol, TraceBody, TraceListing};

use self::ir::IrText;
use self::machine::{Disassembly, MachineText};
pub use self::processor::Processor;

pub fn list_trace(profile: &Profile, body: &TraceBody, processor: Processor) -> TraceListing {
    let (ir, mut text) = (IrText { profile, body }, MachineText::new(profile, body));
    let row = |row: &machine::Row| {
        let (exit, trace) = match text.symbol(row) {
            Some(Symbol::Exit(exit)) => (Some(exit), None),
            Some(Symbol::Trace(trace)) => (None, Some(trace)),
            _ => (None, None),
        };
        MachineRow {
            offset: row.offset,
            length: row.length(),
            text: text.symbolic(row),
            exit,
            trace,
            snapshot: row.snapshot,
            ir: row.ir,
        }
    };
    TraceListing {
        ir: body.ir.iter().map(|instruction| ir.row(instruction)).collect(),
        snapshots: body.snapshots.iter().map(|snapshot| ir.snapshot(snapshot)).collect(),
        machine: Disassembly::new(body, processor).rows.iter().map(row).collect(),
    }
}
