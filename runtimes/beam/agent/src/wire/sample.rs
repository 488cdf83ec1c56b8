//! What the sampler writes. Writing is safe in a signal handler.

use vmscope_journal::{Cursor, Priority, Writer};

use super::routine::Routine;

/// A [`Frame`].
pub const FRAME: u16 = 1;
/// A [`Sample`].
pub const SAMPLE: u16 = 2;
/// How many samples a full journal has dropped, as a `u64`.
pub const LOST: u16 = 3;

/// Stands for the frames that were left out of a stack.
pub const CUT: u64 = 0;
/// In place of a line: the place comes after the last line that its function has marked, and may
/// be in any clause that has no mark.
pub const TO_THE_END: u32 = u32::MAX;
/// The process of a scheduler that runs none.
pub const NO_PROCESS: u64 = 0;

/// Takes the place of the process for a thread that is no scheduler. No pid has this tag.
pub fn other_thread(thread: u32) -> u64 {
    u64::from(thread) << 4 | 0xf
}

/// A function and the place in it. It comes before the first sample that has it, and may come again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub id: u64,
    pub language: Language,
    pub arity: u8,
    /// Lines are zero where they are not known.
    pub defined_on: u32,
    /// The place lies between these two, which may be in either order.
    pub lines: [u32; 2],
    pub module: &'a [u8],
    pub name: &'a [u8],
    /// As the compiler was given it.
    pub file: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Erlang,
    Bif,
    Nif,
}

impl<'a> Frame<'a> {
    pub fn write(&self, journal: &Writer) -> bool {
        let texts = [self.module, self.name, self.file];
        let length = 22 + texts.iter().map(|text| 4 + text.len()).sum::<usize>();
        let Some(mut record) = journal.reserve(FRAME, length, Priority::Sample) else {
            return false;
        };
        record.u64(self.id).u8(self.language as u8).u8(self.arity).u32(self.defined_on);
        record.u32(self.lines[0]).u32(self.lines[1]);
        record.bytes(self.module).bytes(self.name).bytes(self.file);
        true
    }

    pub fn read(payload: &'a [u8]) -> Option<Self> {
        let mut from = Cursor(payload);
        Some(Self {
            id: from.u64()?,
            language: *[Language::Erlang, Language::Bif, Language::Nif].get(from.u8()? as usize)?,
            arity: from.u8()?,
            defined_on: from.u32()?,
            lines: [from.u32()?, from.u32()?],
            module: from.bytes()?,
            name: from.bytes()?,
            file: from.bytes()?,
        })
    }
}

/// What a scheduler was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Compiled,
    /// In a BIF, a NIF, or a helper of compiled code.
    Native,
    Gc,
    /// Taking a process down.
    Exit,
    /// Choosing a process, handling its signals, or spinning before it sleeps.
    Scheduling,
    Port,
    Poll,
    Timers,
}

impl Activity {
    /// In the order of `activity as usize`.
    const ALL: [Self; 8] = [
        Self::Compiled,
        Self::Native,
        Self::Gc,
        Self::Exit,
        Self::Scheduling,
        Self::Port,
        Self::Poll,
        Self::Timers,
    ];
}

/// In the record, the ids of its frames follow, innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample<'a> {
    pub at_ns: u64,
    pub weight_ns: u64,
    pub activity: Activity,
    pub routine: Option<Routine>,
    /// Of what it works on: items of a list, bytes of a binary or a heap, objects that a scan has
    /// passed, or messages. Code that has none of these has the mailbox that waits for it.
    pub size: Option<u32>,
    pub is_in_kernel: bool,
    pub has_native_frames: bool,
    /// The id of the place in C code where the thread stood, or [`CUT`].
    pub leaf: u64,
    /// How many of the frames are C frames that the Erlang stack has called.
    pub called: u8,
    pub process: u64,
    /// The pid as it prints, or the name of a thread that is no scheduler.
    pub pid: &'a [u8],
}

impl<'a> Sample<'a> {
    pub fn write(&self, frames: &[u64], journal: &Writer) {
        let length = 45 + self.pid.len() + size_of_val(frames);
        let Some(mut record) = journal.reserve(SAMPLE, length, Priority::Sample) else { return };
        record.u64(self.at_ns).u64(self.weight_ns).u8(self.activity as u8);
        record.u8(self.routine.map_or(u8::MAX, |routine| routine as u8));
        record.u32(self.size.map_or(0, |size| size.saturating_add(1)));
        record.u8(self.is_in_kernel.into()).u8(self.has_native_frames.into());
        record.u64(self.leaf).u8(self.called);
        record.u64(self.process).bytes(self.pid);
        for &frame in frames {
            record.u64(frame);
        }
    }

    pub fn read(
        payload: &'a [u8],
    ) -> Option<(Self, impl DoubleEndedIterator<Item = u64> + ExactSizeIterator)> {
        let mut from = Cursor(payload);
        let sample = Self {
            at_ns: from.u64()?,
            weight_ns: from.u64()?,
            activity: *Activity::ALL.get(from.u8()? as usize)?,
            routine: Routine::ALL.get(from.u8()? as usize).copied(),
            size: from.u32()?.checked_sub(1),
            is_in_kernel: from.u8()? != 0,
            has_native_frames: from.u8()? != 0,
            leaf: from.u64()?,
            called: from.u8()?,
            process: from.u64()?,
            pid: from.bytes()?,
        };
        Some((sample, from.0.as_chunks().0.iter().map(|&id| u64::from_le_bytes(id))))
    }
}
