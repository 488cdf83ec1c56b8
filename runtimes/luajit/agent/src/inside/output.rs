//! The agent's journal, and the writing of records whose size is not known beforehand.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use vmscope_probe::{Control, Priority, Record, Writer};

use super::memory::Memory;
use crate::protocol::kind;

/// The first is `record`'s, and the others are those of drop-ins.
static JOURNALS: [Journal; 5] = [const { Journal::new() }; 5];
static JOURNALS_USED: AtomicUsize = AtomicUsize::new(1);
static FAILED: AtomicBool = AtomicBool::new(false);
static EPOCH: AtomicU32 = AtomicU32::new(FIRST_EPOCH);
const FIRST_EPOCH: u32 = 1;

/// Changes whenever the decoder may no longer know what was sent before.
#[inline]
pub fn epoch() -> u32 {
    EPOCH.load(Relaxed)
}

/// Whether the decoder was sent every chunk: the only new epoch was that of the agent's start.
pub fn has_sent_all_code() -> bool {
    epoch() == FIRST_EPOCH + 1
}

pub fn forget_what_was_sent() {
    EPOCH.fetch_add(1, Relaxed);
}

struct Journal {
    writer: AtomicPtr<Writer>,
    /// Keeps a drop-in's writer from being freed under a thread that writes.
    users: AtomicU32,
}

impl Journal {
    const fn new() -> Self {
        Self { writer: AtomicPtr::new(std::ptr::null_mut()), users: AtomicU32::new(0) }
    }

    /// # Safety
    /// Every user of the old writer is counted, and none is this thread.
    unsafe fn replace(&self, writer: Option<Writer>) {
        let new = writer.map_or(std::ptr::null_mut(), |new| Box::into_raw(Box::new(new)));
        let old = self.writer.swap(new, SeqCst);
        while self.users.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
        if !old.is_null() {
            // SAFETY: it came from a box, and has no user left.
            drop(unsafe { Box::from_raw(old) });
        }
    }
}

#[inline]
fn for_each_journal(mut visit: impl FnMut(&Writer)) {
    if FAILED.load(Relaxed) {
        return;
    }
    for (index, journal) in JOURNALS[..JOURNALS_USED.load(Relaxed)].iter().enumerate() {
        // The first is only ever replaced where no other thread can be using it.
        (index > 0).then(|| journal.users.fetch_add(1, SeqCst));
        // SAFETY: `replace` waits for its users.
        unsafe { journal.writer.load(SeqCst).as_ref() }.into_iter().for_each(&mut visit);
        (index > 0).then(|| journal.users.fetch_sub(1, SeqCst));
    }
}

/// Opens `record`'s journal, and drops all others.
///
/// # Safety
/// No other thread can be writing: the agent is starting, or this is a new child process.
pub unsafe fn reset(mut writer: Option<Writer>) {
    for journal in &JOURNALS {
        journal.users.store(0, SeqCst);
        // SAFETY: by this function's contract.
        unsafe { journal.replace(writer.take()) };
    }
    forget_what_was_sent();
}

/// Adds a drop-in's journal. `greet` writes what must be its first record.
pub fn subscribe(writer: Writer, greet: impl FnOnce(&Writer)) -> Option<()> {
    static CHOOSING: AtomicBool = AtomicBool::new(false);
    greet(&writer);
    while CHOOSING.swap(true, SeqCst) {
        std::thread::yield_now();
    }
    let is_free = |index: &usize| {
        // SAFETY: while we are choosing, nobody else replaces these writers.
        unsafe { JOURNALS[*index].writer.load(SeqCst).as_ref() }.is_none_or(Writer::is_off)
    };
    let chosen = (1..JOURNALS.len()).find(is_free).map(|index| {
        // SAFETY: the users of every journal but the first are counted.
        unsafe { JOURNALS[index].replace(Some(writer)) };
        JOURNALS_USED.fetch_max(index + 1, SeqCst);
        forget_what_was_sent();
    });
    CHOOSING.store(false, SeqCst);
    chosen
}

/// For good.
pub fn stop() {
    FAILED.store(true, Relaxed);
}

#[inline]
pub fn is_off() -> bool {
    let mut off = true;
    for_each_journal(|journal| off &= journal.is_off());
    off
}

pub fn is_nearly_full() -> bool {
    let mut full = false;
    for_each_journal(|journal| full |= !journal.is_off() && journal.fill() > 0.9);
    full
}

/// The most that any reader wants.
pub fn control() -> Control {
    let mut most = Control::Off;
    for_each_journal(|journal| most = most.min(journal.control()));
    most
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

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.u32(bytes.len() as u32).put(bytes)
    }

    /// Like `bytes`, from the VM's memory.
    #[inline]
    pub fn copy(&mut self, memory: Memory<'_>, range: Range<usize>) -> Option<&mut Self> {
        self.u32(u32::try_from(range.len()).ok()?);
        self.length += range.len();
        if let Some(record) = &mut self.record {
            memory.copy(range.start, record.take(range.len())?)?;
        }
        Some(self)
    }
}

/// Writes one record to each journal that wants it, and allocates nothing. `None` if `fill`
/// failed, or a journal was full.
#[inline]
pub fn emit(
    kind: u16,
    priority: Priority,
    fill: impl Fn(&mut Out<'_>) -> Option<()>,
) -> Option<()> {
    let mut outcome = Some(());
    for_each_journal(|journal| {
        if !journal.is_off() && (priority == Priority::Event || !journal.is_paused()) {
            outcome = emit_to(journal, kind, priority, &fill).and(outcome);
        }
    });
    outcome
}

/// `fill` runs twice.
#[inline]
pub fn emit_to(
    journal: &Writer,
    kind: u16,
    priority: Priority,
    fill: impl Fn(&mut Out<'_>) -> Option<()>,
) -> Option<()> {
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
    for_each_journal(|journal| warn_in(journal, code, message));
}

pub fn warn_in(journal: &Writer, code: &str, message: &str) {
    emit_pair(journal, kind::WARNING, code, message);
}

pub fn setting(key: &str, value: &str) {
    for_each_journal(|journal| emit_pair(journal, kind::SETTING, key, value));
}

fn emit_pair(journal: &Writer, kind: u16, first: &str, second: &str) {
    emit_to(journal, kind, Priority::Event, |out| {
        out.bytes(first.as_bytes()).bytes(second.as_bytes());
        Some(())
    });
}
