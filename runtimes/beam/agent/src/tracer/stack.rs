//! The shadow stack: which node of the tree a process is in, after each call and return.
//!
//! Tail callers stay on it, since they explain how a function was reached. Direct recursion is
//! one frame, and a cycle of tail calls goes back to where it began.

use super::terms::{Mfa, atoms};
use super::tree::{Frame, Tree};

/// Where on the real stack an event happened.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// Read from the process, which leaves no doubt.
    Measured { depth: u32, address: usize, marker_words: u32 },
    /// The key of the function that is, or will be, returned to. All that the VM itself tells,
    /// and ambiguous when that function is on the stack more than once.
    Named(usize),
}

/// A call that will return, with the tail calls that followed it.
struct Activation {
    depth: u32,
    /// What it returns to: an address, or a function's key.
    address: usize,
    /// The node that is current again after it.
    resume: u32,
    /// Its own nodes are those below this one.
    floor: u32,
}

pub struct Stack {
    pub node: u32,
    activations: Vec<Activation>,
    /// The key of the function that is running, which a filter may keep out of the tree.
    running: usize,
}

impl Stack {
    pub fn new(node: u32) -> Self {
        Self { node, activations: Vec::new(), running: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.activations.is_empty()
    }

    /// Whether the running function returns to nothing but the start of its process.
    pub fn is_outermost(&self, tree: &Tree) -> bool {
        self.activations.last().is_none_or(|top| match tree.frame(top.resume) {
            Frame::Function(caller) => caller.module == atoms::proc_lib().into(),
            _ => true,
        })
    }

    /// A hidden function takes its place on the stack, but gets no node.
    #[inline]
    pub fn call(&mut self, tree: &mut Tree, function: Mfa, is_shown: bool, position: Position) {
        let frame = Frame::Function(function);
        let new = match position {
            Position::Measured { depth, address, marker_words } => {
                self.unwind_to(depth);
                let is_tail =
                    |top: &Activation| top.address == address && depth <= top.depth + marker_words;
                (!self.activations.last().is_some_and(is_tail)).then_some((depth, address))
            }
            Position::Named(caller) => self.is_new_by_name(function, caller).then_some((0, caller)),
        };
        let is_recursion = tree.frame(self.node) == frame;
        if let Some((depth, address)) = new {
            let floor = if is_recursion { tree.parent(self.node) } else { self.node };
            self.activations.push(Activation { depth, address, resume: self.node, floor });
        }
        if is_shown && !is_recursion {
            let floor = self.activations.last().map_or(self.node, |top| top.floor);
            let cycle = tree.ancestor(self.node, floor, frame);
            self.node = cycle.unwrap_or_else(|| tree.child(self.node, frame));
        }
    }

    fn is_new_by_name(&mut self, function: Mfa, caller: usize) -> bool {
        /// A loop of tail calls through its own caller looks like recursion that never ends.
        const MOST_ACTIVATIONS: usize = 1 << 20;
        let running = std::mem::replace(&mut self.running, function.key());
        match self.activations.last() {
            None => true,
            Some(_) if self.activations.len() >= MOST_ACTIVATIONS => false,
            Some(_) if caller == running => function.key() != running,
            Some(top) => top.address != caller,
        }
    }

    #[inline]
    pub fn return_to(&mut self, tree: &Tree, position: Position) {
        match position {
            Position::Measured { depth, marker_words, .. } => {
                self.unwind_to(depth);
                if self.activations.last().is_some_and(|top| depth <= top.depth + marker_words) {
                    self.pop();
                }
            }
            Position::Named(target) => self.return_by_name(tree, target),
        }
    }

    fn return_by_name(&mut self, tree: &Tree, target: usize) {
        let is_recursion = std::mem::replace(&mut self.running, target) == target;
        let returns = |activation: &Activation| activation.address == target;
        if is_recursion && !self.activations.last().is_some_and(returns) {
            return;
        }
        let is_in_target =
            |node| matches!(tree.frame(node), Frame::Function(shown) if shown.key() == target);
        while let Some(ended) = self.pop() {
            if returns(&ended) || is_in_target(self.node) {
                break;
            }
        }
    }

    /// Drops what lies deeper. Before OTP 27, not every exception is followed by an event.
    #[inline]
    pub fn unwind_to(&mut self, depth: u32) {
        while self.activations.last().is_some_and(|top| top.depth > depth) {
            self.pop();
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<Activation> {
        self.activations.pop().inspect(|ended| self.node = ended.resume)
    }

    /// Gives back the memory of a deep recursion that is over.
    pub fn shrink(&mut self) {
        self.activations.shrink_to(4 * self.activations.len() + 256);
    }
}
