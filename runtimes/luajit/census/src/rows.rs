//! Turns the tree of paths into samples. It folds the keys of collections, and what is tiny.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::paths::{FEW_KEYS, Label, Path, Paths, Role, Step};

/// A key keeps its name among many if it holds this share of their bytes.
const SHARE_OF_A_NAMED_KEY: u64 = 20;
/// A path with less than this share of the heap is not followed.
const SHARE_OF_A_PATH: u64 = 50_000;

/// The steps that a recording has, which its processes share.
#[derive(Default)]
pub struct Frames {
    steps: FxHashMap<Step, Frame>,
    sources: FxHashMap<String, SourceId>,
}

impl Frames {
    pub fn samples(&mut self, paths: &Paths, thread: ThreadId, out: &mut Builder) -> Vec<Sample> {
        let mut totals = Vec::from_iter(paths.nodes.iter().map(|node| (node.bytes, node.count)));
        let mut children = vec![Vec::new(); paths.nodes.len()];
        for (index, node) in paths.nodes.iter().enumerate().skip(1).rev() {
            let ((bytes, count), parent) = (totals[index], node.parent.0 as usize);
            totals[parent] = (totals[parent].0 + bytes, totals[parent].1 + count);
            children[parent].push(Path(index as u32));
        }
        let metric = out.metric(Metric::retained());
        let samples = Vec::new();
        let mut rows = Rows { paths, totals, children, frames: self, thread, metric, samples, out };
        rows.add(&[Path::ROOT], None);
        rows.samples
    }

    fn of(&mut self, step: &Step, out: &mut Builder) -> Frame {
        if let Some(frame) = self.steps.get(step) {
            return *frame;
        }
        let lines = step.place.as_ref().map(|(_, line)| Lines::single(*line));
        let source = step.place.as_ref().map(|(name, _)| {
            let define = || out.source(Source { name: name.clone(), text: None });
            *self.sources.entry(name.clone()).or_insert_with(define)
        });
        let label = source.map(|_| step.text.clone());
        let named = Function::named(&step.text, FunctionKind::Marker);
        let function = out.function(Function { label, source, lines, ..named });
        *self.steps.entry(step.clone()).or_insert(Frame { function, pc: None, lines })
    }
}

struct Rows<'a> {
    paths: &'a Paths,
    /// The bytes and the count of each path, with all that follows it.
    totals: Vec<(u64, u64)>,
    children: Vec<Vec<Path>>,
    frames: &'a mut Frames,
    thread: ThreadId,
    metric: MetricId,
    samples: Vec<Sample>,
    out: &'a mut Builder,
}

fn sum(parts: impl Iterator<Item = (u64, u64)>) -> (u64, u64) {
    parts.fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1))
}

impl Rows<'_> {
    fn total(&self, group: &[Path]) -> (u64, u64) {
        sum(group.iter().map(|path| self.totals[path.0 as usize]))
    }

    /// `group` are the paths that have been folded into one stack.
    fn add(&mut self, group: &[Path], stack: Option<StackId>) {
        let nodes = group.iter().map(|path| &self.paths.nodes[path.0 as usize]);
        self.push(stack, sum(nodes.map(|node| (node.bytes, node.count))));
        let mut small = Vec::new();
        for (label, next) in self.steps_after(group) {
            let is_small = self.total(&next).0 * SHARE_OF_A_PATH < self.totals[0].0;
            if is_small && self.paths.step(label).role != Role::Type {
                small.extend(next);
            } else {
                let stack = self.stack(stack, label);
                self.add(&next, stack);
            }
        }
        if self.total(&small).0 > 0 {
            let stack = self.stack(stack, Label::SMALL);
            self.push(stack, self.total(&small));
        }
    }

    fn steps_after(&self, group: &[Path]) -> BTreeMap<Label, Vec<Path>> {
        let mut steps = BTreeMap::<Label, Vec<Path>>::new();
        for child in group.iter().flat_map(|path| &self.children[path.0 as usize]) {
            steps.entry(self.paths.nodes[child.0 as usize].label).or_default().push(*child);
        }
        let is_key = |label: &Label| self.paths.step(*label).role == Role::Key;
        let keys = Vec::from_iter(steps.keys().copied().filter(is_key));
        if keys.len() > FEW_KEYS {
            let whole = self.total(group).0;
            for key in keys {
                if self.total(&steps[&key]).0 * SHARE_OF_A_NAMED_KEY < whole {
                    let folded = steps.remove(&key).unwrap_or_default();
                    steps.entry(Label::ANY_KEY).or_default().extend(folded);
                }
            }
        }
        steps
    }

    fn stack(&mut self, caller: Option<StackId>, label: Label) -> Option<StackId> {
        let frame = self.frames.of(self.paths.step(label), self.out);
        Some(self.out.stack(caller, frame))
    }

    fn push(&mut self, stack: Option<StackId>, (bytes, count): (u64, u64)) {
        let (context, metric) = (Context::new(self.thread, stack, State::Unknown), self.metric);
        let sample = Sample { at_ns: 0, context, metric, count, amount: bytes as f64 };
        self.samples.extend((bytes > 0).then_some(sample));
    }
}
