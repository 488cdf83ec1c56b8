//! A call tree whose frames are numbered labels.

use rustc_hash::FxHashMap;

/// A position in [`Tree::nodes`].
pub type NodeId = u32;

/// The node that stands for the empty stack.
pub const ROOT: NodeId = 0;

#[derive(Clone, Copy)]
pub struct Node {
    pub parent: NodeId,
    pub label: u32,
    pub own: f64,
}

pub struct Tree {
    /// A parent comes before its children.
    pub nodes: Vec<Node>,
    /// Each node's first child, or the root for none. Most nodes have no second, and so need no
    /// look-up in a table that is too large for the CPU's cache.
    first_child: Vec<NodeId>,
    other_children: FxHashMap<(NodeId, u32), NodeId>,
}

impl Default for Tree {
    fn default() -> Self {
        let root = Node { parent: ROOT, label: 0, own: 0.0 };
        Self { nodes: vec![root], first_child: vec![ROOT], other_children: FxHashMap::default() }
    }
}

impl Tree {
    pub fn child(&mut self, parent: NodeId, label: u32) -> NodeId {
        let new = self.nodes.len() as NodeId;
        let first = &mut self.first_child[parent as usize];
        if *first == ROOT {
            *first = new;
        } else if self.nodes[*first as usize].label == label {
            return *first;
        } else {
            let known = *self.other_children.entry((parent, label)).or_insert(new);
            if known != new {
                return known;
            }
        }
        self.nodes.push(Node { parent, label, own: 0.0 });
        self.first_child.push(ROOT);
        new
    }

    pub fn add(&mut self, node: NodeId, weight: f64) {
        self.nodes[node as usize].own += weight;
    }

    /// The labels from a node to the root.
    pub fn labels(&self, node: NodeId) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |&node| Some(self.nodes[node as usize].parent))
            .take_while(|&node| node != ROOT)
            .map(|node| self.nodes[node as usize].label)
    }
}
