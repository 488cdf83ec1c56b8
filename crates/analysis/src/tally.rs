//! Sums of samples.

use std::ops::{AddAssign, Index};

use vmscope_model::{Order, Sample, State};

/// An amount of one metric, and how many observations it rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub amount: f64,
    /// Zero for a counted amount.
    pub count: u64,
    /// Of `amount`, if the number of observations of each weight is Poisson distributed.
    pub variance: f64,
}

impl Tally {
    pub fn of(sample: &Sample) -> Self {
        Self::new(sample.amount, sample.count)
    }

    /// For observations of one weight.
    pub fn new(amount: f64, count: u64) -> Self {
        let variance = if count == 0 { 0.0 } else { amount * amount / count as f64 };
        Self { amount, count, variance }
    }

    /// From 0 to 1, and 0 of nothing.
    pub fn share_of(self, whole: Tally) -> f64 {
        if whole.amount > 0.0 { self.amount / whole.amount } else { 0.0 }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.amount += other.amount;
        self.variance += other.variance;
        self.count = self.count.saturating_add(other.count);
    }
}

impl std::iter::Sum for Tally {
    fn sum<Tallies: Iterator<Item = Self>>(tallies: Tallies) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// A tally for each state of the VM.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ByState([Tally; State::ALL.len()]);

impl ByState {
    pub fn add(&mut self, sample: &Sample) {
        self.0[sample.context.state as usize] += Tally::of(sample);
    }

    pub fn sum(&self) -> Tally {
        self.0.iter().copied().sum()
    }

    /// The states that have an amount, costliest first.
    pub fn ranked(&self) -> Vec<(State, Tally)> {
        let mut states: Vec<_> = State::ALL.into_iter().zip(self.0).collect();
        states.retain(|(_, tally)| tally.amount > 0.0);
        states.order_by(|a, b| b.1.amount.total_cmp(&a.1.amount));
        states
    }
}

impl Index<State> for ByState {
    type Output = Tally;

    fn index(&self, state: State) -> &Tally {
        &self.0[state as usize]
    }
}

/// What a function, a line or an instruction costs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub own: ByState,
    /// With everything that it calls. Recursion counts once.
    pub total: Tally,
}
