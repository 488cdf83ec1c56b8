//! Exact statistics of the instructions that ran.

use crate::{FunctionId, MetricId, Name, ProcessId, Timing};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    None,
    Counts,
    Timing,
    Full,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Counts => "counts",
            Self::Timing => "timing",
            Self::Full => "full",
        }
    }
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
    /// The loops that the VM knows of. Others are inferred from the jumps.
    pub loops: Vec<(FunctionId, LoopShape)>,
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
    /// Only for a conditional jump.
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

impl Branch {
    /// How often "always taken" is right, from 0 to 1.
    pub fn taken_rate(self) -> Option<f64> {
        let total = self.taken as f64 + self.not_taken as f64;
        (total > 0.0).then(|| self.taken as f64 / total)
    }
}

/// Control went from one instruction of a function to another that is not the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jump {
    pub function: FunctionId,
    pub from: u32,
    pub to: u32,
    pub count: u64,
}

/// Where a loop is in its function's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopShape {
    /// Its first instruction, which may be one that only sets it up.
    pub start: u32,
    /// Its last instruction.
    pub end: u32,
    /// The instruction with which its body begins, after any test at the top.
    pub body: u32,
}
