//! One process's call tree, and the amounts charged to it.

use super::terms::Mfa;
use crate::wire::tree::{Marker, ROOT};
use crate::wire::wait::Reason;

/// Beyond these, calls are charged to [`Marker::Truncated`].
const MOST_DEPTH: u16 = 1024;
const MOST_NODES: usize = 500_000;
/// What a timeline may hold beside two rows for each node, before it is coarsened.
const TIMELINE_ROWS: usize = 65_536;
const ONE_WINDOW: u32 = u64::BITS - 1;
const NONE: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Function(Mfa),
    Marker(Marker),
    /// [`Marker::Sleep`], with its reason and the number of that one's subject.
    Sleep(Reason, u16),
}

struct Node {
    frame: Frame,
    parent: u32,
    first_child: u32,
    next_sibling: u32,
    /// Where its latest row is, unless that row is another node's by now.
    row: u32,
    depth: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub node: u32,
    /// The amounts lie between these two times.
    pub at_ns: u64,
    pub end_ns: u64,
    pub time_ns: u64,
    pub calls: u64,
}

pub struct Tree {
    nodes: Vec<Node>,
    /// In time order. A node's amounts share a row within a window of `1 << window_bits` ns.
    rows: Vec<Row>,
    window_bits: u32,
    taken_nodes: usize,
}

/// What a tree has gained: nodes as parent and frame, and rows.
pub struct Growth {
    pub nodes: Vec<(u32, Frame)>,
    pub rows: Vec<Row>,
}

impl Tree {
    /// A timeline keeps the order of events for as long as it has room. Otherwise, a row per node.
    pub fn new(timeline: bool) -> Self {
        let root = Node {
            frame: Frame::Marker(Marker::Untraced),
            parent: ROOT,
            first_child: NONE,
            next_sibling: NONE,
            row: 0,
            depth: 0,
        };
        let window_bits = if timeline { 0 } else { ONE_WINDOW };
        Self { nodes: vec![root], rows: Vec::new(), window_bits, taken_nodes: 1 }
    }

    #[inline]
    pub fn frame(&self, node: u32) -> Frame {
        self.nodes[node as usize].frame
    }

    #[inline]
    pub fn parent(&self, node: u32) -> u32 {
        self.nodes[node as usize].parent
    }

    /// The node with this frame on the way from `node` up to, but not including, `floor`.
    #[inline]
    pub fn ancestor(&self, mut node: u32, floor: u32, frame: Frame) -> Option<u32> {
        while node != floor && node != ROOT {
            if self.frame(node) == frame {
                return Some(node);
            }
            node = self.parent(node);
        }
        None
    }

    #[inline]
    pub fn child(&mut self, parent: u32, frame: Frame) -> u32 {
        let first = self.nodes[parent as usize].first_child;
        let (mut previous, mut child) = (NONE, first);
        while child != NONE {
            let next = self.nodes[child as usize].next_sibling;
            if self.frame(child) == frame {
                // Moving it to the front keeps the search short for what is hot.
                if previous != NONE {
                    self.nodes[previous as usize].next_sibling = next;
                    self.nodes[child as usize].next_sibling = first;
                    self.nodes[parent as usize].first_child = child;
                }
                return child;
            }
            (previous, child) = (child, next);
        }
        self.add(parent, frame)
    }

    #[cold]
    fn add(&mut self, parent: u32, frame: Frame) -> u32 {
        let Node { first_child, depth, .. } = self.nodes[parent as usize];
        if matches!(frame, Frame::Function(_))
            && (depth >= MOST_DEPTH || self.nodes.len() >= MOST_NODES)
        {
            let truncated = Frame::Marker(Marker::Truncated);
            let is_cut = self.frame(parent) == truncated;
            return if is_cut { parent } else { self.child(parent, truncated) };
        }
        let child = self.nodes.len() as u32;
        self.nodes.push(Node {
            frame,
            parent,
            first_child: NONE,
            next_sibling: first_child,
            row: 0,
            depth: depth + 1,
        });
        self.nodes[parent as usize].first_child = child;
        child
    }

    #[inline]
    pub fn charge(&mut self, amounts: Row) {
        let is_full = self.rows.len() >= TIMELINE_ROWS + 2 * self.nodes.len();
        if is_full {
            self.coarsen();
        }
        self.merge(amounts);
    }

    #[inline]
    fn merge(&mut self, amounts: Row) {
        let (latest, length) = (&mut self.nodes[amounts.node as usize].row, self.rows.len());
        let is_last = *latest as usize + 1 == length;
        match self.rows.get_mut(*latest as usize) {
            Some(row)
                if row.node == amounts.node
                    && (is_last || (row.at_ns ^ amounts.at_ns) >> self.window_bits == 0) =>
            {
                row.end_ns = row.end_ns.max(amounts.end_ns);
                row.time_ns += amounts.time_ns;
                row.calls += amounts.calls;
            }
            _ => {
                *latest = length as u32;
                self.rows.push(amounts);
            }
        }
    }

    /// Widens the windows until half of the room is free. No amount changes its stack.
    #[cold]
    fn coarsen(&mut self) {
        const FIRST_WINDOW_BITS: u32 = 12;
        while self.rows.len() > TIMELINE_ROWS / 2 + self.nodes.len() {
            self.window_bits = (self.window_bits + 1).clamp(FIRST_WINDOW_BITS, ONE_WINDOW);
            for row in std::mem::take(&mut self.rows) {
                self.merge(row);
            }
        }
    }

    /// Adds all that another tree has had.
    pub fn absorb(&mut self, Growth { nodes, rows }: Growth) {
        let mut own = vec![ROOT];
        for (parent, frame) in nodes {
            own.push(self.child(own[parent as usize], frame));
        }
        for row in rows {
            self.charge(Row { node: own[row.node as usize], ..row });
        }
    }

    pub fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    pub fn take(&mut self) -> Growth {
        let new = &self.nodes[std::mem::replace(&mut self.taken_nodes, self.nodes.len())..];
        let nodes = new.iter().map(|node| (node.parent, node.frame)).collect();
        Growth { nodes, rows: std::mem::take(&mut self.rows) }
    }
}
