//! A close look at one process: its state, its stack and what it waits for.

use std::rc::Rc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use rustc_hash::FxHashMap;
use vmscope_target::memory::{Cached, Memory, Process};

use super::super::dirty;
use super::super::lookup::{Answers, Lookup};
use super::super::memory::{Mapped, WORD};
use super::super::observe::{Callee, Leaf, Observation, Vm};
use super::super::processes::{Gatherer, Processes, Snapshot, Status, Subjects};
use super::super::sink::Sink;
use super::super::terms::Term;
use super::super::walk::{Frame, Walker};
use crate::wire::identity;
use crate::wire::sample::{Activity, Language};
use crate::wire::wait::Reason;

/// Of one process, the places that are remembered.
const MOST_PLACES: usize = 8;
/// A deeper stack is walked each time.
const MOST_REMEMBERED_WORDS: usize = 256;
/// Code that is purged gives its addresses to other code.
const STACKS_LAST_NS: u64 = 2_000_000_000;

#[derive(PartialEq, Eq, Hash)]
pub struct Look {
    pub pid: Term,
    pub identity: Rc<[u8]>,
    pub reason: Reason,
    /// The process or node that is called, and its number.
    pub called: Option<(Term, u16)>,
    pub frames: Rc<[u64]>,
}

#[derive(Default)]
struct Acquaintance {
    identity: Option<Rc<[u8]>>,
    probes: u32,
    /// The latest first.
    places: Vec<(Snapshot, Rc<Look>)>,
    is_recent: bool,
}

pub struct Prober<'a> {
    vm: &'static Vm,
    processes: &'static Processes,
    sink: &'a Sink,
    answers: Answers,
    walker: Walker,
    known: FxHashMap<Term, Acquaintance>,
    /// The frames that return addresses stand for, and since when they have been kept.
    stacks: (FxHashMap<Vec<usize>, Rc<[u64]>>, u64),
    own: Process,
    gatherer: Gatherer,
    pub subjects: Subjects,
}

impl<'a> Prober<'a> {
    pub fn new(vm: &'static Vm, processes: &'static Processes, sink: &'a Sink) -> Self {
        let (answers, walker) = (Answers::new(2048), Walker::new());
        let (known, stacks, subjects) = Default::default();
        Self {
            vm,
            processes,
            sink,
            answers,
            walker,
            known,
            stacks,
            own: Process::own(),
            gatherer: Gatherer::new(),
            subjects,
        }
    }

    /// Forgets the processes that have had no look since the last call.
    pub fn forget(&mut self, now_ns: u64) {
        if now_ns - self.stacks.1 > STACKS_LAST_NS {
            self.stacks = (FxHashMap::default(), now_ns);
        }
        self.known.retain(|_, known| std::mem::take(&mut known.is_recent));
    }

    pub fn snapshot(&self, address: usize) -> Option<Snapshot> {
        self.processes
            .fields
            .snapshot(Memory::of(&self.own), address)
            .map(|it| refined(self.vm, it))
    }

    /// As [`Prober::look`] for each. Those that have not run take one system call together.
    pub fn look_at_all(&mut self, addresses: &[usize]) -> Vec<Rc<Look>> {
        let fields = &self.processes.fields;
        let read = self.gatherer.read(addresses.iter().copied(), fields.length());
        let snapshots =
            read.zip(addresses).filter_map(|(words, &at)| fields.snapshot_from(words, at));
        let snapshots: Vec<_> = snapshots.map(|it| refined(self.vm, it)).collect();
        let look =
            |process: Snapshot| self.unchanged(&process).or_else(|| self.look(process.address));
        snapshots.into_iter().filter_map(look).collect()
    }

    fn unchanged(&mut self, process: &Snapshot) -> Option<Rc<Look>> {
        let known = self.known.get_mut(&process.pid)?;
        known.is_recent = true;
        known.places.first().filter(|(before, _)| before == process).map(|(_, look)| look.clone())
    }

    /// `None` if there is no process, or the journal is full.
    pub fn look(&mut self, address: usize) -> Option<Rc<Look>> {
        let process = self.snapshot(address)?;
        if let Some(look) = self.unchanged(&process) {
            return Some(look);
        }
        let known = self.known.entry(process.pid).or_default();
        known.is_recent = true;
        if identity::is_due(known.probes) {
            let read = self.processes.identity_at(address, process.pid);
            known.identity = read.map(Rc::from).or(known.identity.take());
        }
        known.probes = known.probes.wrapping_add(1);
        let identity = known.identity.clone()?;
        let (look, is_sound) = self.read(&process, identity)?;
        let look = Rc::new(look);
        let places = &mut self.known.get_mut(&process.pid)?.places;
        let place = |it: &Snapshot| (it.status, it.resume, it.stack.len());
        let before = places.iter().position(|(before, _)| place(before) == place(&process));
        if !is_sound {
            // To leave this look out would favour long waits, so an earlier one takes its place.
            if let Some(position) = before {
                return Some(places[position].1.clone());
            }
            // A call's reference is on the stack only for as long as the call lasts.
            if look.called.is_none() {
                return self.innermost_only(&process, &look).map(Rc::new);
            }
        }
        before.map(|position| places.remove(position));
        places.truncate(MOST_PLACES - 1);
        places.insert(0, (process, look.clone()));
        Some(look)
    }

    /// With whether the process has stood still meanwhile.
    fn read(&mut self, process: &Snapshot, identity: Rc<[u8]>) -> Option<(Look, bool)> {
        let (pid, cached, buffer) =
            (process.pid, Cached::new(self.own), &mut [0; MOST_REMEMBERED_WORDS]);
        let mut words = || process.top_of_stack(Memory::of(&cached), buffer).to_vec();
        let (words, reason) = match process.status {
            Status::Running => {
                let (reason, frames) = (Reason::Displaced, Rc::default());
                return Some((Look { pid, identity, reason, called: None, frames }, true));
            }
            Status::Waiting => (words(), None),
            Status::Suspended => (words(), Some(Reason::Suspended)),
            Status::Runnable => (words(), Some(Reason::Runnable)),
            Status::Dirty => (Vec::new(), Some(Reason::DirtyIo)),
        };
        let find = || self.processes.reason(Memory::of(&cached), process, &words);
        let (reason, called) = reason.map_or_else(find, |reason| (reason, None));
        let is_whole = words.len() * WORD == process.stack.len();
        let mut addresses = words;
        addresses.retain(|word| word & 0b11 == 0);
        addresses.push(process.resume);
        let known = self.stacks.0.get(&addresses).filter(|_| is_whole).cloned();
        let frames = known.or_else(|| self.walk(process))?;
        // A processor could otherwise read the stack after the state that vouches for it.
        fence(Acquire);
        let is_sound = self.snapshot(process.address).as_ref() == Some(process);
        if is_sound && is_whole {
            self.stacks.0.entry(addresses).or_insert_with(|| frames.clone());
        }
        let called = called.map(|term| (term, self.subjects.number(term)));
        Some((Look { pid, identity, reason, called, frames }, is_sound))
    }

    fn walk(&mut self, snapshot: &Snapshot) -> Option<Rc<[u64]>> {
        let (vm, erts) = (self.vm, self.vm.erts);
        let process = vm.layout.process(snapshot.address, true)?;
        let is_in_nif = snapshot.status == Status::Dirty;
        let nif = is_in_nif.then(|| erts.read_mfa(&Mapped::NOTHING, process.current)).flatten();
        let seen = Observation {
            activity: Activity::Scheduling,
            process: Some(process),
            callee: nif.map_or(Callee::None, |mfa| Callee::Known(mfa, Language::Nif)),
            leaf: Some(Leaf::Running(snapshot.resume)),
            link: None,
            stack: Some(snapshot.stack.start),
            memory: Mapped::NOTHING,
            unwound: None,
        };
        let code = &mut Lookup::new(erts, &vm.code, &mut self.answers);
        let (frames, _) = self.walker.walk(vm, code, &seen);
        frames.iter().map(|frame| self.sink.define(erts, frame)).collect()
    }

    /// For a process that has moved on while its stack was read.
    fn innermost_only(&mut self, process: &Snapshot, look: &Look) -> Option<Look> {
        let erts = self.vm.erts;
        let code = Lookup::new(erts, &self.vm.code, &mut self.answers).code_at(process.resume);
        let frames = code.map(|code| Frame::Erlang(code, code.next_line)).into_iter();
        let frames = frames.chain([Frame::Cut]).map(|frame| self.sink.define(erts, &frame));
        let frames = frames.collect::<Option<_>>()?;
        Some(Look { identity: look.identity.clone(), frames, ..*look })
    }
}

/// Only a process on a dirty I/O scheduler stays [`Status::Dirty`].
fn refined(vm: &Vm, mut process: Snapshot) -> Snapshot {
    if process.status == Status::Dirty && dirty::computes(vm.erts, process.address) {
        process.status = Status::Running;
    }
    process
}
