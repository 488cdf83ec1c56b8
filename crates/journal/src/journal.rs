//! The two ends of a journal.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::record::{Fill, Record};
use crate::ring::{HEADER_BYTES, Ring};

/// The kind of a record with a code and a message, as bytes each, in the journal of any VM.
pub const WARNING: u16 = 0xff00;
/// Likewise, with a key and a value that say how the process was measured.
pub const SETTING: u16 = 0xff01;

/// What the reader wants of the writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Control {
    On,
    /// Take no samples, but keep up with the VM.
    Paused,
    /// For good. Nothing more is accepted.
    Off,
}

/// What is dropped first when the reader falls behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Never takes the last quarter of the journal.
    Sample,
    Event,
}

/// Records dropped because the journal was full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    pub samples: u64,
    pub events: u64,
}

/// A ring, and what keeps its memory alive and tells whether the other end still is.
pub(crate) struct End {
    pub ring: Ring,
    pub peer: Box<dyn Peer>,
}

pub(crate) trait Peer: Send + Sync {
    /// Safe in a signal handler.
    fn is_gone(&self) -> bool;

    /// Gives the first bytes of the ring their pages, so that the peer does not have to.
    fn prepare(&mut self, _bytes: usize) {}

    /// What the other end is called in this process.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    fn set_pid(&self, _pid: i32) {}
}

/// An agent's end. Every method is safe in a signal handler, and none blocks.
pub struct Writer {
    pub(crate) end: End,
    checks: AtomicU32,
}

impl Writer {
    pub(crate) fn new(end: End) -> Self {
        Self { end, checks: AtomicU32::new(0) }
    }

    /// `None` if the journal is off, or full, which is counted.
    #[inline]
    pub fn reserve(&self, kind: u16, length: usize, priority: Priority) -> Option<Record<'_>> {
        let (ring, header) = (&self.end.ring, self.end.ring.header());
        if self.is_off() {
            return None;
        }
        let (limit, lost) = match priority {
            Priority::Sample => (ring.capacity() / 4 * 3, &header.lost_samples),
            Priority::Event => (ring.capacity(), &header.lost_events),
        };
        let Some((reservation, rest)) = ring.reserve(kind, length, limit) else {
            lost.fetch_add(1, Relaxed);
            self.control();
            return None;
        };
        Some(Record { reservation: Some(reservation), rest, length: 0 })
    }

    /// Writes a record whose size is not known beforehand. `None` if `fill` fails or it is dropped.
    pub fn emit(&self, kind: u16, priority: Priority, fill: Fill<'_>) -> Option<()> {
        let mut sizing = Record::default();
        fill(&mut sizing)?;
        let mut record = self.reserve(kind, sizing.length, priority)?;
        let filled = fill(&mut record).filter(|()| record.length == sizing.length);
        if filled.is_none() {
            record.reservation?.discard();
        }
        filled
    }

    /// Writes a [`WARNING`] or a [`SETTING`].
    pub fn emit_pair(&self, kind: u16, first: &str, second: &str) {
        let (first, second) = (first.as_bytes(), second.as_bytes());
        self.emit(kind, Priority::Event, &|out| out.bytes(first).bytes(second).end());
    }

    /// Writes the parts as one payload. False if it was dropped.
    pub fn write(&self, kind: u16, priority: Priority, parts: &[&[u8]]) -> bool {
        let length = parts.iter().map(|part| part.len()).sum();
        let Some(mut record) = self.reserve(kind, length, priority) else { return false };
        for part in parts {
            record.put(part);
        }
        true
    }

    /// Now and then this also looks whether the reader has died, which turns the journal off.
    pub fn control(&self) -> Control {
        const CALLS_PER_CHECK: u32 = 64;
        let control = &self.end.ring.header().control;
        if self.checks.fetch_add(1, Relaxed).is_multiple_of(CALLS_PER_CHECK)
            && self.end.peer.is_gone()
        {
            control.store(Control::Off as u32, Relaxed);
        }
        match control.load(Relaxed) {
            0 => Control::On,
            1 => Control::Paused,
            _ => Control::Off,
        }
    }

    /// As [`Writer::control`], but always looks. For a writer that asks seldom.
    pub fn control_now(&self) -> Control {
        self.checks.store(0, Relaxed);
        self.control()
    }

    /// One load, for hot paths.
    #[inline]
    pub fn is_off(&self) -> bool {
        self.end.ring.header().control.load(Relaxed) >= Control::Off as u32
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.end.ring.header().control.load(Relaxed) == Control::Paused as u32
    }

    /// How full the journal is, from 0 to 1, for a writer that can choose when to write.
    pub fn fill(&self) -> f64 {
        self.end.ring.used() as f64 / self.end.ring.capacity() as f64
    }
}

/// The collector's end. Dropping it turns the writer off.
pub struct Reader {
    end: End,
    payload: Vec<u8>,
    finished: bool,
}

impl Reader {
    pub(crate) fn new(end: End) -> Self {
        Self { end, payload: Vec::new(), finished: false }
    }

    /// Call it before each turn of reading. It takes page faults off a writer that is ahead.
    pub fn look_ahead(&mut self) {
        self.end.peer.prepare(self.end.ring.foreseen_bytes());
    }

    /// The next record's kind and payload, if one is ready.
    pub fn next_record(&mut self) -> Option<(u16, &[u8])> {
        let kind = self.end.ring.pop(&mut self.payload, self.finished);
        if kind.is_none() {
            self.end.ring.rewind();
        }
        Some((kind?, &self.payload))
    }

    /// Whether the writer has exited, been killed or run another program. It costs a system
    /// call. Once it is true, one more drain gives all that is left.
    pub fn writer_is_gone(&mut self) -> bool {
        self.finished = self.finished || self.end.peer.is_gone();
        self.finished
    }

    pub fn set_control(&self, control: Control) {
        let update = |now| (now < Control::Off as u32).then_some(control as u32);
        let _already_off = self.end.ring.header().control.fetch_update(Relaxed, Relaxed, update);
    }

    /// The losses since the last call.
    pub fn take_losses(&self) -> Losses {
        let header = self.end.ring.header();
        Losses {
            samples: header.lost_samples.swap(0, Relaxed),
            events: header.lost_events.swap(0, Relaxed),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.set_control(Control::Off);
    }
}

struct Heap(Arc<Box<[AtomicU64]>>);

impl Peer for Heap {
    fn is_gone(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

/// A journal on the heap, with both ends in this process. `capacity` is rounded up to a power of two.
pub fn local_journal(capacity: usize) -> (Writer, Reader) {
    let capacity = capacity.max(64).next_power_of_two();
    // Zeroed by the allocator, so that pages cost nothing until they are used.
    let words = Box::into_raw(vec![0u64; (HEADER_BYTES + capacity) / 8].into_boxed_slice());
    const _: () = assert!(align_of::<u64>() == align_of::<AtomicU64>());
    // SAFETY: the two types have the same size, alignment and valid bits.
    let memory = Arc::new(unsafe { Box::from_raw(words as *mut [AtomicU64]) });
    let end = || End {
        // SAFETY: zeroed, aligned and of that size, and `peer` keeps it alive.
        ring: unsafe { Ring::new(NonNull::from(&**memory).cast(), capacity) },
        peer: Box::new(Heap(memory.clone())),
    };
    (Writer::new(end()), Reader::new(end()))
}
