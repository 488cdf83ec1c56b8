//! The tracer's records.

use rustc_hash::FxHashMap;
use vmscope_beam_agent::wire::identity::Identity;
use vmscope_beam_agent::wire::tree::{self as wire, Entry, Marker, QUICK_CALLS};
use vmscope_collect::Definition;
use vmscope_journal::Cursor;
use vmscope_model::*;

use crate::calls::Calls;
use crate::functions::Sighting;
use crate::identities::Who;
use crate::names;
use crate::output::Output;
use crate::waits::Standing;

#[derive(Default)]
pub struct Trees {
    /// Each with its name.
    functions: Vec<(FunctionId, String)>,
    threads: FxHashMap<u32, Tree>,
    /// The thread that entries are about.
    current: u32,
    calls: Option<Calls>,
}

struct Tree {
    thread: ThreadId,
    who: Who,
    call: u32,
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Node {
    stack: StackId,
    state: State,
    standing: Standing,
    /// For `sleep`: what it is for, and the stack that says so.
    wait: Option<(Name, StackId)>,
}

impl Tree {
    fn node(&self, number: u32) -> Option<Node> {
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
                self.functions.push((out.function(seen), names::function(module, name, arity)));
            }
            Entry::Thread { id, pid, name, call, identity } => {
                let known = self.threads.get(&id);
                let new = || {
                    if call == QUICK_CALLS {
                        Who::new("quick calls", 0)
                    } else {
                        Who::new(pid, call)
                    }
                };
                let mut who = known.map_or_else(new, |tree| tree.who.clone());
                who.register(name);
                if let Some(identity) = Identity::read(identity) {
                    who.learn(identity, out.leaders);
                }
                self.switch_to(id, who, call, out);
            }
            Entry::Node { parent, frame } => self.add_node(parent, frame, out)?,
            Entry::Cost { node, at_ns, time_ns, calls } => {
                self.charge(node, out.since_start_ns(at_ns), [time_ns, calls], metrics, out)?
            }
            Entry::Capture(function) => {
                let (_, name) = self.functions.get(function as usize)?;
                self.calls.get_or_insert_with(|| Calls::new(name));
            }
            Entry::Call { call, thread, at_ns, total_ns } => {
                self.calls.as_mut()?.keep(call, thread, at_ns, total_ns, out)
            }
            Entry::Passed { count, end_ns, sum_ns } => {
                self.calls.as_ref()?.count(count.into(), end_ns, sum_ns, out)
            }
            Entry::ThreadEnd => drop(self.threads.remove(&self.current)),
            Entry::Warning { code, message } => out.builder.warn(code, message),
        }
        Some(())
    }

    fn switch_to(&mut self, id: u32, who: Who, call: u32, out: &mut Output<'_>) {
        let known = self.threads.remove(&id);
        let thread = out.thread(known.as_ref().map(|tree| (tree.thread, &tree.who)), &who);
        let nodes = known.map(|tree| tree.nodes).unwrap_or_default();
        self.threads.insert(id, Tree { thread, who, call, nodes });
        self.current = id;
        if let Some(calls) = self.calls.as_mut().filter(|_| call != QUICK_CALLS) {
            calls.add_thread(call, id, thread);
        }
    }

    fn add_node(
        &mut self,
        parent: u32,
        frame: wire::Frame<'_>,
        out: &mut Output<'_>,
    ) -> Option<()> {
        let tree = self.threads.get_mut(&self.current)?;
        let parent = if parent == wire::ROOT { None } else { Some(tree.node(parent)?) };
        let (function, state) = match frame {
            wire::Frame::Function(number) => (self.functions.get(number as usize)?.0, out.running),
            wire::Frame::Marker(marker) => (out.marker(marker.name()), state(marker, out)),
            wire::Frame::Sleep(..) => (out.marker(Marker::Sleep.name()), State::Waiting),
        };
        let mut standing = parent.map(|it| it.standing).unwrap_or_default();
        standing.is_captured = tree.call != 0;
        let caller = parent.map(|it| it.stack);
        let wait = match frame {
            wire::Frame::Sleep(reason, subject) => {
                Some(standing.wait(caller, reason, subject, out))
            }
            _ => None,
        };
        let stack = out.builder.stack(caller, Frame::of(function));
        let standing = standing.within(out.functions.nature(function));
        tree.nodes.push(Node { stack, state, standing, wait });
        Some(())
    }

    fn charge(
        &mut self,
        node: u32,
        at_ns: u64,
        [time_ns, count]: [u64; 2],
        [time, counted]: [MetricId; 2],
        out: &mut Output<'_>,
    ) -> Option<()> {
        let tree = self.threads.get(&self.current)?;
        let Node { stack, state, wait, .. } = tree.node(node)?;
        let plain = Context::new(tree.thread, Some(stack), state);
        let span = self.calls.as_ref().map(Calls::path);
        // A span has its waiting once, as a part of its time, which must therefore say what for.
        let activity = wait.map(|it| it.0).filter(|it| span.is_some() && *it != Context::IDLE);
        let context = Context { span, activity, ..plain };
        let sample = |context, metric, amount| Sample { at_ns, context, metric, count: 0, amount };
        if tree.call == QUICK_CALLS {
            let quick = out.builder.metric(Metric::quick(Method::Counted));
            out.builder.sample(sample(context, quick, time_ns as f64));
            return Some(());
        }
        for (metric, amount) in
            [(time, time_ns), (counted, count)].into_iter().filter(|it| it.1 > 0)
        {
            let sample = sample(context, metric, amount as f64);
            out.builder.sample(sample);
            self.calls.iter_mut().for_each(|calls| calls.add_sample(tree.call, sample));
        }
        if let Some((activity, stack)) = wait.filter(|_| time_ns > 0) {
            let context = Context { stack: Some(stack), activity: Some(activity), ..plain };
            let waited = out.builder.metric(Metric::waited(Method::Counted));
            out.builder.sample(sample(context, waited, time_ns as f64));
        }
        Some(())
    }

    pub fn held(&self) -> impl Iterator<Item = Definition> {
        let trees = self.threads.values().flat_map(|tree| {
            let stacks = tree.nodes.iter().flat_map(|it| [Some(it.stack), it.wait.map(|it| it.1)]);
            stacks.flatten().map(Definition::from).chain([tree.thread.into()])
        });
        trees.chain(self.calls.iter().flat_map(Calls::held))
    }
}

fn state(marker: Marker, out: &Output<'_>) -> State {
    match marker {
        Marker::Sleep => State::Waiting,
        Marker::Preempted => State::Runnable,
        Marker::Gc => State::Gc,
        _ => out.running,
    }
}
