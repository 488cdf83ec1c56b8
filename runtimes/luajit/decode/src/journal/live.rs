//! `--heap`: the sampled blocks that have not been freed, and from time to time an inventory of
//! those that stay.

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_collect::{Definition, needed_by};
use vmscope_journal::Cursor;
use vmscope_model::*;

use super::Scene;

/// A block that was only in use during a collection does not outlive the next.
const COLLECTIONS_TO_STAY: u32 = 2;
/// Where less than this part of a stack's old bytes has ever been collected, its young ones count.
const SHARE_OF_A_KEEPER: f64 = 0.05;
const MOST_STACKS: usize = 1 << 16;
/// States that are closed within this time are closed together, as at a program's end.
const CLOSING_NS: u64 = 200_000_000;

struct Block {
    sample: Sample,
    /// The collections that had marked when it was allocated.
    born: u32,
}

#[derive(Default)]
struct StateHeap {
    blocks: FxHashMap<u64, Block>,
    /// The stack that the next block has.
    newest: Option<Sample>,
    swept: u32,
    first_swept: Option<u32>,
    bytes: u64,
    allocated_bytes: u64,
    /// The bytes that the collector has freed, by the stack that allocated them.
    collected: FxHashMap<Option<StackId>, f64>,
    closed_at_ns: Option<u64>,
}

/// Comes less often as a run or a period goes on, so that a file grows with the logarithm of time.
#[derive(Default)]
struct Schedule {
    /// The start of the period that had the last one, and its time.
    last: Option<(u64, u64)>,
}

impl Schedule {
    fn take(&mut self, at_ns: u64, least_ns: u64, per_run: u64, out: &Builder) -> bool {
        let start_ns = out.period_start_ns();
        let interval_ns = least_ns.max(at_ns.saturating_sub(start_ns) / per_run);
        let is_due = self
            .last
            .is_none_or(|(period, last_ns)| period != start_ns || at_ns >= last_ns + interval_ns);
        if is_due {
            self.last = Some((start_ns, at_ns));
        }
        is_due
    }
}

/// Of one process.
#[derive(Default)]
pub struct Heaps {
    process: Option<ProcessId>,
    states: FxHashMap<u32, StateHeap>,
    gauges: Schedule,
    inventories: Schedule,
    /// Of the latest record, and of the latest fact.
    heard_at_ns: u64,
    told_at_ns: u64,
    most_collections: u32,
    largest_bytes: u64,
    allocated_bytes: u64,
}

impl StateHeap {
    fn staying(&self) -> impl Iterator<Item = &Sample> {
        let is_old = |block: &&Block| self.swept.saturating_sub(block.born) >= COLLECTIONS_TO_STAY;
        let mut old = FxHashMap::<_, f64>::default();
        for Block { sample, .. } in self.blocks.values().filter(is_old) {
            *old.entry(sample.context.stack).or_default() += sample.amount;
        }
        // Otherwise a leak would lack all since the last collection but one, which may be most of it.
        old.retain(|stack, bytes| {
            self.collected.get(stack).is_none_or(|it| *it < SHARE_OF_A_KEEPER * *bytes)
        });
        let stays =
            move |block: &&Block| is_old(block) || old.contains_key(&block.sample.context.stack);
        self.blocks.values().filter(stays).map(|block| &block.sample)
    }
}

impl Heaps {
    pub fn close_state(&mut self, number: u32) {
        let at_ns = self.heard_at_ns;
        self.states.entry(number).and_modify(|heap| heap.closed_at_ns = Some(at_ns));
    }

    /// A process that is idle sends nothing, but each period needs its level.
    pub fn flush(&mut self, out: &mut Builder) {
        if self.states.values().all(|heap| heap.closed_at_ns.is_some()) {
            return self.finish(out);
        }
        self.tell(out.duration_ns().max(out.period_start_ns()), false, out);
    }

    /// The last inventory is of what the states held before they were closed.
    pub fn finish(&mut self, out: &mut Builder) {
        if !self.states.is_empty() {
            self.tell(self.heard_at_ns, true, out);
            self.states.clear();
        }
    }

    /// For the end of the process.
    pub fn warn_of_few_collections(&self, out: &mut Builder) {
        /// A smaller heap is that of a helper, or of a server's master.
        const LEAST_BYTES: u64 = 4 << 20;
        if self.most_collections < COLLECTIONS_TO_STAY && self.largest_bytes >= LEAST_BYTES {
            let message = "A process finished fewer than two collections, so none of its memory is \
                           known to stay. Record for longer, or take a census with `vmscope heap`.";
            out.warn("few-collections", message);
        }
    }

    fn tell(&mut self, at_ns: u64, is_last: bool, out: &mut Builder) {
        let (Some(process), at_ns) = (self.process, at_ns.max(self.told_at_ns)) else { return };
        self.told_at_ns = at_ns;
        let gauge = |name: &str, value| {
            Fact::Gauge(Gauge { at_ns, process, thread: None, name: name.into(), value })
        };
        if self.gauges.take(at_ns, 10_000_000, 256, out) || is_last {
            let value = self.states.values().fold(0u64, |sum, heap| sum.saturating_add(heap.bytes));
            out.push(gauge(Gauge::HEAP, value));
        }
        if self.inventories.take(at_ns, 50_000_000, 24, out) || is_last {
            let mut sums = FxHashMap::<Context, Sample>::default();
            for block in self.states.values().flat_map(StateHeap::staying) {
                let sum = sums.entry(block.context).or_insert(Sample {
                    at_ns,
                    count: 0,
                    amount: 0.0,
                    ..*block
                });
                (sum.count, sum.amount) = (sum.count + 1, sum.amount + block.amount);
            }
            let (metric, mut samples) =
                (out.metric(Metric::live()), Vec::from_iter(sums.into_values()));
            samples.order_by_key(|it| (it.context.thread, it.context.stack, it.context.state));
            out.push(gauge(Gauge::ALLOCATED, self.allocated_bytes));
            out.push(Fact::Inventory(Inventory { at_ns, process, metric, samples }));
        }
    }

    pub fn held(&self, held: &mut Vec<Definition>) {
        for heap in self.states.values() {
            let samples = heap.blocks.values().map(|block| &block.sample).chain(&heap.newest);
            held.extend(samples.flat_map(needed_by));
            // Under a new id, a stack would seem never to have made garbage.
            held.extend(heap.collected.keys().flatten().copied().map(Definition::from));
        }
    }
}

impl Scene<'_> {
    fn heap(&mut self) -> &mut StateHeap {
        self.process.heaps.states.entry(self.state.number).or_default()
    }

    /// What stays may outlive the trace and the request that have allocated it.
    pub fn keep_for_block(&mut self, sample: Sample) {
        let Context { thread, stack, state, .. } = sample.context;
        self.heap().newest = Some(Sample { context: Context::new(thread, stack, state), ..sample });
    }

    pub fn block(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (number, born, heap) = (record.u64()?, record.u32()?, self.heap());
        heap.blocks.extend(heap.newest.take().map(|sample| (number, Block { sample, born })));
        Some(())
    }

    pub fn freed(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (number, is_collected, successor) = (record.u64()?, record.u8()? != 0, record.u64()?);
        let heap = self.heap();
        // A child frees the blocks of its parent too.
        let Some(Block { sample, born }) = heap.blocks.remove(&number) else { return Some(()) };
        heap.blocks.entry(successor).and_modify(|block| block.born = born);
        if heap.collected.len() >= MOST_STACKS {
            let alive =
                FxHashSet::from_iter(heap.blocks.values().map(|it| it.sample.context.stack));
            heap.collected.retain(|stack, _| alive.contains(stack));
        }
        if is_collected {
            *heap.collected.entry(sample.context.stack).or_default() += sample.amount;
        }
        Some(())
    }

    pub fn heap_size(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (at_ns, swept, bytes) = (self.read_time(&mut record)?, record.u32()?, record.u64()?);
        let (allocated, heap) = (record.u64()?, self.heap());
        let more =
            allocated.saturating_sub(std::mem::replace(&mut heap.allocated_bytes, allocated));
        let opens = heap.first_swept.is_none();
        (heap.swept, heap.bytes) = (swept, bytes);
        let collections = swept.saturating_sub(*heap.first_swept.get_or_insert(swept));
        let process = self.process.id(self.functions.out);
        let heaps = &mut self.process.heaps;
        (heaps.process, heaps.heard_at_ns) = (Some(process), at_ns.max(heaps.heard_at_ns));
        heaps.most_collections = heaps.most_collections.max(collections);
        heaps.allocated_bytes = heaps.allocated_bytes.saturating_add(more);
        heaps.largest_bytes = heaps.largest_bytes.max(bytes);
        // A host that makes one state after the other holds only the latest.
        let is_gone = |closed_ns: u64| opens || at_ns > closed_ns.saturating_add(CLOSING_NS);
        heaps.states.retain(|_, heap| !heap.closed_at_ns.is_some_and(is_gone));
        heaps.tell(at_ns, false, self.functions.out);
        Some(())
    }
}
