//! A ring of records with many writers and one reader. Writers take no lock and never wait,
//! so a signal handler may write in the middle of another write.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Stands before the records. All zeros is an empty ring.
#[repr(C)]
pub(crate) struct Header {
    /// Bytes ever reserved.
    head: AtomicU64,
    _own_cache_line: [u64; 15],
    /// Bytes ever read. The reader zeroes them before it moves on.
    tail: AtomicU64,
    _own_cache_line_too: [u64; 7],
    pub lost_samples: AtomicU64,
    pub lost_events: AtomicU64,
    pub control: AtomicU32,
}

pub(crate) const HEADER_BYTES: usize = 256;
const _: () = assert!(size_of::<Header>() <= HEADER_BYTES);

/// How much of a ring is used while its reader keeps up.
pub(crate) const USUAL_BYTES: usize = 1 << 20;

// A record starts with a word: its payload's length, its kind, and these flags.
const WORD: usize = 8;
const SMALLEST_PAGE_BYTES: usize = 4096;
const RESERVED: u64 = 1 << 48;
const COMMITTED: u64 = 1 << 49;
/// Fills the end of the ring, where the next record did not fit.
const PADDING: u64 = 1 << 50;
const DISCARDED: u64 = 1 << 51;

fn footprint(payload_bytes: usize) -> usize {
    WORD + payload_bytes.next_multiple_of(WORD)
}

pub(crate) struct Ring {
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: all shared state is atomic, and a record's bytes have one owner at a time.
unsafe impl Send for Ring {}
// SAFETY: as above.
unsafe impl Sync for Ring {}

impl Ring {
    /// # Safety
    /// `start` is aligned to 8 and stays valid for `HEADER_BYTES + capacity` bytes, which are
    /// zero or a ring already. `capacity` is a power of two, and at least 8.
    pub unsafe fn new(start: NonNull<u8>, capacity: usize) -> Self {
        Self { start, capacity }
    }

    pub fn header(&self) -> &Header {
        // SAFETY: by the contract of `new`; any bits are a valid header.
        unsafe { self.start.cast().as_ref() }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn used(&self) -> usize {
        let tail = self.header().tail.load(Acquire);
        self.header().head.load(Relaxed).wrapping_sub(tail) as usize
    }

    /// How far into the ring writers may come, if they go on as they have.
    pub fn foreseen_bytes(&self) -> usize {
        let ahead = self.used().saturating_mul(2).min(USUAL_BYTES);
        (self.offset(self.header().head.load(Relaxed)) + ahead).min(self.capacity)
    }

    fn offset(&self, position: u64) -> usize {
        position as usize & (self.capacity - 1) & !(WORD - 1)
    }

    fn bytes(&self, position: u64) -> *mut u8 {
        self.start.as_ptr().wrapping_add(HEADER_BYTES + self.offset(position))
    }

    fn word(&self, position: u64) -> &AtomicU64 {
        // SAFETY: `offset` is aligned and inside the ring.
        unsafe { AtomicU64::from_ptr(self.bytes(position).cast()) }
    }

    /// `None` if the ring would then hold more than `limit` bytes.
    #[expect(clippy::mut_from_ref, reason = "each reservation has bytes of its own")]
    pub fn reserve(
        &self,
        kind: u16,
        length: usize,
        limit: usize,
    ) -> Option<(Reservation<'_>, &mut [u8])> {
        let limit = limit.min(self.capacity);
        if length > limit {
            return None;
        }
        let header = self.header();
        let needed = footprint(length);
        let (head, padding) = loop {
            let tail = header.tail.load(Acquire);
            let head = header.head.load(Relaxed);
            let to_end = self.capacity - self.offset(head);
            let padding = if needed > to_end { to_end } else { 0 };
            let next = head.wrapping_add((padding + needed) as u64);
            if next.wrapping_sub(tail) > limit as u64 {
                return None;
            }
            if header.head.compare_exchange_weak(head, next, Relaxed, Relaxed).is_ok() {
                break (head, padding);
            }
        };
        if padding > 0 {
            self.word(head).store((padding - WORD) as u64 | PADDING | COMMITTED, Release);
        }
        let position = head.wrapping_add(padding as u64);
        let word = self.word(position);
        // Where a write maps one page, a read maps its neighbours too. But it waits for the cache.
        let last = position.wrapping_add((needed - WORD) as u64);
        if (HEADER_BYTES + self.offset(last)) % SMALLEST_PAGE_BYTES < needed {
            std::hint::black_box(self.word(last).load(Relaxed));
        }
        word.store(length as u64 | u64::from(kind) << 32 | RESERVED, Relaxed);
        // SAFETY: the exchange gave us these bytes alone, and they do not wrap.
        let rest =
            unsafe { std::slice::from_raw_parts_mut(self.bytes(position).add(WORD), length) };
        Some((Reservation(word), rest))
    }

    /// Starts an empty ring from its beginning again. While the reader keeps up, only that part is
    /// ever touched, and the rest takes no memory.
    pub fn rewind(&self) {
        // Between the two stores, writers have only what was used.
        let Header { head, tail, .. } = self.header();
        let position = tail.load(Relaxed);
        let next_lap = position.wrapping_add((self.capacity - self.offset(position)) as u64);
        if self.offset(position) >= USUAL_BYTES
            && head.compare_exchange(position, next_lap, Relaxed, Relaxed).is_ok()
        {
            tail.store(next_lap, Release);
        }
    }

    /// Moves the next record into `payload`. One that is still being written holds up the rest,
    /// unless its writer is gone.
    pub fn pop(&self, payload: &mut Vec<u8>, writer_is_gone: bool) -> Option<u16> {
        let tail = &self.header().tail;
        // The writer is another process, so trust nothing that it can change, not even to end.
        for _ in 0..self.capacity / WORD {
            let position = tail.load(Relaxed);
            let word = self.word(position).load(Acquire);
            let length = word as u32 as usize;
            let ready = word & COMMITTED != 0 || (writer_is_gone && word & RESERVED != 0);
            if !ready || footprint(length) > self.capacity - self.offset(position) {
                return None;
            }
            let wanted = word & (COMMITTED | PADDING | DISCARDED) == COMMITTED;
            let source = self.bytes(position).wrapping_add(WORD);
            if wanted {
                payload.clear();
                payload.reserve(length);
                // SAFETY: the record lies inside the ring, and `payload` has room for it.
                unsafe {
                    source.copy_to_nonoverlapping(payload.as_mut_ptr(), length);
                    payload.set_len(length);
                }
            }
            if word & PADDING == 0 {
                // SAFETY: inside the ring, and ours until `tail` moves.
                unsafe { source.write_bytes(0, length) };
            }
            self.word(position).store(0, Relaxed);
            tail.store(position.wrapping_add(footprint(length) as u64), Release);
            if wanted {
                return Some((word >> 32) as u16);
            }
        }
        None
    }
}

/// Publishes a record when it is dropped.
pub(crate) struct Reservation<'a>(&'a AtomicU64);

impl Reservation<'_> {
    /// The reader will skip the record.
    pub fn discard(self) {
        self.0.fetch_or(DISCARDED, Relaxed);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.store(self.0.load(Relaxed) | COMMITTED, Release);
    }
}
