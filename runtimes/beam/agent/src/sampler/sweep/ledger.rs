//! Adds up equal looks for a moment, and then writes them.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use vmscope_journal::Writer;
use vmscope_target::clock::Tid;

use super::super::processes::Subjects;
use super::probe::Look;
use crate::wire::wait::{Reason, Wait};

/// Below this share, a thread's time in the system's queue is that of waking up.
const LEAST_DISPLACED: f64 = 0.1;

#[derive(Default)]
struct Sum {
    at_ns: u64,
    weight_ns: u64,
    looks: u32,
}

pub struct Ledger {
    /// With whether the look stands for other processes too.
    sums: FxHashMap<(Rc<Look>, bool), Sum>,
    schedulers: Vec<Tid>,
    /// Their time on a CPU and in the queue for one.
    usage_ns: [u64; 2],
}

impl Ledger {
    pub fn new(schedulers: Vec<Tid>) -> Self {
        Self { sums: FxHashMap::default(), usage_ns: usage_ns(&schedulers), schedulers }
    }

    pub fn add(&mut self, look: Rc<Look>, is_pooled: bool, at_ns: u64, weight_ns: u64) {
        let sum = self.sums.entry((look, is_pooled)).or_insert(Sum { at_ns, ..Sum::default() });
        sum.weight_ns += weight_ns;
        sum.looks += 1;
    }

    pub fn write(&mut self, subjects: &Subjects, journal: &Writer) {
        let before = std::mem::replace(&mut self.usage_ns, usage_ns(&self.schedulers));
        let [cpu, queued] = [0, 1].map(|at| self.usage_ns[at].saturating_sub(before[at]) as f64);
        let displaced = queued / (cpu + queued).max(1.0);
        for ((look, is_pooled), Sum { at_ns, weight_ns, looks }) in self.sums.drain() {
            let weight_ns = match look.reason {
                Reason::Displaced if displaced < LEAST_DISPLACED => continue,
                Reason::Displaced => (weight_ns as f64 * displaced) as u64,
                _ => weight_ns,
            };
            let wait = Wait {
                at_ns,
                weight_ns,
                looks,
                reason: look.reason,
                subject: subjects.text(look.called.map_or(0, |(_, number)| number)),
                process: (!is_pooled).then_some(look.pid as u64),
                identity: &look.identity,
            };
            wait.write(&look.frames, journal);
        }
    }
}

fn usage_ns(threads: &[Tid]) -> [u64; 2] {
    let usage = |thread: &Tid| {
        let text =
            std::fs::read_to_string(format!("/proc/self/task/{}/schedstat", thread.0)).ok()?;
        let mut numbers = text.split(' ').map(|word| word.parse::<u64>().ok());
        Some([numbers.next()??, numbers.next()??])
    };
    threads.iter().filter_map(usage).fold([0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]])
}
