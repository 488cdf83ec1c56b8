//! The tracer's records.

use rustc_hash::FxHashMap;
use vmscope_beam_agent::wire::identity::Identity;
use vmscope_beam_agent::wire::tree::{self as wire, Entry, Marker};
use vmscope_collect::Definition;
use vmscope_journal::Cursor;
use vmscope_model::*;

use crate::functions::Sighting;
use crate::identities::Who;
use crate::output::Output;

#[derive(Default)]
pub struct Trees {
    functions: Vec<FunctionId>,
    threads: FxHashMap<u32, Tree>,
    /// The thread that entries are about.
    current: u32,
}

struct Tree {
    thread: ThreadId,
    who: Who,
    nodes: Vec<(StackId, State)>,
}

impl Tree {
    fn node(&self, number: u32) -> Option<(StackId, State)> {
        self.nodes.get(number.checked_sub(1)? as usize).copied()
    }
}

impl Trees {
    pub fn entries(&mut self, payload: &[u8], out: &mut Output<'_>) -> Option<()> {
        // A process's time runs while it waits, too.
        out.builder.set_clock(Clock::Wall);
        let metrics =
            [Metric::time(Method::Counted), Metric::calls()].map(|it| out.builder.metric(it));
        let mut rest = Cursor(payload);
        while !rest.is_empty() {
            self.entry(Entry::read(&mut rest)?, metrics, out)?;
        }
        Some(())
    }

    fn entry(
        &mut self,
        entry: Entry<'_>,
        metrics: [MetricId; 2],
        out: &mut Output<'_>,
    ) -> Option<()> {
        match entry {
            Entry::Function { module, name, arity } => {
                let kind = FunctionKind::Script;
                let seen = Sighting { module, name, arity, kind, file: "", line: None };
                self.functions.push(out.function(seen));
            }
            Entry::Thread { id, pid, name, call, identity } => {
                let known = self.threads.get(&id);
                let mut who = known.map_or_else(|| Who::new(pid, call), |tree| tree.who.clone());
                who.register(name);
                if let Some(identity) = Identity::read(identity) {
                    who.learn(identity, out.leaders);
                }
                self.switch_to(id, who, out);
            }
            Entry::Node { parent, frame } => {
                let (function, state) = match frame {
                    wire::Frame::Function(number) => {
                        (*self.functions.get(number as usize)?, out.running)
                    }
                    wire::Frame::Marker(marker) => (out.marker(marker.name()), state(marker, out)),
                };
                let tree = self.threads.get_mut(&self.current)?;
                let caller = if parent == wire::ROOT { None } else { Some(tree.node(parent)?.0) };
                tree.nodes.push((out.builder.stack(caller, Frame::of(function)), state));
            }
            Entry::Cost { node, at_ns, time_ns, calls } => {
                let tree = self.threads.get(&self.current)?;
                let (stack, state) = tree.node(node)?;
                let context = Context {
                    thread: tree.thread,
                    stack: Some(stack),
                    state,
                    site: None,
                    activity: None,
                    span: None,
                    size: None,
                };
                let at_ns = out.since_start_ns(at_ns);
                for (metric, amount) in metrics.into_iter().zip([time_ns, calls]) {
                    if amount > 0 {
                        let amount = amount as f64;
                        out.builder.sample(Sample { at_ns, context, metric, count: 0, amount });
                    }
                }
            }
            Entry::ThreadEnd => drop(self.threads.remove(&self.current)),
            Entry::Warning { code, message } => out.builder.warn(code, message),
        }
        Some(())
    }

    fn switch_to(&mut self, id: u32, who: Who, out: &mut Output<'_>) {
        let known = self.threads.remove(&id);
        let thread = out.thread(known.as_ref().map(|tree| (tree.thread, &tree.who)), &who);
        let nodes = known.map(|tree| tree.nodes).unwrap_or_default();
        self.threads.insert(id, Tree { thread, who, nodes });
        self.current = id;
    }

    pub fn held(&self) -> impl Iterator<Item = Definition> {
        self.threads.values().flat_map(|tree| {
            tree.nodes.iter().map(|&(stack, _)| stack.into()).chain([tree.thread.into()])
        })
    }
}

fn state(marker: Marker, out: &Output<'_>) -> State {
    match marker {
        Marker::Sleep | Marker::Preempted => State::Waiting,
        Marker::Gc => State::Gc,
        _ => out.running,
    }
}
