use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::{self, FunctionWord, TRACE_ARRAYS};
use vmscope_luajit_vm::raw::{self, FrameLink, IR_BIAS, Ir, SnapshotEntry};

/// The part of a `TRACE` record from its machine address on.
pub struct RawBody<'a> {
    pub is_gc64: bool,
    pub address: u64,
    pub loop_offset: u32,
    pub machine: &'a [u8],
    pub constants: &'a [[u8; 8]],
    pub ir: &'a [[u8; 8]],
    pub snapshots: &'a [[u8; raw::Snapshot::BYTES]],
    map: &'a [[u8; 4]],
    pub stub_groups: &'a [[u8; 8]],
    pub steps: Vec<protocol::Step>,
    pub substitutions: &'a [[u8; 2]],
    /// By rising reference.
    pub objects: Vec<(u16, u64, &'a [u8])>,
    pub foreign: Vec<(u64, String)>,
}

pub struct RawSnapshot {
    pub header: raw::Snapshot,
    pub entries: Vec<SnapshotEntry>,
    /// The address of the bytecode where the interpreter goes on.
    pub resume: u64,
    /// Those of the inlined frames, outermost first.
    pub links: Vec<FrameLink>,
}

impl RawSnapshot {
    /// The address of the innermost call that is under way.
    pub fn last_call(&self) -> Option<u64> {
        self.links.iter().rev().find_map(|link| match link {
            FrameLink::Lua(next) => Some(next.wrapping_sub(4)),
            _ => None,
        })
    }
}

/// Its arrays, its steps and substitutions, its objects, and its foreign names.
fn sections(body: &[u8]) -> Option<[&[u8]; 4]> {
    let mut record = Cursor(body);
    let skip =
        |record: &mut Cursor<'_>, count| (0..count).try_for_each(|_| record.bytes().map(drop));
    record.u64().and(record.u32()).and(skip(&mut record, TRACE_ARRAYS))?;
    let steps = body.len() - record.0.len();
    skip(&mut record, 2)?;
    let objects = body.len() - record.0.len();
    for _ in 0..record.u32()? {
        record.u16().and(record.u64()).and(record.bytes())?;
    }
    let foreign = body.len() - record.0.len();
    Some([&body[..steps], &body[steps..objects], &body[objects..foreign], record.0])
}

/// Joins what was only known when a trace was finished with what has been read from it later.
pub fn completed(outline: &[u8], rest: &[u8]) -> Option<Vec<u8>> {
    let ([_, steps, _, foreign], [arrays, _, objects, _]) = (sections(outline)?, sections(rest)?);
    Some([arrays, steps, objects, foreign].concat())
}

impl<'a> RawBody<'a> {
    pub fn read(mut record: Cursor<'a>, is_gc64: bool) -> Option<Self> {
        let body = Self {
            is_gc64,
            address: record.u64()?,
            loop_offset: record.u32()?,
            machine: record.bytes()?,
            constants: record.bytes()?.as_chunks().0,
            ir: record.bytes()?.as_chunks().0,
            snapshots: record.bytes()?.as_chunks().0,
            map: record.bytes()?.as_chunks().0,
            stub_groups: record.bytes()?.as_chunks().0,
            steps: protocol::Step::read_all(record.bytes()?),
            substitutions: record.bytes()?.as_chunks().0,
            objects: (0..record.u32()?)
                .map(|_| Some((record.u16()?, record.u64()?, record.bytes()?)))
                .collect::<Option<_>>()?,
            foreign: std::iter::from_fn(|| Some((record.u64()?, super::read_text(&mut record)?)))
                .collect(),
        };
        let most = usize::from(IR_BIAS);
        (body.constants.len() < most && body.ir.len() < most && body.snapshots.len() < most)
            .then_some(body)
    }

    /// An instruction or a constant's word.
    pub fn at(&self, reference: u16) -> Option<Ir> {
        let word = match reference.checked_sub(IR_BIAS) {
            Some(number) => self.ir.get(usize::from(number).checked_sub(1)?),
            None => self
                .constants
                .get(self.constants.len().checked_sub(usize::from(IR_BIAS - reference))?),
        };
        word.map(|word| Ir(u64::from_le_bytes(*word)))
    }

    pub fn snapshots(&self) -> impl Iterator<Item = RawSnapshot> {
        let header = |index| self.snapshots.get(index).copied().map(raw::Snapshot::from_bytes);
        (0..).map_while(move |index| {
            let (header, next) = (header(index)?, header(index + 1));
            let end = next.map_or(self.map.len(), |next| next.first_entry as usize);
            let words = self.map.get(header.first_entry as usize..end).unwrap_or_default();
            let words = words.iter().map(|word| u32::from_le_bytes(*word));
            let entries = words.clone().take(header.entries.into()).map(SnapshotEntry).collect();
            let (resume, links) =
                header.frames(self.is_gc64, words, |reference| self.at(reference));
            Some(RawSnapshot { header, entries, resume, links: links.collect() })
        })
    }

    /// The function that is about to be called where a trace is stitched.
    pub fn stitched_callee(&self) -> Option<FunctionWord> {
        let entries = self.snapshots().last()?.entries;
        let frame = entries.iter().rfind(|entry| entry.is_frame())?.slot();
        let slot = frame.checked_sub(self.is_gc64.into())?;
        let reference = entries.iter().find(|entry| entry.slot() == slot)?.reference();
        self.objects.iter().find(|(known, ..)| *known == reference).map(|it| FunctionWord(it.1))
    }

    /// The call that the last step was recorded for.
    pub fn last_call(&self) -> Option<(FunctionWord, u32)> {
        self.steps.iter().nth_back(1).map(|call| (call.function, call.pc))
    }

    pub fn foreign_name(&self, address: u64) -> Option<&str> {
        self.foreign.iter().find(|(known, _)| *known == address).map(|(_, name)| name.as_str())
    }
}
