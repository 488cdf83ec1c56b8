//! For the authors of VMs that use the SDK: what to change in the VM itself.

pub mod pairs;
mod prices;

use vmscope_analysis::instructions::{InstructionRow, Instructions};
use vmscope_model::{Dialect, Finding, Profile, SourcePlace};

pub fn findings(profile: &Profile, dialects: &[&dyn Dialect]) -> Vec<Finding> {
    // Those who profile a stock VM cannot change its opcodes.
    let is_stock = profile.executions.iter().any(|execution| {
        dialects.iter().any(|it| profile.processes[execution.process].runtime == it.runtime())
    });
    let Some(executed) = (!is_stock).then(|| Instructions::of(profile)).flatten() else {
        return Vec::new();
    };
    let mut findings = prices::findings(profile, &executed);
    findings.extend(pairs::finding(profile, &executed));
    findings
}

/// A shorter time for one execution is noise.
fn floor_ns(executed: &Instructions) -> f64 {
    executed.summary.clock_floor_ns.unwrap_or(0.0).max(1.0)
}

/// Of one execution. Times are by the wall's clock, so a few have another program's turn in them.
fn usual_ns(row: &InstructionRow) -> f64 {
    row.mean_ns().unwrap_or(0.0).min(row.percentile_ns(90.0).unwrap_or(f64::MAX))
}

/// `None` where the VM has not said what file its code is from.
fn place(profile: &Profile, row: &InstructionRow) -> Option<SourcePlace> {
    profile.file(row.function).map(|_| SourcePlace { function: row.function, line: row.line })
}
