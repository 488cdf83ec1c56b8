//! Turns what the BEAM's agent writes, samples or call trees, into facts.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod activities;
mod calls;
mod functions;
mod identities;
mod journal;
mod levels;
mod names;
mod native;
mod natures;
mod outline;
mod output;
mod samples;
mod sources;
mod symbols;
mod threads;
mod trees;
mod waits;

use rustc_hash::FxHashMap;
use vmscope_beam_agent::wire::Batch;
use vmscope_collect::{Decoder, Definition, JournalId, JournalOrigin, Malformed, report_malformed};
use vmscope_journal::Cursor;
use vmscope_model::Builder;

pub use crate::activities::{ETS_SCAN, KERNEL};
use crate::functions::Functions;
use crate::journal::Journal;
pub use crate::natures::is_platform;
pub use crate::samples::SCHEDULER;
pub use crate::symbols::{Library, Place, Symbols};
pub use crate::threads::SCHEDULERS;

/// [`Process::runtime`](vmscope_model::Process), and the name under which journals are handed in.
pub const RUNTIME: &str = "beam";

#[derive(Default)]
pub struct BeamDecoder {
    journals: FxHashMap<JournalId, Journal>,
    functions: Functions,
    inventories: usize,
}

impl BeamDecoder {
    /// Only such a decoder takes native frames.
    pub fn with_symbols(symbols: Box<dyn Symbols>) -> Self {
        let mut decoder = Self::default();
        decoder.functions.symbols = Some(symbols);
        decoder
    }

    /// How many the journals have had that are closed.
    pub fn inventories(&self) -> usize {
        self.inventories
    }

    /// Takes the records of a drained session.
    pub fn batch(&mut self, journal: JournalId, batch: &[u8], out: &mut Builder) {
        let mut rest = Cursor(batch);
        while !rest.is_empty() {
            let Some((kind, payload)) = Batch::read(&mut rest) else {
                return report_malformed(out);
            };
            self.record(journal, kind, payload, out).unwrap_or_else(|_| report_malformed(out));
        }
    }
}

impl Decoder for BeamDecoder {
    fn open(&mut self, journal: JournalId, origin: JournalOrigin) {
        self.journals.insert(journal, Journal::new(origin));
    }

    fn record(
        &mut self,
        journal: JournalId,
        kind: u16,
        payload: &[u8],
        out: &mut Builder,
    ) -> Result<(), Malformed> {
        let journal = self.journals.get_mut(&journal).ok_or(Malformed)?;
        journal.record(kind, payload, &mut self.functions, out).ok_or(Malformed)
    }

    fn flush(&mut self, out: &mut Builder) {
        self.journals.values_mut().for_each(|journal| journal.flush(&mut self.functions, out));
    }

    fn close(&mut self, journal: JournalId, out: &mut Builder) {
        if let Some(mut journal) = self.journals.remove(&journal) {
            journal.release(&mut self.functions, out);
            self.inventories += journal.levels.inventories;
        }
    }

    fn held(&self) -> Option<Vec<Definition>> {
        Some(self.journals.values().flat_map(Journal::held).chain(self.functions.held()).collect())
    }
}
