//! Exact statistics of the instructions that ran.

use std::collections::BTreeMap;

use crate::{FunctionId, MetricId, Name, ProcessId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    None,
    Counts,
    Timing,
    Full,
}

/// What one process executed. Several add up, also for the same process.
#[derive(Clone, Debug, PartialEq)]
pub struct Execution {
    pub process: ProcessId,
    pub level: Level,
    /// How long the profiler was on.
    pub elapsed_ns: u64,
    /// The profiler's own measured cost.
    pub overhead_ns: Option<u64>,
    /// The cost of reading the clock, already taken off every time. Less than this is noise.
    pub clock_floor_ns: Option<f64>,
    pub instructions: Vec<InstructionStats>,
    pub jumps: Vec<Jump>,
    /// How often the second opcode ran straight after the first.
    pub pairs: Vec<(Name, Name, u64)>,
}

/// The opcode and operands are in the function's `code`.
#[derive(Clone, Debug, PartialEq)]
pub struct InstructionStats {
    pub function: FunctionId,
    pub pc: u32,
    pub count: u64,
    /// `None` where executions were not timed; samples with this pc may then give a time.
    pub timing: Option<Timing>,
    pub branch: Option<Branch>,
    pub reads: Option<u64>,
    pub writes: Option<u64>,
    pub costs: Vec<(MetricId, f64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Branch {
    pub taken: u64,
    pub not_taken: u64,
}

/// Control went from one instruction of a function to another that is not the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jump {
    pub function: FunctionId,
    pub from: u32,
    pub to: u32,
    pub count: u64,
}

/// The executions of one instruction that were timed, which may be a random few.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    pub timed: u64,
    /// For all executions: scaled up where only some were timed.
    pub total_ns: f64,
    pub min_ns: f64,
    pub max_ns: f64,
    /// Executions by bucket of a logarithmic histogram.
    pub buckets: BTreeMap<u16, u64>,
}
