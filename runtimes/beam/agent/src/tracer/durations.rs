//! How long the captured calls took, and what those did that were too quick to keep.

use rustc_hash::FxHashMap;

use super::increment::{Identity, Increment};
use super::tree::{Growth, Tree};
use crate::wire::tree::{Entry, QUICK_CALLS};

/// Calls share an entry if they end in the same 4 ms, and differ by less than 1%.
const MOMENT_BITS: u32 = 22;
const EXACT_BITS: u32 = 8;

/// Since the last drain.
pub struct Durations {
    kept: Vec<Entry<'static>>,
    /// The number and the sum of the others.
    passed: FxHashMap<(u64, u64), (u32, u64)>,
    quick: Tree,
    /// Of the first quick call.
    quick_identity: Option<Identity>,
}

impl Default for Durations {
    fn default() -> Self {
        let (kept, passed) = Default::default();
        Self { kept, passed, quick: Tree::new(false), quick_identity: None }
    }
}

impl Durations {
    pub fn keep(&mut self, Identity { call, thread, .. }: Identity, at_ns: u64, end_ns: u64) {
        self.kept.push(Entry::Call { call, thread, at_ns, total_ns: end_ns.saturating_sub(at_ns) });
    }

    pub fn pass(&mut self, at_ns: u64, end_ns: u64) {
        let total_ns = end_ns.saturating_sub(at_ns);
        let dropped_bits = (u64::BITS - total_ns.leading_zeros()).saturating_sub(EXACT_BITS);
        let key = (end_ns >> MOMENT_BITS, total_ns >> dropped_bits << dropped_bits);
        let (count, sum_ns) = self.passed.entry(key).or_default();
        (*count, *sum_ns) = (*count + 1, *sum_ns + total_ns);
    }

    pub fn add_quick(&mut self, caller: Identity, growth: Growth) {
        self.quick_identity.get_or_insert(Identity { call: QUICK_CALLS, name: None, ..caller });
        self.quick.absorb(growth);
    }

    pub fn take(&mut self) -> (Option<Increment>, Vec<Entry<'static>>) {
        let quick = self.quick_identity.filter(|_| self.quick.has_rows()).map(|identity| {
            Increment { identity, description: None, growth: self.quick.take(), is_last: false }
        });
        let passed = self.passed.drain().map(|((moment, _), (count, sum_ns))| Entry::Passed {
            count,
            end_ns: moment << MOMENT_BITS,
            sum_ns,
        });
        (quick, self.kept.drain(..).chain(passed).collect())
    }
}
