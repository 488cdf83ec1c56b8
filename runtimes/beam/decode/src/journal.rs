//! The records of one VM.
//!
//! A function is defined once, with its source, and the note that says where its module came from
//! arrives a little after its first sample. So records wait until the notes have caught up.

use vmscope_beam_agent::wire::note::{self, Note};
use vmscope_beam_agent::wire::{Batch, allocation, identity, native, sample, tree, wait};
use vmscope_collect::{Definition, JournalOrigin, report_lost_samples, report_malformed};
use vmscope_journal::Cursor;
use vmscope_model::{Builder, Fact, Process, ProcessId, State};

use crate::RUNTIME;
use crate::functions::Functions;
use crate::identities::Leaders;
use crate::levels::Levels;
use crate::output::Output;
use crate::samples::Samples;
use crate::sources::Places;
use crate::trees::Trees;

const MOST_WAITING_BYTES: usize = 16 << 20;

pub struct Journal {
    origin: JournalOrigin,
    process: Option<ProcessId>,
    places: Places,
    leaders: Leaders,
    /// The state of code that is only known to be running.
    running: State,
    waiting: Batch,
    /// Whether notes have come since the last flush. A VM can be too busy to send any.
    notes_flow: bool,
    samples: Samples,
    trees: Trees,
    pub levels: Levels,
}

impl Journal {
    pub fn new(origin: JournalOrigin) -> Self {
        Self {
            origin,
            process: None,
            places: Places::default(),
            leaders: Leaders::default(),
            running: State::Compiled,
            waiting: Batch::default(),
            notes_flow: false,
            samples: Samples::default(),
            trees: Trees::default(),
            levels: Levels::default(),
        }
    }

    pub fn record(
        &mut self,
        kind: u16,
        payload: &[u8],
        functions: &mut Functions,
        out: &mut Builder,
    ) -> Option<()> {
        match kind {
            note::KIND => self.note(Note::read(payload)?, payload, functions, out),
            sample::FRAME
            | sample::SAMPLE
            | native::LIBRARY
            | native::PLACE
            | identity::KIND
            | wait::KIND
            | allocation::KIND
            | tree::KIND => self.waiting.push(kind, payload),
            sample::LOST => report_lost_samples(Cursor(payload).u64()?, out),
            _ => return None,
        }
        if self.waiting.0.len() > MOST_WAITING_BYTES {
            self.release(functions, out);
        }
        Some(())
    }

    fn note(
        &mut self,
        note: Note<'_>,
        payload: &[u8],
        functions: &mut Functions,
        out: &mut Builder,
    ) {
        match note {
            Note::Vm { version, folder, otp_libraries } => {
                (self.places.folder, self.places.otp_libraries) =
                    (folder.into(), otp_libraries.into());
                self.process(version, out);
            }
            Note::Setting { key, value } => {
                if (key, value) == ("flavor", "emu") {
                    self.running = State::Interpreted;
                }
                let process = self.process("", out);
                out.push(Fact::Setting { process, key: key.into(), value: value.into() });
            }
            Note::CodePath(folder) => self.places.code_path.push(folder.into()),
            Note::Module { name, source, beam } => self.places.add_module(name, source, beam),
            Note::Application { name, modules } => {
                self.places.add_application(name, modules.lines())
            }
            Note::Leader { pid, application } => {
                _ = self.leaders.insert(pid.into(), application.into())
            }
            Note::Own(pid) => self.samples.threads.leave_out(pid),
            Note::Load { .. }
            | Note::Mailbox { .. }
            | Note::Heap { .. }
            | Note::Holder { .. }
            | Note::Part { .. }
            | Note::Inventory { .. } => self.waiting.push(note::KIND, payload),
            Note::Warning { code, message } => out.warn(code, message),
            Note::UpToDate => {
                self.notes_flow = true;
                self.release(functions, out);
            }
        }
    }

    fn process(&mut self, version: &str, out: &mut Builder) -> ProcessId {
        *self.process.get_or_insert_with(|| {
            out.process(Process {
                host: self.origin.host.clone(),
                pid: Some(self.origin.pid),
                runtime: RUNTIME.into(),
                version: version.into(),
                command: as_given(&self.origin.command),
                settings: Vec::new(),
                ended: None,
            })
        })
    }

    pub fn flush(&mut self, functions: &mut Functions, out: &mut Builder) {
        if !std::mem::take(&mut self.notes_flow) {
            self.release(functions, out);
        }
        self.samples.threads.forget_quiet();
    }

    /// Decodes the records that have been waiting.
    pub fn release(&mut self, functions: &mut Functions, builder: &mut Builder) {
        if self.waiting.0.is_empty() {
            return;
        }
        let process = self.process("", builder);
        let Self { origin, places, leaders, running, .. } = self;
        let mut out =
            Output { builder, process, running: *running, leaders, origin, places, functions };
        let mut rest = Cursor(&self.waiting.0);
        while let Some((kind, payload)) = Batch::read(&mut rest) {
            let decoded = match kind {
                sample::FRAME => self.samples.frame(payload, &mut out),
                sample::SAMPLE => self.samples.sample(payload, &mut out),
                native::LIBRARY => self.samples.native.library(payload, &out),
                native::PLACE => self.samples.native.place(payload),
                identity::KIND => self.samples.identity(payload, &mut out),
                wait::KIND => self.samples.wait(payload, &mut out),
                allocation::KIND => self.samples.allocation(payload, &mut out),
                note::KIND => Note::read(payload).and_then(|note| match note {
                    Note::Load { .. } => self.samples.load(note, &mut out),
                    _ => self.levels.note(note, &mut self.samples.threads, &mut out),
                }),
                _ => self.trees.entries(payload, &mut out),
            };
            decoded.unwrap_or_else(|| report_malformed(out.builder));
        }
        self.waiting.0.clear();
    }

    pub fn held(&self) -> impl Iterator<Item = Definition> {
        self.process
            .map(Definition::from)
            .into_iter()
            .chain(self.samples.threads.held())
            .chain(self.levels.held().map(Definition::from))
            .chain(self.trees.held())
    }
}

/// Without the `-eval EXPRESSION --` that starts the agent.
fn as_given(command: &[String]) -> Vec<String> {
    let mut command = command.to_vec();
    let is_ours = |words: &[String]| words[0] == "-eval" && words[1].contains("vmscope_launch");
    if let Some(at) = command.windows(3).position(is_ours) {
        command.drain(at..at + 3);
    }
    command
}
