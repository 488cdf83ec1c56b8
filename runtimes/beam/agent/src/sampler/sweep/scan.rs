//! Passes over the table of processes, and reads only whether each has run and where it stands.

use std::ops::Range;

use super::super::memory::WORD;
use super::super::processes::{Gatherer, Processes};

/// Processes that are likely to be in the same state. A few of a large class stand for all of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class {
    resume: usize,
    /// Since the last pass.
    pub has_run: bool,
}

#[derive(Clone, Copy)]
pub struct Passed {
    pub slot: usize,
    pub address: usize,
    pub class: Class,
}

pub struct Scanner {
    processes: &'static Processes,
    /// For each slot, a hash of its process and that one's reductions.
    marks: Vec<u32>,
    gatherer: Gatherer,
    passed: Vec<Passed>,
}

impl Scanner {
    pub fn new(processes: &'static Processes) -> Self {
        let marks = vec![0; processes.table.slots];
        Self { processes, marks, gatherer: Gatherer::new(), passed: Vec::new() }
    }

    pub fn pass(&mut self, slots: Range<usize>) -> &[Passed] {
        let Processes { table, fields, .. } = self.processes;
        self.passed.clear();
        let class = Class { resume: 0, has_run: false };
        table.each(slots, |slot, address| self.passed.push(Passed { slot, address, class }));
        let first = fields.resume.min(fields.reductions);
        let addresses = self.passed.iter().map(|passed| passed.address + first * WORD);
        let read = self.gatherer.read(addresses, 1 + fields.resume.abs_diff(fields.reductions));
        for (passed, words) in self.passed.iter_mut().zip(read) {
            let mark = (passed.address ^ words[fields.reductions - first]) as u32;
            let has_run = std::mem::replace(&mut self.marks[passed.slot], mark) != mark;
            passed.class = Class { resume: words[fields.resume - first], has_run };
        }
        &self.passed
    }

    /// The addresses of those in the last pass that seem to have many messages.
    pub fn crowded(&mut self, of_all: bool) -> Vec<usize> {
        const MANY: isize = 4;
        let chosen = self.passed.iter().filter(|passed| of_all || passed.class.has_run);
        let mut counts: Vec<_> = chosen.map(|passed| (passed.address, 0isize)).collect();
        for field in &self.processes.fields.message_counts {
            let read = self.gatherer.read(counts.iter().map(|it| it.0 + field * WORD), 1);
            for ((_, count), word) in counts.iter_mut().zip(read) {
                *count = count.saturating_add(word[0] as isize);
            }
        }
        counts.into_iter().filter(|&(_, count)| count >= MANY).map(|it| it.0).collect()
    }
}
