//! The samples of one runtime's processes, and which of them a finding has explained.

use std::cell::Cell;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use vmscope_analysis::{Hot, Tally};
use vmscope_model::*;

/// The least share of a finding whose time would mostly go away with its cause.
pub const NOTABLE: f64 = 0.04;
/// The least share of one whose time is partly work that has to be done anyway.
pub const LARGE: f64 = 0.10;
/// Less than this is not worth a mention, nor a closer look.
pub const SLIGHT: f64 = 0.01;
const FEWEST_SAMPLES: u64 = 20;
/// Where the timer is coarse, fewer will do for a cause that takes most of a run, and this long.
const FEWEST_COARSE_SAMPLES: u64 = 8;
const LEAST_COARSE_NS: f64 = 30e6;

/// The samples that have one context.
pub struct Spot {
    pub context: Context,
    pub time: Tally,
    /// The innermost frame of the program's own code.
    pub frame: Option<Frame>,
    /// The built-in or C function that was running, if any.
    pub callee: Option<FunctionId>,
    claimed: Cell<bool>,
}

impl Spot {
    pub fn state(&self) -> State {
        self.context.state
    }

    pub fn trace(&self) -> Option<TraceId> {
        self.context.site.map(|site| site.trace)
    }

    pub fn place(&self) -> Option<Place> {
        self.frame.map(|Frame { function, pc, .. }| Place { function, pc })
    }
}

/// The time that one cause may explain.
#[derive(Clone, Default)]
pub struct Stake<'a>(pub Vec<&'a Spot>);

impl<'a> Stake<'a> {
    pub fn time(&self) -> Tally {
        self.time_where(|_| true)
    }

    pub fn time_in(&self, state: State) -> Tally {
        self.time_where(|spot| spot.state() == state)
    }

    pub fn time_where(&self, counts: impl Fn(&Spot) -> bool) -> Tally {
        self.0.iter().filter(|spot| counts(spot)).map(|spot| spot.time).sum()
    }

    /// Costliest first.
    pub fn ranked<K: Copy + Eq + Hash>(&self, key: impl Fn(&Spot) -> Option<K>) -> Vec<(K, Self)> {
        group(self.0.iter().copied(), key)
    }

    pub fn traces(&self) -> Vec<TraceId> {
        const MOST: usize = 8;
        self.ranked(Spot::trace).into_iter().take(MOST).map(|(trace, _)| trace).collect()
    }
}

impl<'a> FromIterator<&'a Spot> for Stake<'a> {
    fn from_iter<Spots: IntoIterator<Item = &'a Spot>>(spots: Spots) -> Self {
        Self(spots.into_iter().collect())
    }
}

/// Costliest first, and ties in the order of their first spots.
pub fn group<'a, K: Copy + Eq + Hash>(
    spots: impl Iterator<Item = &'a Spot>,
    mut key: impl FnMut(&'a Spot) -> Option<K>,
) -> Vec<(K, Stake<'a>)> {
    let (mut positions, mut groups) = (FxHashMap::default(), Vec::<(K, Stake<'a>)>::new());
    for spot in spots {
        if let Some(key) = key(spot) {
            let position = *positions.entry(key).or_insert_with(|| {
                groups.push((key, Stake::default()));
                groups.len() - 1
            });
            groups[position].1.0.push(spot);
        }
    }
    groups.sort_by_cached_key(|(_, stake)| std::cmp::Reverse(stake.time().amount as u64));
    groups
}

pub struct Survey<'a> {
    pub profile: &'a Profile,
    spots: Vec<Spot>,
    /// Of every runtime, waiting included, as in the reports.
    total: Tally,
}

impl<'a> Survey<'a> {
    pub fn new(profile: &'a Profile, runtime: &str) -> Self {
        let hot = Hot::time(profile);
        let (mut positions, mut spots) = (FxHashMap::default(), Vec::<Spot>::new());
        for sample in hot.samples() {
            let context = sample.context;
            if !context.state.is_on_cpu() || profile.process_of(context.thread).runtime != runtime {
                continue;
            }
            let position = *positions.entry(context).or_insert_with(|| {
                let is_own = |frame: &Frame| is_script(profile, frame.function);
                let innermost = profile.frames(context.stack).next();
                spots.push(Spot {
                    context,
                    time: Tally::default(),
                    frame: profile.frames(context.stack).find(is_own),
                    callee: innermost.filter(|it| !is_own(it)).map(|frame| frame.function),
                    claimed: Cell::new(false),
                });
                spots.len() - 1
            });
            spots[position].time += Tally::of(sample);
        }
        Self { profile, spots, total: hot.total() }
    }

    pub fn all(&self) -> impl Iterator<Item = &Spot> {
        self.spots.iter()
    }

    /// What no finding has claimed yet.
    pub fn open(&self) -> impl Iterator<Item = &Spot> {
        self.all().filter(|spot| !spot.claimed.get())
    }

    pub fn share(&self, time: Tally) -> f64 {
        time.share_of(self.total)
    }

    /// Whether some time is large and certain enough to speak of.
    pub fn matters(&self, time: Tally, least_share: f64) -> bool {
        let share = self.share(time);
        let dominates =
            share > 0.5 && time.count >= FEWEST_COARSE_SAMPLES && time.amount >= LEAST_COARSE_NS;
        share >= least_share && (time.count >= FEWEST_SAMPLES || dominates)
    }

    /// Takes what is still open of a stake and gives its share, unless that does not matter.
    pub fn claim(&self, stake: &mut Stake<'_>, least_share: f64) -> Option<f64> {
        stake.0.retain(|spot| !spot.claimed.get());
        let time = stake.time();
        self.matters(time, least_share).then(|| {
            stake.0.iter().for_each(|spot| spot.claimed.set(true));
            self.share(time)
        })
    }

    pub fn name(&self, function: FunctionId) -> &'a str {
        &self.profile.functions[function].name
    }

    pub fn source(&self, place: Place) -> SourcePlace {
        SourcePlace { function: place.function, line: self.profile.line(place) }
    }
}

pub fn is_script(profile: &Profile, function: FunctionId) -> bool {
    profile.functions[function].kind == FunctionKind::Script
}
