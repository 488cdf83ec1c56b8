//! Results as Python values, for the drop-in's own tables and reports.

use pyo3::prelude::*;
use vmscope_analysis::instructions::Instructions;
use vmscope_model::{Flow, Function, Profile, Timing};

const NS_PER_SECOND: f64 = 1e9;

/// Times, in seconds.
#[pyclass(module = "vmscope._native")]
#[derive(Clone, Default)]
pub struct Distribution(Timing);

#[pymethods]
impl Distribution {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn record(&mut self, seconds: f64) {
        self.0.record(seconds * NS_PER_SECOND, 1);
    }

    fn __add__(&self, other: &Self) -> Self {
        let mut sum = self.clone();
        sum.0.merge(&other.0);
        sum
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.clone()
    }

    fn percentile(&self, percent: f64) -> Option<f64> {
        self.0.percentile(percent).map(|ns| ns / NS_PER_SECOND)
    }

    #[getter]
    fn executions(&self) -> u64 {
        self.0.buckets.values().sum()
    }

    #[getter]
    fn total(&self) -> f64 {
        self.0.total_ns / NS_PER_SECOND
    }

    #[getter]
    fn bounds(&self) -> (f64, f64) {
        (self.0.min_ns / NS_PER_SECOND, self.0.max_ns / NS_PER_SECOND)
    }
}

/// Pc, opcode, count, how often a branch was taken, and times.
type Row = (u32, &'static str, u64, u64, Distribution);
/// First and last pc, iterations, seconds, and opcodes.
type Loop = (u32, u32, u64, f64, Vec<&'static str>);
/// With the overhead in seconds.
pub type Statistics = (Vec<Row>, Vec<Loop>, f64);

pub fn of(profile: &Profile) -> Option<Statistics> {
    let found = Instructions::of(profile)?;
    let loops = found.loops.iter().map(|row| {
        let code = profile.functions[row.function].code.iter();
        let inside = code.filter(|listed| (row.start_pc..=row.end_pc).contains(&listed.pc));
        let opcodes = inside.map(|listed| listed.opcode.as_str()).collect();
        let seconds = row.total_ns.unwrap_or(0.0) / NS_PER_SECOND;
        (row.start_pc, row.end_pc, row.iterations, seconds, opcodes)
    });
    let loops = loops.collect();
    let rows = found.rows.into_iter().map(|row| {
        let taken = row.branch.map_or(0, |branch| branch.taken);
        (
            row.pc,
            row.opcode.as_str(),
            row.count,
            taken,
            Distribution(row.timing.unwrap_or_default()),
        )
    });
    let overhead = found.summary.overhead_ns.unwrap_or(0) as f64 / NS_PER_SECOND;
    Some((rows.collect(), loops, overhead))
}

#[pyfunction]
pub fn find_loops(
    executed: Vec<(u32, u64, bool)>,
    jumps: Vec<(u32, u32, u64)>,
) -> Vec<(u32, u32, u64)> {
    let loops = Flow::new(&Function::default(), executed, jumps).loops(&[]);
    loops.iter().map(|found| (found.shape.start, found.shape.end, found.iterations)).collect()
}
