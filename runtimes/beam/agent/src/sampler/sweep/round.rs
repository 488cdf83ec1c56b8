//! Decides who is looked at when, and what each look stands for.

use std::rc::Rc;

use fastrand::Rng;
use rustc_hash::FxHashMap;
use vmscope_target::clock::{Tid, now_ns, thread_cpu_ns};

use super::super::observe::Vm;
use super::super::processes::Processes;
use super::super::sink::Sink;
use super::super::terms::Term;
use super::ledger::Ledger;
use super::probe::{Look, Prober};
use super::scan::{Class, Passed, Scanner};
use crate::wire::wait::Reason;

/// Shares of a core. Passing gets what watching leaves.
const FOR_ALL: f64 = 0.025;
const FOR_WATCHING: f64 = 0.017;
/// What the first pass takes beyond this is saved up for afterwards.
const FOR_BEGINNING_NS: f64 = 20e6;
const MOST_TICKS_HZ: u32 = 100;
const SHORTEST_ROUND_NS: u64 = 50_000_000;
const WRITING_NS: u64 = 200_000_000;
const SLOTS_AT_ONCE: usize = 2048;
const MOST_WATCHED: usize = 128;
/// A class of up to so many is looked at in full. Of a larger one, the second number are.
const SMALL_CLASS: usize = 64;
const OF_A_LARGE_CLASS: usize = 16;
/// In so many rounds, the mailboxes of processes that have not run are read once.
const ROUNDS_PER_MAILBOX: u32 = 16;

/// An even choice among the processes of a class.
#[derive(Default)]
struct Choice {
    members: usize,
    room: usize,
    /// Each with its time. `None` for one that had gone.
    looks: Vec<Option<(Rc<Look>, u64)>>,
}

#[derive(Default)]
struct Watched {
    has_run: bool,
}

pub struct Rounds<'a> {
    processes: &'static Processes,
    sink: &'a Sink,
    scanner: Scanner,
    prober: Prober<'a>,
    ledger: Ledger,
    random: Rng,
    /// By slot, since whoever has it during the round is watched.
    watched: FxHashMap<usize, Watched>,
    choices: FxHashMap<Class, Choice>,
    /// The processes that were seen to be called in this round.
    called: Vec<Term>,
    crowded: Vec<Term>,
    /// Zero in the quick passes at either end, which read no mailboxes.
    number: u32,
    first_slot: usize,
    passed_slots: usize,
    began_ns: u64,
    ticked_ns: u64,
    written_ns: u64,
    /// The thread's CPU time after the last tick. Waking up counts as watching.
    rested_ns: f64,
    /// CPU time that passing may still use, and that watching takes on a tick.
    credit_ns: f64,
    watching_ns: f64,
}

impl<'a> Rounds<'a> {
    pub fn new(
        vm: &'static Vm,
        processes: &'static Processes,
        sink: &'a Sink,
        schedulers: Vec<Tid>,
    ) -> Self {
        Self {
            processes,
            sink,
            scanner: Scanner::new(processes),
            prober: Prober::new(vm, processes, sink),
            ledger: Ledger::new(schedulers),
            random: Rng::with_seed(now_ns()),
            watched: FxHashMap::default(),
            choices: FxHashMap::default(),
            called: Vec::new(),
            crowded: Vec::new(),
            number: 0,
            first_slot: 0,
            passed_slots: 0,
            began_ns: 0,
            ticked_ns: 0,
            written_ns: 0,
            rested_ns: 0.0,
            credit_ns: 0.0,
            watching_ns: 0.0,
        }
    }

    /// One quick pass shows whom to watch, since a round may last longer than a recording.
    pub fn begin(&mut self) {
        let (began_ns, before_ns) = (now_ns(), cpu_ns());
        self.number = 0;
        while self.pass_some() {}
        // Every process is new, and so seems to have run. Only the unusual ones may really have.
        self.choices.retain(|_, choice| choice.members <= SMALL_CLASS);
        for (look, _) in self.choices.values().flat_map(|choice| choice.looks.iter().flatten()) {
            note_callee(&mut self.called, look);
            self.crowded.push(look.pid);
        }
        self.next_round(began_ns);
        (self.ticked_ns, self.rested_ns) = (began_ns, cpu_ns());
        self.credit_ns = FOR_BEGINNING_NS - (self.rested_ns - before_ns);
    }

    /// Uneven, so that it keeps step with no timer of the program's.
    pub fn rest_ns(&mut self) -> u64 {
        let shortest_ns = 1e9 / f64::from(self.sink.rate_hz.min(MOST_TICKS_HZ));
        (shortest_ns.max(self.watching_ns / FOR_WATCHING) * (0.5 + self.random.f64())) as u64
    }

    pub fn take_crowded(&mut self) -> impl Iterator<Item = Term> {
        self.crowded.drain(..)
    }

    pub fn tick(&mut self) {
        let (now_ns, before_ns) = (now_ns(), self.rested_ns);
        let elapsed_ns = self.watch(now_ns) as f64;
        let watched_ns = cpu_ns();
        self.watching_ns += (watched_ns - before_ns - self.watching_ns) / 8.0;
        let left_ns =
            elapsed_ns * FOR_ALL - (watched_ns - before_ns).min(elapsed_ns * FOR_WATCHING);
        self.credit_ns = self.credit_ns.min(0.0) + left_ns;
        let slots = self.processes.table.slots;
        let due = slots as f64 * (now_ns - self.began_ns) as f64 / SHORTEST_ROUND_NS as f64;
        while (self.passed_slots as f64) < due
            && cpu_ns() - watched_ns < self.credit_ns
            && self.pass_some()
        {}
        if self.passed_slots == slots {
            self.end_round(now_ns);
        }
        if now_ns - self.written_ns >= WRITING_NS {
            self.written_ns = now_ns;
            self.crowded.extend(&self.called);
            self.ledger.write(&self.prober.subjects, &self.sink.journal);
        }
        self.rested_ns = cpu_ns();
        self.credit_ns -= self.rested_ns - watched_ns;
    }

    pub fn finish(&mut self) {
        let now_ns = now_ns();
        self.watch(now_ns);
        self.number = 0;
        while self.pass_some() {}
        self.end_round(now_ns);
        self.ledger.write(&self.prober.subjects, &self.sink.journal);
    }

    /// Gives the time since the last tick, which each look stands for.
    fn watch(&mut self, now_ns: u64) -> u64 {
        let since_ns = std::mem::replace(&mut self.ticked_ns, now_ns);
        let addresses = self.watched.keys().map(|&slot| self.processes.table.at(slot));
        for look in self.prober.look_at_all(&Vec::from_iter(addresses.filter(|&it| it != 0))) {
            note_callee(&mut self.called, &look);
            self.ledger.add(look, false, since_ns, now_ns - since_ns);
        }
        now_ns - since_ns
    }

    /// False if all slots had been passed.
    fn pass_some(&mut self) -> bool {
        let count = (self.processes.table.slots - self.passed_slots).min(SLOTS_AT_ONCE);
        let first = self.first_slot + self.passed_slots;
        self.passed_slots += count;
        for &Passed { slot, address, class } in self.scanner.pass(first..first + count) {
            if let Some(watched) = self.watched.get_mut(&slot) {
                watched.has_run = class.has_run;
                continue;
            }
            let new = || Choice { room: SMALL_CLASS, ..Choice::default() };
            let choice = self.choices.entry(class).or_insert_with(new);
            choice.members += 1;
            let mut look = || self.prober.look(address).map(|look| (look, now_ns()));
            if choice.members <= choice.room {
                choice.looks.push(look());
            } else if let Some(place) = choice.looks.get_mut(self.random.usize(..choice.members)) {
                *place = look();
            }
        }
        if self.number > 0 {
            let crowded = self.scanner.crowded(self.number % ROUNDS_PER_MAILBOX == 1);
            let crowded = crowded.into_iter().take(SMALL_CLASS);
            self.crowded.extend(crowded.filter_map(|it| Some(self.prober.snapshot(it)?.pid)));
        }
        count > 0
    }

    fn end_round(&mut self, now_ns: u64) {
        let length_ns = now_ns - self.began_ns;
        for Choice { members, looks, .. } in self.choices.values() {
            for (look, at_ns) in looks.iter().flatten() {
                let weight_ns = length_ns.saturating_mul(*members as u64) / looks.len() as u64;
                note_callee(&mut self.called, look);
                self.ledger.add(look.clone(), *members > looks.len(), *at_ns, weight_ns);
            }
        }
        self.next_round(now_ns);
    }

    fn next_round(&mut self, now_ns: u64) {
        let table = &self.processes.table;
        let mut busy: Vec<_> = self.choices.iter().filter(|(class, _)| class.has_run).collect();
        // The few who do something that the many do not are the likeliest to matter.
        busy.sort_unstable_by_key(|(_, choice)| choice.members);
        let looks = busy.into_iter().flat_map(|(_, choice)| choice.looks.iter().flatten());
        let newcomers = self.called.iter().copied().chain(looks.map(|(look, _)| look.pid));
        let is_full = self.watched.len() >= MOST_WATCHED;
        self.watched.retain(|_, watched| {
            std::mem::take(&mut watched.has_run) && !(is_full && self.random.u8(..4) == 0)
        });
        for pid in newcomers {
            if self.watched.len() < MOST_WATCHED {
                self.watched.entry(table.slot_of(pid)).or_default();
            }
        }
        self.crowded.append(&mut self.called);
        self.choices.retain(|_, choice| {
            let is_large = choice.members > SMALL_CLASS;
            *choice = Choice { room: OF_A_LARGE_CLASS, ..Choice::default() };
            is_large
        });
        self.prober.forget(now_ns);
        self.number = self.number.wrapping_add(1);
        self.first_slot = self.random.usize(..table.slots).next_multiple_of(8);
        (self.passed_slots, self.began_ns) = (0, now_ns);
    }
}

fn note_callee(called: &mut Vec<Term>, look: &Look) {
    if let (Reason::Call, Some((pid, _))) = (look.reason, look.called)
        && called.len() < SMALL_CLASS
        && !called.contains(&pid)
    {
        called.push(pid);
    }
}

fn cpu_ns() -> f64 {
    thread_cpu_ns() as f64
}
