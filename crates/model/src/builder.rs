use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::*;

/// The length of a sample's interval at the start of a run.
const FINEST_RESOLUTION_NS: u64 = 5_000_000;
const COARSEST_RESOLUTION_NS: u64 = FINEST_RESOLUTION_NS * 256;
/// Intervals double in length whenever the run has outgrown this many.
const INTERVALS_PER_RESOLUTION: u64 = 256;

/// Hands out ids, shares stacks, adds up samples, and queues the resulting [`Fact`]s.
///
/// It keeps no definition once [`Builder::take`] has passed it on, so that a writer's memory
/// grows only with distinct stacks.
#[derive(Default)]
pub struct Builder {
    run: Run,
    facts: Vec<Fact>,
    /// How many of `facts` [`Builder::take_bodies`] has been through.
    without_bodies: usize,
    next: NextIds,
    metrics: Vec<Metric>,
    warnings: FxHashSet<Warning>,
    stacks: FxHashMap<Stack, StackId>,
    /// Positions in `facts`.
    samples: FxHashMap<(u64, Context, MetricId), usize>,
    tallies: FxHashMap<(u64, ProcessId, Name), usize>,
    duration_ns: u64,
    period_start_ns: u64,
}

#[derive(Default)]
struct NextIds {
    process: u32,
    thread: u32,
    source: u32,
    function: u32,
    stack: u32,
    trace: u32,
    abort: u32,
}

fn allocate(next: &mut u32) -> u32 {
    *next += 1;
    *next - 1
}

fn resolution_ns(at_ns: u64) -> u64 {
    let outgrown = at_ns / (FINEST_RESOLUTION_NS * INTERVALS_PER_RESOLUTION);
    (FINEST_RESOLUTION_NS * (outgrown + 1).next_power_of_two()).min(COARSEST_RESOLUTION_NS)
}

impl Builder {
    pub fn new(run: Run) -> Self {
        Self { facts: vec![Fact::Run(run.clone())], run, ..Self::default() }
    }

    /// For a VM that measures by another clock than was asked for.
    pub fn set_clock(&mut self, clock: Clock) {
        if std::mem::replace(&mut self.run.clock, clock) != clock {
            self.push(Fact::Run(self.run.clone()));
        }
    }

    /// Queues a count or an amendment. Definitions have methods of their own, which give an id.
    pub fn push(&mut self, fact: Fact) {
        self.facts.push(fact);
    }

    /// Says it once, however often it is called.
    pub fn warn(&mut self, code: &str, message: impl Into<String>) {
        let warning = Warning { code: code.into(), message: message.into() };
        if self.warnings.insert(warning.clone()) {
            self.push(Fact::Warning(warning));
        }
    }

    /// One id per name. A metric that was measured in two ways is declared as estimated.
    pub fn metric(&mut self, mut metric: Metric) -> MetricId {
        let known = self.metrics.iter().position(|known| known.name == metric.name);
        let id = MetricId(known.unwrap_or(self.metrics.len()) as u32);
        match known {
            Some(at) if [metric.method, Method::Estimated].contains(&self.metrics[at].method) => {
                return id;
            }
            Some(at) => {
                metric.method = Method::Estimated;
                self.metrics[at] = metric.clone();
            }
            None => self.metrics.push(metric.clone()),
        }
        self.push(Fact::Metric(id, metric));
        id
    }

    pub fn process(&mut self, process: Process) -> ProcessId {
        let id = ProcessId(allocate(&mut self.next.process));
        self.push(Fact::Process(id, process));
        id
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        let id = ThreadId(allocate(&mut self.next.thread));
        self.push(Fact::Thread(id, thread));
        id
    }

    pub fn source(&mut self, source: Source) -> SourceId {
        let id = SourceId(allocate(&mut self.next.source));
        self.push(Fact::Source(id, source));
        id
    }

    /// Always a new function: only the caller knows which of its functions are the same.
    pub fn function(&mut self, function: Function) -> FunctionId {
        let id = FunctionId(allocate(&mut self.next.function));
        self.push(Fact::Function(id, function));
        id
    }

    pub fn stack(&mut self, caller: Option<StackId>, frame: Frame) -> StackId {
        let stack = Stack { caller, frame };
        *self.stacks.entry(stack).or_insert_with(|| {
            let id = StackId(allocate(&mut self.next.stack));
            self.facts.push(Fact::Stack(id, stack));
            id
        })
    }

    /// The id that the next trace will get, which a trace that loops needs for its own link.
    pub fn next_trace(&self) -> TraceId {
        TraceId(self.next.trace)
    }

    pub fn trace(&mut self, trace: Trace) -> TraceId {
        let id = TraceId(allocate(&mut self.next.trace));
        self.push(Fact::Trace(id, trace));
        id
    }

    pub fn abort(&mut self, abort: Abort) -> AbortId {
        let id = AbortId(allocate(&mut self.next.abort));
        self.push(Fact::Abort(id, abort));
        id
    }

    /// Adds to the interval that holds `sample.at_ns`. Leave that zero where times are unknown.
    pub fn sample(&mut self, mut sample: Sample) {
        self.advance(sample.at_ns);
        let into_period_ns = sample.at_ns.saturating_sub(self.period_start_ns);
        sample.at_ns -= into_period_ns % resolution_ns(into_period_ns);
        match self.samples.entry((sample.at_ns, sample.context, sample.metric)) {
            Entry::Occupied(position) => {
                if let Fact::Sample(sum) = &mut self.facts[*position.get()] {
                    sum.count = sum.count.saturating_add(sample.count);
                    sum.amount += sample.amount;
                }
            }
            Entry::Vacant(slot) => {
                slot.insert(self.facts.len());
                self.facts.push(Fact::Sample(sample));
            }
        }
    }

    /// Counts a span in the interval in which it has ended.
    pub fn span(&mut self, process: ProcessId, name: Name, end_ns: u64, total_ns: u64) {
        self.tally(process, name, end_ns).record(total_ns as f64, 1);
    }

    /// The times of the spans that have ended in the interval that holds `end_ns`, to add to.
    pub fn tally(&mut self, process: ProcessId, name: Name, end_ns: u64) -> &mut Timing {
        self.advance(end_ns);
        let into_period_ns = end_ns.saturating_sub(self.period_start_ns);
        let at_ns = end_ns - into_period_ns % SpanTally::interval_ns(resolution_ns(into_period_ns));
        let position = *self.tallies.entry((at_ns, process, name)).or_insert_with(|| {
            let timing = Timing::default();
            self.facts.push(Fact::SpanTally(SpanTally { at_ns, process, name, timing }));
            self.facts.len() - 1
        });
        match &mut self.facts[position] {
            Fact::SpanTally(tally) => &mut tally.timing,
            _ => unreachable!("facts keep their positions until they are taken"),
        }
    }

    /// Notes that the run has lasted at least this long.
    pub fn advance(&mut self, duration_ns: u64) {
        self.duration_ns = self.duration_ns.max(duration_ns);
    }

    pub fn duration_ns(&self) -> u64 {
        self.duration_ns
    }

    pub fn period_start_ns(&self) -> u64 {
        self.period_start_ns
    }

    /// Makes intervals as fine again as at the start of a run.
    pub fn begin_period(&mut self, start_ns: u64) {
        self.period_start_ns = start_ns;
    }

    /// A stack that is forgotten gets a new id if it comes again.
    pub fn retain_stacks(&mut self, keep: impl Fn(StackId) -> bool) {
        self.stacks.retain(|_, id| keep(*id));
    }

    /// Forgets the stacks that cannot come again, since one of their functions is gone.
    pub fn retain_stacks_of(&mut self, is_alive: impl Fn(FunctionId) -> bool) {
        let mut stacks: Vec<_> = self.stacks.iter().map(|(stack, id)| (*id, *stack)).collect();
        stacks.order_by_key(|(id, _)| *id);
        let mut kept = FxHashSet::default();
        for (id, Stack { caller, frame }) in stacks {
            if is_alive(frame.function) && caller.is_none_or(|caller| kept.contains(&caller)) {
                kept.insert(id);
            }
        }
        self.retain_stacks(|id| kept.contains(&id));
    }

    pub fn stack_count(&self) -> usize {
        self.stacks.len()
    }

    /// How many facts are queued.
    pub fn pending(&self) -> usize {
        self.facts.len()
    }

    /// Takes the bodies out of the traces that have been queued since the last call.
    pub fn take_bodies(&mut self) -> impl Iterator<Item = (TraceId, Box<TraceBody>)> {
        let first = std::mem::replace(&mut self.without_bodies, self.facts.len());
        self.facts[first..].iter_mut().filter_map(|fact| match fact {
            Fact::Trace(id, trace) => Some((*id, trace.body.take()?)),
            _ => None,
        })
    }

    /// The facts since the last call, in order.
    pub fn take(&mut self) -> Vec<Fact> {
        let duration_ns = self.duration_ns;
        if duration_ns > 0 {
            let resolution_ns = resolution_ns(duration_ns.saturating_sub(self.period_start_ns));
            self.push(Fact::Progress { duration_ns, resolution_ns });
        }
        self.samples.clear();
        self.tallies.clear();
        self.without_bodies = 0;
        std::mem::take(&mut self.facts)
    }

    /// The complete profile, for a producer that never called [`Builder::take`].
    pub fn finish(mut self) -> Profile {
        self.push(Fact::End);
        let mut profile = Profile::default();
        self.take().into_iter().for_each(|fact| profile.apply(fact));
        profile.settle_levels();
        profile
    }
}

#[test]
fn a_metric_that_is_measured_in_two_ways_is_amended_once() {
    let mut builder = Builder::default();
    for method in [Method::Counted, Method::Sampled, Method::Sampled, Method::Counted] {
        builder.metric(Metric::time(method));
    }
    let declared = |method| Fact::Metric(MetricId(0), Metric::time(method));
    assert_eq!(builder.take(), [Method::Counted, Method::Estimated].map(declared));
}
