use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::{Abort, Order, Profile};

use crate::Position;

/// The aborts of all threads and parents that have the same reason, place and start.
#[derive(Clone, Copy, Debug)]
pub struct AbortRow<'a> {
    pub first: &'a Abort,
    pub place: Position<'a>,
    pub start: Position<'a>,
    pub count: u64,
    /// One of them was the abort too many.
    pub blacklisted: bool,
}

/// The most frequent first.
pub fn abort_rows(profile: &Profile) -> Vec<AbortRow<'_>> {
    let fatal: FxHashSet<_> = profile.blacklistings.iter().map(|event| event.abort).collect();
    let mut positions = FxHashMap::default();
    let mut rows = Vec::new();
    for (id, abort) in profile.aborts.iter() {
        let [place, start] = [abort.place, abort.start].map(|at| Position::of_place(profile, at));
        let key = (abort.code, &abort.reason, place, start);
        let position = *positions.entry(key).or_insert_with(|| {
            rows.push(AbortRow { first: abort, place, start, count: 0, blacklisted: false });
            rows.len() - 1
        });
        rows[position].count += abort.attempts.len() as u64;
        rows[position].blacklisted |= fatal.contains(&id);
    }
    rows.order_by_key(|row| Reverse(row.count));
    rows
}
