//! Opcodes that take far more time than their gas, or any such unit, pays for.

use std::collections::BTreeMap;

use vmscope_analysis::instructions::{InstructionRow, Instructions};
use vmscope_analysis::units;
use vmscope_model::{Finding, MetricId, Name, Order, Profile, distinct};

use super::{floor_ns, place, usual_ns};
use crate::LARGE;

/// Times the usual time for one unit.
const FAR_MORE: f64 = 10.0;
/// The first few executions are cold.
const FEWEST_TIMED: u64 = 20;

#[derive(Default)]
struct Price<'a> {
    /// The most frequent first.
    rows: Vec<&'a InstructionRow>,
    count: f64,
    timed: u64,
    /// With none below the clock's floor, which makes quick opcodes look dear and never cheap.
    ns: f64,
    charged: f64,
}

pub fn findings(profile: &Profile, executed: &Instructions) -> Vec<Finding> {
    let costs = executed.opcodes.iter().flat_map(|row| &row.costs).map(|(metric, _)| *metric);
    let of_cost = |cost| underpriced(profile, executed, cost);
    distinct(costs.collect()).into_iter().flat_map(of_cost).collect()
}

fn underpriced(profile: &Profile, executed: &Instructions, cost: MetricId) -> Vec<Finding> {
    let (floor_ns, mut prices) = (floor_ns(executed), BTreeMap::<Name, Price<'_>>::new());
    for row in &executed.rows {
        let price = prices.entry(row.opcode).or_default();
        price.rows.push(row);
        price.count += row.count as f64;
        price.timed = price.timed.saturating_add(row.timing.as_ref().map_or(0, |it| it.timed));
        price.ns += usual_ns(row).max(floor_ns) * row.count as f64;
        price.charged += row.costs.iter().filter(|it| it.0 == cost).map(|it| it.1).sum::<f64>();
    }
    let sum = |figure: fn(&Price<'_>) -> f64| prices.values().map(figure).sum::<f64>();
    let (all_ns, all_charged) = (sum(|it| it.ns), sum(|it| it.charged));
    // A cost that few instructions have, such as bytes stored, is no measure of work.
    if sum(|it| if it.charged > 0.0 { it.count } else { 0.0 }) < sum(|it| it.count) / 2.0 {
        return Vec::new();
    }
    let unit = &profile.metrics[cost].name;
    let finding = |(opcode, price): (&Name, &Price<'_>)| {
        let (share, each_ns) = (price.ns / all_ns, price.ns / price.count);
        if share < LARGE || price.timed < FEWEST_TIMED || each_ns < 3.0 * floor_ns {
            return None;
        }
        // The median, since one opcode that pays for storage would make all others look cheap.
        let others = prices.iter().filter(|(name, it)| *name != opcode && it.charged > 0.0);
        let mut rates: Vec<_> = others.map(|(_, it)| it.ns / it.charged).collect();
        rates.order_by(f64::total_cmp);
        let fair = each_ns / rates.get(rates.len() / 2)?;
        let each = price.charged / price.count;
        let amount = |it: f64| {
            units::in_unit("", if it < 10.0 { (10.0 * it).round() / 10.0 } else { it.round() })
        };
        (fair >= FAR_MORE * if each > 0.0 { each } else { 1.0 }).then(|| Finding {
            rule: "underpriced-opcode",
            title: format!("`{opcode}` takes far more time than its {unit} pays for"),
            evidence: vec![
                format!(
                    "It has {} of the time, and {} of the {unit}.",
                    units::whole_percent(share),
                    units::percent(price.charged / all_charged),
                ),
                format!(
                    "One takes {} and is charged {}. At the median opcode's rate, that time costs \
                     at least {}.",
                    units::time(each_ns),
                    amount(each),
                    amount(fair),
                ),
            ],
            advice: format!(
                "This is for the VM's author. A program that is made of `{opcode}` runs far longer \
                 than its {unit} suggests. Charge more for it, by the size of its operands if its \
                 time grows with them, or make it faster."
            ),
            share,
            related: Vec::from_iter(
                place(profile, price.rows[0]).map(|it| (it, "where it runs most".into())),
            ),
            ..Finding::default()
        })
    };
    prices.iter().filter_map(finding).collect()
}
