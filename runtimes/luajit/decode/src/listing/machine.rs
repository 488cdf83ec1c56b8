//! A trace's machine code, instruction by instruction.

use rustc_hash::FxHashMap;
use vmscope_model::{Profile, Symbol, TraceBody};

use super::alignment::align;
pub use super::alignment::is_silent;
use super::row::Instruction;
pub use super::row::Row;
use super::{Processor, aarch64, x86_64};

pub struct Disassembly {
    pub rows: Vec<Row>,
}

impl Disassembly {
    pub fn new(body: &TraceBody, processor: Processor) -> Self {
        let mut rows = processor.rows(&body.machine);
        for row in &mut rows {
            let after = body.snapshots.partition_point(|snapshot| snapshot.offset <= row.offset);
            row.snapshot = after.checked_sub(1).map(|snapshot| snapshot as u16);
        }
        rows.chunk_by_mut(|one, next| one.snapshot == next.snapshot)
            .for_each(|rows| align(body, processor.registers(), rows));
        Self { rows }
    }
}

pub struct MachineText<'a> {
    profile: &'a Profile,
    symbols: FxHashMap<u64, Symbol>,
    loop_address: Option<u64>,
    address: u64,
    printer: x86_64::Printer,
}

impl<'a> MachineText<'a> {
    pub fn new(profile: &'a Profile, body: &TraceBody) -> Self {
        let code = &body.machine;
        let loop_address = code.loop_offset.map(|offset| code.address.wrapping_add(offset.into()));
        Self {
            profile,
            symbols: code.symbols.iter().copied().collect(),
            loop_address,
            address: code.address,
            printer: x86_64::Printer::new(),
        }
    }

    pub fn symbol(&self, row: &Row) -> Option<Symbol> {
        self.symbols.get(&row.target?).copied()
    }

    /// What stands after `->`: an exit's number, `LOOP`, a trace or a function.
    pub fn target_name(&self, row: &Row) -> Option<String> {
        match self.symbol(row) {
            Some(Symbol::Exit(exit)) => Some(exit.to_string()),
            Some(Symbol::Function(name)) => Some(name.to_string()),
            Some(Symbol::Trace(trace)) => {
                Some(format!("trace {}", self.profile.traces[trace].number))
            }
            None => (row.target? == self.loop_address?).then(|| "LOOP".into()),
        }
    }

    pub fn address(&self, row: &Row) -> u64 {
        self.address.wrapping_add(row.offset.into())
    }

    pub fn plain(&mut self, row: &Row) -> String {
        match &row.instruction {
            Instruction::X86_64(instruction) => self.printer.text(instruction),
            Instruction::Aarch64(word) => aarch64::text(*word, self.address(row)),
        }
    }

    /// With a name in the place of an address.
    pub fn symbolic(&mut self, row: &Row) -> String {
        let Some(name) = self.target_name(row) else { return self.plain(row) };
        match &row.instruction {
            Instruction::X86_64(instruction) => self.printer.before_target(instruction) + &name,
            Instruction::Aarch64(word) => aarch64::before_target(*word) + &name,
        }
    }
}
