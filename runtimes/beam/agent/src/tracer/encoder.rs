//! Turns increments into records, and names each function once.

use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};
use rustler::{Env, OwnedEnv};

use super::increment::Increment;
use super::lock;
use super::terms::Mfa;
use super::tree::{Frame, Row};
use crate::sampler::Subjects;
use crate::wire::Batch;
use crate::wire::tree::{self, Entry, Marker, Packer};

/// The least time that is given a piece of its own, and how many pieces a drain may add.
const FINEST_STEP_NS: u64 = 1_000_000;
const MOST_PIECES: u64 = 20_000;

#[derive(Default)]
pub struct Encoder {
    functions: FxHashMap<Mfa, u32>,
    /// The threads that are defined and have not ended.
    threads: FxHashSet<u32>,
    warnings: Vec<(String, String)>,
}

impl Encoder {
    pub fn warn(&mut self, code: String, message: String) {
        self.warnings.push((code, message));
    }

    pub fn encode(
        &mut self,
        captured: Option<Mfa>,
        increments: Vec<Increment>,
        calls: Vec<Entry<'_>>,
        subjects: &Mutex<Subjects>,
        out: &mut Batch,
    ) {
        let rows = increments.iter().flat_map(|increment| &increment.growth.rows);
        let step_ns = (rows.map(|row| row.time_ns).sum::<u64>() / MOST_PIECES).max(FINEST_STEP_NS);
        let mut out = Packer::new(out);
        OwnedEnv::new().run(|env| {
            let has_news = !increments.is_empty() || !calls.is_empty();
            if let Some(function) = captured.filter(|_| has_news) {
                let number = self.number(env, function, &mut out);
                out.push(Entry::Capture(number));
            }
            for increment in increments {
                self.increment(env, increment, step_ns, subjects, &mut out);
            }
        });
        calls.into_iter().for_each(|call| out.push(call));
        for (code, message) in self.warnings.drain(..) {
            out.push(Entry::Warning { code: &code, message: &message });
        }
    }

    fn increment(
        &mut self,
        env: Env<'_>,
        increment: Increment,
        step_ns: u64,
        subjects: &Mutex<Subjects>,
        out: &mut Packer<'_>,
    ) {
        let Increment { identity, description, growth, is_last } = increment;
        let is_known = self.threads.remove(&identity.thread);
        if growth.rows.is_empty() && !is_known {
            return;
        }
        out.push(Entry::Thread {
            id: identity.thread,
            pid: &identity.pid.text(env),
            name: &identity.name.map(|name| name.text(env)).unwrap_or_default(),
            call: identity.call,
            identity: &description.unwrap_or_default(),
        });
        let mut is_truncated = false;
        for (parent, frame) in growth.nodes {
            is_truncated |= frame == Frame::Marker(Marker::Truncated);
            let subject: Box<[u8]>;
            let frame = match frame {
                Frame::Sleep(reason, number) => {
                    subject = lock(subjects).text(number).into();
                    tree::Frame::Sleep(reason, &subject)
                }
                Frame::Function(function) => tree::Frame::Function(self.number(env, function, out)),
                Frame::Marker(marker) => tree::Frame::Marker(marker),
            };
            out.push(Entry::Node { parent, frame });
        }
        for row in growth.rows {
            spread(row, step_ns).for_each(|cost| out.push(cost));
        }
        if is_truncated {
            out.push(Entry::Warning {
                code: "call-tree-truncated",
                message: "A process had stacks too deep or too many to keep. \
                          The rest of their calls are shown as `truncated`.",
            });
        }
        if is_last {
            out.push(Entry::ThreadEnd);
        } else {
            self.threads.insert(identity.thread);
        }
    }

    fn number(&mut self, env: Env<'_>, function: Mfa, out: &mut Packer<'_>) -> u32 {
        let next = self.functions.len() as u32;
        *self.functions.entry(function).or_insert_with(|| {
            let (module, name) = (function.module.text(env), function.name.text(env));
            out.push(Entry::Function { module: &module, name: &name, arity: function.arity });
            next
        })
    }
}

/// Cuts a row into pieces of about `step_ns`, evenly over the time that it spans. Otherwise a
/// timeline would be a spike at each drain.
fn spread(row: Row, step_ns: u64) -> impl Iterator<Item = Entry<'static>> {
    let pieces = (row.time_ns / step_ns).max(1);
    let stride_ns = (row.end_ns - row.at_ns) / pieces;
    // Rows that are one piece each must not all fall on the same moment.
    let offset_ns = stride_ns / 16 * u64::from(row.node % 16);
    let share = move |whole: u64, piece: u64| whole / pieces + u64::from(piece < whole % pieces);
    (0..pieces).map(move |piece| Entry::Cost {
        node: row.node,
        at_ns: row.at_ns + offset_ns + piece * stride_ns,
        time_ns: share(row.time_ns, piece),
        calls: share(row.calls, piece),
    })
}
