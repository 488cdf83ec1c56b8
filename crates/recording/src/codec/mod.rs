//! Between the model's facts and the stored messages. Each file has both ways for one part.

mod body;
mod code;
mod column;
mod execution;
mod jit;
mod names;
mod run;
mod sample;
mod span;

use std::rc::Rc;

use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{DecodeContext, decode_key, decode_varint, skip_field};
use vmscope_model::*;

use self::column::Decoded;
use self::names::{NameIndex, Names};
use crate::frame::{Damage, MAX_CHUNK_MESSAGES};
use crate::stored;

#[derive(Default)]
struct Encoder {
    chunk: stored::Chunk,
    names: NameIndex,
    stacks: sample::StackColumns,
    samples: sample::SampleColumns,
    exits: jit::ExitColumns,
    attempts: jit::AttemptColumns,
}

pub fn encode(facts: &[Fact]) -> stored::Chunk {
    let mut encoder = Encoder::default();
    facts.iter().for_each(|fact| encoder.add(fact));
    stored::Chunk {
        names: encoder.names.texts,
        stacks: Some(encoder.stacks.columns),
        samples: Some(encoder.samples.columns),
        exits: Some(encoder.exits.columns),
        attempts: Some(encoder.attempts.columns),
        ..encoder.chunk
    }
}

impl Encoder {
    fn add(&mut self, fact: &Fact) {
        let Self { chunk, names, .. } = self;
        let amendment =
            |id: &FunctionId, text: &str| stored::Amendment { function: id.0, text: text.into() };
        match fact {
            Fact::Run(run) => chunk.run = Some(run::store_run(run)),
            Fact::Progress { duration_ns, resolution_ns } => {
                chunk.duration_ns = chunk.duration_ns.max(*duration_ns);
                chunk.resolution_ns = chunk.resolution_ns.max(*resolution_ns);
            }
            Fact::Warning(Warning { code, message }) => {
                chunk.warnings.push(stored::Pair { key: code.clone(), value: message.clone() });
            }
            Fact::Metric(id, metric) => chunk.metrics.push(run::store_metric(*id, metric)),
            Fact::Process(id, process) => {
                chunk.processes.push(run::store_process(*id, process, names));
                chunk.endings.extend(process.ended.map(|ending| run::store_ending(*id, ending)));
            }
            Fact::Ended(id, ending) => chunk.endings.push(run::store_ending(*id, *ending)),
            Fact::Setting { process, key, value } => {
                let (key, value) = (key.clone(), value.clone());
                chunk.settings.push(stored::Setting { process: process.0, key, value });
            }
            Fact::Thread(id, thread) => chunk.threads.push(run::store_thread(*id, thread)),
            Fact::Source(id, source) => {
                let Source { name, text } = source.clone();
                chunk.sources.push(stored::Source { id: id.0, name, text });
            }
            Fact::Function(id, function) => chunk.functions.push(code::store(*id, function, names)),
            Fact::Rename(id, name) => chunk.renames.push(amendment(id, name)),
            Fact::Mark(id, mark) => chunk.marks.push(amendment(id, mark)),
            Fact::Stack(id, stack) => self.stacks.add(*id, stack),
            Fact::Sample(sample) => self.samples.add(sample, names),
            Fact::LostSamples(count) => {
                chunk.lost_samples = chunk.lost_samples.saturating_add(*count);
            }
            Fact::Trace(id, trace) => {
                chunk.traces.push(jit::store_trace(*id, trace, names));
                chunk.bodies.extend(trace.body.as_ref().map(|body| body::store(*id, body, names)));
                trace.exits.iter().for_each(|exit| self.exits.add(*id, exit));
            }
            Fact::TraceBody(id, body) => chunk.bodies.push(body::store(*id, body, names)),
            Fact::Exit(id, exit) => self.exits.add(*id, exit),
            Fact::Abort(id, abort) => {
                chunk.aborts.push(jit::store_abort(*id, abort, names));
                abort.attempts.iter().for_each(|attempt| self.attempts.add(*id, attempt));
            }
            Fact::Attempt(id, attempt) => self.attempts.add(*id, attempt),
            Fact::Blacklisting(event) => chunk.blacklistings.push(jit::store_blacklisting(event)),
            Fact::Flush(flush) => chunk.flushes.push(jit::store_flush(flush, names)),
            Fact::Execution(execution) => chunk.executions.push(execution::store(execution, names)),
            Fact::SpanTally(tally) => {
                span::add_tally(tally, chunk.span_tallies.get_or_insert_default(), names)
            }
            Fact::KeptSpan(kept) => chunk.kept_spans.push(span::store_kept(kept, names)),
            Fact::Gauge(gauge) => {
                span::add_gauge(gauge, chunk.gauges.get_or_insert_default(), names)
            }
            Fact::Inventory(inventory) => {
                chunk.inventories.push(span::store_inventory(inventory, names))
            }
            Fact::End => chunk.end = true,
        }
    }
}

/// Bodies on their way into a chunk of their own.
#[derive(Default)]
pub struct BodyChunk {
    bodies: Vec<stored::BodyEntry>,
    names: NameIndex,
    pub bytes: usize,
}

impl BodyChunk {
    pub fn add(&mut self, trace: TraceId, body: &TraceBody) {
        let entry = body::store(trace, body, &mut self.names);
        self.bytes += entry.body.len();
        self.bodies.push(entry);
    }

    pub fn finish(self) -> stored::Chunk {
        stored::Chunk { names: self.names.texts, bodies: self.bodies, ..Default::default() }
    }
}

/// A trace's body as it is stored.
pub struct PackedBody {
    pub trace: TraceId,
    bytes: Bytes,
    names: Rc<Names>,
}

impl PackedBody {
    pub fn unpack(&self) -> Decoded<TraceBody> {
        let stored = stored::Body::decode(&*self.bytes).map_err(|_| Damage::Malformed)?;
        body::load(stored, &self.names)
    }
}

/// An empty message takes two bytes in a chunk and hundreds in memory, so they are counted first.
pub fn count_messages(chunk: &[u8]) -> usize {
    /// The run and a process, which have lists of their own.
    const WITH_LISTS: [u32; 2] = [2, 8];
    let inner = |(tag, mut value): (u32, &[u8])| {
        let has_lists = WITH_LISTS.contains(&tag) && decode_varint(&mut value).is_ok();
        if has_lists { fields(value).count() } else { 0 }
    };
    fields(chunk).map(|field| 1 + inner(field)).sum()
}

/// Each field's tag and what follows it, up to the first that is malformed.
fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let (tag, wire_type) = decode_key(&mut message).ok()?;
        let value = message;
        skip_field(wire_type, tag, &mut message, DecodeContext::default()).ok()?;
        Some((tag, &value[..value.len() - message.len()]))
    })
}

/// The facts are well formed, but not yet checked against each other.
pub fn decode(chunk: Vec<u8>) -> Decoded<(impl Iterator<Item = Fact>, Vec<PackedBody>)> {
    if count_messages(&chunk) > MAX_CHUNK_MESSAGES {
        return Err(Damage::Messages);
    }
    let chunk = stored::Chunk::decode(Bytes::from(chunk)).map_err(|_| Damage::Malformed)?;
    let names = Rc::new(Names(chunk.names.iter().map(|text| Name::new(text)).collect()));
    let mut facts = Facts { parts: Vec::new(), list: Vec::new(), names: &names };
    let (duration_ns, resolution_ns) = (chunk.duration_ns, chunk.resolution_ns);
    facts.list.extend(chunk.run.map(run::load_run));
    facts.list.push(Fact::Progress { duration_ns, resolution_ns });
    facts.list.push(Fact::LostSamples(chunk.lost_samples));
    facts.add(chunk.warnings, |stored::Pair { key, value }, _| {
        Ok(Fact::Warning(Warning { code: key, message: value }))
    })?;
    facts.list.extend(chunk.metrics.into_iter().map(run::load_metric));
    facts.add(chunk.processes, run::load_process)?;
    facts.add(chunk.settings, |stored::Setting { process, key, value }, _| {
        Ok(Fact::Setting { process: ProcessId(process), key, value })
    })?;
    facts.add(chunk.endings, |ending, _| run::load_ending(ending))?;
    facts.list.extend(chunk.threads.into_iter().map(run::load_thread));
    facts.add(chunk.sources, |stored::Source { id, name, text }, _| {
        Ok(Fact::Source(SourceId(id), Source { name, text }))
    })?;
    facts.add(chunk.functions, code::load)?;
    facts.add(chunk.renames, |row, _| Ok(Fact::Rename(FunctionId(row.function), row.text)))?;
    facts.add(chunk.marks, |row, _| {
        Ok(Fact::Mark(FunctionId(row.function), Name::new(&row.text)))
    })?;
    let stacks = sample::load_stacks(chunk.stacks.unwrap_or_default())?;
    facts.add_rows(stacks, |(id, stack)| Fact::Stack(id, stack));
    facts.add(chunk.traces, jit::load_trace)?;
    let exits = jit::load_exits(chunk.exits.unwrap_or_default())?;
    facts.add_rows(exits, |(id, exit)| Fact::Exit(id, exit));
    facts.add(chunk.aborts, jit::load_abort)?;
    let attempts = jit::load_attempts(chunk.attempts.unwrap_or_default())?;
    facts.add_rows(attempts, |(id, attempt)| Fact::Attempt(id, attempt));
    facts.add(chunk.blacklistings, |event, _| jit::load_blacklisting(event))?;
    facts.add(chunk.flushes, jit::load_flush)?;
    facts.add_rows(sample::load_samples(chunk.samples.unwrap_or_default(), &names)?, Fact::Sample);
    facts.add(chunk.executions, execution::load)?;
    let tallies = span::load_tallies(chunk.span_tallies.unwrap_or_default(), &names)?;
    facts.add_rows(tallies, Fact::SpanTally);
    facts.add(chunk.kept_spans, span::load_kept)?;
    facts.add_rows(span::load_gauges(chunk.gauges.unwrap_or_default(), &names)?, Fact::Gauge);
    facts.add(chunk.inventories, span::load_inventory)?;
    facts.list.extend(chunk.end.then_some(Fact::End));
    let bodies = chunk.bodies.into_iter().map(|entry| PackedBody {
        trace: TraceId(entry.trace),
        bytes: entry.body,
        names: names.clone(),
    });
    Ok((facts.parts.into_iter().flatten().chain(facts.list), bodies.collect()))
}

struct Facts<'a> {
    /// Those that come before `list`.
    parts: Vec<Box<dyn Iterator<Item = Fact>>>,
    list: Vec<Fact>,
    names: &'a Names,
}

impl Facts<'_> {
    /// A chunk can have millions of rows, and a fact is up to ten times the size of one. So each
    /// becomes a fact only when its turn comes.
    fn add_rows<T: 'static>(&mut self, rows: Vec<T>, fact: fn(T) -> Fact) {
        let earlier = std::mem::take(&mut self.list);
        self.parts.push(Box::new(earlier.into_iter().chain(rows.into_iter().map(fact))));
    }

    fn add<T>(&mut self, rows: Vec<T>, load: fn(T, &Names) -> Decoded<Fact>) -> Decoded<()> {
        for row in rows {
            self.list.push(load(row, self.names)?);
        }
        Ok(())
    }
}
