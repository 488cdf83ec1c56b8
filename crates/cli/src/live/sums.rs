//! Times by function and state, keyed by name, so that they outlive the profiles that they came from.

use std::collections::HashMap;

use vmscope_analysis::{Hot, defined_at};
use vmscope_model::{Name, Profile, State};

use super::threads::ThreadTimes;

/// Past this many functions, as with generated code, the colder half is forgotten.
const MOST_FUNCTIONS: usize = 20_000;
/// Likewise for one function's activities: a host may have thousands of symbols.
const MOST_ACTIVITIES: usize = 512;

#[derive(Clone, Default)]
pub struct Sums {
    pub duration_ns: u64,
    pub samples: u64,
    pub states: StateTimes,
    /// By name and place.
    functions: HashMap<(String, String), FunctionTimes>,
    pub threads: ThreadTimes,
    pub traces: u64,
    pub aborts: u64,
    pub flushes: u64,
}

#[derive(Clone, Copy, Default)]
pub struct StateTimes([f64; State::ALL.len()]);

#[derive(Clone, Default)]
pub struct FunctionTimes {
    pub own: StateTimes,
    pub total_ns: f64,
    /// Parts of its own time.
    activities: HashMap<Name, f64>,
}

impl FunctionTimes {
    /// Costliest first.
    pub fn activities(&self) -> Vec<(Name, f64)> {
        let mut rows: Vec<_> = self.activities.iter().map(|(name, ns)| (*name, *ns)).collect();
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        rows
    }

    fn add(&mut self, other: &Self) {
        self.own.add(other.own);
        self.total_ns += other.total_ns;
        for (activity, ns) in &other.activities {
            *self.activities.entry(*activity).or_default() += ns;
        }
    }

    fn since(&self, old: &Self) -> Self {
        let growth = |(activity, ns): (&Name, &f64)| {
            let ns = ns - old.activities.get(activity).unwrap_or(&0.0);
            (ns > 0.0).then_some((*activity, ns))
        };
        Self {
            own: self.own.since(old.own),
            total_ns: (self.total_ns - old.total_ns).max(0.0),
            activities: self.activities.iter().filter_map(growth).collect(),
        }
    }
}

impl StateTimes {
    fn of(states: &vmscope_analysis::ByState) -> Self {
        Self(State::ALL.map(|state| states[state].amount.max(0.0)))
    }

    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum += more);
    }

    fn since(self, old: Self) -> Self {
        Self(std::array::from_fn(|state| (self.0[state] - old.0[state]).max(0.0)))
    }

    pub fn sum_ns(self) -> f64 {
        self.0.iter().sum()
    }

    /// The states that occur, each with its share, the largest first.
    pub fn shares(self) -> Vec<(State, f64)> {
        let shares = State::ALL.into_iter().zip(self.0.map(|ns| ns / self.sum_ns()));
        let mut shares: Vec<_> = shares.filter(|(_, share)| *share > 0.0).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}

impl Sums {
    pub fn of(profile: &Profile, traces: u64) -> Self {
        let hot = Hot::time(profile);
        let mut sums = Self {
            duration_ns: profile.duration_ns,
            samples: hot.total().count,
            states: StateTimes::of(&hot.states()),
            functions: HashMap::new(),
            threads: ThreadTimes::of(profile),
            traces,
            aborts: profile.aborts.values().map(|abort| abort.attempts.len() as u64).sum(),
            flushes: profile.flushes.len() as u64,
        };
        let mut activities = hot.function_activities();
        for (id, cost) in hot.functions() {
            let key = (profile.functions[id].name.clone(), defined_at(profile, id));
            sums.functions.entry(key).or_default().add(&FunctionTimes {
                own: StateTimes::of(&cost.own),
                total_ns: cost.total.amount,
                activities: activities.remove(&id).into_iter().flatten().collect(),
            });
        }
        sums
    }

    pub fn add(&mut self, other: &Self) {
        self.duration_ns += other.duration_ns;
        self.samples += other.samples;
        self.states.add(other.states);
        self.threads.add(&other.threads);
        self.traces += other.traces;
        self.aborts += other.aborts;
        self.flushes += other.flushes;
        for (key, times) in &other.functions {
            let sum = self.functions.entry(key.clone()).or_default();
            sum.add(times);
            if sum.activities.len() > MOST_ACTIVITIES {
                sum.activities = sum.activities().into_iter().take(MOST_ACTIVITIES / 2).collect();
            }
        }
        if self.functions.len() > MOST_FUNCTIONS {
            let warm = self.ranked().into_iter().take(MOST_FUNCTIONS / 2);
            self.functions = warm.map(|(key, times)| (key.clone(), times.clone())).collect();
        }
    }

    pub fn since(&self, old: &Self) -> Self {
        let functions = self.functions.iter().map(|(key, new)| {
            (key.clone(), old.functions.get(key).map_or_else(|| new.clone(), |old| new.since(old)))
        });
        Self {
            samples: self.samples.saturating_sub(old.samples),
            states: self.states.since(old.states),
            functions: functions.filter(|(_, times)| times.total_ns > 0.0).collect(),
            ..Self::default()
        }
    }

    /// By their own time, then by their total.
    pub fn ranked(&self) -> Vec<(&(String, String), &FunctionTimes)> {
        let mut rows: Vec<_> = self.functions.iter().collect();
        rows.sort_by(|(a_key, a), (b_key, b)| {
            let by_own = b.own.sum_ns().total_cmp(&a.own.sum_ns());
            by_own.then(b.total_ns.total_cmp(&a.total_ns)).then_with(|| a_key.cmp(b_key))
        });
        rows
    }
}
