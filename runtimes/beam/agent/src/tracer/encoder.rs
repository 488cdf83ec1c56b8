//! Turns increments into records, and names each function once.

use rustc_hash::{FxHashMap, FxHashSet};
use rustler::{Env, OwnedEnv};

use super::terms::Mfa;
use super::tree::{Frame, Row};
use super::view::{Identity, Increment};
use crate::wire::Batch;
use crate::wire::tree::{self, Entry, Marker, Packer};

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

    pub fn encode(&mut self, increments: Vec<Increment>, out: &mut Batch) {
        let mut out = Packer::new(out);
        OwnedEnv::new().run(|env| {
            for increment in increments {
                self.increment(env, increment, &mut out);
            }
        });
        for (code, message) in self.warnings.drain(..) {
            out.push(Entry::Warning { code: &code, message: &message });
        }
    }

    fn increment(&mut self, env: Env<'_>, increment: Increment, out: &mut Packer<'_>) {
        let Increment { identity, growth, is_last } = increment;
        let is_known = self.threads.remove(&identity.thread);
        if growth.rows.is_empty() && !is_known {
            return;
        }
        out.push(Entry::Thread { id: identity.thread, name: &thread_name(env, identity) });
        let mut is_truncated = false;
        for (parent, frame) in growth.nodes {
            is_truncated |= frame == Frame::Marker(Marker::Truncated);
            let frame = match frame {
                Frame::Function(function) => tree::Frame::Function(self.number(env, function, out)),
                Frame::Marker(marker) => tree::Frame::Marker(marker),
            };
            out.push(Entry::Node { parent, frame });
        }
        for Row { node, at_ns, time_ns, calls } in growth.rows {
            out.push(Entry::Cost { node, at_ns, time_ns, calls });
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

/// `<0.87.0>`, `<0.50.0> code_server` or `<0.87.0> (call 3)`.
fn thread_name(env: Env<'_>, identity: Identity) -> String {
    let mut text = identity.pid.text(env);
    if let Some(name) = identity.name {
        text = format!("{text} {}", name.text(env));
    }
    if identity.call > 0 {
        text = format!("{text} (call {})", identity.call);
    }
    text
}
