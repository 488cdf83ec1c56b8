use std::time::{Duration, Instant};

use vmscope_journal::{Control, Reader};
use vmscope_model::{Builder, Fact};

use crate::{Decoder, Definition, JournalId, JournalOrigin};

/// So that one busy writer holds up no other, and what is decoded fits in a processor's cache.
const RECORDS_PER_TURN: usize = 128;
/// How long a new process is watched for a title.
const TIME_TO_RETITLE: Duration = Duration::from_secs(10);
/// The code of the warning that goes with [`Fact::LostSamples`].
pub(crate) const LOST_SAMPLES: &str = "lost-samples";

/// Feeds the journals of one runtime to its decoder.
pub struct Collector {
    decoder: Box<dyn Decoder>,
    journals: Vec<Journal>,
    opened: u64,
}

struct Journal {
    id: JournalId,
    pid: u32,
    reader: Reader,
    opened: Instant,
    /// The first word of its command, while that is watched.
    program: Option<String>,
}

impl Collector {
    pub fn new(decoder: Box<dyn Decoder>) -> Self {
        Self { decoder, journals: Vec::new(), opened: 0 }
    }

    pub fn add(&mut self, reader: Reader, origin: JournalOrigin) {
        let id = JournalId(self.opened);
        self.opened += 1;
        let (opened, program) = (Instant::now(), origin.command.first().cloned());
        self.journals.push(Journal { id, pid: origin.pid, reader, opened, program });
        self.decoder.open(id, origin);
    }

    /// Gives each journal a turn. True if one of them has more.
    pub fn drain(&mut self, out: &mut Builder) -> bool {
        let turns = self.journals.iter_mut().map(|journal| journal.turn(&mut *self.decoder, out));
        turns.filter(|more| *more).count() > 0
    }

    /// Closes the journals whose writers have ended, at a system call for each open one.
    pub fn reap(&mut self, out: &mut Builder) {
        self.journals.retain_mut(|journal| {
            let ended = journal.reader.writer_is_gone() && !journal.turn(&mut *self.decoder, out);
            if ended {
                self.decoder.close(journal.id, out);
            }
            !ended
        });
    }

    /// Passes on the first title that a new process gives itself. Later ones tell of its state,
    /// as in `nginx: worker process is shutting down`.
    pub fn follow_titles(&mut self, command_of: impl Fn(u32) -> Vec<String>, out: &mut Builder) {
        for journal in &mut self.journals {
            journal.program.take_if(|_| journal.opened.elapsed() > TIME_TO_RETITLE);
            let Some(program) = &journal.program else { continue };
            let command = command_of(journal.pid);
            // After an `exec`, the command is another program's.
            if command.first().is_some_and(|now| now != program) && !journal.reader.writer_is_gone()
            {
                journal.program = None;
                self.decoder.retitle(journal.id, command, out);
            }
        }
    }

    pub fn flush(&mut self, out: &mut Builder) {
        self.decoder.flush(out);
    }

    /// Turns the writers off for good, and decodes all that they have written.
    pub fn close(&mut self, out: &mut Builder) {
        /// Enough to empty a journal, and an end if its writer does not stop.
        const MOST_TURNS: usize = (4 << 20) / RECORDS_PER_TURN;
        self.set_control(Control::Off);
        for mut journal in self.journals.drain(..) {
            // Asking lets the reader step over a record that a killed writer left unfinished.
            journal.reader.writer_is_gone();
            (0..MOST_TURNS).all(|_| journal.turn(&mut *self.decoder, out));
            self.decoder.close(journal.id, out);
        }
        self.decoder.finish(out);
    }

    pub fn set_control(&self, control: Control) {
        self.journals.iter().for_each(|journal| journal.reader.set_control(control));
    }

    /// The processes whose journals are open.
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.journals.iter().map(|journal| journal.pid)
    }

    pub fn begin_period(&mut self) {
        self.decoder.begin_period();
    }

    /// As [`Decoder::held`].
    pub fn held(&self) -> Option<Vec<Definition>> {
        if self.opened == 0 { Some(Vec::new()) } else { self.decoder.held() }
    }
}

impl Journal {
    /// True if there may be more.
    fn turn(&mut self, decoder: &mut dyn Decoder, out: &mut Builder) -> bool {
        self.reader.look_ahead();
        let more = (0..RECORDS_PER_TURN).all(|_| {
            let Some((kind, payload)) = self.reader.next_record() else { return false };
            decode(decoder, self.id, (kind, payload), out);
            true
        });
        report_losses(&self.reader, out);
        more
    }
}

/// Tells the recording what a full journal has dropped since the last call.
pub fn report_losses(reader: &Reader, out: &mut Builder) {
    let losses = reader.take_losses();
    if losses.samples > 0 {
        report_lost_samples(losses.samples, out);
    }
    if losses.events > 0 {
        out.warn(
            "lost-events",
            "vmscope fell behind the program, and events were dropped. Some functions, traces \
                 or counts are missing.",
        );
    }
}

pub fn report_lost_samples(count: u64, out: &mut Builder) {
    out.warn(
        LOST_SAMPLES,
        "vmscope fell behind the program, and samples were dropped. Their time is in no \
                 total. A lower --rate makes fewer.",
    );
    out.push(Fact::LostSamples(count));
}

/// The way of every record, from any journal. One that makes no sense costs only itself.
pub fn decode(
    decoder: &mut dyn Decoder,
    journal: JournalId,
    record: (u16, &[u8]),
    out: &mut Builder,
) {
    if decoder.record(journal, record.0, record.1, out).is_err() {
        report_malformed(out);
    }
}

pub fn report_malformed(out: &mut Builder) {
    out.warn("malformed-records", "Some of an agent's records could not be decoded.");
}
