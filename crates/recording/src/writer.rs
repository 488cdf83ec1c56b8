use std::io::{self, Write};

use prost::Message;
use vmscope_model::{Fact, Profile};

use crate::codec;
use crate::frame::{self, Framer, MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES};

/// How many facts of a whole profile go into one chunk.
const FACTS_PER_CHUNK: usize = 1 << 14;

/// Appends chunks to a recording. It keeps nothing of them, and needs no closing.
pub struct Writer<W> {
    output: W,
    framer: Framer,
}

impl<W: Write> Writer<W> {
    /// Writes the file's header.
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&frame::header())?;
        Ok(Self { output, framer: Framer::new()? })
    }

    /// Writes and flushes one chunk, or several if one cannot hold the facts.
    /// The last fact of a whole recording is [`Fact::End`].
    pub fn append(&mut self, facts: Vec<Fact>) -> io::Result<()> {
        self.write_chunks(&facts)?;
        self.output.flush()
    }

    pub fn into_inner(self) -> W {
        self.output
    }

    fn write_chunks(&mut self, facts: &[Fact]) -> io::Result<()> {
        if facts.is_empty() {
            return Ok(());
        }
        let chunk = codec::encode(facts).encode_to_vec();
        if chunk.len() <= MAX_CHUNK_BYTES && codec::count_messages(&chunk) <= MAX_CHUNK_MESSAGES {
            return self.output.write_all(&self.framer.frame(&chunk)?);
        }
        drop(chunk);
        match facts {
            [Fact::Source(id, source)] if source.text.is_some() => {
                let name = source.name.clone();
                let message = format!("The text of {name} is too long to be kept.");
                self.write_chunks(&[
                    Fact::Warning(vmscope_model::Warning { code: "long-source".into(), message }),
                    Fact::Source(*id, vmscope_model::Source { name, text: None }),
                ])
            }
            [_] => Err(io::Error::other("one definition is larger than a chunk may be")),
            _ => facts.chunks(facts.len().div_ceil(2)).try_for_each(|half| self.write_chunks(half)),
        }
    }
}

/// Writes a recording from which [`read`](crate::read) gives this profile again.
pub fn write_profile(output: impl Write, profile: Profile) -> io::Result<()> {
    let mut writer = Writer::new(output)?;
    let mut facts = profile.into_facts().peekable();
    while facts.peek().is_some() {
        writer.append(facts.by_ref().take(FACTS_PER_CHUNK).collect())?;
    }
    Ok(())
}
