//! The recording, as the records of one VM see it.

use vmscope_collect::JournalOrigin;
use vmscope_model::{Builder, Fact, FunctionId, Lines, ProcessId, State, ThreadId};

use crate::functions::{Functions, Sighting};
use crate::identities::{Leaders, Who};
use crate::sources::Places;

/// What either kind of record is decoded into.
pub struct Output<'a> {
    pub builder: &'a mut Builder,
    pub process: ProcessId,
    pub running: State,
    pub leaders: &'a Leaders,
    pub origin: &'a JournalOrigin,
    pub places: &'a Places,
    pub functions: &'a mut Functions,
}

impl Output<'_> {
    pub fn since_start_ns(&self, at_ns: u64) -> u64 {
        at_ns.saturating_sub(self.origin.epoch_ns)
    }

    pub fn function(&mut self, seen: Sighting<'_>) -> FunctionId {
        self.functions.function(seen, self.places, self.origin.keep_source, self.builder)
    }

    pub fn lines_of(&self, function: FunctionId) -> Option<Lines> {
        self.functions.lines_of(function)
    }

    /// Defines a thread, or says what has changed of a known one.
    pub fn thread(&mut self, known: Option<(ThreadId, &Who)>, who: &Who) -> ThreadId {
        let Some((id, before)) = known else {
            return self.builder.thread(who.thread(self.process));
        };
        if before != who {
            self.builder.push(Fact::Thread(id, who.thread(self.process)));
        }
        id
    }

    pub fn marker(&mut self, name: &str) -> FunctionId {
        self.functions.marker(name, self.builder)
    }
}
