//! Amounts for formats that hold only whole numbers.

use vmscope_model::{MetricId, Profile};

/// Carries each remainder on to the next amount, so that many small ones keep their sum.
#[derive(Clone, Default)]
pub struct Rounder {
    exact: f64,
    given: i64,
}

impl Rounder {
    pub fn round(&mut self, amount: f64) -> i64 {
        self.exact += amount;
        let before = std::mem::replace(&mut self.given, self.exact.round() as i64);
        self.given - before
    }
}

/// Makes a metric's fractional amounts whole by counting a smaller unit.
#[derive(Clone, Copy)]
pub struct Scale {
    pub factor: f64,
    /// What is counted instead, unless the factor is 1.
    pub unit: Option<&'static str>,
}

impl Scale {
    pub const ONE: Self = Self { factor: 1.0, unit: None };
    const ALL: [Self; 4] = [
        Self::ONE,
        Self { factor: 1e3, unit: Some("thousandths") },
        Self { factor: 1e6, unit: Some("millionths") },
        Self { factor: 1e9, unit: Some("billionths") },
    ];

    /// The first at which rounding loses nothing, or less than a millionth of the total.
    pub fn of(profile: &Profile, metric: MetricId) -> Self {
        let samples = profile.samples.iter().filter(|sample| sample.metric == metric);
        let amounts = samples.map(|sample| sample.amount);
        let total: f64 = amounts.clone().sum();
        let is_whole = |amount: f64| (amount - amount.round()).abs() <= amount * 1e-9;
        let suffices = |scale: &Self| {
            total * scale.factor >= 1e6 || amounts.clone().all(|it| is_whole(it * scale.factor))
        };
        Self::ALL.into_iter().find(suffices).unwrap_or(Self::ALL[3])
    }
}
