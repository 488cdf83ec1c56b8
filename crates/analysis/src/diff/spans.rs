use vmscope_model::{Name, Profile};

use super::{Change, Pair, pair_up};
use crate::{SpanRow, spans};

/// A smaller difference in the number of spans, as a part of the larger, distorts totals little.
const NOTABLE_COUNT_CHANGE: f64 = 0.1;

/// The spans of one name, in either profile or both.
#[derive(Clone, Debug)]
pub struct SpanChange<'a> {
    pub name: Name,
    pub old: Option<SpanRow<'a>>,
    pub new: Option<SpanRow<'a>>,
}

impl<'a> SpanChange<'a> {
    /// What came or went is first, and then the largest change of the mean.
    pub(super) fn between(old: &'a Profile, new: &'a Profile) -> Vec<Self> {
        let rows = [old, new].map(spans);
        let keyed = rows.each_ref().map(|rows| rows.iter().map(|row| (row.name, row)).collect());
        let change = |pair: Pair<&SpanRow<'a>>| {
            let (Pair::Came(row) | Pair::Went(row) | Pair::Stayed { new: row, .. }) = pair;
            Self { name: row.name, old: pair.before().cloned(), new: pair.after().cloned() }
        };
        pair_up(keyed, SpanRow::mean_ns).into_iter().map(change).collect()
    }

    /// Zero stands for a side that has no such span.
    pub fn of(&self, figure: impl Fn(&SpanRow<'a>) -> f64) -> Change {
        let [old, new] = [&self.old, &self.new].map(|row| row.as_ref().map_or(0.0, &figure));
        Change::counted(old, new)
    }

    pub(super) fn has_other_count(&self) -> bool {
        let count = self.of(|row| row.count() as f64);
        let [old, new] = [count.old.amount, count.new.amount];
        old.min(new) > 0.0 && count.delta().abs() > NOTABLE_COUNT_CHANGE * old.max(new)
    }
}
