//! A profile's stacks as rows of text: what collapsed stacks and flame graphs are made from.

use std::io;

use vmscope_model::{FunctionId, MetricId, Numbering, Profile, Sample};

use super::{NO_STACK, printable};
use crate::row;
use crate::tree::{NodeId, ROOT, Tree};

/// Stands for outermost frames that are too light to be listed.
const NARROW: &str = "[narrow frames]";

/// The call tree of one metric. Functions with the same label are one.
pub struct Flame {
    pub tree: Tree,
    /// The first is [`NO_STACK`].
    pub labels: Vec<String>,
    /// A function for each label but the first.
    pub functions: Vec<Option<FunctionId>>,
    /// By position in the profile's stacks.
    nodes: Vec<NodeId>,
    no_stack: NodeId,
}

impl Flame {
    pub fn new(
        profile: &Profile,
        metric: Option<MetricId>,
        label: impl Fn(FunctionId) -> String,
    ) -> Self {
        let mut labels = Numbering::default();
        let mut tree = Tree::default();
        let no_stack = tree.child(ROOT, labels.number(NO_STACK));
        let mut functions = vec![None];
        let mut numbers = Vec::with_capacity(profile.functions.len());
        for (id, _) in profile.functions.iter() {
            numbers.push(labels.number(&label(id)));
            functions.resize(labels.values().len(), Some(id));
        }
        let mut nodes = Vec::with_capacity(profile.stacks.len());
        for stack in profile.stacks.values() {
            let caller = stack.caller.and_then(|id| profile.stacks.position(id));
            let function = profile.functions.position(stack.frame.function);
            let label = function.map_or(0, |at| numbers[at]);
            nodes.push(tree.child(caller.map_or(ROOT, |at| nodes[at]), label));
        }
        let mut flame = Self { tree, labels: labels.into_values(), functions, nodes, no_stack };
        for sample in profile.samples.iter().filter(|sample| Some(sample.metric) == metric) {
            flame.tree.add(flame.node(profile, sample), sample.amount);
        }
        flame
    }

    pub fn node(&self, profile: &Profile, sample: &Sample) -> NodeId {
        let stack = sample.context.stack.and_then(|id| profile.stacks.position(id));
        stack.map_or(self.no_stack, |at| self.nodes[at])
    }

    /// Gives each `frame;frame` that has a weight, ordered by its frames. A frame with at most
    /// `least_share` of the total is left out, and its caller takes its weight.
    pub fn rows(
        &self,
        least_share: f64,
        mut row: impl FnMut(&str, f64) -> io::Result<()>,
    ) -> io::Result<()> {
        let nodes = &self.tree.nodes;
        let mut totals: Vec<f64> = nodes.iter().map(|node| node.own).collect();
        let mut weights = totals.clone();
        let least = totals.iter().sum::<f64>() * least_share;
        let mut kept = Vec::new();
        for (at, node) in nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent as usize] += totals[at];
            if totals[at] > least {
                kept.push(at);
            } else {
                weights[node.parent as usize] += totals[at];
            }
        }
        let label = |at: usize| self.labels[nodes[at].label as usize].as_str();
        kept.sort_unstable_by(|&a, &b| {
            nodes[a].parent.cmp(&nodes[b].parent).then_with(|| label(b).cmp(label(a)))
        });
        let children = |parent: usize| {
            let first = kept.partition_point(|&at| (nodes[at].parent as usize) < parent);
            kept[first..].iter().copied().take_while(move |&at| nodes[at].parent as usize == parent)
        };

        let mut path = String::new();
        let mut pending: Vec<(usize, usize)> = children(ROOT as usize).map(|at| (at, 0)).collect();
        while let Some((at, caller_length)) = pending.pop() {
            path.truncate(caller_length);
            path.push_str(label(at));
            if weights[at] > 0.0 {
                row(&path, weights[at])?;
            }
            path.push(';');
            pending.extend(children(at).map(|child| (child, path.len())));
        }
        match weights[ROOT as usize] {
            0.0 => Ok(()),
            narrow => row(NARROW, narrow),
        }
    }
}

/// A label that every reader of collapsed stacks takes for one frame and nothing else.
pub fn escape(label: &str) -> String {
    let mut frame = printable(label).replace(';', ":");
    if let Some(blank) = row::blank_before_number(&frame) {
        frame.replace_range(blank..=blank, "\u{a0}");
    }
    if row::is_comment(&frame) {
        frame.insert(0, '_');
    }
    frame
}
