use std::fmt;
use std::path::Path;
use std::sync::Arc;

use vmscope_model::{Metric, Order};

use crate::description::LARGEST_PC;
use crate::export::INSTRUCTIONS_METRIC;
use crate::output::{self, Output};
use crate::shared::Shared;
use crate::{CostId, Error, Function, FunctionId, Level, Opcode, Recorder};

/// Holds a VM's definitions, and adds up what its [`Recorder`]s measure. Clones share all that.
///
/// If `VMSCOPE_OUTPUT_DIR` names a folder, the profiler keeps a recording there up to date: about
/// once a second, and when its recorders end.
#[derive(Clone)]
pub struct Profiler(pub(crate) Arc<Shared>);

impl Profiler {
    /// A profiler for the VM of this name and version, which reports show.
    pub fn new(vm: &str, version: &str, level: Level) -> Self {
        let output = Output::from_env().filter(|_| level != Level::None);
        Self(Arc::new(Shared::new(vm, version, level, output)))
    }

    /// The level that it was made with. At [`Level::None`] a VM can skip making listings.
    pub fn level(&self) -> Level {
        self.0.level
    }

    /// Describes the opcode that the VM knows by this number. Repeating a definition is harmless.
    pub fn define_opcode(&self, number: u32, opcode: Opcode) -> Result<(), Error> {
        let mut book = self.0.book();
        let known = book.opcodes.entry(number).or_insert_with(|| opcode.clone());
        if *known != opcode {
            return invalid(format!("opcode {number} is already defined, as {}", known.name));
        }
        Ok(())
    }

    /// Adds a function, at any time and from any thread. The opcodes of its listing come first.
    pub fn define_function(&self, mut function: Function) -> Result<FunctionId, Error> {
        function.listing.order_by_key(|instruction| instruction.pc);
        let name = &function.name;
        if let Some(pair) = function.listing.windows(2).find(|pair| pair[0].pc == pair[1].pc) {
            return invalid(format!("the listing of {name} has pc {} twice", pair[0].pc));
        }
        if function.loops.iter().any(|shape| !(shape.start..=shape.end).contains(&shape.body)) {
            return invalid(format!("a loop of {name} has its body outside of it"));
        }
        let mut book = self.0.book();
        for instruction in &function.listing {
            if instruction.pc > LARGEST_PC {
                return Err(Error::PcTooLarge(instruction.pc));
            }
            if !book.opcodes.contains_key(&instruction.opcode) {
                return Err(Error::UnknownOpcode(instruction.opcode));
            }
        }
        book.functions.push(function);
        Ok(FunctionId(book.functions.len() as u32 - 1))
    }

    /// Gives the text of a [`Function::file`], so that reports can show it.
    pub fn define_source(&self, file: &str, text: &str) {
        self.0.book().sources.insert(file.into(), text.into());
    }

    /// Adds a cost of the VM's own, such as gas or fuel, for [`Recorder::charge`].
    pub fn define_cost(&self, name: &str, unit: &str) -> Result<CostId, Error> {
        let mut book = self.0.book();
        if [Metric::TIME, Metric::CALLS, Metric::ALLOCATED, INSTRUCTIONS_METRIC].contains(&name)
            || book.costs.iter().any(|(known, _)| known == name)
        {
            return invalid(format!("there is already a metric named {name}"));
        }
        book.costs.push((name.into(), unit.into()));
        Ok(CostId(book.costs.len() as u32 - 1))
    }

    /// Puts a warning at the top of reports, such as that some code ran uncounted. `code` is a
    /// stable word in kebab-case. The same warning is shown once.
    pub fn warn(&self, code: &str, message: &str) {
        self.0.book().warnings.insert((code.into(), message.into()));
    }

    /// A recorder for one thread. Those with the same name are shown as one.
    pub fn recorder(&self, thread: &str) -> Recorder {
        Recorder::new(self.0.clone(), thread)
    }

    /// Writes a recording of all that recorders have handed over, by [`Recorder::flush`] or by
    /// being dropped. It replaces any file at `path`, and can be called again later.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        output::write(path, self.0.profile())
            .map_err(|source| Error::Save { path: path.into(), source })
    }
}

fn invalid<T>(message: String) -> Result<T, Error> {
    Err(Error::InvalidDefinition(message))
}

impl fmt::Debug for Profiler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Profiler");
        fields.field("vm", &self.0.book().vm).field("level", &self.0.level).finish_non_exhaustive()
    }
}
