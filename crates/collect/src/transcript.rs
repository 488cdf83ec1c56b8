//! A recording that a drop-in writes inside its own process.

use std::io::{self, Write};
use std::time::SystemTime;

use vmscope_model::{Builder, Fact, Run};
use vmscope_recording::Writer;
use vmscope_target::clock::now_ns;

use crate::{Decoder, JournalId, JournalOrigin, decode};

/// Facts are many times larger than their records, and this is the profiled program's memory.
const FACTS_PER_CHUNK: usize = 2048;

pub struct Transcript<D, W: Write> {
    pub decoder: D,
    pub builder: Builder,
    writer: Writer<W>,
    epoch_ns: u64,
}

impl<D: Decoder, W: Write> Transcript<D, W> {
    pub const JOURNAL: JournalId = JournalId(0);

    /// The run starts now.
    pub fn new(mut decoder: D, run: Run, host: String, output: W) -> io::Result<Self> {
        let started_unix_ns =
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let (pid, command, epoch_ns) = (std::process::id(), run.command.clone(), now_ns());
        decoder.open(
            Self::JOURNAL,
            JournalOrigin {
                host,
                pid,
                command,
                epoch_ns,
                keep_source: true,
                all_traces: false,
                capture: None,
            },
        );
        let builder = Builder::new(Run { started_unix_ns, ..run });
        Ok(Self { decoder, builder, writer: Writer::new(output)?, epoch_ns })
    }

    pub fn add(&mut self, record: (u16, &[u8])) -> io::Result<()> {
        decode(&mut self.decoder, Self::JOURNAL, record, &mut self.builder);
        self.writer.take_bodies(&mut self.builder)?;
        if self.builder.pending() < FACTS_PER_CHUNK { Ok(()) } else { self.write() }
    }

    fn write(&mut self) -> io::Result<()> {
        self.builder.advance(now_ns().saturating_sub(self.epoch_ns));
        self.writer.append(self.builder.take())
    }

    /// Writes all that has been decoded.
    pub fn flush(&mut self) -> io::Result<()> {
        self.decoder.flush(&mut self.builder);
        self.write()
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.decoder.close(Self::JOURNAL, &mut self.builder);
        self.flush()?;
        self.writer.append(vec![Fact::End])?;
        Ok(self.writer.into_inner())
    }
}
