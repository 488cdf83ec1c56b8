//! The call tree, without the stacks that nothing is charged to, and cut down where it is huge.

use serde::Serialize;
use vmscope_model::{Frame, Lines, Numbering, Order, Profile, StackId};

use super::shape::index;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    caller: Option<u32>,
    function: u32,
    pc: Option<u32>,
    lines: Option<Lines>,
}

pub struct CallTree {
    nodes: Numbering<Node>,
    /// By position in the profile's stacks.
    numbers: Vec<Option<u32>>,
    /// Whether rare stacks lost their middle frames to one that stands after the last function.
    pub shortened: bool,
}

impl CallTree {
    pub fn new(profile: &Profile, heat: &[f64], most: usize) -> Self {
        let mut descending: Vec<f64> = heat.iter().copied().filter(|heat| *heat > 0.0).collect();
        descending.order_by(|a, b| b.total_cmp(a));
        let mut whole = most;
        loop {
            let threshold = descending.get(whole).copied().unwrap_or(0.0);
            let tree = Self::above(profile, heat, threshold);
            if tree.nodes.values().len() <= most || whole == 0 {
                return tree;
            }
            whole /= 2;
        }
    }

    /// A stack at or under the threshold keeps its innermost frame, so own amounts stay exact.
    fn above(profile: &Profile, heat: &[f64], threshold: f64) -> Self {
        let mut charged = vec![false; heat.len()];
        for stack in profile.every_sample().filter_map(|sample| sample.context.stack) {
            charged[index(&profile.stacks, stack) as usize] = true;
        }
        let mut tree =
            Self { nodes: Numbering::default(), numbers: vec![None; heat.len()], shortened: false };
        let mut nearest_whole = vec![None; heat.len()];
        for (position, stack) in profile.stacks.values().enumerate() {
            let outer = stack.caller.map(|caller| index(&profile.stacks, caller) as usize);
            let Frame { function, pc, .. } = stack.frame;
            let mut node = Node {
                caller: outer.and_then(|outer| nearest_whole[outer]),
                function: index(&profile.functions, function),
                pc,
                lines: profile.lines(stack.frame),
            };
            if heat[position] > threshold {
                tree.numbers[position] = Some(tree.nodes.number(&node));
                nearest_whole[position] = tree.numbers[position];
                continue;
            }
            nearest_whole[position] = node.caller;
            if charged[position] && heat[position] > 0.0 {
                if outer.is_some_and(|outer| heat[outer] <= threshold) {
                    let function = profile.functions.len() as u32;
                    let gap = Node { caller: node.caller, function, pc: None, lines: None };
                    node.caller = Some(tree.nodes.number(&gap));
                    tree.shortened = true;
                }
                tree.numbers[position] = Some(tree.nodes.number(&node));
            }
        }
        tree
    }

    pub fn number(&self, profile: &Profile, stack: Option<StackId>) -> Option<u32> {
        self.numbers[index(&profile.stacks, stack?) as usize]
    }

    pub fn columns(&self) -> impl Serialize {
        columns!(for node in self.nodes.values() => {
            caller: node.caller,
            function: node.function,
            pc: node.pc,
            first: node.lines.map(|lines| lines.first),
            last: node.lines.map(|lines| lines.last),
        })
    }
}
