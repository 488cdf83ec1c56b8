//! Why a process is not running, and what the sweep has seen of one.

use vmscope_journal::{Cursor, Priority, Writer};

/// The kind of a record that holds a [`Wait`].
pub const KIND: u16 = 20;

/// What a process's own memory says of it. The decoder, which knows whose code is on the stack,
/// decides what is idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// Hibernating, or in a `receive` that nothing can end.
    Nothing,
    /// In a `receive` that has only an `after`.
    Timer,
    /// In any other `receive`, of which no more is known.
    Message,
    /// It holds a reference, by which it may know an answer.
    Reply,
    /// It holds the reference of its monitor of a process. The subject is that one's identity,
    /// without what would make the names too many.
    Call,
    /// The same for a process elsewhere. The subject is the node's name.
    Node,
    Port,
    /// By a busy port or connection, or by another process.
    Suspended,
    DirtyIo,
    /// It waits for a scheduler.
    Runnable,
    /// It has a scheduler, whose thread waits for a CPU.
    Displaced,
}

impl Reason {
    /// In the order of `reason as usize`.
    pub const ALL: [Self; 11] = [
        Self::Nothing,
        Self::Timer,
        Self::Message,
        Self::Reply,
        Self::Call,
        Self::Node,
        Self::Port,
        Self::Suspended,
        Self::DirtyIo,
        Self::Runnable,
        Self::Displaced,
    ];
}

/// In the record, the ids of its frames follow, innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait<'a> {
    pub at_ns: u64,
    pub weight_ns: u64,
    pub looks: u32,
    pub reason: Reason,
    pub subject: &'a [u8],
    /// `None` if it stands for others too, which were not looked at.
    pub process: Option<u64>,
    pub identity: &'a [u8],
}

impl<'a> Wait<'a> {
    pub fn write(&self, frames: &[u64], journal: &Writer) {
        let length = 37 + self.subject.len() + self.identity.len() + size_of_val(frames);
        let Some(mut record) = journal.reserve(KIND, length, Priority::Sample) else { return };
        record.u64(self.at_ns).u64(self.weight_ns).u32(self.looks).u8(self.reason as u8);
        record.bytes(self.subject).u64(self.process.unwrap_or(0)).bytes(self.identity);
        for &frame in frames {
            record.u64(frame);
        }
    }

    pub fn read(payload: &'a [u8]) -> Option<(Self, impl DoubleEndedIterator<Item = u64>)> {
        let mut from = Cursor(payload);
        let wait = Self {
            at_ns: from.u64()?,
            weight_ns: from.u64()?,
            looks: from.u32()?,
            reason: *Reason::ALL.get(from.u8()? as usize)?,
            subject: from.bytes()?,
            process: Some(from.u64()?).filter(|&process| process != 0),
            identity: from.bytes()?,
        };
        Some((wait, from.0.as_chunks().0.iter().map(|&id| u64::from_le_bytes(id))))
    }
}
