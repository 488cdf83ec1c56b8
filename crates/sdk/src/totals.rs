//! What all recorders have handed over.

use std::collections::BTreeMap;

use vmscope_model::Timing;

use crate::tree::{Amounts, Place, Tree};

#[derive(Default)]
pub(crate) struct Totals {
    /// By function and pc.
    pub sites: BTreeMap<(u32, u32), SiteTotals>,
    /// By function, and the pcs from and to which control went.
    pub edges: BTreeMap<(u32, u32, u32), u64>,
    pub tree: Tree,
    /// By the name of the thread.
    pub threads: BTreeMap<String, BTreeMap<Place, Amounts>>,
    /// The time for which recorders were inside a function.
    pub elapsed_ns: f64,
    pub overhead_ns: f64,
    /// The sum of the clock's floor over `timed_executions`.
    pub floors_ns: f64,
    pub timed_executions: u64,
}

#[derive(Default)]
pub(crate) struct SiteTotals {
    pub opcode: u32,
    pub count: u64,
    pub timing: Timing,
    pub reads: u64,
    pub writes: u64,
}
