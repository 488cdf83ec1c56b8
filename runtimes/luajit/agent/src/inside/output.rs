//! The agent's journal, and the writing of records whose size is not known beforehand.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use vmscope_probe::{Control, Priority, Record, Writer};

use super::memory::Memory;
use crate::protocol::kind;

static JOURNAL: AtomicPtr<Writer> = AtomicPtr::new(std::ptr::null_mut());
static EPOCH: AtomicU32 = AtomicU32::new(1);

/// Changes whenever the decoder may no longer know what was sent before.
#[inline]
pub fn epoch() -> u32 {
    EPOCH.load(Relaxed)
}

pub fn forget_what_was_sent() {
    EPOCH.fetch_add(1, Relaxed);
}

#[inline]
fn journal() -> Option<&'static Writer> {
    // SAFETY: a journal is only freed in a new child, where nobody else can be using it.
    unsafe { JOURNAL.load(Acquire).as_ref() }
}

/// Returns the previous journal, which other threads may still be using.
pub fn open(journal: Option<Writer>) -> *mut Writer {
    forget_what_was_sent();
    JOURNAL.swap(journal.map_or(std::ptr::null_mut(), |new| Box::into_raw(Box::new(new))), AcqRel)
}

/// # Safety
/// No other thread exists, and this one is not writing a record.
pub unsafe fn replace_after_fork(journal: Option<Writer>) {
    let parents = open(journal);
    if !parents.is_null() {
        // SAFETY: it came from `open`, and by this function's contract it has no user.
        drop(unsafe { Box::from_raw(parents) });
    }
}

pub fn stop() {
    open(None);
}

#[inline]
pub fn is_off() -> bool {
    journal().is_none_or(Writer::is_off)
}

pub fn control() -> Control {
    journal().map_or(Control::Off, Writer::control)
}

/// Takes a record's parts. In the first of two passes it only adds up their sizes.
pub struct Out<'a> {
    record: Option<Record<'a>>,
    length: usize,
}

impl Out<'_> {
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.length += bytes.len();
        if let Some(record) = &mut self.record {
            record.put(bytes);
        }
        self
    }

    #[inline]
    pub fn u8(&mut self, value: u8) -> &mut Self {
        self.put(&[value])
    }

    #[inline]
    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.put(&value.to_le_bytes())
    }

    #[inline]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.put(&value.to_le_bytes())
    }

    #[inline]
    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.put(&value.to_le_bytes())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.u32(bytes.len() as u32).put(bytes)
    }

    /// Like `bytes`, from the VM's memory.
    pub fn copy(&mut self, memory: Memory<'_>, range: Range<usize>) -> Option<&mut Self> {
        self.u32(u32::try_from(range.len()).ok()?);
        self.length += range.len();
        if let Some(record) = &mut self.record {
            memory.copy(range.start, record.take(range.len())?)?;
        }
        Some(self)
    }
}

/// Writes one record, and allocates nothing. `fill` runs twice. `None` if it failed or the
/// record was dropped.
#[inline]
pub fn emit(
    kind: u16,
    priority: Priority,
    fill: impl Fn(&mut Out<'_>) -> Option<()>,
) -> Option<()> {
    let journal = journal()?;
    let mut sizing = Out { record: None, length: 0 };
    fill(&mut sizing)?;
    let mut out = Out { record: Some(journal.reserve(kind, sizing.length, priority)?), length: 0 };
    let filled = fill(&mut out).filter(|()| out.length == sizing.length);
    if filled.is_none() {
        out.record?.discard();
    }
    filled
}

pub fn warn(code: &str, message: &str) {
    emit_pair(kind::WARNING, code, message);
}

pub fn setting(key: &str, value: &str) {
    emit_pair(kind::SETTING, key, value);
}

fn emit_pair(kind: u16, first: &str, second: &str) {
    emit(kind, Priority::Event, |out| {
        out.bytes(first.as_bytes()).bytes(second.as_bytes());
        Some(())
    });
}
