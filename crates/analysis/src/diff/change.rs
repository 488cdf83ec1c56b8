use crate::Tally;

/// Standard deviations. Chance alone makes a larger difference once in a hundred times.
const NOISE_DEVIATIONS: f64 = 2.58;

/// One amount in two profiles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Change {
    pub old: Tally,
    pub new: Tally,
}

impl Change {
    pub fn counted(old: f64, new: f64) -> Self {
        Self { old: Tally::new(old, 0), new: Tally::new(new, 0) }
    }

    pub fn delta(self) -> f64 {
        self.new.amount - self.old.amount
    }

    /// The delta as a part of the old amount. `None` if there was none.
    pub fn relative(self) -> Option<f64> {
        (self.old.amount > 0.0).then(|| self.delta() / self.old.amount)
    }

    /// Whether sampling alone could have made this difference. Counted amounts have no noise.
    pub fn is_noise(self) -> bool {
        let noise = NOISE_DEVIATIONS * (self.old.variance + self.new.variance).sqrt();
        noise > 0.0 && self.delta().abs() <= noise
    }

    /// How far the delta may be off because samples are whole.
    pub(crate) fn granularity(self) -> f64 {
        weight(self.old) + weight(self.new)
    }
}

/// What one sample stands for.
fn weight(tally: Tally) -> f64 {
    if tally.count == 0 { 0.0 } else { tally.amount / tally.count as f64 }
}

/// Real differences first, and among those the largest.
pub(crate) fn by_importance(a: Change, b: Change) -> std::cmp::Ordering {
    let is_idle = |change: Change| change.is_noise() || change.delta() == 0.0;
    is_idle(a).cmp(&is_idle(b)).then(b.delta().abs().total_cmp(&a.delta().abs()))
}
