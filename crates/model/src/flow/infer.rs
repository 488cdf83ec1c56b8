//! Finds the loops of a VM that declares none. A cycle is a loop; without the edges that close
//! it, the cycles that remain are the loops inside it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edge, Flow, Loop, total};
use crate::LoopShape;
use crate::Order;

/// Bounds the work on control flow that is nothing but cycles.
const DEEPEST_NESTING: usize = 64;

/// Instructions that can all reach each other, as sorted positions in `Flow::nodes`.
struct Cycle {
    members: Vec<usize>,
    /// Where control mostly enters.
    header: usize,
}

impl Cycle {
    fn has(&self, node: usize) -> bool {
        self.members.binary_search(&node).is_ok()
    }
}

type Cuts = FxHashSet<(usize, usize)>;

impl Flow<'_> {
    pub(super) fn infer(&self, declared: &[LoopShape]) -> Vec<Loop> {
        // Listed jumps back to each pc, also those that never ran: the last one ends the loop.
        let listed_ends: FxHashMap<u32, u32> = (self.function.code.iter())
            .filter_map(|jump| Some((jump.target.filter(|target| *target <= jump.pc)?, jump.pc)))
            .collect();
        let declared_ends = self.declared_ends(declared);
        let mut loops = Vec::new();
        let mut cuts = Cuts::default();
        let mut regions = vec![((0..self.nodes.len()).collect::<Vec<_>>(), 0)];
        while let Some((region, depth)) = regions.pop() {
            for members in self.cycles(&region, &cuts) {
                let cycle = self.with_header(members);
                let listed_end = listed_ends.get(&self.nodes[cycle.header].pc).copied();
                let found = self.measure(&cycle, listed_end, &mut cuts);
                if !self.is_declared(&cycle, &declared_ends) {
                    loops.push(found);
                }
                if depth < DEEPEST_NESTING {
                    regions.push((cycle.members, depth + 1));
                }
            }
        }
        loops
    }

    /// Kosaraju's strongly connected components, without recursion.
    fn cycles(&self, region: &[usize], cuts: &Cuts) -> Vec<Vec<usize>> {
        let open = |edge: &&Edge| !cuts.contains(&(edge.from, edge.to));
        let mut unseen: FxHashSet<usize> = region.iter().copied().collect();
        let mut finished = Vec::with_capacity(region.len());
        for root in region {
            let mut path = Vec::new();
            if unseen.remove(root) {
                path.push((*root, self.nodes[*root].outgoing.iter()));
            }
            while let Some((node, edges)) = path.last_mut() {
                match edges.find(|edge| open(edge) && unseen.remove(&edge.to)) {
                    Some(edge) => path.push((edge.to, self.nodes[edge.to].outgoing.iter())),
                    None => {
                        finished.push(*node);
                        path.pop();
                    }
                }
            }
        }
        unseen.extend(region);
        let mut cycles = Vec::new();
        for root in finished.into_iter().rev() {
            if !unseen.remove(&root) {
                continue;
            }
            let (mut members, mut done) = (vec![root], 0);
            while let Some(node) = members.get(done) {
                let sources = self.nodes[*node].incoming.iter().filter(open).map(|edge| edge.from);
                members.extend(sources.filter(|source| unseen.remove(source)));
                done += 1;
            }
            let repeats = self.nodes[root].outgoing.iter().filter(open).any(|edge| edge.to == root);
            if members.len() > 1 || repeats {
                members.order();
                cycles.push(members);
            }
        }
        cycles
    }

    fn with_header(&self, members: Vec<usize>) -> Cycle {
        let mut cycle = Cycle { header: members[0], members };
        let entries = |node: &usize| self.entries([*node].into_iter(), |from| cycle.has(from));
        cycle.header = cycle.members.iter().copied().rev().max_by_key(entries).unwrap_or(0);
        cycle
    }

    /// For each node from a declared loop's start to its body, the furthest end of such a loop.
    fn declared_ends(&self, declared: &[LoopShape]) -> Vec<Option<u32>> {
        let mut ends = vec![None; self.nodes.len()];
        for shape in declared {
            for end in &mut ends[self.span(LoopShape { end: shape.body.min(shape.end), ..*shape })]
            {
                *end = Some(shape.end).max(*end);
            }
        }
        ends
    }

    /// Whether declared loops account for every jump back to the cycle's start.
    fn is_declared(&self, cycle: &Cycle, declared_ends: &[Option<u32>]) -> bool {
        let first = cycle.members[0];
        let mut jumps_back = self.nodes[first].incoming.iter().filter(|edge| cycle.has(edge.from));
        jumps_back.all(|edge| Some(self.nodes[edge.from].pc) <= declared_ends[first])
    }

    fn is_conditional(&self, node: usize) -> bool {
        self.nodes[node].conditional || self.nodes[node].outgoing.len() > 1
    }

    /// Counts the loop, and cuts the edges that close it.
    fn measure(&self, cycle: &Cycle, listed_end: Option<u32>, cuts: &mut Cuts) -> Loop {
        let (first, last) = (cycle.members[0], cycle.members[cycle.members.len() - 1]);
        let header = &self.nodes[cycle.header];
        let (start, end) = (self.nodes[first].pc, self.nodes[last].pc.max(listed_end.unwrap_or(0)));
        let mut shape = LoopShape { start, end, body: header.pc };
        let entries = self.entries(cycle.members.iter().copied(), |node| cycle.has(node));
        let mut latches: Vec<Edge> =
            header.incoming.iter().filter(|edge| cycle.has(edge.from)).copied().collect();
        let leaving = &self.nodes[last].outgoing;
        let closes = leaving.iter().any(|edge| edge.to == first);
        let tested_last = self.is_conditional(last)
            && self.nodes[last].pc == end
            && (listed_end.is_some() || leaving.len() > 1);

        let iterations = if closes && cycle.header != first {
            // The loop is entered by a jump over the body, to a test at the bottom.
            shape.body = start;
            let body = &self.nodes[first];
            let inner = |edge: &&Edge| (first..cycle.header).contains(&edge.from);
            body.count.saturating_sub(total(body.incoming.iter().filter(inner)))
        } else if closes && tested_last {
            // Only the test repeats such a loop: a plain jump to its start closes an inner one.
            latches.retain(|latch| self.is_conditional(latch.from));
            entries.saturating_add(total(&latches))
        } else {
            let tests = self.top_tests(cycle, shape);
            if let Some(body) = tests.last().and_then(|test| self.nodes.get(test + 1)) {
                shape.body = body.pc;
            }
            let exits = tests.iter().flat_map(|test| &self.nodes[*test].outgoing);
            header.count.saturating_sub(total(exits.filter(|edge| edge.is_jump)))
        };
        cuts.extend(latches.iter().map(|latch| (latch.from, latch.to)));
        Loop { shape, head: header.pc, entries, iterations, parent: None }
    }

    /// The branches that may jump out of the loop before its body: one, or those of `a && b`.
    fn top_tests(&self, cycle: &Cycle, shape: LoopShape) -> Vec<usize> {
        let target = |node: usize| {
            let jump = self.nodes[node].outgoing.iter().find(|edge| edge.is_jump);
            jump.map(|edge| self.nodes[edge.to].pc).or(self.listed_target(node))
        };
        let kind = |node: usize| {
            let listed = self.function.instruction(self.nodes[node].pc);
            (target(node), listed.map(|listed| (listed.opcode, listed.line)))
        };
        let leaves = |node: usize| {
            let inside = |pc| (shape.start..=shape.end).contains(&pc);
            self.is_conditional(node) && !target(node).is_some_and(inside)
        };
        let goes = |node: usize, to: &dyn Fn(usize) -> bool| {
            self.nodes[node].outgoing.iter().any(|edge| to(edge.to))
        };
        let repeats = |node: usize| goes(node, &|to| to == cycle.header);

        let mut tests: Vec<usize> = Vec::new();
        for node in cycle.members.iter().copied().skip_while(|node| *node < cycle.header) {
            if leaves(node) && tests.first().is_none_or(|first| kind(*first) == kind(node)) {
                tests.push(node);
            } else if repeats(node)
                || goes(node, &|to| !cycle.has(to))
                || (!tests.is_empty() && self.is_conditional(node))
            {
                break;
            }
        }
        // With nothing but the jump back after it, a test stands below the body.
        tests.pop_if(|test| cycle.has(*test + 1) && self.nodes[*test + 1].pc == shape.end);
        tests
    }
}
