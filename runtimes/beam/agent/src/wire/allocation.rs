//! A sample of what processes allocate.

use vmscope_journal::{Cursor, Priority, Writer};

/// The kind of a record that holds an [`Allocation`].
pub const KIND: u16 = 21;

/// In the record, the ids of its frames follow, innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation<'a> {
    pub at_ns: u64,
    pub bytes: u64,
    pub process: u64,
    pub pid: &'a [u8],
}

impl<'a> Allocation<'a> {
    pub fn write(&self, frames: &[u64], journal: &Writer) {
        let length = 28 + self.pid.len() + size_of_val(frames);
        let Some(mut record) = journal.reserve(KIND, length, Priority::Sample) else { return };
        record.u64(self.at_ns).u64(self.bytes).u64(self.process).bytes(self.pid);
        for &frame in frames {
            record.u64(frame);
        }
    }

    pub fn read(payload: &'a [u8]) -> Option<(Self, impl DoubleEndedIterator<Item = u64>)> {
        let mut from = Cursor(payload);
        let allocation = Self {
            at_ns: from.u64()?,
            bytes: from.u64()?,
            process: from.u64()?,
            pid: from.bytes()?,
        };
        Some((allocation, from.0.as_chunks().0.iter().map(|&id| u64::from_le_bytes(id))))
    }
}
