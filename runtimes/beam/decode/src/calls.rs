//! Captured calls as spans.

use rustc_hash::FxHashMap;
use vmscope_collect::Definition;
use vmscope_model::*;

use crate::output::Output;

/// The captured function, and the kept calls whose entries are arriving.
pub struct Calls {
    name: Name,
    open: FxHashMap<u32, Call>,
}

#[derive(Default)]
struct Call {
    /// By the tracer's number.
    threads: FxHashMap<u32, ThreadId>,
    sums: FxHashMap<(Context, MetricId), Sample>,
}

impl Calls {
    pub fn new(name: &str) -> Self {
        Self { name: SpanPath::name(name), open: FxHashMap::default() }
    }

    pub fn path(&self) -> SpanPath {
        SpanPath::within(None, self.name)
    }

    pub fn add_thread(&mut self, call: u32, number: u32, thread: ThreadId) {
        self.open.entry(call).or_default().threads.insert(number, thread);
    }

    pub fn add_sample(&mut self, call: u32, sample: Sample) {
        let sums = &mut self.open.entry(call).or_default().sums;
        let empty = Sample { amount: 0.0, ..sample };
        sums.entry((sample.context, sample.metric)).or_insert(empty).amount += sample.amount;
    }

    /// `caller` is the tracer's number for the thread that has made the call.
    pub fn keep(
        &mut self,
        call: u32,
        caller: u32,
        at_ns: u64,
        total_ns: u64,
        out: &mut Output<'_>,
    ) {
        let (name, at_ns) = (self.name, out.since_start_ns(at_ns));
        out.builder.span(out.process, name, at_ns.saturating_add(total_ns), total_ns);
        let Call { threads, sums } = self.open.remove(&call).unwrap_or_default();
        if let Some(&thread) = threads.get(&caller) {
            let mut samples = Vec::from_iter(sums.into_values());
            samples.order_by_key(|sample| sample.at_ns);
            out.builder.push(Fact::KeptSpan(KeptSpan { name, thread, at_ns, total_ns, samples }));
        }
    }

    /// Calls that took about the same time.
    pub fn count(&self, count: u64, end_ns: u64, sum_ns: u64, out: &mut Output<'_>) {
        let mut timing = Timing::default();
        timing.record(sum_ns as f64 / count.max(1) as f64, count);
        let (timing, end_ns) = (Timing { timed: count, ..timing }, out.since_start_ns(end_ns));
        out.builder.tally(out.process, self.name, end_ns).merge(&timing);
    }

    pub fn held(&self) -> impl Iterator<Item = Definition> {
        self.open.values().flat_map(|call| {
            let stacks = call.sums.keys().filter_map(|(context, _)| context.stack);
            call.threads.values().map(|&id| id.into()).chain(stacks.map(Definition::from))
        })
    }
}
