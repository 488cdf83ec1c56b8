//! The agent's journals: that of `vmscope record`, and those of drop-ins. Writing is safe in a
//! signal handler.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};

use vmscope_journal::{Control, Fill, Measure, Priority, SETTING, Settings, WARNING, Writer};

use crate::hooks::{HOOKS, settings};
use crate::timer;

/// The first is `record`'s, and the others are those of drop-ins.
static JOURNALS: [Journal; 5] = [const { Journal::new() }; 5];
static JOURNALS_USED: AtomicUsize = AtomicUsize::new(1);
static FAILED: AtomicBool = AtomicBool::new(false);
static EPOCH: AtomicU32 = AtomicU32::new(1);

/// Whose journal the first is.
static OWNER: AtomicU8 = AtomicU8::new(OURS);
const OURS: u8 = 0;
/// A child only reads it, to know whether the recording goes on.
const PARENTS: u8 = 1;
const CHANGING: u8 = 2;

/// Changes whenever the decoder may no longer know what was sent before.
#[inline]
pub fn epoch() -> u32 {
    EPOCH.load(Relaxed)
}

pub fn forget_what_was_sent() {
    EPOCH.fetch_add(1, Relaxed);
}

struct Journal {
    writer: AtomicPtr<Writer>,
    /// Keeps a drop-in's writer from being freed under a thread that writes.
    users: AtomicU32,
    /// A bit for each [`Measure`] that it wants.
    measures: AtomicU8,
}

impl Journal {
    const fn new() -> Self {
        Self {
            writer: AtomicPtr::new(std::ptr::null_mut()),
            users: AtomicU32::new(0),
            measures: AtomicU8::new(0),
        }
    }

    fn ask_for(&self, settings: &Settings) {
        let bits = Measure::ALL.map(|measure| u8::from(settings.wants(measure)) << measure as u8);
        self.measures.store(bits.iter().sum(), Relaxed);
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
    for_each_wanting(Measure::CpuNs, &mut visit);
}

#[inline]
fn for_each_wanting(measure: Measure, mut visit: impl FnMut(&Writer)) {
    if FAILED.load(Relaxed) {
        return;
    }
    for (index, journal) in JOURNALS[..JOURNALS_USED.load(Relaxed)].iter().enumerate() {
        // The first is never freed.
        (index > 0).then(|| journal.users.fetch_add(1, SeqCst));
        // SAFETY: `replace` waits for its users.
        let writer = unsafe { journal.writer.load(SeqCst).as_ref() };
        let wants = journal.measures.load(Relaxed) & 1 << measure as u8 != 0;
        writer.filter(|_| wants).into_iter().for_each(&mut visit);
        (index > 0).then(|| journal.users.fetch_sub(1, SeqCst));
    }
}

/// That of `record`.
fn first() -> Option<&'static Writer> {
    // SAFETY: it is never freed.
    unsafe { JOURNALS[0].writer.load(SeqCst).as_ref() }
}

/// Takes `record`'s journal, once.
pub(crate) fn open(writer: Option<Writer>) {
    JOURNALS[0].ask_for(settings());
    let writer = writer.map(|writer| Box::into_raw(Box::new(writer)));
    JOURNALS[0].writer.store(writer.unwrap_or_default(), SeqCst);
}

/// For a newly loaded VM, whose addresses mean something else.
pub(crate) fn greet_all() {
    claim_journal();
    HOOKS.get().inspect(|hooks| for_each_journal(hooks.greet));
    forget_what_was_sent();
}

/// Drops the drop-ins' journals, which belong to the parent.
///
/// # Safety
/// No other thread can be writing: this is a new child process.
pub(crate) unsafe fn after_fork() {
    for journal in &JOURNALS[1..] {
        journal.users.store(0, SeqCst);
        // SAFETY: by this function's contract.
        unsafe { journal.replace(None) };
    }
    OWNER.store(if first().is_some() { PARENTS } else { OURS }, SeqCst);
    forget_what_was_sent();
}

/// Whether this is a child process that has had nothing to record yet.
#[inline]
pub fn is_dormant() -> bool {
    OWNER.load(Relaxed) != OURS
}

/// Gives a child its own journal. `None` while another thread, or the code that a signal has
/// interrupted, is doing so.
#[inline]
fn claim_journal() -> Option<()> {
    #[cold]
    fn claim() -> Option<()> {
        let (hooks, journal) = (HOOKS.get()?, first()?);
        OWNER.compare_exchange(PARENTS, CHANGING, SeqCst, SeqCst).ok()?;
        // SAFETY: it came from `connect`, and nothing is written until it is ours.
        unsafe { journal.reconnect(settings(), hooks.runtime) };
        (hooks.greet)(journal);
        OWNER.store(OURS, SeqCst);
        (hooks.announce)();
        describe_timer();
        Some(())
    }
    if OWNER.load(SeqCst) == OURS { Some(()) } else { claim() }
}

/// Adds the journal of a drop-in, which listens where its settings say.
pub fn subscribe(settings: &Settings) -> Option<()> {
    static CHOOSING: AtomicBool = AtomicBool::new(false);
    let hooks = HOOKS.get()?;
    let writer = Writer::connect(settings, hooks.runtime).ok()?;
    claim_journal();
    (hooks.greet)(&writer);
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
        JOURNALS[index].ask_for(settings);
        JOURNALS_USED.fetch_max(index + 1, SeqCst);
        forget_what_was_sent();
    });
    CHOOSING.store(false, SeqCst);
    chosen.map(|()| (hooks.announce)())
}

/// Turns every journal off for good, after a panic.
pub(crate) fn stop() {
    FAILED.store(true, Relaxed);
}

#[inline]
pub fn is_off() -> bool {
    let mut off = true;
    for_each_journal(|journal| off &= journal.is_off());
    off
}

/// Whether `vmscope record`, as against a drop-in, still listens.
pub fn has_recorder() -> bool {
    first().is_some_and(|journal| !journal.is_off())
}

pub fn has_had_drop_in() -> bool {
    JOURNALS_USED.load(Relaxed) > 1
}

pub fn wants(measure: Measure) -> bool {
    let mut wanted = false;
    for_each_wanting(measure, |journal| wanted |= !journal.is_off());
    wanted
}

pub fn is_nearly_full() -> bool {
    let mut full = false;
    for_each_journal(|journal| full |= !journal.is_off() && journal.fill() > 0.9);
    full
}

/// As `control() == Control::On`, for hot paths. The timers notice a reader that has died.
#[inline]
pub fn is_on() -> bool {
    let mut on = false;
    for_each_journal(|journal| on |= !journal.is_off() && !journal.is_paused());
    on
}

/// The most that any reader wants.
pub fn control() -> Control {
    let mut most = Control::Off;
    for_each_journal(|journal| most = most.min(journal.control()));
    most
}

/// Writes one record to each journal. `None` if `fill` failed, or a journal was full.
pub fn emit(kind: u16, fill: Fill<'_>) -> Option<()> {
    emit_to_all(Measure::CpuNs, kind, Priority::Event, fill)
}

/// As [`emit`], to the journals that want this measure.
pub fn emit_for(measure: Measure, kind: u16, fill: Fill<'_>) -> Option<()> {
    emit_to_all(measure, kind, Priority::Event, fill)
}

/// As [`emit`], to the journals that want this measure and are not paused.
pub fn emit_sample(measure: Measure, kind: u16, fill: Fill<'_>) -> Option<()> {
    emit_to_all(measure, kind, Priority::Sample, fill)
}

fn emit_to_all(measure: Measure, kind: u16, priority: Priority, fill: Fill<'_>) -> Option<()> {
    claim_journal()?;
    let mut outcome = Some(());
    for_each_wanting(measure, |journal| {
        if !journal.is_off() && (priority == Priority::Event || !journal.is_paused()) {
            outcome = journal.emit(kind, priority, fill).and(outcome);
        }
    });
    outcome
}

pub fn warn(code: &str, message: &str) {
    claim_journal().inspect(|()| for_each_journal(|it| it.emit_pair(WARNING, code, message)));
}

pub(crate) fn describe_timer() {
    let Some(is_fallback) = timer::latest_is_fallback() else { return };
    let name = if is_fallback { "kernel tick" } else { "perf" };
    claim_journal().inspect(|()| for_each_journal(|it| it.emit_pair(SETTING, "timer", name)));
    let message = "perf_event_open is not allowed here, so samples come from a timer that the \
                   kernel's tick limits, usually to 250 a second";
    let warnings =
        [is_fallback.then_some(("fallback-timer", message)), timer::system_time_warning()];
    warnings.into_iter().flatten().for_each(|(code, message)| warn(code, message));
}
