//! How much faster one variant is than another, from runs that were made side by side.

use std::f64::consts::FRAC_PI_2;

/// The plain time over the variant's, and the interval that has the true ratio.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gain {
    pub speedup: f64,
    pub low: f64,
    pub high: f64,
}

impl Gain {
    /// Student's interval for the mean logarithm of each round's ratio, so that a busy spell that
    /// slows both runs cancels. `risk` is its chance to miss. `None` for fewer than two rounds.
    pub fn of(ratios: impl Iterator<Item = f64>, risk: f64) -> Option<Self> {
        /// Keeps the bounds finite where there are very few rounds.
        const WIDEST: f64 = 20.0;
        let logs: Vec<f64> = ratios.map(f64::ln).collect();
        let (count, freedom) = (logs.len() as f64, logs.len().checked_sub(1).filter(|it| *it > 0)?);
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / freedom as f64;
        let margin = (student_bound(freedom, risk) * (variance / count).sqrt()).min(WIDEST);
        Some(Self { speedup: mean.exp(), low: (mean - margin).exp(), high: (mean + margin).exp() })
    }
}

/// What |t| exceeds with this chance. With t = √freedom × tan(angle), the angle's density is a
/// power of its cosine.
pub(super) fn student_bound(freedom: usize, risk: f64) -> f64 {
    let integral = |angle: f64| {
        let (sine, cosine) = angle.sin_cos();
        let (first, start) = if freedom % 2 == 1 { (2, angle) } else { (3, sine) };
        (first..freedom).step_by(2).fold(start, |lower, power| {
            let power = power as f64;
            (cosine.powf(power - 1.0) * sine + (power - 1.0) * lower) / power
        })
    };
    let (wanted, mut low, mut high) = ((1.0 - risk) * integral(FRAC_PI_2), 0.0, FRAC_PI_2);
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        *(if integral(middle) < wanted { &mut low } else { &mut high }) = middle;
    }
    (freedom as f64).sqrt() * high.tan()
}
