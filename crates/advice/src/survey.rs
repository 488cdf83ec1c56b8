//! The samples of one runtime's processes, and which of them a finding has explained.

use std::cell::Cell;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use vmscope_analysis::{Hot, OwnLines, Tally, time_metric};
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
    /// The nearest line that is the user's to change.
    pub line: Option<SourcePlace>,
    claimed: Cell<bool>,
}

impl Spot {
    /// Also where the kernel does the work.
    pub fn does(&self, activity: &str) -> bool {
        let own = self.context.known_activity();
        own.is_some_and(|own| own.strip_suffix(" (kernel)").unwrap_or(&own) == activity)
    }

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

    /// The size that half of its time is spent on or above, among the samples that have one.
    pub fn size(&self) -> Option<Size> {
        let mut sizes = self.ranked(|spot| spot.context.size);
        sizes.order_by_key(|(size, _)| *size);
        let mut rest = self.time_where(|spot| spot.context.size.is_some()).amount / 2.0;
        sizes.into_iter().find_map(|(size, stake)| {
            rest -= stake.time().amount;
            (rest < 0.0).then_some(size)
        })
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
    let (mut positions, mut groups) = (FxHashMap::default(), Vec::<(f64, K, Stake<'a>)>::new());
    for spot in spots {
        if let Some(key) = key(spot) {
            let position = *positions.entry(key).or_insert_with(|| {
                groups.push((0.0, key, Stake::default()));
                groups.len() - 1
            });
            let (amount, _, stake) = &mut groups[position];
            *amount += spot.time.amount;
            stake.0.push(spot);
        }
    }
    groups.order_by_key(|(amount, ..)| std::cmp::Reverse(*amount as u64));
    groups.into_iter().map(|(_, key, stake)| (key, stake)).collect()
}

/// Applies a rule to the stake of each of the user's lines, costliest first.
pub fn per_line<'a>(
    spots: impl Iterator<Item = &'a Spot>,
    rule: &dyn Fn(SourcePlace, Stake<'a>) -> Option<Finding>,
) -> Vec<Finding> {
    let stakes = group(spots, |spot| spot.line).into_iter();
    stakes.filter_map(|(place, stake)| rule(place, stake)).collect()
}

pub struct Survey<'a> {
    pub profile: &'a Profile,
    dialect: &'a dyn Dialect,
    spots: Vec<Spot>,
    /// Of threads that are asleep or runnable.
    off_cpu: Vec<Spot>,
    /// Of every runtime, waiting included, as in the reports.
    total: Tally,
}

impl<'a> Survey<'a> {
    pub fn new(profile: &'a Profile, dialect: &'a dyn Dialect) -> Self {
        Self::of_metric(profile, dialect, time_metric(profile))
    }

    /// Its shares are parts of that metric's total. All of `waited` is off the CPU.
    pub fn of_other_metric(&self, metric: Option<MetricId>) -> Self {
        Self::of_metric(self.profile, self.dialect, metric)
    }

    pub fn of_metric(
        profile: &'a Profile,
        dialect: &'a dyn Dialect,
        metric: Option<MetricId>,
    ) -> Self {
        let (hot, dialects) = (Hot::new(profile, metric), [dialect]);
        let lines = OwnLines::new(profile, &dialects);
        let (mut positions, mut spots) = (FxHashMap::default(), Vec::<Spot>::new());
        for sample in hot.samples() {
            let context = sample.context;
            if profile.process_of(context.thread).runtime != dialect.runtime() {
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
                    line: lines.of(context.stack),
                    claimed: Cell::new(false),
                });
                spots.len() - 1
            });
            spots[position].time += Tally::of(sample);
        }
        let (spots, off_cpu) = spots.into_iter().partition(|spot| spot.state().is_on_cpu());
        Self { profile, dialect, spots, off_cpu, total: hot.total() }
    }

    /// What is off the CPU, and no finding has claimed yet.
    pub fn off_cpu(&self) -> impl Iterator<Item = &Spot> {
        self.off_cpu.iter().filter(|spot| !spot.claimed.get())
    }

    /// On the CPU.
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

    /// Claims a stake, and gives all of its finding but the rule, the title and the advice. Its
    /// place is the user's line that has most of the stake outside the collector.
    pub fn explain(&self, mut stake: Stake<'_>, least_share: f64) -> Option<Finding> {
        const MOST_LINES: usize = 4;
        let share = self.claim(&mut stake, least_share)?;
        let lines = stake.ranked(|spot| spot.line.filter(|_| spot.state() != State::Gc));
        let others = lines.iter().take(MOST_LINES).skip(1);
        let related =
            others.filter(|(_, line)| self.share(line.time()) >= SLIGHT).map(|(place, line)| {
                (*place, format!("also here ({} of the time)", self.percent(line.time())))
            });
        Some(Finding {
            evidence: vec![self.breakdown(&stake)],
            share,
            place: lines.first().map(|(place, _)| *place),
            related: related.collect(),
            traces: stake.traces(),
            ..Finding::default()
        })
    }

    /// As [`Self::explain`], for a rule that knows its place. The stake keeps what was claimed.
    pub fn explain_at(
        &self,
        place: SourcePlace,
        stake: &mut Stake<'_>,
        least_share: f64,
    ) -> Option<Finding> {
        let share = self.claim(stake, least_share)?;
        let (evidence, traces) = (vec![self.breakdown(stake)], stake.traces());
        Some(Finding { evidence, share, place: Some(place), traces, ..Finding::default() })
    }

    /// Innermost first.
    pub fn frames(&self, spot: &Spot) -> impl Iterator<Item = Frame> + use<'a> {
        self.profile.frames(spot.context.stack)
    }

    pub fn line_of(&self, frame: Frame) -> SourcePlace {
        SourcePlace {
            function: frame.function,
            line: self.profile.lines(frame).map(|lines| lines.first),
        }
    }

    /// That of the first of these frames that is the program's own.
    pub fn own_line(&self, mut frames: impl Iterator<Item = Frame>) -> Option<SourcePlace> {
        frames
            .find(|frame| is_script(self.profile, frame.function))
            .map(|frame| self.line_of(frame))
    }

    pub fn callee_name(&self, spot: &Spot) -> &'a str {
        spot.callee.map_or("", |callee| self.name(callee))
    }

    pub fn name(&self, function: FunctionId) -> &'a str {
        &self.profile.functions[function].name
    }
}

pub fn is_script(profile: &Profile, function: FunctionId) -> bool {
    profile.functions[function].kind == FunctionKind::Script
}
