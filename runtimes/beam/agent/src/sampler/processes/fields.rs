//! The fields of a `Process` that say whether it waits, and where.

use std::ops::Range;

use vmscope_target::memory::{Memory, Process, bytes_of};

use super::super::machine;
use super::super::memory::{Mapped, WORD};
use super::super::terms::{Term, is_local_pid};
use super::exhibits::{Exhibits, Shown};

/// How far into a process its fields are looked for.
const PROCESS_WORDS: usize = 128;
/// `ErtsPTabElementCommon` comes first, and is no longer than this.
pub const COMMON_WORDS: usize = 16;

/// `ERTS_PSFLG_*`, which follow three priorities of two bits each.
const EXITING: u32 = 1 << 5 << 6;
const ACTIVE: u32 = 1 << 7 << 6;
const RUNNING: u32 = 1 << 9 << 6;
const SUSPENDED: u32 = 1 << 10 << 6;
const DIRTY_RUNNING: u32 = 1 << 23 << 6;
const DIRTY_COLLECTING: u32 = 1 << 24 << 6;

pub type Words = [usize; PROCESS_WORDS];

/// Zero from where memory ends.
pub fn read_words(process: usize) -> Words {
    let mut words = [0; _];
    Mapped::NOTHING.words(process, &mut words);
    words
}

/// Positions are in words.
pub struct Fields {
    /// In half words.
    state: usize,
    pub reductions: usize,
    pub resume: usize,
    timer: usize,
    /// Each follows the other end of its stretch of memory.
    pub stack_top: usize,
    pub heap_end: usize,
    /// Their sum is about the length of the mailbox.
    pub message_counts: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    Waiting,
    Suspended,
    Runnable,
    Running,
    /// In a NIF or a BIF, on a dirty scheduler.
    Dirty,
}

/// A process at one moment. While it has not run, every later one is equal.
#[derive(Clone, PartialEq, Eq)]
pub struct Snapshot {
    pub address: usize,
    pub pid: Term,
    pub status: Status,
    reductions: usize,
    pub resume: usize,
    pub stack: Range<usize>,
    pub has_timer: bool,
}

impl Snapshot {
    /// As much as the buffer has room for. Nothing if it cannot be read.
    pub fn top_of_stack<'a>(&self, memory: Memory<'_>, buffer: &'a mut [usize]) -> &'a [usize] {
        let length = buffer.len().min(self.stack.len() / WORD);
        let words = &mut buffer[..length];
        memory.copy(self.stack.start, bytes_of(words)).map_or(&[], |()| words)
    }
}

impl Fields {
    pub fn calibrate(exhibits: &Exhibits<'_>, shown: &Shown) -> Result<Self, &'static str> {
        let Shown { host, listener, sleeper } = shown;
        let find = |what, is_it: &dyn Fn(usize) -> bool| {
            (1..PROCESS_WORDS).find(|&at| is_it(at)).ok_or(what)
        };
        let priority = |words: &Words, at| half_word(words, at) >> 2 & 3;
        let state = (0..2 * PROCESS_WORDS).find(|&at| {
            [host, listener, sleeper].map(|words| priority(words, at)) == [1, 2, 3]
                && [host, listener].map(|words| status(half_word(words, at)))
                    == [Some(Status::Running), Some(Status::Waiting)]
        });
        let heap_end = find("a process's heap", &|at| {
            listener[at].wrapping_sub(listener[at - 1]) == exhibits.heap_size * WORD
        })?;
        let heap = listener[heap_end - 1]..listener[heap_end];
        let count = |words: &Words, count| words.iter().position(|&word| word == count);
        let seen = count(listener, exhibits.messages).ok_or("the length of a mailbox")?;
        let unseen = count(sleeper, exhibits.unseen_messages).filter(|&at| at != seen);
        Ok(Self {
            state: state.ok_or("a process's state")?,
            // Asking for them may have added a few.
            reductions: find("a process's reductions", &|at| {
                listener[at].abs_diff(exhibits.reductions) < 100
            })?,
            resume: find("where a process goes on", &|at| {
                [listener, sleeper].map(|it| is_receive(Memory::of(&Process::own()), it[at]))
                    == [true, false]
            })?,
            timer: find("a process's timer", &|at| {
                at < COMMON_WORDS && listener[at] == 0 && sleeper[at] != 0
            })?,
            stack_top: find("a process's stack", &|at| {
                (heap.end.wrapping_sub(listener[at]) / WORD).abs_diff(exhibits.stack_size) <= 2
                    && (heap.start..listener[at]).contains(&listener[at - 1])
            })?,
            heap_end,
            message_counts: [seen].into_iter().chain(unseen).collect(),
        })
    }

    /// How many words a snapshot is made from.
    pub fn length(&self) -> usize {
        1 + (self.state / 2)
            .max(self.reductions)
            .max(self.resume)
            .max(self.heap_end)
            .max(self.stack_top)
    }

    /// About how many messages wait for this process.
    pub fn messages(&self, process: &Words) -> usize {
        let counts = self.message_counts.iter().map(|&at| process[at] as isize);
        counts.fold(0, isize::saturating_add).max(0) as usize
    }

    /// `None` if no living process is there.
    pub fn snapshot(&self, memory: Memory<'_>, address: usize) -> Option<Snapshot> {
        let words = &mut [0; PROCESS_WORDS][..self.length()];
        memory.copy(address, bytes_of(words))?;
        self.snapshot_from(words, address)
    }

    pub fn snapshot_from(&self, words: &[usize], address: usize) -> Option<Snapshot> {
        Some(Snapshot {
            address,
            pid: Some(words[0]).filter(|&pid| is_local_pid(pid))?,
            status: status(half_word(words, self.state))?,
            reductions: words[self.reductions],
            resume: words[self.resume],
            stack: words[self.stack_top]..words[self.heap_end],
            has_timer: words[self.timer] != 0,
        })
    }
}

fn half_word(words: &[usize], position: usize) -> u32 {
    (words[position / 2] >> (position % 2 * 32)) as u32
}

fn status(state: u32) -> Option<Status> {
    let has = |flags| state & flags == flags;
    Some(match () {
        _ if has(EXITING) => return None,
        _ if has(DIRTY_RUNNING) => Status::Dirty,
        _ if has(RUNNING) || has(DIRTY_COLLECTING) => Status::Running,
        _ if has(SUSPENDED) => Status::Suspended,
        _ if has(ACTIVE) => Status::Runnable,
        _ => Status::Waiting,
    })
}

/// Whether a `receive` with clauses starts here.
pub fn is_receive(memory: Memory<'_>, address: usize) -> bool {
    memory.read(address).is_some_and(machine::starts_receive)
}
