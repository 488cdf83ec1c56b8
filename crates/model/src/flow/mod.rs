//! A function's control flow as it ran, and the loops in it.

mod infer;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

use crate::Order;
use crate::{Function, LoopShape};

/// The most loops around one instruction. The work on a function grows with this number.
const MOST_OVERLAPPING: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loop {
    pub shape: LoopShape,
    /// The instruction whose line is the loop's.
    pub head: u32,
    /// How often control came to it from outside, whether or not the body then ran.
    pub entries: u64,
    /// How often the body began.
    pub iterations: u64,
    /// The innermost loop around it, as a position in the same list.
    pub parent: Option<usize>,
}

/// The instructions of one function that ran, and how often control went from each to each.
pub struct Flow<'a> {
    function: &'a Function,
    /// In the order of `pc`.
    nodes: Vec<Node>,
}

struct Node {
    pc: u32,
    count: u64,
    conditional: bool,
    /// Executions that no other instruction of the function led to.
    entered: u64,
    incoming: Vec<Edge>,
    outgoing: Vec<Edge>,
}

/// Its ends are positions in `Flow::nodes`.
#[derive(Clone, Copy)]
struct Edge {
    from: usize,
    to: usize,
    count: u64,
    is_jump: bool,
}

fn total<'a>(edges: impl IntoIterator<Item = &'a Edge>) -> u64 {
    edges.into_iter().fold(0, |sum, edge| sum.saturating_add(edge.count))
}

/// Puts outer loops first, and leaves out those past [`MOST_OVERLAPPING`].
fn arrange<T>(loops: &mut Vec<T>, shape: impl Fn(&T) -> LoopShape) {
    loops.order_by_key(|it| (shape(it).start, Reverse(shape(it).end)));
    let mut open_ends: Vec<u32> = Vec::new();
    loops.retain(|it| {
        let LoopShape { start, end, .. } = shape(it);
        open_ends.retain(|end| *end >= start);
        let fits = start <= end && open_ends.len() < MOST_OVERLAPPING;
        open_ends.extend(fits.then_some(end));
        fits
    });
}

impl<'a> Flow<'a> {
    /// `executed` has the pc, the count and whether it is a conditional jump, once for each
    /// instruction. `jumps` has from, to and count.
    pub fn new(
        function: &'a Function,
        executed: impl IntoIterator<Item = (u32, u64, bool)>,
        jumps: impl IntoIterator<Item = (u32, u32, u64)>,
    ) -> Self {
        let node = |(pc, count, conditional)| {
            let (incoming, outgoing) = Default::default();
            Node { pc, count, conditional, entered: 0, incoming, outgoing }
        };
        let mut nodes: Vec<Node> = executed.into_iter().map(node).collect();
        nodes.retain(|node| node.count > 0);
        nodes.order_by_key(|node| node.pc);
        let mut flow = Self { function, nodes };
        for (from, to, count) in jumps.into_iter().filter(|(.., count)| *count > 0) {
            if let (Some(from), Some(to)) = (flow.position(from), flow.position(to)) {
                flow.link(Edge { from, to, count, is_jump: true });
            }
        }
        flow.link_fall_throughs();
        flow.link_untaken_back_edges();
        flow
    }

    fn position(&self, pc: u32) -> Option<usize> {
        self.nodes.binary_search_by_key(&pc, |node| node.pc).ok()
    }

    fn span(&self, shape: LoopShape) -> Range<usize> {
        let start = self.nodes.partition_point(|node| node.pc < shape.start);
        start..self.nodes.partition_point(|node| node.pc <= shape.end).max(start)
    }

    fn listed_target(&self, node: usize) -> Option<u32> {
        self.function.instruction(self.nodes[node].pc)?.target
    }

    fn link(&mut self, edge: Edge) {
        self.nodes[edge.to].incoming.push(edge);
        self.nodes[edge.from].outgoing.push(edge);
    }

    /// Whatever did not jump to an instruction came from the one before it, or from a caller.
    fn link_fall_throughs(&mut self) {
        for to in 0..self.nodes.len() {
            let rest = |node: &Node, edges: &[Edge]| node.count.saturating_sub(total(edges));
            let arrived = rest(&self.nodes[to], &self.nodes[to].incoming);
            let before = to.checked_sub(1).map(|from| &self.nodes[from]);
            let count = before.map_or(0, |before| rest(before, &before.outgoing)).min(arrived);
            if count > 0 {
                self.link(Edge { from: to - 1, to, count, is_jump: false });
            }
            self.nodes[to].entered = arrived - count;
        }
    }

    /// A loop whose body ran once at each entry never jumped back, but is a loop all the same.
    fn link_untaken_back_edges(&mut self) {
        for from in 0..self.nodes.len() {
            if let Some(to) = self.listed_target(from).and_then(|pc| self.position(pc))
                && to <= from
                && !self.nodes[from].outgoing.iter().any(|edge| edge.is_jump)
            {
                self.link(Edge { from, to, count: 0, is_jump: true });
            }
        }
    }

    /// Every loop that was reached, outer ones before those inside them.
    pub fn loops(&self, declared: &[LoopShape]) -> Vec<Loop> {
        let declared = &mut declared.to_vec();
        arrange(declared, |shape| *shape);
        let mut loops: Vec<Loop> =
            declared.iter().filter_map(|shape| self.count_declared(*shape, declared)).collect();
        loops.extend(self.infer(declared));
        arrange(&mut loops, |found| found.shape);
        let mut open: Vec<usize> = Vec::new();
        for at in 0..loops.len() {
            open.retain(|outer| loops[*outer].shape.end >= loops[at].shape.end);
            loops[at].parent = open.last().copied();
            open.push(at);
        }
        loops
    }

    /// `declared` is in the order of `start`.
    fn count_declared(&self, shape: LoopShape, declared: &[LoopShape]) -> Option<Loop> {
        let span = self.span(shape);
        let entries = self.entries(span.clone(), |node| span.contains(&node));
        // A loop that opens the body jumps back to the body's first instruction too.
        let inner = (declared[declared.partition_point(|inner| inner.start < shape.body)..].iter())
            .take_while(|inner| inner.start == shape.body)
            .filter(|inner| **inner != shape && inner.end <= shape.end)
            .max_by_key(|inner| inner.end)
            .map_or(0..0, |inner| self.span(*inner));
        let iterations = self.position(shape.body).map_or(0, |body| {
            let body = &self.nodes[body];
            let repeats = total(body.incoming.iter().filter(|edge| inner.contains(&edge.from)));
            body.count.saturating_sub(repeats)
        });
        (entries > 0).then_some(Loop {
            shape,
            head: shape.start,
            entries,
            iterations,
            parent: None,
        })
    }

    fn entries(&self, nodes: impl Iterator<Item = usize>, inside: impl Fn(usize) -> bool) -> u64 {
        nodes.map(|node| &self.nodes[node]).fold(0, |sum, node| {
            let arrived = total(node.incoming.iter().filter(|edge| !inside(edge.from)));
            sum.saturating_add(arrived).saturating_add(node.entered)
        })
    }
}
