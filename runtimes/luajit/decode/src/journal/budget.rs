//! Which traces are stored with their bytecode, IR and machine code. The others get that only
//! when a sample lands in them.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashSet, FxHasher};
use vmscope_luajit_agent::protocol::Step;

use super::Scene;

/// Sizes are those of the agent's records.
const FIRST_BYTES: u64 = 256 << 20;
const BYTES_PER_SECOND: u64 = 256 << 10;
/// Past this, a path that is compiled again after a flush is not stored again.
const BYTES_WITH_REPEATS: u64 = 16 << 20;
const MOST_PATHS: usize = 1 << 16;

#[derive(Default)]
pub struct DetailBudget {
    spent_bytes: u64,
    /// Hashes of the recorded bytecode of stored traces.
    paths: FxHashSet<u64>,
}

impl DetailBudget {
    pub fn spend(&mut self, at_ns: u64, bytes: usize) -> bool {
        let allowed = FIRST_BYTES + at_ns / 1_000_000_000 * BYTES_PER_SECOND;
        let fits = self.spent_bytes + bytes as u64 <= allowed;
        self.spent_bytes += if fits { bytes as u64 } else { 0 };
        fits
    }
}

/// Equal for traces that recorded the same bytecode, with as much IR for each instruction.
fn path(steps: &[Step]) -> u64 {
    let mut hasher = FxHasher::default();
    for step in steps {
        (step.function, u64::from(step.pc) << 16 | u64::from(step.next_ir)).hash(&mut hasher);
    }
    hasher.finish()
}

impl Scene<'_> {
    pub fn keeps_detail(&mut self, at_ns: u64, bytes: usize, steps: &[Step]) -> bool {
        let (budget, path) = (&mut *self.budget, path(steps));
        let is_repeat = self.state.has_flushed && !steps.is_empty() && budget.paths.contains(&path);
        let message = if is_repeat && budget.spent_bytes > BYTES_WITH_REPEATS {
            "after a flush, traces that repeat an earlier one keep their own bytecode, IR and \
             machine code only if a sample landed in them"
        } else if budget.spend(at_ns, bytes) {
            if budget.paths.len() < MOST_PATHS {
                budget.paths.insert(path);
            }
            return true;
        } else {
            "the program compiled so much that later traces keep their bytecode, IR and machine \
             code only if a sample landed in them"
        };
        self.functions.out.warn("trace-detail-capped", message);
        false
    }
}
