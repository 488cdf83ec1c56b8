use fastrand::Rng;

use super::gain::student_bound;
use super::*;

/// A command on a simulated machine. A candidate is a set of bits, each with its true speedup.
struct Simulated {
    random: Rng,
    speedups: Vec<f64>,
    noise: fn(&mut Self) -> f64,
    runs: usize,
    is_busy: bool,
    /// Exits with another status in this run of the search, or later.
    fails: Option<(u32, usize)>,
    stops_at: usize,
}

impl Simulated {
    fn new(seed: u64, speedups: &[f64], noise: fn(&mut Self) -> f64) -> Self {
        let (random, speedups) = (Rng::with_seed(seed), speedups.into());
        Self { random, speedups, noise, runs: 0, is_busy: false, fails: None, stops_at: usize::MAX }
    }

    fn quiet(&mut self) -> f64 {
        (0.05 * ((0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0)).exp()
    }

    fn outliers(&mut self) -> f64 {
        self.quiet() * if self.random.f64() < 0.15 { 1.0 + 3.0 * self.random.f64() } else { 1.0 }
    }

    fn spells(&mut self) -> f64 {
        self.is_busy ^= self.random.f64() < 0.1;
        self.quiet() * if self.is_busy { 2.0 } else { 1.0 }
    }

    fn cooling(&mut self) -> f64 {
        self.quiet() * 0.98_f64.powi(self.runs as i32)
    }

    fn search(&mut self, rounds: usize) -> Search<u32> {
        let candidates = (0..self.speedups.len()).map(|bit| 1 << bit).collect();
        let found = search(self, candidates, rounds);
        assert!(self.runs <= most_runs(self.speedups.len(), rounds));
        found
    }

    fn best(&mut self, rounds: usize) -> Option<u32> {
        let found = self.search(rounds);
        found.best.map(|at| found.trials[at].candidate)
    }
}

impl Subject for Simulated {
    type Candidate = u32;

    fn run_plain(&mut self, turn: Turn) -> Option<Usage> {
        self.run(&0, turn)?.ok()
    }

    fn run(&mut self, bits: &u32, _: Turn) -> Option<Result<Usage, Dropped>> {
        self.runs += 1;
        if self.fails.is_some_and(|(bit, from)| bits & bit != 0 && self.runs >= from) {
            return Some(Err(Dropped::Status(1)));
        }
        let own = self.speedups.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
        let wall_ns = 1e9 / own.map(|(_, speedup)| speedup).product::<f64>() * (self.noise)(self);
        (self.runs < self.stops_at).then_some(Ok(Usage { wall_ns, ..Usage::default() }))
    }

    fn combine(&self, a: &u32, b: &u32) -> Option<u32> {
        Some(a | b)
    }
}

const NOISES: [fn(&mut Simulated) -> f64; 4] =
    [Simulated::quiet, Simulated::outliers, Simulated::spells, Simulated::cooling];

#[test]
fn the_bounds_are_those_of_students_tables() {
    let table = [(1, 0.05, 12.706), (2, 0.05, 4.303), (4, 0.05, 2.776), (7, 0.01, 3.499)];
    for (freedom, risk, bound) in table.into_iter().chain([(120, 0.001, 3.373)]) {
        assert!((student_bound(freedom, risk) - bound).abs() < 0.001, "{freedom} {risk}");
    }
}

#[test]
fn an_interval_misses_as_often_as_it_says() {
    for rounds in [2, 5, 20] {
        let misses = |seed: &u64| {
            let mut machine = Simulated::new(*seed, &[], Simulated::quiet);
            let ratios = (0..rounds).map(|_| 1.5 * machine.quiet() / machine.quiet());
            let gain = Gain::of(ratios, 0.05).unwrap();
            !(gain.low..gain.high).contains(&1.5)
        };
        let misses = (0..2000).filter(misses).count();
        assert!((65..135).contains(&misses), "{misses} in {rounds} rounds");
    }
    assert_eq!(Gain::of([2.0].into_iter(), 0.05), None);
}

#[test]
fn the_luckiest_of_many_equals_is_hardly_ever_the_best() {
    for (kind, noise) in NOISES.into_iter().enumerate() {
        for rounds in [2, 5] {
            let claims =
                |seed: &u64| Simulated::new(*seed, &[1.0; 12], noise).best(rounds).is_some();
            let claims = (0..400).filter(claims).count();
            assert!(claims <= 2, "{claims} with noise {kind} in {rounds} rounds");
        }
    }
}

#[test]
fn a_large_gain_is_found_in_any_noise() {
    for (kind, noise) in NOISES.into_iter().enumerate() {
        let finds = |seed: &u64| {
            let best = Simulated::new(*seed, &[1.0, 0.5, 3.0, 1.0, 1.0], noise).best(5);
            best.is_some_and(|bits| bits & 0b110 == 0b100)
        };
        let found = (0..200).filter(finds).count();
        assert!(found >= 160, "{found} with noise {kind}");
    }
}

#[test]
fn gains_are_combined_and_a_passenger_is_left_out() {
    let count = |speedups: &[f64], bits| {
        let best = |seed| Simulated::new(seed, speedups, Simulated::quiet).best(5);
        (0..100).filter(|seed| best(*seed) == Some(bits)).count()
    };
    assert!(count(&[2.0, 1.0, 1.3], 0b101) >= 98);
    assert!(count(&[2.0, 1.0, 1.0], 0b001) >= 95);
}

#[test]
fn a_candidate_that_fails_even_once_is_never_the_best() {
    for from in 0..=25 {
        let mut machine = Simulated::new(from as u64, &[1.0, 4.0], Simulated::quiet);
        machine.fails = Some((0b10, from));
        let found = machine.search(5);
        let failed = found.trials.iter().find(|it| it.candidate == 0b10).unwrap();
        assert_eq!((failed.dropped, failed.gain()), (Some(Dropped::Status(1)), None));
        assert_eq!(found.best, None);
    }
}

#[test]
fn a_search_that_is_cut_short_has_no_best() {
    for stops_at in 1..=26 {
        let mut machine = Simulated::new(1, &[1.0, 4.0], Simulated::quiet);
        machine.stops_at = stops_at;
        let found = machine.search(5);
        assert!(!found.is_complete && found.best.is_none() && machine.runs == stops_at);
    }
}
