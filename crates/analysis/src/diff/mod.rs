//! What changed between two profiles.

mod change;
mod holders;
mod matching;
mod opcodes;
mod spans;

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use vmscope_model::*;

pub use self::change::Change;
use self::change::by_importance;
pub use self::holders::make_census_comparable;
pub use self::opcodes::OpcodeChanges;
pub use self::spans::SpanChange;
use crate::{AbortRow, Cost, Hot, Position, abort_rows, defined_at, has_native_frames};

/// One of the two profiles.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub profile: &'a Profile,
    /// What is compared. Both sides have the same, under ids of their own.
    pub metric: Option<MetricId>,
    pub findings: &'a [Finding],
}

impl<'a> Side<'a> {
    fn hot(self) -> Hot<'a> {
        Hot::new(self.profile, self.metric)
    }
}

/// In each list, the largest real change is first.
pub struct Diff<'a> {
    pub old: Side<'a>,
    pub new: Side<'a>,
    pub total: Change,
    /// The totals of all metrics that both have.
    pub metrics: Vec<(&'a Metric, Change)>,
    pub states: Vec<(State, Change)>,
    pub activities: Vec<(Name, Change)>,
    /// Every function that is on a sampled stack of either.
    pub functions: Vec<FunctionChange>,
    pub findings: Vec<Pair<&'a Finding>>,
    /// One row for each reason and pair of functions.
    pub aborts: Vec<Pair<AbortRow<'a>>>,
    /// One row for each reason and pair of lines, which count from the start of their function.
    pub aborts_by_line: Vec<Pair<AbortRow<'a>>>,
    pub opcodes: Vec<OpcodeChanges<'a>>,
    pub spans: Vec<SpanChange<'a>>,
    /// For two censuses: the paths that account for the change. No byte is in two of them.
    pub holders: Vec<(String, Change)>,
    /// The span whose cost both profiles are, after [`per_span`](crate::per_span).
    pub per: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub struct FunctionChange {
    /// Empty for a new function; several where processes each define it.
    pub old: Vec<FunctionId>,
    /// Empty for a function that is gone.
    pub new: Vec<FunctionId>,
    pub own: Change,
    pub total: Change,
}

/// Something that either profile has, or both.
#[derive(Clone, Copy, Debug)]
pub enum Pair<T> {
    Came(T),
    Went(T),
    Stayed { old: T, new: T },
}

impl<T: Copy> Pair<T> {
    pub fn before(self) -> Option<T> {
        match self {
            Self::Went(old) | Self::Stayed { old, .. } => Some(old),
            Self::Came(_) => None,
        }
    }

    pub fn after(self) -> Option<T> {
        match self {
            Self::Came(new) | Self::Stayed { new, .. } => Some(new),
            Self::Went(_) => None,
        }
    }

    pub fn status(self) -> &'static str {
        match self {
            Self::Came(_) => "came",
            Self::Went(_) => "went",
            Self::Stayed { .. } => "stayed",
        }
    }
}

/// The position of each function's match, for the old profile and the new.
type MatchNumbers = [FxHashMap<FunctionId, usize>; 2];

impl<'a> Diff<'a> {
    pub fn new(old: Side<'a>, new: Side<'a>) -> Self {
        let matches = matching::match_functions(old.profile, new.profile);
        let numbers: MatchNumbers = [0, 1].map(|side| {
            let matches = matches.iter().enumerate();
            matches.flat_map(|(at, ids)| ids[side].iter().map(move |id| (*id, at))).collect()
        });
        Self {
            old,
            new,
            total: Change { old: old.hot().total(), new: new.hot().total() },
            metrics: metrics(old.profile, new.profile),
            states: states(old, new),
            activities: activities(old, new),
            functions: functions([old, new], matches, &numbers),
            findings: findings([old, new], &numbers),
            aborts: aborts([old.profile, new.profile], &numbers, |_, _| None),
            aborts_by_line: aborts([old.profile, new.profile], &numbers, line_in_function),
            opcodes: OpcodeChanges::between(old.profile, new.profile),
            spans: SpanChange::between(old.profile, new.profile),
            holders: holders::between(old, new),
            per: None,
        }
    }

    pub fn metric(&self) -> Option<&'a Metric> {
        Some(&self.new.profile.metrics[self.new.metric?])
    }

    /// The newer of the two, with the profile that it belongs to.
    pub fn latest<T>(&self, pair: Pair<T>) -> (&'a Profile, T) {
        match pair {
            Pair::Came(new) | Pair::Stayed { new, .. } => (self.new.profile, new),
            Pair::Went(old) => (self.old.profile, old),
        }
    }

    /// Its latest name and place.
    pub fn describe(&self, function: &FunctionChange) -> (&'a str, Position<'a>) {
        let (profile, id) = self.definition(function);
        (&profile.functions[id].name, Position::of_function(profile, id))
    }

    /// Its latest place in words, with the library of a native frame.
    pub fn defined_at(&self, function: &FunctionChange) -> String {
        let (profile, id) = self.definition(function);
        defined_at(profile, id)
    }

    pub fn function(&self, function: &FunctionChange) -> &'a Function {
        let (profile, id) = self.definition(function);
        &profile.functions[id]
    }

    fn definition(&self, function: &FunctionChange) -> (&'a Profile, FunctionId) {
        match function.new.first() {
            Some(id) => (self.new.profile, *id),
            None => (self.old.profile, function.old[0]),
        }
    }

    /// Why the two may not be comparable.
    pub fn caveats(&self) -> Vec<Warning> {
        let [old, new] = [self.old, self.new].map(|side| &side.profile.run);
        let caveats = [
            (
                old.clock != new.clock,
                "different-clocks",
                "One has CPU time and the other wall-clock time.",
            ),
            (
                old.mode != new.mode,
                "different-modes",
                "One was sampled and the other exact, which is slower.",
            ),
            (
                has_native_frames(self.old.profile) != has_native_frames(self.new.profile),
                "different-frames",
                "Only one has native frames, which take over a part of their callers' own time.",
            ),
            (
                self.per.is_none() && self.spans.iter().any(SpanChange::has_other_count),
                "different-counts",
                "They have different numbers of spans, so totals mislead. --per NAME compares the cost of one.",
            ),
        ];
        let caveats = caveats.into_iter().filter(|(applies, ..)| *applies);
        caveats.map(|(_, code, text)| Warning { code: code.into(), message: text.into() }).collect()
    }
}

fn metrics<'a>(old: &Profile, new: &'a Profile) -> Vec<(&'a Metric, Change)> {
    let shared = new.metrics.iter().filter_map(|(id, metric)| {
        let old_id = old.metric(&metric.name).filter(|it| old.metrics[*it].unit == metric.unit)?;
        Some((
            metric,
            Change { old: Hot::new(old, old_id).total(), new: Hot::new(new, id).total() },
        ))
    });
    shared.collect()
}

fn states(old: Side<'_>, new: Side<'_>) -> Vec<(State, Change)> {
    if new.metric.is_some_and(|metric| new.profile.is_level(metric)) {
        return Vec::new();
    }
    let [old, new] = [old, new].map(|side| side.hot().states());
    let mut states = Vec::from(State::ALL.map(|it| (it, Change { old: old[it], new: new[it] })));
    states.retain(|(_, change)| *change != Change::default());
    states.order_by(|a, b| by_importance(a.1, b.1));
    states
}

fn activities(old: Side<'_>, new: Side<'_>) -> Vec<(Name, Change)> {
    let mut changes = BTreeMap::<Name, Change>::new();
    for (activity, states) in old.hot().by(Context::known_activity) {
        changes.entry(activity).or_default().old = states.sum();
    }
    for (activity, states) in new.hot().by(Context::known_activity) {
        changes.entry(activity).or_default().new = states.sum();
    }
    let mut changes = Vec::from_iter(changes);
    changes.order_by(|a, b| by_importance(a.1, b.1));
    changes
}

fn functions(
    sides: [Side<'_>; 2],
    matches: Vec<matching::Match>,
    numbers: &MatchNumbers,
) -> Vec<FunctionChange> {
    let costs: [FxHashMap<usize, Cost>; 2] = [0, 1]
        .map(|side| FxHashMap::from_iter(sides[side].hot().functions_by(|id| numbers[side][&id])));
    let changes = matches.into_iter().enumerate().filter_map(|(at, [old_ids, new_ids])| {
        let [old, new] = [0, 1].map(|side| costs[side].get(&at).copied().unwrap_or_default());
        let own = Change { old: old.own.sum(), new: new.own.sum() };
        let total = Change { old: old.total, new: new.total };
        let change = FunctionChange { old: old_ids, new: new_ids, own, total };
        (total != Change::default()).then_some(change)
    });
    let mut changes: Vec<_> = changes.collect();
    changes.order_by(|a, b| by_importance(a.own, b.own).then(by_importance(a.total, b.total)));
    changes
}

/// Pairs the nth old row of each key with the nth new one. What came or went is first.
fn pair_up<K: Ord, T: Copy>([old, new]: [Vec<(K, T)>; 2], size: impl Fn(T) -> f64) -> Vec<Pair<T>> {
    let mut waiting = BTreeMap::<K, VecDeque<T>>::new();
    old.into_iter().for_each(|(key, row)| waiting.entry(key).or_default().push_back(row));
    let pair = |(key, new)| match waiting.get_mut(&key).and_then(VecDeque::pop_front) {
        Some(old) => Pair::Stayed { old, new },
        None => Pair::Came(new),
    };
    let mut pairs: Vec<_> = new.into_iter().map(pair).collect();
    pairs.extend(waiting.into_values().flatten().map(Pair::Went));
    let stayed = |pair: &Pair<T>| matches!(pair, Pair::Stayed { .. });
    let delta =
        |it: &Pair<T>| (it.after().map_or(0.0, &size) - it.before().map_or(0.0, &size)).abs();
    pairs.order_by(|a, b| stayed(a).cmp(&stayed(b)).then(delta(b).total_cmp(&delta(a))));
    pairs
}

fn findings<'a>(sides: [Side<'a>; 2], numbers: &MatchNumbers) -> Vec<Pair<&'a Finding>> {
    let keyed = [0, 1].map(|side| {
        let mut findings: Vec<_> = sides[side].findings.iter().collect();
        findings.order_by_key(|finding| finding.place.map(|place| place.line));
        let key = |it: &Finding| (it.rule, it.place.map(|place| numbers[side][&place.function]));
        findings.into_iter().map(|finding| (key(finding), finding)).collect()
    });
    pair_up(keyed, |finding| finding.share)
}

fn line_in_function(profile: &Profile, place: Place) -> Option<i64> {
    let first = profile.functions[place.function].lines.map_or(0, |lines| lines.first);
    Some(i64::from(Position::of_place(profile, place).line?) - i64::from(first))
}

/// `detail` tells apart the places within one function.
fn aborts<'a>(
    profiles: [&'a Profile; 2],
    numbers: &MatchNumbers,
    detail: fn(&Profile, Place) -> Option<i64>,
) -> Vec<Pair<AbortRow<'a>>> {
    let keyed = [0, 1].map(|side| {
        let mut rows = BTreeMap::new();
        for row in abort_rows(profiles[side]) {
            let Abort { code, reason, start, place, .. } = row.first;
            let spot = |at: &Place| (numbers[side][&at.function], detail(profiles[side], *at));
            let key = (*code, reason, [start, place].map(spot));
            let sum = rows.entry(key).or_insert(AbortRow { count: 0, ..row });
            sum.count += row.count;
            sum.blacklisted |= row.blacklisted;
        }
        rows.into_iter().collect()
    });
    pair_up(keyed, |row| row.count as f64)
}
