//! Three fields of the VM's process structure, which say what trace events leave out: how deep
//! the stack is, and whether a process that was scheduled out has anything to do.
//!
//! No offset is assumed. `vmscope_calibration` has a process report on itself until one set of
//! offsets is left, and then traces a known program to prove it.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock};

use rustler::sys::{ErlNifPid, enif_self};
use rustler::{Encoder, Env, LocalPid};

use super::lock;
use super::stack::Position;

const WORD_BYTES: usize = size_of::<usize>();
/// Where an `ErlNifEnv` has its process, in words. Proved by [`Process::checked`].
const ENV_PROCESS: usize = 1;
/// Bits of the state. The priority finds the field, and the traced program proves the rest.
const PRIORITY_SHIFT: u32 = 2;
const ACTIVE: u32 = 1 << 7 << 6;
const SUSPENDED: u32 = 1 << 10 << 6;

static CANDIDATES: Mutex<Option<Candidates>> = Mutex::new(None);
static LAYOUT: OnceLock<Layout> = OnceLock::new();
static TRUSTED: AtomicBool = AtomicBool::new(false);

#[derive(Debug)]
pub struct Layout {
    /// In words.
    stack_top: usize,
    stack_end: usize,
    /// In units of `u32`.
    state: usize,
    /// The size of the frame that `return_to` tracing puts on a stack.
    marker_words: u32,
}

impl Layout {
    #[inline]
    pub fn get() -> Option<&'static Self> {
        LAYOUT.get().filter(|_| TRUSTED.load(Relaxed))
    }

    /// # Safety
    /// `env` must be that of a trace event which the tracee itself is running.
    #[inline]
    pub unsafe fn position(&self, env: Env<'_>) -> Position {
        // SAFETY: the offsets were found inside a process, whose stack is saved before an event.
        unsafe {
            let process = Process::of(env).0;
            let top = process.add(self.stack_top).cast::<*const usize>().read();
            let depth = process.add(self.stack_end).read().saturating_sub(top.addr()) / WORD_BYTES;
            let address = if depth > 0 { top.read() } else { 0 };
            Position::Measured { depth: depth as u32, address, marker_words: self.marker_words }
        }
    }

    /// # Safety
    /// As for [`Layout::position`].
    pub unsafe fn is_runnable(&self, env: Env<'_>) -> bool {
        // SAFETY: the offset was found inside a process.
        let state = unsafe { Process::of(env).half_word(self.state) };
        state & (ACTIVE | SUSPENDED) == ACTIVE
    }
}

#[derive(Clone, Copy)]
struct Process(*const usize);

impl Process {
    /// # Safety
    /// [`Process::checked`] must have succeeded on this VM.
    unsafe fn of(env: Env<'_>) -> Self {
        // SAFETY: that check showed the process to be there.
        Self(unsafe { env.as_c_arg().cast::<*const usize>().add(ENV_PROCESS).read() })
    }

    /// Follows no pointer on trust: it gives `enif_self` a copy of the environment with a decoy
    /// in place of the process, and sees whether the decoy's pid comes back.
    fn checked(env: Env<'_>) -> Option<Self> {
        const ENV_WORDS: usize = 6;
        let decoy = [env.pid().encode(env).as_c_arg() ^ (1 << 12); 8];
        // SAFETY: every release's environment has more words than this.
        let mut copy = unsafe { env.as_c_arg().cast::<[usize; ENV_WORDS]>().read() };
        copy[ENV_PROCESS] = decoy.as_ptr().expose_provenance();
        let mut found: ErlNifPid = *env.pid().as_c_arg();
        // SAFETY: `enif_self` only reads a pid, from the decoy or else from the real process.
        unsafe { enif_self(copy.as_mut_ptr().cast(), &mut found) };
        let is_decoy = LocalPid::from_c_arg(found).encode(env).as_c_arg() == decoy[0];
        // SAFETY: the check is done.
        is_decoy.then(|| unsafe { Self::of(env) })
    }

    /// # Safety
    /// The offset must be inside the structure.
    unsafe fn half_word(self, offset: usize) -> u32 {
        // SAFETY: aligned and inside. Other threads change the state, atomically.
        unsafe { AtomicU32::from_ptr(self.0.cast::<u32>().add(offset).cast_mut()).load(Relaxed) }
    }
}

/// The offsets that have agreed with every observation.
struct Candidates {
    states: Vec<usize>,
    /// Top, end, and how far their distance in a native call is from what `process_info` says.
    stacks: Vec<(usize, usize, isize)>,
}

/// The calling process says how large its structure is, and what its fields must hold.
#[rustler::nif]
fn observe_layout(env: Env<'_>, bytes: usize, priority: u32, stack_words: usize) -> bool {
    const MOST_BYTES: usize = 2048;
    const MOST_ADDED_WORDS: usize = 4;
    let Some(process) = Process::checked(env) else { return false };
    let length = bytes.min(MOST_BYTES) / WORD_BYTES;
    // SAFETY: the VM reported this size for the structure of the process that is running.
    let word = |at: usize| unsafe { ptr::read_volatile(process.0.add(at)) };
    // SAFETY: as above.
    let half_word = |at: usize| unsafe { process.half_word(at) };
    let added = |top, end| {
        (word(end).wrapping_sub(word(top)) / WORD_BYTES).wrapping_sub(stack_words) as isize
    };

    let mut candidates = lock(&CANDIDATES);
    let candidates = candidates.get_or_insert_with(|| Candidates {
        states: (0..length * WORD_BYTES / size_of::<u32>()).collect(),
        stacks: (0..length)
            .flat_map(|top| (0..length).map(move |end| (top, end, added(top, end))))
            .filter(|&(.., added)| added.unsigned_abs() <= MOST_ADDED_WORDS)
            .collect(),
    });
    candidates.states.retain(|&at| {
        let state = half_word(at);
        (state >> PRIORITY_SHIFT) & 3 == priority && state & (ACTIVE | SUSPENDED) == ACTIVE
    });
    candidates.stacks.retain(|&(top, end, known)| added(top, end) == known);
    true
}

/// Starts to use the offsets, if the observations have left no doubt about them.
#[rustler::nif]
fn adopt_layout(marker_words: u32) -> bool {
    let Some(Candidates { states, stacks }) = lock(&CANDIDATES).take() else { return false };
    // With frame pointers, a later field follows the top of the stack too.
    let (&[state], &[(stack_top, stack_end, _), ..]) = (&states[..], &stacks[..]) else {
        return false;
    };
    LAYOUT.get_or_init(|| Layout { stack_top, stack_end, state, marker_words });
    TRUSTED.store(true, Relaxed);
    true
}

#[rustler::nif]
fn distrust_layout() -> bool {
    TRUSTED.swap(false, Relaxed)
}

#[rustler::nif]
fn has_layout() -> bool {
    Layout::get().is_some()
}
