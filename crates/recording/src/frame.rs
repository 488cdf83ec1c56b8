//! The file's header, and the frame around each chunk.

use std::io::{self, Read};

/// As in PNG, the first byte is no text, and the line ends show a transfer in text mode.
const MAGIC: &[u8; 12] = b"\x89vmscope\r\n\x1a\n";
pub(crate) const VERSION: u32 = 1;
/// How much of a file [`is_recording`] wants to see.
pub const HEADER_BYTES: usize = MAGIC.len() + 4;
/// The stored length, the decompressed length, and a CRC-32 of both and of what is stored.
const FRAME_BYTES: usize = 12;

pub(crate) const MAX_CHUNK_BYTES: usize = 64 << 20;
pub(crate) const MAX_CHUNK_MESSAGES: usize = 1 << 20;
/// Keeps a reader's memory in proportion to the file. The writer pads what compresses better.
const MAX_EXPANSION: usize = 128;
const MAX_TOTAL_BYTES: u64 = 4 << 30;
/// The quickest level that codes single bytes too, which is most of the gain on columns of varints.
const ZSTD_LEVEL: i32 = 1;
const ZSTD_SKIPPABLE_FRAME: u32 = 0x184d_2a50;

/// Why reading stopped before the end of a recording.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Damage {
    #[error("the file is cut short")]
    Cut,
    #[error("a chunk's checksum is wrong")]
    Checksum,
    #[error("a chunk is malformed")]
    Malformed,
    #[error("a chunk claims to hold more than the limit of {} MiB", MAX_CHUNK_BYTES >> 20)]
    ChunkSize,
    #[error("a chunk holds more than the limit of {MAX_CHUNK_MESSAGES} messages")]
    Messages,
    #[error("a chunk expands more than the limit of {MAX_EXPANSION} times")]
    Expansion,
    #[error("the file expands to more than the limit of {} GiB", MAX_TOTAL_BYTES >> 30)]
    TotalSize,
}

/// Whether a file that starts with these bytes is a recording, of any version, however short.
pub fn is_recording(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || (start.len() > 1 && MAGIC.starts_with(start))
}

pub(crate) fn header() -> Vec<u8> {
    [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat()
}

pub(crate) fn version(header: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(header.strip_prefix(MAGIC)?.try_into().ok()?))
}

fn checksum(lengths: &[u8], stored: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(lengths);
    hasher.update(stored);
    hasher.finalize()
}

pub(crate) struct Framer(zstd::bulk::Compressor<'static>);

impl Framer {
    pub fn new() -> io::Result<Self> {
        zstd::bulk::Compressor::new(ZSTD_LEVEL).map(Self)
    }

    /// The frame, and what is stored after it.
    pub fn frame(&mut self, chunk: &[u8]) -> io::Result<[Vec<u8>; 2]> {
        let mut stored = self.0.compress(chunk)?;
        let padding = chunk.len().div_ceil(MAX_EXPANSION).saturating_sub(stored.len());
        if padding > 0 {
            stored.extend(ZSTD_SKIPPABLE_FRAME.to_le_bytes());
            stored.extend((padding as u32).to_le_bytes());
            stored.resize(stored.len() + padding, 0);
        }
        let lengths = [stored.len(), chunk.len()].map(|length| (length as u32).to_le_bytes());
        let lengths = lengths.as_flattened();
        Ok([[lengths, &checksum(lengths, &stored).to_le_bytes()].concat(), stored])
    }
}

/// A chunk whose frame has been checked.
pub(crate) struct Stored {
    bytes: Vec<u8>,
    pub chunk_bytes: usize,
}

impl Stored {
    /// Made apart from [`Stored::decompress`], so that another thread can fill this thread's memory.
    pub fn room(&self) -> Vec<u8> {
        Vec::with_capacity(self.chunk_bytes)
    }

    pub fn decompress(&self, mut room: Vec<u8>) -> Result<Vec<u8>, Damage> {
        zstd::zstd_safe::decompress(&mut room, &self.bytes).map_err(|_| Damage::Malformed)?;
        Ok(room)
    }
}

/// The chunks that follow a header.
pub(crate) struct Chunks<R> {
    input: R,
    total_bytes: u64,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R) -> Self {
        Self { input, total_bytes: 0 }
    }

    /// `None` where the file ends between two chunks.
    pub fn next(&mut self) -> io::Result<Result<Option<Stored>, Damage>> {
        let frame = read_up_to(&mut self.input, FRAME_BYTES)?;
        let ([stored_bytes, chunk_bytes, crc], []) = frame.as_chunks::<4>() else {
            return Ok(if frame.is_empty() { Ok(None) } else { Err(Damage::Cut) });
        };
        let [stored_bytes, chunk_bytes] =
            [stored_bytes, chunk_bytes].map(|length| u32::from_le_bytes(*length) as usize);
        if chunk_bytes > MAX_CHUNK_BYTES
            || stored_bytes > zstd::zstd_safe::compress_bound(MAX_CHUNK_BYTES)
        {
            return Ok(Err(Damage::ChunkSize));
        }
        let stored = read_up_to(&mut self.input, stored_bytes)?;
        self.total_bytes += chunk_bytes as u64;
        Ok(if stored.len() < stored_bytes {
            Err(Damage::Cut)
        } else if checksum(&frame[..8], &stored) != u32::from_le_bytes(*crc) {
            Err(Damage::Checksum)
        } else if chunk_bytes.div_ceil(MAX_EXPANSION) > stored_bytes {
            Err(Damage::Expansion)
        } else if self.total_bytes > MAX_TOTAL_BYTES {
            Err(Damage::TotalSize)
        } else {
            Ok(Some(Stored { bytes: stored, chunk_bytes }))
        })
    }
}

pub(crate) fn read_up_to(input: impl Read, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count);
    input.take(count as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
