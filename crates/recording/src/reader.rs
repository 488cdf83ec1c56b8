use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;
use std::thread::{self, Builder, Scope, ScopedJoinHandle};

use rustc_hash::FxHashSet;
use vmscope_model::{Checker, Fact, FactError, Profile, TraceId, Warning};

use crate::codec::{self, PackedBody};
use crate::frame::{self, Chunks, Damage, HEADER_BYTES, Stored, VERSION};

/// Past this many samples, time is coarsened.
const MANY_SAMPLES: usize = 1 << 20;
/// An exit that was taken this often shows that its trace ran, even if no sample does.
const BUSY_EXIT: u64 = 1000;

/// Which traces get their bytecode, IR and machine code: most of the work of reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bodies {
    All,
    /// Those with a sample or a busy exit, and their ancestors.
    Sampled,
}

const CHUNKS_AHEAD: usize = 3;
const LARGE_CHUNK_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a vmscope recording")]
    Foreign,
    #[error("it has format version {0}, and this vmscope reads version {VERSION}; upgrade vmscope")]
    Version(u32),
    #[error("{0}, and nothing before that is whole; copy or record it again")]
    Damaged(Damage),
}

/// Reads as much as is whole. The profile's warnings and `complete` tell if that was not all.
///
/// Whatever the input, every id in the profile is defined: see [`Checker`].
pub fn read(mut input: impl Read, bodies: Bodies) -> Result<Profile, ReadError> {
    read_any(&mut input, bodies)
}

/// Not generic, so that it is compiled once, and optimised whoever calls it.
fn read_any(mut input: &mut dyn Read, bodies: Bodies) -> Result<Profile, ReadError> {
    let header = frame::read_up_to(&mut input, HEADER_BYTES)?;
    match frame::version(&header) {
        Some(VERSION) => {}
        Some(other) => return Err(ReadError::Version(other)),
        None if frame::is_recording(&header) => return Err(ReadError::Damaged(Damage::Cut)),
        None => return Err(ReadError::Foreign),
    }
    let mut chunks = Chunks::new(input);
    let (mut reading, mut whole_chunks) = (Reading::default(), 0);
    let damage = thread::scope(|scope| -> io::Result<Option<Damage>> {
        let (mut ahead, mut has_more) = (VecDeque::new(), true);
        loop {
            while has_more && ahead.len() <= CHUNKS_AHEAD {
                let chunk = chunks.next()?;
                has_more = matches!(chunk, Ok(Some(_)));
                ahead.push_back(chunk.map(|chunk| chunk.map(|it| Opening::begin(it, scope))));
            }
            let chunk = ahead.pop_front().unwrap_or(Ok(None));
            let chunk = chunk.and_then(|chunk| chunk.map(Opening::finish).transpose());
            match chunk.and_then(|chunk| chunk.map(codec::decode).transpose()) {
                Ok(Some((facts, packed))) => reading.add_chunk(facts, packed, bodies),
                Ok(None) => return Ok(None),
                Err(damage) => return Ok(Some(damage)),
            }
            whole_chunks += 1;
        }
    })?;
    if whole_chunks == 0 {
        return Err(ReadError::Damaged(damage.unwrap_or(Damage::Cut)));
    }
    Ok(reading.finish(damage))
}

/// Decompressing is a third of the work, so that of large chunks runs ahead on other cores.
struct Opening<'scope> {
    stored: Arc<Stored>,
    helper: Option<ScopedJoinHandle<'scope, Result<Vec<u8>, Damage>>>,
}

impl<'scope> Opening<'scope> {
    fn begin(stored: Stored, scope: &'scope Scope<'scope, '_>) -> Self {
        let stored = Arc::new(stored);
        let large = Some(stored.clone()).filter(|it| it.chunk_bytes >= LARGE_CHUNK_BYTES);
        let help = |it: Arc<Stored>| {
            let room = it.room();
            Builder::new().spawn_scoped(scope, move || it.decompress(room))
        };
        Self { stored, helper: large.and_then(|it| help(it).ok()) }
    }

    fn finish(self) -> Result<Vec<u8>, Damage> {
        let helped = self.helper.and_then(|helper| helper.join().ok());
        helped.unwrap_or_else(|| self.stored.decompress(self.stored.room()))
    }
}

#[derive(Default)]
struct Reading {
    profile: Profile,
    checker: Checker,
    /// Bodies that wait until it is known which traces have samples.
    deferred: Vec<PackedBody>,
    /// The first fact that did not fit, and how many there were.
    rejected: Option<(FactError, u64)>,
    /// Roughly the profile's bulk, now and after the last coarsening.
    bulk: usize,
    bulk_after_coarsening: usize,
}

impl Reading {
    fn add_chunk(
        &mut self,
        facts: impl Iterator<Item = Fact>,
        packed: Vec<PackedBody>,
        bodies: Bodies,
    ) {
        facts.for_each(|fact| self.add(fact));
        match bodies {
            Bodies::All => packed.iter().for_each(|body| self.add_body(body)),
            Bodies::Sampled => self.deferred.extend(packed),
        }
        if self.bulk > MANY_SAMPLES.max(2 * self.bulk_after_coarsening) {
            self.profile.coarsen(MANY_SAMPLES / 2);
            self.bulk = self.profile.bulk();
            self.bulk_after_coarsening = self.bulk;
        }
    }

    fn add(&mut self, fact: Fact) {
        self.bulk += match &fact {
            Fact::Sample(_) | Fact::Gauge(_) => 1,
            Fact::SpanTally(tally) => 1 + tally.timing.buckets.len(),
            Fact::KeptSpan(span) => 1 + span.samples.len(),
            Fact::Inventory(inventory) => 1 + inventory.samples.len(),
            _ => 0,
        };
        match self.checker.check(&self.profile, &fact) {
            Ok(()) => self.profile.apply(fact),
            Err(error) => self.reject(error),
        }
    }

    fn add_body(&mut self, packed: &PackedBody) {
        match packed.unpack() {
            Ok(body) => self.add(Fact::TraceBody(packed.trace, Box::new(body))),
            Err(_) => self.reject(FactError::Invalid("a trace's body is malformed")),
        }
    }

    fn reject(&mut self, error: FactError) {
        self.rejected.get_or_insert((error, 0)).1 += 1;
    }

    fn finish(mut self, damage: Option<Damage>) -> Profile {
        self.profile.settle_levels();
        let wanted = traces_that_ran(&self.profile);
        for packed in std::mem::take(&mut self.deferred) {
            if wanted.contains(&packed.trace) {
                self.add_body(&packed);
            }
        }
        let mut profile = self.profile;
        let kept = format!("What it holds of the first {:.1} s", profile.duration_ns as f64 / 1e9);
        let ending = match damage {
            Some(Damage::Cut) => Some(("cut", format!("The file is cut short. {kept} is shown."))),
            Some(damage) => {
                Some(("damaged", format!("Reading stopped: {damage}. {kept} is shown.")))
            }
            None if profile.complete => None,
            None => Some((
                "unfinished",
                format!("The recording was cut, or has not been finished. {kept} is shown."),
            )),
        };
        let rejected = self.rejected.map(|(first, count)| {
            let message = match count {
                1 => format!("Left out 1 invalid fact: {first}."),
                _ => format!("Left out {count} invalid facts. The first: {first}."),
            };
            ("invalid-facts", message)
        });
        for (code, message) in ending.into_iter().chain(rejected) {
            profile.complete = false;
            if profile.warnings.iter().all(|warning| warning.code != code) {
                profile.warnings.push(Warning { code: code.into(), message });
            }
        }
        profile
    }
}

fn traces_that_ran(profile: &Profile) -> FxHashSet<TraceId> {
    let sampled = profile.samples.iter().filter_map(|sample| Some(sample.context.site?.trace));
    let busy = (profile.traces.iter())
        .filter(|(_, trace)| trace.exits.iter().any(|exit| exit.count >= BUSY_EXIT))
        .map(|(id, _)| id);
    let mut traces = FxHashSet::default();
    for id in sampled.chain(busy) {
        let mut next = Some(id);
        while let Some(id) = next.filter(|id| traces.insert(*id)) {
            next = profile.traces[id].origin.parent();
        }
    }
    traces
}
