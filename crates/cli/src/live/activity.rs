//! What the live view knows: sums by function, and the latest events of the JIT.

use std::collections::{HashMap, VecDeque};

use vmscope_analysis::{Hot, Position, abort_rows};
use vmscope_model::{Profile, State};
use vmscope_report::text::units;

/// How far back the recent figures go.
pub const RECENT_NS: u64 = 5_000_000_000;
const MOST_EVENTS: usize = 64;
/// Past this many functions, as with generated code, the colder half is forgotten.
const MOST_FUNCTIONS: usize = 20_000;

#[derive(Default)]
pub struct Activity {
    pub command: String,
    /// Of each process that has been seen lately.
    pub runtimes: Vec<String>,
    pub warning: Option<String>,
    pub whole_run: Sums,
    /// Oldest first.
    intervals: VecDeque<Sums>,
    /// Oldest first.
    pub events: VecDeque<Event>,
}

#[derive(Clone, Default)]
pub struct Sums {
    pub duration_ns: u64,
    pub samples: u64,
    pub states: StateTimes,
    /// By name and place.
    functions: HashMap<(String, String), FunctionTimes>,
    pub traces: u64,
    pub aborts: u64,
    pub flushes: u64,
}

#[derive(Clone, Copy, Default)]
pub struct StateTimes([f64; State::ALL.len()]);

#[derive(Clone, Copy, Default)]
pub struct FunctionTimes {
    pub own: StateTimes,
    pub total_ns: f64,
}

pub struct Event {
    /// When it last happened.
    pub at_ns: u64,
    pub kind: &'static str,
    pub text: String,
    pub count: u64,
}

impl StateTimes {
    fn of(states: &vmscope_analysis::ByState) -> Self {
        let mut times = Self::default();
        states.ranked().iter().for_each(|(state, tally)| times.0[*state as usize] = tally.amount);
        times
    }

    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum += more);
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
    fn of(profile: &Profile, traces: u64) -> Self {
        let hot = Hot::time(profile);
        let mut sums = Self {
            duration_ns: profile.duration_ns,
            samples: hot.total().count,
            states: StateTimes::of(&hot.states()),
            functions: HashMap::new(),
            traces,
            aborts: profile.aborts.values().map(|abort| abort.attempts.len() as u64).sum(),
            flushes: profile.flushes.len() as u64,
        };
        for (id, cost) in hot.functions() {
            let place = Position::of_function(profile, id).to_string();
            let times =
                FunctionTimes { own: StateTimes::of(&cost.own), total_ns: cost.total.amount };
            sums.add_function((profile.functions[id].name.clone(), place), times);
        }
        sums
    }

    fn add_function(&mut self, key: (String, String), times: FunctionTimes) {
        let sum = self.functions.entry(key).or_default();
        sum.own.add(times.own);
        sum.total_ns += times.total_ns;
    }

    fn add(&mut self, other: &Self) {
        self.duration_ns += other.duration_ns;
        self.samples += other.samples;
        self.states.add(other.states);
        self.traces += other.traces;
        self.aborts += other.aborts;
        self.flushes += other.flushes;
        other.functions.iter().for_each(|(key, times)| self.add_function(key.clone(), *times));
        if self.functions.len() > MOST_FUNCTIONS {
            let warm = self.ranked().into_iter().take(MOST_FUNCTIONS / 2);
            self.functions = warm.map(|(key, times)| (key.clone(), *times)).collect();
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

impl Activity {
    /// Takes the profile of the next interval.
    pub fn add(&mut self, profile: &Profile, new_traces: u64) {
        self.command = profile.run.command.join(" ");
        self.runtimes = profile.processes.values().map(vmscope_report::text::runtime).collect();
        self.warning = profile.warnings.last().map(|warning| warning.message.clone());
        self.add_events(profile);

        let sums = Sums::of(profile, new_traces);
        self.whole_run.add(&sums);
        self.intervals.push_back(sums);
        while self.intervals.iter().skip(1).map(|each| each.duration_ns).sum::<u64>() >= RECENT_NS {
            self.intervals.pop_front();
        }
    }

    fn add_events(&mut self, profile: &Profile) {
        let at_ns = self.whole_run.duration_ns + profile.duration_ns;
        let aborts = abort_rows(profile);
        let aborts = aborts.iter().take(MOST_EVENTS).rev().filter(|row| row.count > 0).map(|row| {
            let kind = if row.blacklisted { "blacklisted" } else { "abort" };
            (kind, format!("{} at {}", row.first.reason, row.place), row.count)
        });
        let flushes = profile.flushes.iter().map(|flush| ("flush", flush.reason.clone(), 1));
        for (kind, text, count) in aborts.chain(flushes) {
            let same = self.events.iter().position(|event| event.text == text);
            let before = same.and_then(|at| self.events.remove(at)).map_or(0, |event| event.count);
            self.events.push_back(Event { at_ns, kind, text, count: before + count });
            self.events.drain(..self.events.len().saturating_sub(MOST_EVENTS));
        }
    }

    pub fn recent(&self) -> Sums {
        let mut sums = Sums::default();
        self.intervals.iter().for_each(|interval| sums.add(interval));
        sums
    }

    /// One line to leave behind when the view has gone.
    pub fn hottest(&self) -> Option<String> {
        let total_ns = Some(self.whole_run.states.sum_ns()).filter(|ns| *ns > 0.0)?;
        let rows = self.whole_run.ranked().into_iter().take(3);
        let rows = rows.filter(|(_, times)| times.own.sum_ns() > 0.0).map(|((name, _), times)| {
            format!("{} {name}", units::whole_percent(times.own.sum_ns() / total_ns))
        });
        Some(format!("of {}: {}", units::time(total_ns), rows.collect::<Vec<_>>().join(", ")))
    }
}
