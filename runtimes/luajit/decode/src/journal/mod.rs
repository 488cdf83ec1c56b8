//! Turns a journal's records into facts.

mod aborts;
mod activity;
mod attribution;
mod body;
mod budget;
mod execution;
mod functions;
mod keeper;
mod live;
mod native;
mod origins;
mod patterns;
mod raw_body;
mod repetition;
mod replay;
mod samples;
mod spans;
mod stacks;
mod state;
mod symbols;
mod traces;

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use vmscope_collect::{Capture, Decoder, Definition, JournalId, JournalOrigin, Malformed};
use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::{FunctionWord, RUNTIME, kind};
use vmscope_model::*;
use vmscope_modules::Names;

use self::budget::DetailBudget;
use self::functions::{Functions, Resolver};
use self::keeper::Keeper;
use self::native::Libraries;
use self::repetition::Repetition;
use self::state::LuaState;
use crate::code::{Library, Sources};
use crate::vocabulary::Vocabulary;

#[derive(Default)]
pub struct LuaJitDecoder {
    journals: FxHashMap<JournalId, Journal>,
    shared: Shared,
}

#[derive(Default)]
struct Shared {
    library: Library,
    names: Names,
    budget: DetailBudget,
    keeper: Keeper,
    /// The function that `--capture` names, once a LuaJIT has been seen.
    captured: Option<String>,
    /// That of the latest process, with the part of its greeting that it was made from.
    vocabulary: Option<(Vec<u8>, Arc<Vocabulary>)>,
}

/// One process.
struct Journal {
    process: ProcessRow,
    /// `None` until the agent has greeted us.
    functions: Option<Functions>,
    sources: Sources,
    libraries: Libraries,
    states: FxHashMap<u32, LuaState>,
    /// Oldest first.
    closed: VecDeque<u32>,
}

/// A fork that only runs another program never gets as far as an id.
struct ProcessRow {
    origin: JournalOrigin,
    version: String,
    settings: Vec<(String, String)>,
    id: Option<ProcessId>,
    span_names: FxHashMap<u16, Name>,
    heaps: live::Heaps,
    repetition: Repetition,
}

impl ProcessRow {
    fn capture(&self) -> Option<&Capture> {
        self.origin.capture.as_ref()
    }

    fn id(&mut self, out: &mut Builder) -> ProcessId {
        *self.id.insert(self.id.unwrap_or_else(|| out.process(self.definition())))
    }

    fn definition(&self) -> Process {
        Process {
            host: self.origin.host.clone(),
            pid: Some(self.origin.pid),
            runtime: RUNTIME.into(),
            version: self.version.clone(),
            command: self.origin.command.clone(),
            settings: self.settings.clone(),
            ended: None,
        }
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
    keeper: &'a mut Keeper,
    libraries: &'a mut Libraries,
    names: &'a mut Names,
}

impl Scene<'_> {
    fn thread(&mut self) -> ThreadId {
        let out = &mut *self.functions.out;
        *self.state.thread.get_or_insert_with(|| {
            let process = self.process.id(out);
            out.metric(Metric::time(Method::Sampled));
            out.thread(Thread::named(process, format!("Lua state {}", self.state.number)))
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
    /// Passes on the counts of one state, or of all.
    fn report(&mut self, only: Option<u32>, out: &mut Builder) {
        for state in
            self.states.values_mut().filter(|state| only.is_none_or(|only| only == state.number))
        {
            state.report_exits(out);
            if let (Some(process), Some(thread), Some(functions)) =
                (self.process.id, state.thread, &self.functions)
            {
                state.counts.report(process, thread, &functions.vocabulary.bytecode, out);
            }
        }
    }

    fn store_survivors(&mut self, number: u32, shared: &mut Shared, out: &mut Builder) {
        if self.states.contains_key(&number)
            && let Some(mut scene) = self.scene(number, shared, out)
        {
            scene.store_survivors();
        }
    }

    /// Keeps only its thread, for a while: the host's samples are still filed under it.
    fn close_state(&mut self, number: u32) {
        const MOST_CLOSED: usize = 64;
        if let Some(state) = self.states.get_mut(&number) {
            state.close();
            self.closed.push_back(number);
        }
        if self.closed.len() > MOST_CLOSED {
            self.closed.pop_front().map(|oldest| self.states.remove(&oldest));
        }
    }

    fn greet(
        &mut self,
        mut record: Cursor<'_>,
        shared: &mut Shared,
        out: &mut Builder,
    ) -> Option<()> {
        // A VM that was unloaded and loaded again greets us anew.
        self.report(None, out);
        self.process.version = read_text(&mut record)?;
        self.process.set(Process::ARCHITECTURE, read_text(&mut record)?, out);
        self.sources.folder = read_text(&mut record)?.into();
        self.libraries.interpreter = record.u64()? as usize..record.u64()? as usize;
        if shared.vocabulary.as_ref().is_none_or(|(greeting, _)| greeting != record.0) {
            let greeting = record.0.to_vec();
            let (is_gc64, funcf, last_ir_opcode) = (record.u8()? != 0, record.u8()?, record.u8()?);
            let helpers =
                record.bytes()?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            let vocabulary = Vocabulary::new(
                is_gc64,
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
            vmscope_journal::WARNING => out.warn(&read_text(&mut record)?, read_text(&mut record)?),
            vmscope_journal::SETTING => {
                self.process.set(&read_text(&mut record)?, read_text(&mut record)?, out)
            }
            kind::PATTERN => self.process.repetition.note_pattern(record)?,
            kind::CODE => {
                self.process.repetition.note_load(Cursor(record.0))?;
                let sources = self.process.origin.keep_source.then_some(&self.sources);
                self.functions.as_mut()?.load(record, &mut shared.library, sources)?
            }
            kind::FOLDER => self.sources.folder = read_text(&mut record)?.into(),
            kind::SOURCE => self.sources.add(record.bytes()?, record.bytes()?),
            kind::LIBRARY => self.libraries.add(
                record,
                &self.sources.folder,
                self.process.origin.pid,
                &mut shared.names,
            )?,
            kind::NATIVE => self.functions.as_mut()?.name_native(record)?,
            kind::SPAN_NAME => {
                let number = record.u16()?;
                self.process.span_names.insert(number, SpanPath::name(&read_text(&mut record)?));
            }
            kind::CLOSE => {
                let number = record.u32()?;
                self.store_survivors(number, shared, out);
                self.report(Some(number), out);
                self.close_state(number);
                self.process.heaps.close_state(number);
            }
            _ => self.scene(record.u32()?, shared, out)?.decode(kind, record)?,
        }
        Some(())
    }

    fn scene<'a>(
        &'a mut self,
        number: u32,
        shared: &'a mut Shared,
        out: &'a mut Builder,
    ) -> Option<Scene<'a>> {
        let functions = self.functions.as_mut()?.resolver(&mut shared.library, out);
        let state = self.states.entry(number).or_insert_with(|| LuaState::new(number));
        Some(Scene {
            process: &mut self.process,
            state,
            functions,
            budget: &mut shared.budget,
            keeper: &mut shared.keeper,
            libraries: &mut self.libraries,
            names: &mut shared.names,
        })
    }
}

impl Scene<'_> {
    fn decode(&mut self, kind: u16, mut record: Cursor<'_>) -> Option<()> {
        match kind {
            kind::OPEN => {
                let at_ns = self.read_time(&mut record)?;
                self.state.counts.begin(at_ns);
                let inherited = record.u8()? != 0;
                (!inherited).then(|| self.thread());
                Some(())
            }
            kind::PARAMETERS => self.parameters(record),
            kind::TRACE => self.trace(record),
            kind::ABORT => self.abort(record),
            kind::FLUSH => self.flush(record),
            kind::FORGET_TRACES => {
                self.state.forget_traces();
                Some(())
            }
            kind::EXIT => self.exit(record),
            kind::COUNTED_EXIT => self.counted_exit(record),
            kind::EDGES => self.edges(record),
            kind::SAMPLE => self.sample(record),
            kind::BLOCK => self.block(record),
            kind::FREED => self.freed(record),
            kind::HEAP => self.heap_size(record),
            kind::SPANS => self.spans(record),
            kind::RUNNABLE => self.runnable(record),
            _ => None,
        }
    }
}

impl LuaJitDecoder {
    /// The id of a live function, for a drop-in that hands out the function itself.
    pub fn function_id(
        &mut self,
        journal: JournalId,
        function: FunctionWord,
        out: &mut Builder,
    ) -> Option<FunctionId> {
        let functions = self.journals.get_mut(&journal)?.functions.as_mut()?;
        Some(functions.resolver(&mut self.shared.library, out).id(function))
    }

    /// The thread that stands for the agent's Lua state with this number.
    pub fn thread_id(
        &mut self,
        journal: JournalId,
        state: u32,
        out: &mut Builder,
    ) -> Option<ThreadId> {
        Some(self.journals.get_mut(&journal)?.scene(state, &mut self.shared, out)?.thread())
    }
}

impl Decoder for LuaJitDecoder {
    fn open(&mut self, journal: JournalId, origin: JournalOrigin) {
        self.shared.captured = origin.capture.as_ref().map(|capture| capture.function.clone());
        let (version, settings, span_names, heaps, repetition) = Default::default();
        let process =
            ProcessRow { origin, version, settings, id: None, span_names, heaps, repetition };
        let (sources, libraries, states, closed) = Default::default();
        self.journals.insert(
            journal,
            Journal { process, functions: None, sources, libraries, states, closed },
        );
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

    fn retitle(&mut self, journal: JournalId, command: Vec<String>, out: &mut Builder) {
        let Some(Journal { process, .. }) = self.journals.get_mut(&journal) else { return };
        process.origin.command = command;
        if let Some(id) = process.id {
            out.push(Fact::Process(id, process.definition()));
        }
    }

    fn flush(&mut self, out: &mut Builder) {
        self.journals.values_mut().for_each(|journal| journal.report(None, out));
        self.journals.values_mut().for_each(|journal| journal.process.heaps.flush(out));
        self.shared.keeper.flush(out);
    }

    fn finish(&mut self, out: &mut Builder) {
        let Shared { keeper, captured, .. } = &mut self.shared;
        keeper.finish(out);
        if let Some(path) = captured.as_ref().filter(|_| keeper.calls_seen == 0) {
            let message = format!(
                "No call of {path} was seen to return. It must be reached from a global or a loaded \
                 module, and be called through that path, not through a copy that was made earlier."
            );
            out.warn("nothing-captured", message);
        }
    }

    fn close(&mut self, journal: JournalId, out: &mut Builder) {
        if let Some(mut journal) = self.journals.remove(&journal) {
            for number in Vec::from_iter(journal.states.keys().copied()) {
                journal.store_survivors(number, &mut self.shared, out);
            }
            journal.report(None, out);
            journal.process.heaps.finish(out);
            journal.process.heaps.warn_of_few_collections(out);
        }
    }

    fn begin_period(&mut self) {
        self.shared.library.forget_dead();
    }

    fn held(&self) -> Option<Vec<Definition>> {
        let mut held = Vec::new();
        self.shared.library.held(&mut held);
        self.shared.keeper.held(&mut held);
        let (functions, sources) = self.shared.names.held();
        held.extend(functions.map(Definition::from).chain(sources.map(Definition::from)));
        for journal in self.journals.values() {
            held.extend(journal.process.id.map(Definition::from));
            journal.process.heaps.held(&mut held);
            journal.functions.iter().for_each(|functions| functions.held(&mut held));
            journal.states.values().for_each(|state| state.held(&mut held));
        }
        let states = self.journals.values().flat_map(|journal| journal.states.values());
        aborts::hold_recurring(states.flat_map(|state| &state.aborts), &mut held);
        Some(held)
    }
}
