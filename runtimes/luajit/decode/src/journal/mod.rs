//! Turns a journal's records into facts.

mod aborts;
mod attribution;
mod body;
mod functions;
mod origins;
mod samples;
mod state;
mod traces;

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use vmscope_collect::{Decoder, Definition, JournalId, JournalOrigin, Malformed};
use vmscope_luajit_agent::protocol::{RUNTIME, kind};
use vmscope_model::*;
use vmscope_probe::Cursor;

use self::functions::{Functions, Resolver};
use self::state::LuaState;
use self::traces::DetailBudget;
use crate::code::Library;
use crate::vocabulary::Vocabulary;

#[derive(Default)]
pub struct LuaJitDecoder {
    journals: FxHashMap<JournalId, Journal>,
    shared: Shared,
}

#[derive(Default)]
struct Shared {
    library: Library,
    budget: DetailBudget,
    /// That of the latest process, with the part of its greeting that it was made from.
    vocabulary: Option<(Vec<u8>, Arc<Vocabulary>)>,
}

/// One process.
struct Journal {
    process: ProcessRow,
    /// `None` until the agent has greeted us.
    functions: Option<Functions>,
    folder: PathBuf,
    states: FxHashMap<u32, LuaState>,
}

/// A fork that only runs another program never gets as far as an id.
struct ProcessRow {
    origin: JournalOrigin,
    version: String,
    settings: Vec<(String, String)>,
    id: Option<ProcessId>,
}

impl ProcessRow {
    fn id(&mut self, out: &mut Builder) -> ProcessId {
        *self.id.get_or_insert_with(|| {
            out.process(Process {
                host: self.origin.host.clone(),
                pid: Some(self.origin.pid),
                runtime: RUNTIME.into(),
                version: self.version.clone(),
                command: self.origin.command.clone(),
                settings: self.settings.clone(),
            })
        })
    }

    fn set(&mut self, key: &str, value: String, out: &mut Builder) {
        match self.settings.iter_mut().find(|(known, _)| known == key) {
            Some((_, known)) if *known == value => return,
            Some((_, known)) => known.clone_from(&value),
            None => self.settings.push((key.into(), value.clone())),
        }
        if let Some(process) = self.id {
            out.push(Fact::Setting { process, key: key.into(), value });
        }
    }
}

/// What the decoding of one state's record works with.
struct Scene<'a> {
    process: &'a mut ProcessRow,
    state: &'a mut LuaState,
    functions: Resolver<'a>,
    budget: &'a mut DetailBudget,
}

impl Scene<'_> {
    fn thread(&mut self) -> ThreadId {
        let out = &mut *self.functions.out;
        *self.state.thread.get_or_insert_with(|| {
            let process = self.process.id(out);
            out.thread(Thread { process, name: format!("Lua state {}", self.state.number) })
        })
    }

    fn read_time(&mut self, record: &mut Cursor<'_>) -> Option<u64> {
        let at_ns = record.u64()?.saturating_sub(self.process.origin.epoch_ns);
        self.functions.out.advance(at_ns);
        Some(at_ns)
    }
}

fn read_text(record: &mut Cursor<'_>) -> Option<String> {
    Some(String::from_utf8_lossy(record.bytes()?).into_owned())
}

impl Journal {
    fn greet(
        &mut self,
        mut record: Cursor<'_>,
        shared: &mut Shared,
        out: &mut Builder,
    ) -> Option<()> {
        self.process.version = read_text(&mut record)?;
        self.folder = read_text(&mut record)?.into();
        if shared.vocabulary.as_ref().is_none_or(|(greeting, _)| greeting != record.0) {
            let greeting = record.0.to_vec();
            let (funcf, last_ir_opcode) = (record.u8()?, record.u8()?);
            let helpers =
                record.bytes()?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            let vocabulary = Vocabulary::new(
                funcf,
                last_ir_opcode,
                &helpers.collect::<Vec<_>>(),
                &read_text(&mut record)?,
            );
            shared.vocabulary = Some((greeting, Arc::new(vocabulary)));
        }
        let (_, vocabulary) = shared.vocabulary.as_ref()?;
        if !vocabulary.gaps.is_empty() {
            let (version, gaps) = (&self.process.version, vocabulary.gaps.join(" and "));
            out.warn(
                "unknown-build",
                format!(
                    "vmscope does not know this build of {version}, and shows {gaps} as numbers"
                ),
            );
        }
        self.functions = Some(Functions::new(vocabulary.clone()));
        Some(())
    }

    fn decode(
        &mut self,
        kind: u16,
        mut record: Cursor<'_>,
        shared: &mut Shared,
        out: &mut Builder,
    ) -> Option<()> {
        match kind {
            kind::HELLO => self.greet(record, shared, out)?,
            kind::WARNING => out.warn(&read_text(&mut record)?, read_text(&mut record)?),
            kind::SETTING => {
                self.process.set(&read_text(&mut record)?, read_text(&mut record)?, out)
            }
            kind::CODE => {
                let folder = self.process.origin.keep_source.then_some(self.folder.as_path());
                self.functions.as_mut()?.load(record, &mut shared.library, folder)?
            }
            kind::NATIVE => self.functions.as_mut()?.name_native(record)?,
            kind::CLOSE => {
                if let Some(mut state) = self.states.remove(&record.u32()?) {
                    state.report_exits(out);
                }
            }
            _ => {
                let number = record.u32()?;
                let functions = self.functions.as_mut()?.resolver(&mut shared.library, out);
                let state = self.states.entry(number).or_insert_with(|| LuaState::new(number));
                Scene { process: &mut self.process, state, functions, budget: &mut shared.budget }
                    .decode(kind, record)?
            }
        }
        Some(())
    }
}

impl Scene<'_> {
    fn decode(&mut self, kind: u16, mut record: Cursor<'_>) -> Option<()> {
        match kind {
            kind::OPEN => {
                let inherited = record.u8()? != 0;
                (!inherited).then(|| self.thread());
                Some(())
            }
            kind::PARAMETERS => self.parameters(record),
            kind::TRACE => self.trace(record),
            kind::ABORT => self.abort(record),
            kind::FLUSH => self.flush(record),
            kind::EXIT => self.exit(record),
            kind::COUNTED_EXIT => self.counted_exit(record),
            kind::SAMPLE => self.sample(record),
            _ => None,
        }
    }
}

impl Decoder for LuaJitDecoder {
    fn open(&mut self, journal: JournalId, origin: JournalOrigin) {
        let process = ProcessRow { origin, version: String::new(), settings: Vec::new(), id: None };
        let (folder, states) = Default::default();
        self.journals.insert(journal, Journal { process, functions: None, folder, states });
    }

    fn record(
        &mut self,
        journal: JournalId,
        kind: u16,
        payload: &[u8],
        out: &mut Builder,
    ) -> Result<(), Malformed> {
        let journal = self.journals.get_mut(&journal).ok_or(Malformed)?;
        journal.decode(kind, Cursor(payload), &mut self.shared, out).ok_or(Malformed)
    }

    fn flush(&mut self, out: &mut Builder) {
        let states = self.journals.values_mut().flat_map(|journal| journal.states.values_mut());
        states.for_each(|state| state.report_exits(out));
    }

    fn close(&mut self, journal: JournalId, out: &mut Builder) {
        let states = self
            .journals
            .remove(&journal)
            .into_iter()
            .flat_map(|journal| journal.states.into_values());
        states.for_each(|mut state| state.report_exits(out));
    }

    fn held(&self) -> Option<Vec<Definition>> {
        let mut held = Vec::new();
        self.shared.library.held(&mut held);
        for journal in self.journals.values() {
            held.extend(journal.process.id.map(Definition::from));
            journal.functions.iter().for_each(|functions| functions.held(&mut held));
            journal.states.values().for_each(|state| state.held(&mut held));
        }
        Some(held)
    }
}
