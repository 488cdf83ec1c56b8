//! The gate on growth against a baseline.

use vmscope_model::Name;

use crate::{Change, Diff, OpcodeChanges, SpanRow};

/// An opcode whose growth is a smaller part of the baseline's total does not matter.
const LEAST_OPCODE_GROWTH: f64 = 0.01;
/// When a whole program does more work, all its opcodes grow.
const MOST_OPCODES: usize = 5;

/// One amount, held against a baseline.
#[derive(Clone, Debug)]
pub struct Increase<'a> {
    /// A metric's name, [`OpcodeChanges::COUNT`] or [`Increase::DURATION`].
    pub measure: &'a str,
    /// `None` for the total.
    pub opcode: Option<Name>,
    pub change: Change,
    pub exceeds: bool,
}

impl Increase<'_> {
    /// The mean of a span, with its waiting.
    pub const DURATION: &'static str = "duration";
}

/// The totals that were compared, and the opcodes that grew by more than `bound`, a fraction.
///
/// Where both sides counted instructions, their counts and costs are compared, which do not vary
/// from run to run. Otherwise, or if the user chose it, the diff's metric is. Per span, so is
/// the mean duration, unless the user chose a metric.
pub fn increases<'a>(diff: &Diff<'a>, bound: f64, metric_is_chosen: bool) -> Vec<Increase<'a>> {
    // The factor keeps a change of exactly the bound from failing by a rounding error.
    let exceeds = |it: Change| it.delta() > bound * it.old.amount * (1.0 + 1e-9) + it.granularity();
    let total =
        |measure, change| Increase { measure, opcode: None, change, exceeds: exceeds(change) };
    let metric = diff.metric().map(|metric| metric.name.as_str());
    let counted = diff.opcodes.iter().filter(|it| !metric_is_chosen || Some(it.measure) == metric);
    let mut increases = Vec::new();
    for OpcodeChanges { measure, total: sum, opcodes } in counted {
        increases.push(total(*measure, *sum));
        // Where the total did not grow, work has only moved to other opcodes.
        let matters =
            |it: Change| sum.delta() > 0.0 && it.delta() >= LEAST_OPCODE_GROWTH * sum.old.amount;
        let grown = opcodes.iter().filter(|(_, change)| exceeds(*change) && matters(*change));
        increases.extend(
            grown
                .take(MOST_OPCODES)
                .map(|(it, change)| Increase { opcode: Some(*it), ..total(measure, *change) }),
        );
    }
    if increases.is_empty() {
        increases.extend(metric.map(|metric| total(metric, diff.total)));
    }
    if diff.per.is_some() && !metric_is_chosen {
        increases.push(total(Increase::DURATION, mean_duration(diff)));
    }
    increases
}

fn mean_duration(diff: &Diff<'_>) -> Change {
    let mean = |side: fn(Change) -> f64| {
        let sum = |figure: fn(&SpanRow<'_>) -> f64| -> f64 {
            diff.spans.iter().map(|span| side(span.of(figure))).sum()
        };
        sum(|row| row.timing.total_ns) / sum(|row| row.count() as f64)
    };
    Change::counted(mean(|it| it.old.amount), mean(|it| it.new.amount))
}
