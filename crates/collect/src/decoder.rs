use vmscope_model::Builder;

use crate::{Capture, Definition};

/// Turns the journals of one runtime into facts. One decoder serves all of a recording's
/// processes, so that they can share functions and sources.
///
/// Each journal stands alone, also that of a forked child. Its bytes come from another
/// process: a record that makes no sense is an error, never a panic.
pub trait Decoder: Send {
    fn open(&mut self, journal: JournalId, origin: JournalOrigin);

    fn record(
        &mut self,
        journal: JournalId,
        kind: u16,
        payload: &[u8],
        out: &mut Builder,
    ) -> Result<(), Malformed>;

    /// The process has given itself a title, as a server's workers do after the fork.
    fn retitle(&mut self, _journal: JournalId, _command: Vec<String>, _out: &mut Builder) {}

    /// Passes on what it has been adding up. Called before each chunk is written.
    fn flush(&mut self, _out: &mut Builder) {}

    /// The journal's writer is gone, or the recording ends.
    fn close(&mut self, journal: JournalId, out: &mut Builder);

    /// The recording ends, and every journal has been closed.
    fn finish(&mut self, out: &mut Builder) {
        self.flush(out);
    }

    /// A period stands alone, so what has died before it need not keep its id.
    fn begin_period(&mut self) {}

    /// Every id that it still keeps, and so may use in a later fact. A recording in periods
    /// forgets the other definitions, but for what these refer to. With `None` it forgets nothing.
    fn held(&self) -> Option<Vec<Definition>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JournalId(pub u64);

/// The process that writes a journal. The decoder defines it once there is something to show.
#[derive(Clone, Debug, Default)]
pub struct JournalOrigin {
    pub host: String,
    pub pid: u32,
    pub command: Vec<String>,
    /// The start of the recording, on the clock of the journal's timestamps.
    pub epoch_ns: u64,
    /// False with `--no-source`.
    pub keep_source: bool,
    pub all_traces: bool,
    /// For a VM that samples the calls, and so leaves it to the decoder which are recorded.
    pub capture: Option<Capture>,
}

/// A record that could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;
