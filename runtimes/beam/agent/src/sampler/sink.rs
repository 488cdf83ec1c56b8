//! Writes samples into one journal, and each frame's names before its first use.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use rustc_hash::FxBuildHasher;
use vmscope_journal::{Priority, Writer};

use super::erts::Erts;
use super::layout::Process;
use super::observe::Vm;
use super::terms::{Term, read_string};
use super::unwind::{CFrame, MOST_C_FRAMES};
use super::walk::{Frame, MOST_FRAMES};
use crate::wire::allocation::Allocation;
use crate::wire::routine::Routine;
use crate::wire::sample::{self, Activity, CUT, Language, NO_PROCESS, Sample};
use crate::wire::{identity, native};

/// Whatever falls out of these tables is only written again.
const FRAME_SLOTS: usize = 1 << 16;
const PROCESS_SLOTS: usize = 1 << 12;

pub struct Sink {
    pub journal: Arc<Writer>,
    pub rate_hz: u32,
    pub least_rate_hz: u32,
    /// It takes C frames, and the samples of every thread.
    pub is_native: bool,
    written: Box<[AtomicU64]>,
    processes: Box<[Sampled]>,
}

/// A process that has had a sample lately.
#[derive(Default)]
struct Sampled {
    pid: AtomicUsize,
    samples: AtomicU32,
    latest_ns: AtomicU64,
}

/// One sample. Frames are innermost first.
pub struct Taken<'a> {
    pub at_ns: u64,
    pub weight_ns: u64,
    pub is_in_kernel: bool,
    pub activity: Activity,
    pub routine: Option<Routine>,
    pub size: Option<usize>,
    pub owner: Owner<'a>,
    pub leaf: Option<CFrame>,
    /// The C frames above the Erlang stack, and whether some are missing between the two.
    pub called: &'a [CFrame],
    pub is_cut: bool,
    pub erlang: &'a [Frame],
    pub root: &'a [CFrame],
}

#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Scheduler,
    Process(&'a Process),
    /// One that is no scheduler, with its name.
    Thread(u32, &'a [u8]),
}

/// A thread's buffers.
pub struct Draft {
    /// Never grows beyond its first capacity.
    ids: Vec<u64>,
    /// The process that was sampled last, and the length of its text.
    printed: (Term, usize),
    text: [u8; 48],
}

impl Draft {
    pub fn new() -> Self {
        Self {
            ids: Vec::with_capacity(MOST_FRAMES + 2 * MOST_C_FRAMES + 1),
            printed: (0, 0),
            text: [0; _],
        }
    }
}

impl Sink {
    pub fn new(journal: Arc<Writer>, [rate_hz, least_rate_hz]: [u32; 2], is_native: bool) -> Self {
        let written = (0..FRAME_SLOTS).map(|_| AtomicU64::new(CUT)).collect();
        let processes = (0..PROCESS_SLOTS).map(|_| Sampled::default()).collect();
        Self { journal, rate_hz, least_rate_hz, is_native, written, processes }
    }

    /// `None` if the journal is full, which has counted the loss.
    pub fn write(&self, vm: &Vm, draft: &mut Draft, taken: &Taken<'_>) -> Option<()> {
        let Draft { ids, printed, text } = draft;
        let &Taken { at_ns, weight_ns, is_in_kernel, activity, routine, .. } = taken;
        ids.clear();
        let push_places = |frames: &[CFrame], ids: &mut Vec<u64>| {
            frames.iter().try_for_each(|frame| self.define_place(frame).map(|id| ids.push(id)))
        };
        if self.is_native {
            push_places(taken.called, ids)?;
            ids.extend(taken.is_cut.then_some(CUT));
        }
        let called = ids.len() as u8;
        for frame in taken.erlang {
            ids.push(self.define(vm.erts, frame)?);
        }
        if self.is_native {
            push_places(taken.root, ids)?;
        }
        let leaf = match taken.leaf {
            Some(leaf) => self.define_place(&CFrame { address: leaf.function, ..leaf })?,
            None => CUT,
        };
        let (process, pid) = match taken.owner {
            Owner::Scheduler => (NO_PROCESS, &[][..]),
            Owner::Thread(thread, name) => (sample::other_thread(thread), name),
            Owner::Process(process @ &Process { pid, .. }) => {
                self.identify(vm, process, activity, at_ns);
                if printed.0 != pid {
                    *printed = (pid, vm.erts.pid_text(pid, text).len());
                }
                (pid as u64, &text[..printed.1])
            }
        };
        Sample {
            at_ns,
            weight_ns,
            activity,
            routine,
            size: taken.size.and_then(|size| size.try_into().ok()),
            is_in_kernel,
            has_native_frames: self.is_native,
            leaf,
            called,
            process,
            pid,
        }
        .write(ids, &self.journal);
        Some(())
    }

    pub fn write_allocation(
        &self,
        vm: &Vm,
        Draft { ids, .. }: &mut Draft,
        process: &Process,
        frames: &[Frame],
        at_ns: u64,
        bytes: u64,
    ) -> Option<()> {
        ids.clear();
        for frame in frames {
            ids.push(self.define(vm.erts, frame)?);
        }
        // The collection has not begun to move anything.
        self.identify(vm, process, Activity::Native, at_ns);
        let text = &mut [0; 48];
        let pid = vm.erts.pid_text(process.pid, text);
        Allocation { at_ns, bytes, process: process.pid as u64, pid }.write(ids, &self.journal);
        Some(())
    }

    /// Has `write` write the record with this id, unless that has been done.
    fn once(&self, id: u64, write: impl FnOnce() -> Option<bool>) -> Option<u64> {
        let slot = &self.written[id as usize % FRAME_SLOTS];
        if slot.load(Acquire) != id {
            write()?.then(|| slot.store(id, Release))?;
        }
        Some(id)
    }

    fn define_place(&self, &CFrame { library, address, function }: &CFrame) -> Option<u64> {
        let [bias, address, function] =
            [library.bias, address.wrapping_sub(library.bias), function.wrapping_sub(library.bias)];
        let id = mix([library.id as usize, address, function, usize::MAX]);
        self.once(id, || {
            self.once(library.id, || {
                let file = library.describe()?;
                Some(
                    native::Library { id: library.id, path: file.path(), head: &file.head }
                        .write(&self.journal),
                )
            })?;
            let [bias, address, function] = [bias, address, function].map(|it| it as u64);
            let place =
                native::Place { id, library: library.id, bias, address, function, name: &[] };
            Some(place.write(&self.journal))
        })
    }

    fn identify(&self, vm: &Vm, process: &Process, activity: Activity, at_ns: u64) -> Option<()> {
        let slot = &self.processes[FxBuildHasher.hash_one(process.pid) as usize % PROCESS_SLOTS];
        let quiet_ns = at_ns.saturating_sub(slot.latest_ns.swap(at_ns, Relaxed));
        if slot.pid.swap(process.pid, Relaxed) != process.pid || quiet_ns > identity::KEPT_NS {
            slot.samples.store(0, Relaxed);
        }
        // A collection is moving the terms. Its first sample may be the only one, though.
        let is_moving = activity == Activity::Gc;
        let count = slot.samples.fetch_add((!is_moving).into(), Relaxed);
        let is_due = if is_moving { count == 0 } else { identity::is_due(count) };
        let identities = vm.identities.filter(|_| is_due)?;
        let mut traits = identities.traits(vm.erts, process.address)?;
        traits.label.take_if(|_| is_moving);
        let buffer = &mut [0; _];
        let parts = [&process.pid.to_le_bytes(), identities.write(vm.erts, &traits, buffer)];
        self.journal.write(identity::KIND, Priority::Sample, &parts).then_some(())
    }

    /// An address means something else once its module is purged, so an id is a hash of names.
    pub fn define(&self, erts: &Erts, frame: &Frame) -> Option<u64> {
        let (mfa, language, lines, code) = match *frame {
            Frame::Erlang(code, other) => {
                (code.mfa, Language::Erlang, [code.line, other], Some(code))
            }
            Frame::Native(mfa, language) => (mfa, language, [0; 2], None),
            Frame::Cut => return Some(CUT),
        };
        let place = (lines[0] as usize) << 32 | lines[1] as usize;
        let id = mix([mfa.module, mfa.function, mfa.arity << 8 | language as usize, place]);
        self.once(id, || {
            let [module, name, file] = &mut [[0; 1024]; 3];
            let head = code.filter(|code| code.defined_on != 0);
            let record = sample::Frame {
                id,
                language,
                arity: mfa.arity as u8,
                defined_on: head.map_or(0, |head| head.defined_on),
                lines,
                module: erts.atom_text(mfa.module, module),
                name: erts.atom_text(mfa.function, name),
                file: head.map_or(&[], |head| read_string(head.file, file)),
            };
            Some(record.write(&self.journal))
        })
    }
}

/// Every bit of every word reaches every bit of the result, which stands for them all.
fn mix(words: [usize; 4]) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let stir = |hash: u64| (hash ^ hash >> 32).wrapping_mul(ODD);
    let hash = words.into_iter().fold(ODD, |hash, word| stir(stir(hash ^ word as u64)));
    hash ^ hash >> 32
}
