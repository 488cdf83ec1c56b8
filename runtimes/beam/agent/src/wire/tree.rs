//! How the tracer hands over what its call trees have gained since the last drain.

use vmscope_journal::Cursor;

use super::Batch;
use super::wait::Reason;

/// The kind of a record whose payload is a row of [`Entry`]. The sampler's kinds are others.
pub const KIND: u16 = 100;
/// The parent of a thread's outermost frames.
pub const ROOT: u32 = 0;
/// In place of a call's number, for the one thread that has the stacks of all calls that were too quick.
pub const QUICK_CALLS: u32 = u32::MAX;

/// Whatever an entry refers to was defined by an earlier one of the same session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    /// Functions are numbered from 0, in the order of their entries.
    Function {
        module: &'a str,
        name: &'a str,
        arity: u8,
    },
    /// Defines or renames a process. The entries up to the next such one are about it.
    Thread {
        id: u32,
        pid: &'a str,
        /// Its registered name, or nothing.
        name: &'a str,
        /// The captured call that it belongs to, or zero.
        call: u32,
        /// An [`Identity`](super::identity::Identity), or nothing.
        identity: &'a [u8],
    },
    /// A thread's nodes are numbered from 1, in the order of their entries.
    Node {
        parent: u32,
        frame: Frame<'a>,
    },
    /// More of a node's own wall time and calls, from around `at_ns`.
    Cost {
        node: u32,
        at_ns: u64,
        time_ns: u64,
        calls: u64,
    },
    /// The thread has no further entries, so its nodes can be forgotten.
    ThreadEnd,
    Warning {
        code: &'a str,
        message: &'a str,
    },
    /// The number of the function that is captured. It comes before any thread.
    Capture(u32),
    /// A kept call, after the threads that belong to it. `thread` has made it.
    Call {
        call: u32,
        thread: u32,
        at_ns: u64,
        total_ns: u64,
    },
    /// Calls that were not kept, and that ended at about one time after about the same time.
    Passed {
        count: u32,
        end_ns: u64,
        sum_ns: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame<'a> {
    Function(u32),
    Marker(Marker),
    /// [`Marker::Sleep`], with its reason and that one's subject.
    Sleep(Reason, &'a [u8]),
}

/// A frame that is no function. It is always innermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    /// In `receive`, hibernating or suspended.
    Sleep,
    /// Ready to run, and waiting for a scheduler.
    Preempted,
    Gc,
    /// Running with no traced function on the stack.
    Untraced,
    /// Calls that the tree had no room for.
    Truncated,
}

impl Marker {
    /// In the order of `marker as usize`.
    pub const ALL: [Self; 5] =
        [Self::Sleep, Self::Preempted, Self::Gc, Self::Untraced, Self::Truncated];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sleep => "sleep",
            Self::Preempted => "preempted",
            Self::Gc => "garbage_collect",
            Self::Untraced => "untraced",
            Self::Truncated => "truncated",
        }
    }
}

const FUNCTION: u8 = 0;
const THREAD: u8 = 1;
const CALL_NODE: u8 = 2;
const MARKER_NODE: u8 = 3;
const COST: u8 = 4;
const THREAD_END: u8 = 5;
const WARNING: u8 = 6;
const SLEEP_NODE: u8 = 7;
const CAPTURE: u8 = 8;
const CALL: u8 = 9;
const PASSED: u8 = 10;

impl<'a> Entry<'a> {
    /// `None` for bytes that are no entry.
    pub fn read(from: &mut Cursor<'a>) -> Option<Self> {
        let text = |from: &mut Cursor<'a>| str::from_utf8(from.bytes()?).ok();
        Some(match from.u8()? {
            FUNCTION => {
                Self::Function { module: text(from)?, name: text(from)?, arity: from.u8()? }
            }
            THREAD => Self::Thread {
                id: from.u32()?,
                pid: text(from)?,
                name: text(from)?,
                call: from.u32()?,
                identity: from.bytes()?,
            },
            CALL_NODE => Self::Node { parent: from.u32()?, frame: Frame::Function(from.u32()?) },
            MARKER_NODE => Self::Node {
                parent: from.u32()?,
                frame: Frame::Marker(*Marker::ALL.get(from.u32()? as usize)?),
            },
            SLEEP_NODE => Self::Node {
                parent: from.u32()?,
                frame: Frame::Sleep(*Reason::ALL.get(from.u8()? as usize)?, from.bytes()?),
            },
            CAPTURE => Self::Capture(from.u32()?),
            CALL => Self::Call {
                call: from.u32()?,
                thread: from.u32()?,
                at_ns: from.u64()?,
                total_ns: from.u64()?,
            },
            PASSED => Self::Passed { count: from.u32()?, end_ns: from.u64()?, sum_ns: from.u64()? },
            COST => Self::Cost {
                node: from.u32()?,
                at_ns: from.u64()?,
                time_ns: from.u64()?,
                calls: from.u64()?,
            },
            THREAD_END => Self::ThreadEnd,
            WARNING => Self::Warning { code: text(from)?, message: text(from)? },
            _ => return None,
        })
    }

    pub fn write(self, to: &mut Vec<u8>) {
        fn text(to: &mut Vec<u8>, text: impl AsRef<[u8]>) {
            to.extend((text.as_ref().len() as u32).to_le_bytes());
            to.extend(text.as_ref());
        }
        fn head(to: &mut Vec<u8>, tag: u8, number: u32) {
            to.push(tag);
            to.extend(number.to_le_bytes());
        }
        match self {
            Self::Function { module, name, arity } => {
                to.push(FUNCTION);
                text(to, module);
                text(to, name);
                to.push(arity);
            }
            Self::Thread { id, pid, name, call, identity } => {
                head(to, THREAD, id);
                text(to, pid);
                text(to, name);
                to.extend(call.to_le_bytes());
                text(to, identity);
            }
            Self::Node { parent, frame: Frame::Function(function) } => {
                head(to, CALL_NODE, parent);
                to.extend(function.to_le_bytes());
            }
            Self::Node { parent, frame: Frame::Marker(marker) } => {
                head(to, MARKER_NODE, parent);
                to.extend((marker as u32).to_le_bytes());
            }
            Self::Node { parent, frame: Frame::Sleep(reason, subject) } => {
                head(to, SLEEP_NODE, parent);
                to.push(reason as u8);
                text(to, subject);
            }
            Self::Capture(function) => head(to, CAPTURE, function),
            Self::Call { call, thread, at_ns, total_ns } => {
                head(to, CALL, call);
                to.extend(thread.to_le_bytes());
                [at_ns, total_ns].iter().for_each(|amount| to.extend(amount.to_le_bytes()));
            }
            Self::Passed { count, end_ns, sum_ns } => {
                head(to, PASSED, count);
                [end_ns, sum_ns].iter().for_each(|amount| to.extend(amount.to_le_bytes()));
            }
            Self::Cost { node, at_ns, time_ns, calls } => {
                head(to, COST, node);
                [at_ns, time_ns, calls].iter().for_each(|amount| to.extend(amount.to_le_bytes()));
            }
            Self::ThreadEnd => to.push(THREAD_END),
            Self::Warning { code, message } => {
                to.push(WARNING);
                text(to, code);
                text(to, message);
            }
        }
    }
}

/// Packs entries into records that are small enough for any journal.
pub struct Packer<'a> {
    batch: &'a mut Batch,
    payload: Vec<u8>,
}

impl<'a> Packer<'a> {
    const RECORD_BYTES: usize = 16 * 1024;

    pub fn new(batch: &'a mut Batch) -> Self {
        Self { batch, payload: Vec::new() }
    }

    pub fn push(&mut self, entry: Entry<'_>) {
        entry.write(&mut self.payload);
        if self.payload.len() >= Self::RECORD_BYTES {
            self.end_record();
        }
    }

    fn end_record(&mut self) {
        if !self.payload.is_empty() {
            self.batch.push(KIND, &self.payload);
            self.payload.clear();
        }
    }
}

impl Drop for Packer<'_> {
    fn drop(&mut self) {
        self.end_record();
    }
}
