//! Where the amounts of one metric went.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::{ByState, Cost, IDLE, SourceLines, Tally};

/// Time if there is any, else the first metric that has an amount. Waiting comes last.
pub fn default_metric(profile: &Profile) -> Option<MetricId> {
    let time = time_metric(profile);
    let mut others: Vec<_> = profile.metrics.iter().collect();
    others.order_by_key(|(_, metric)| (is_beside_time(metric), metric.name == IDLE));
    let mut metrics = time.into_iter().chain(others.into_iter().map(|(id, _)| id));
    let used = |metric: &MetricId| profile.samples.iter().any(|sample| sample.metric == *metric);
    metrics.clone().find(used).or(metrics.next())
}

/// Whether it is time that the metric `time` leaves out.
pub fn is_beside_time(metric: &Metric) -> bool {
    metric.unit == "ns" && [Metric::WAITED, Metric::QUICK, IDLE].contains(&metric.name.as_str())
}

pub fn time_metric(profile: &Profile) -> Option<MetricId> {
    nanoseconds(profile, Metric::TIME)
}

/// An imported metric may have the name of one of ours, and another unit.
pub(crate) fn nanoseconds(profile: &Profile, name: &str) -> Option<MetricId> {
    profile.metric(name).filter(|id| profile.metrics[*id].unit == "ns")
}

/// One metric of a profile. Every list is costliest first, and leaves out what has no sample.
#[derive(Clone, Copy)]
pub struct Hot<'a> {
    pub(crate) profile: &'a Profile,
    metric: Option<MetricId>,
}

impl<'a> Hot<'a> {
    /// Without a metric, every answer is empty.
    pub fn new(profile: &'a Profile, metric: impl Into<Option<MetricId>>) -> Self {
        Self { profile, metric: metric.into() }
    }

    pub fn time(profile: &'a Profile) -> Self {
        Self::new(profile, time_metric(profile))
    }

    pub fn samples(self) -> impl Iterator<Item = &'a Sample> {
        self.profile.samples.iter().filter(move |sample| Some(sample.metric) == self.metric)
    }

    pub fn total(self) -> Tally {
        self.samples().map(Tally::of).sum()
    }

    pub fn states(self) -> ByState {
        let mut states = ByState::default();
        self.samples().for_each(|sample| states.add(sample));
        states
    }

    /// Adds up the samples for which `key` gives the same.
    pub fn by<K: Copy + Ord + Hash>(
        self,
        key: impl Fn(&Context) -> Option<K>,
    ) -> Vec<(K, ByState)> {
        let mut sums = FxHashMap::<K, ByState>::default();
        for sample in self.samples() {
            if let Some(key) = key(&sample.context) {
                sums.entry(key).or_default().add(sample);
            }
        }
        ranked(sums, |states| [states.sum().amount, 0.0])
    }

    /// Why samples have no stack.
    pub fn unknown_reasons(self) -> Vec<(&'static str, ByState)> {
        self.by(|context| {
            Some(context.activity.filter(|_| context.state == State::Unknown)?.as_str())
        })
    }

    pub fn threads(self) -> Vec<(ThreadId, ByState)> {
        self.by(|context| Some(context.thread))
    }

    pub fn processes(self) -> Vec<(ProcessId, ByState)> {
        self.by(|context| Some(self.profile.threads[context.thread].process))
    }

    /// A trace's amount includes the helpers and the collector steps that it called.
    pub fn traces(self) -> Vec<(TraceId, ByState)> {
        self.by(|context| Some(context.site?.trace))
    }

    pub fn functions(self) -> Vec<(FunctionId, Cost)> {
        self.functions_by(|function| function)
    }

    /// Takes the functions with the same key as one.
    pub(crate) fn functions_by<K: Copy + Ord + Hash>(
        self,
        key: impl Fn(FunctionId) -> K,
    ) -> Vec<(K, Cost)> {
        let keys = self.profile.stacks.values().map(|stack| Some(key(stack.frame.function)));
        self.costs(&Vec::from_iter(keys))
    }

    /// A line's own amount includes the built-ins and the native code that it calls.
    pub fn lines(self) -> Vec<(SourceLines, Cost)> {
        self.costs(&self.line_keys())
    }

    /// A key for each stack, by its position.
    pub(crate) fn line_keys(self) -> Vec<Option<SourceLines>> {
        let key = |frame: Frame| {
            let function = &self.profile.functions[frame.function];
            let source = function.source.filter(|_| !function.is_native_frame())?;
            Some(SourceLines { source, lines: self.profile.lines(frame)? })
        };
        let [mut keys, mut nearest] =
            [(); 2].map(|()| Vec::with_capacity(self.profile.stacks.len()));
        for stack in self.profile.stacks.values() {
            // A built-in may be called through functions without lines, such as OTP's preloaded.
            let own = key(stack.frame);
            let near = own.or_else(|| nearest[self.position(stack.caller)?]);
            let inherits =
                self.profile.functions[stack.frame.function].kind != FunctionKind::Script;
            keys.push(if inherits { near } else { own });
            nearest.push(near);
        }
        keys
    }

    pub(crate) fn position(self, stack: Option<StackId>) -> Option<usize> {
        self.profile.stacks.position(stack?)
    }

    fn costs<K: Copy + Ord + Hash>(self, keys: &[Option<K>]) -> Vec<(K, Cost)> {
        let totals = self.totals(keys).into_iter();
        let mut costs: FxHashMap<K, Cost> =
            totals.map(|(key, total)| (key, Cost { total, ..Cost::default() })).collect();
        for sample in self.samples() {
            let key = self.position(sample.context.stack).and_then(|position| keys[position]);
            if let Some(cost) = key.and_then(|key| costs.get_mut(&key)) {
                cost.own.add(sample);
            }
        }
        ranked(costs, |cost| [cost.own.sum().amount, cost.total.amount])
    }

    /// Walks the call tree once. A key gets a subtree's sum unless it is already on the path.
    fn totals<K: Copy + Eq + Hash>(self, keys: &[Option<K>]) -> FxHashMap<K, Tally> {
        let mut sums = vec![Tally::default(); keys.len()];
        for sample in self.samples() {
            if let Some(position) = self.position(sample.context.stack) {
                sums[position] += Tally::of(sample);
            }
        }
        let (mut first_child, mut sibling) = (vec![None; keys.len()], vec![None; keys.len()]);
        let mut first_root = None;
        for (position, stack) in self.profile.stacks.values().enumerate().rev() {
            let sum = sums[position];
            if sum.is_empty() {
                continue;
            }
            let first = match self.position(stack.caller) {
                Some(caller) => {
                    sums[caller] += sum;
                    &mut first_child[caller]
                }
                None => &mut first_root,
            };
            sibling[position] = first.replace(position);
        }

        let mut totals = FxHashMap::<K, (Tally, usize)>::default();
        let (mut path, mut next) = (Vec::new(), first_root);
        loop {
            if let Some(entered) = next {
                if let Some(key) = keys[entered] {
                    let (total, on_path) = totals.entry(key).or_default();
                    if *on_path == 0 {
                        *total += sums[entered];
                    }
                    *on_path += 1;
                }
                path.push(entered);
                next = first_child[entered];
            } else if let Some(left) = path.pop() {
                if let Some((_, on_path)) = keys[left].and_then(|key| totals.get_mut(&key)) {
                    *on_path -= 1;
                }
                next = sibling[left];
            } else {
                return totals.into_iter().map(|(key, (total, _))| (key, total)).collect();
            }
        }
    }
}

/// Whether a function is nothing that the user could open, such as a built-in.
pub(crate) fn is_part_of_caller(function: &Function) -> bool {
    function.kind != FunctionKind::Script && function.source.is_none()
}

/// Highest first, and ties in the order of their keys.
fn ranked<K: Ord, V>(rows: FxHashMap<K, V>, rank: impl Fn(&V) -> [f64; 2]) -> Vec<(K, V)> {
    let mut rows: Vec<_> =
        rows.into_iter().map(|(key, value)| (rank(&value), key, value)).collect();
    rows.order_by(|(a, a_key, _), (b, b_key, _)| {
        b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1])).then_with(|| a_key.cmp(b_key))
    });
    rows.into_iter().map(|(_, key, value)| (key, value)).collect()
}
