//! The records that the agent writes and the decoder reads.

pub mod allocation;
pub mod identity;
pub mod lists;
pub mod native;
pub mod note;
pub mod routine;
pub mod sample;
pub mod tree;
pub mod wait;

use vmscope_journal::Cursor;

/// Records in a row, each after its kind (`u16`) and length (`u32`), both little-endian.
#[derive(Default)]
pub struct Batch(pub Vec<u8>);

impl Batch {
    pub fn push(&mut self, kind: u16, payload: &[u8]) {
        self.0.extend(kind.to_le_bytes());
        self.0.extend((payload.len() as u32).to_le_bytes());
        self.0.extend(payload);
    }

    /// Reads one record's kind and payload. `None` if there is no whole one.
    pub fn read<'a>(from: &mut Cursor<'a>) -> Option<(u16, &'a [u8])> {
        Some((from.u16()?, from.bytes()?))
    }
}
