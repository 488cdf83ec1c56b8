//! Finds the settings that make a command faster, and does not take luck for a gain.
//!
//! All candidates run in turn with the plain command. The leader among many is partly lucky, so
//! only fresh runs can make it the best.

mod gain;
#[cfg(test)]
mod tests;

use vmscope_model::Order;

pub use self::gain::Gain;

/// The chance that any interval of the first stage misses.
const RISK: f64 = 0.05;
/// The same for the fresh runs. Only a miss on the low side claims too much.
const FINAL_RISK: f64 = 0.01;
/// Less comes and goes with the layout of memory, which settings change too.
pub const LEAST_SPEEDUP: f64 = 1.03;
const FEWEST_FINAL_ROUNDS: usize = 8;
/// The rounds after which a candidate that is surely slower runs no more.
const ROUNDS_TO_LOSE: usize = 3;

/// What one run took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub wall_ns: f64,
    pub cpu_ns: f64,
    /// Of its largest process.
    pub peak_bytes: f64,
}

/// Why a candidate is out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dropped {
    /// As a shell gives it, and not that of the plain command.
    Status(u8),
    /// It was ended after this many nanoseconds.
    TooSlow(f64),
}

/// Where a run stands in the search.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub is_final: bool,
    /// From 1.
    pub round: usize,
    pub rounds: usize,
}

/// The command under trial.
pub trait Subject {
    type Candidate: Clone + PartialEq;

    /// `None` ends the search with no verdict.
    fn run_plain(&mut self, turn: Turn) -> Option<Usage>;

    fn run(&mut self, candidate: &Self::Candidate, turn: Turn) -> Option<Result<Usage, Dropped>>;

    /// Both at once, if they go together.
    fn combine(&self, a: &Self::Candidate, b: &Self::Candidate) -> Option<Self::Candidate>;
}

#[derive(Clone, Debug)]
pub struct Trial<Candidate> {
    pub candidate: Candidate,
    /// Of each round: the plain run, and its own.
    pub rounds: Vec<[Usage; 2]>,
    pub dropped: Option<Dropped>,
    /// Whether its rounds are the fresh ones.
    pub is_final: bool,
    risk: f64,
}

impl<Candidate> Trial<Candidate> {
    /// `None` if it was dropped, or has hardly run.
    pub fn gain(&self) -> Option<Gain> {
        let ratios = self.rounds.iter().map(|[plain, own]| plain.wall_ns / own.wall_ns);
        Gain::of(ratios, self.risk).filter(|_| self.dropped.is_none())
    }

    /// Medians of the plain runs beside it, and of its own.
    pub fn usage(&self) -> [Usage; 2] {
        [0, 1].map(|side| Usage::median(&Vec::from_iter(self.rounds.iter().map(|it| it[side]))))
    }

    fn speedup(&self) -> f64 {
        self.gain().map_or(0.0, |gain| gain.speedup)
    }

    fn is_out(&self) -> bool {
        let is_slower = || self.gain().is_some_and(|gain| gain.high < 1.0);
        self.dropped.is_some() || (self.rounds.len() >= ROUNDS_TO_LOSE && is_slower())
    }

    fn beats(&self, other: &Self) -> bool {
        let rounds = self.rounds.iter().zip(&other.rounds);
        let ratios = rounds.map(|([_, own], [_, others])| others.wall_ns / own.wall_ns);
        Gain::of(ratios, RISK).is_some_and(|gain| gain.low > 1.0)
    }
}

impl Usage {
    pub fn median(runs: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> f64| {
            let mut all: Vec<_> = runs.iter().map(figure).collect();
            all.order_by(f64::total_cmp);
            all.get(all.len() / 2).map_or(0.0, |upper| upper.midpoint(all[(all.len() - 1) / 2]))
        };
        Self {
            wall_ns: median(|it| it.wall_ns),
            cpu_ns: median(|it| it.cpu_ns),
            peak_bytes: median(|it| it.peak_bytes),
        }
    }
}

pub struct Search<Candidate> {
    /// Fastest first, and the dropped ones last.
    pub trials: Vec<Trial<Candidate>>,
    /// A position among the trials.
    pub best: Option<usize>,
    pub is_complete: bool,
}

impl<Candidate> Search<Candidate> {
    pub fn map<Other>(self, change: impl Fn(Candidate) -> Other) -> Search<Other> {
        let trials =
            self.trials.into_iter().map(|Trial { candidate, rounds, dropped, is_final, risk }| {
                Trial { candidate: change(candidate), rounds, dropped, is_final, risk }
            });
        Search { trials: trials.collect(), best: self.best, is_complete: self.is_complete }
    }
}

/// The most runs that a search makes.
pub fn most_runs(candidates: usize, rounds: usize) -> usize {
    (1 + candidates) * rounds + 3 * rounds.max(FEWEST_FINAL_ROUNDS)
}

pub fn search<S: Subject>(
    subject: &mut S,
    candidates: Vec<S::Candidate>,
    rounds: usize,
) -> Search<S::Candidate> {
    let (mut trials, mut is_complete) = stage(subject, candidates, rounds, false);
    trials.order_by(|a, b| b.speedup().total_cmp(&a.speedup()));
    let mut hopeful = trials.iter().filter(|it| it.speedup() > LEAST_SPEEDUP);
    let mut winner = None;
    if let Some(leader) = hopeful.next().map(|it| &it.candidate).filter(|_| is_complete) {
        let both = hopeful.find_map(|other| subject.combine(leader, &other.candidate));
        let finalists = [leader.clone()].into_iter().chain(both).collect();
        let finals;
        (finals, is_complete) = stage(subject, finalists, rounds.max(FEWEST_FINAL_ROUNDS), true);
        if is_complete {
            let gains = |it: &&Trial<_>| it.gain().is_some_and(|gain| gain.low > LEAST_SPEEDUP);
            // More settings have to earn their place.
            let best = (finals.iter().filter(gains))
                .reduce(|alone, both| if both.beats(alone) { both } else { alone });
            winner = best.map(|it| it.candidate.clone());
            trials.retain(|old| finals.iter().all(|new| new.candidate != old.candidate));
            trials.extend(finals);
            trials.order_by(|a, b| b.speedup().total_cmp(&a.speedup()));
        }
    }
    let best = trials.iter().position(|it| Some(&it.candidate) == winner.as_ref());
    Search { trials, best, is_complete }
}

/// Each round begins with another variant, so that none always follows the same one.
fn stage<S: Subject>(
    subject: &mut S,
    candidates: Vec<S::Candidate>,
    rounds: usize,
    is_final: bool,
) -> (Vec<Trial<S::Candidate>>, bool) {
    let risk = if is_final { FINAL_RISK } else { RISK } / candidates.len() as f64;
    let trial = |candidate| Trial { candidate, rounds: Vec::new(), dropped: None, is_final, risk };
    let mut trials: Vec<_> = candidates.into_iter().map(trial).collect();
    let mut play = |round: usize| {
        let running = (0..trials.len()).filter(|at| !trials[*at].is_out());
        let mut order: Vec<_> = [None].into_iter().chain(running.map(Some)).collect();
        let (variants, turn) = (order.len(), Turn { is_final, round: round + 1, rounds });
        if variants == 1 {
            return Some(());
        }
        order.rotate_left(round % variants);
        let (mut plain, mut others) = (Usage::default(), Vec::new());
        for variant in order {
            match variant {
                None => plain = subject.run_plain(turn)?,
                Some(at) => match subject.run(&trials[at].candidate, turn)? {
                    Ok(usage) => others.push((at, usage)),
                    Err(reason) => trials[at].dropped = Some(reason),
                },
            }
        }
        others.into_iter().for_each(|(at, own)| trials[at].rounds.push([plain, own]));
        Some(())
    };
    let is_complete = (0..rounds).all(|round| play(round).is_some());
    (trials, is_complete)
}

/// What `vmscope tune` reports.
pub struct Tuning {
    pub search: Search<Vec<String>>,
    /// That of the plain command.
    pub status: u8,
    /// For the best trial: the exact line that keeps it, and where that goes.
    pub keep: Option<(String, String)>,
}
