use std::collections::BTreeMap;

use vmscope_model::{Name, Order, Profile, distinct};

use super::Change;
use super::change::by_importance;
use crate::instructions::Instructions;

/// The executions of each opcode, or one of the VM's own costs, such as gas.
#[derive(Clone, Debug)]
pub struct OpcodeChanges<'a> {
    /// [`OpcodeChanges::COUNT`], or the name of a metric.
    pub measure: &'a str,
    pub total: Change,
    /// The largest change first.
    pub opcodes: Vec<(Name, Change)>,
}

impl<'a> OpcodeChanges<'a> {
    pub const COUNT: &'static str = "instructions";

    /// Counts, and then the costs that both have. Empty unless both counted instructions.
    pub(super) fn between(old: &'a Profile, new: &'a Profile) -> Vec<Self> {
        let [Some(old), Some(new)] = [old, new].map(amounts) else {
            return Vec::new();
        };
        let shared =
            old.iter().filter_map(|(measure, old)| Some((*measure, old, new.get(measure)?)));
        let changes = shared.map(|(measure, old, new)| {
            let amount = |side: &ByOpcode, opcode| side.get(opcode).copied().unwrap_or(0.0);
            let mut opcodes: Vec<_> = (distinct(old.keys().chain(new.keys()).collect())
                .into_iter())
            .map(|opcode| (*opcode, Change::counted(amount(old, opcode), amount(new, opcode))))
            .collect();
            opcodes.order_by(|a, b| by_importance(a.1, b.1));
            Self {
                measure,
                total: Change::counted(old.values().sum(), new.values().sum()),
                opcodes,
            }
        });
        let mut changes: Vec<_> = changes.collect();
        changes.order_by_key(|changes| changes.measure != Self::COUNT);
        changes
    }
}

type ByOpcode = BTreeMap<Name, f64>;

fn amounts(profile: &Profile) -> Option<BTreeMap<&str, ByOpcode>> {
    let mut measures = BTreeMap::<_, ByOpcode>::new();
    for row in Instructions::of(profile)?.opcodes {
        let costs = row.costs.iter().map(|(id, cost)| (profile.metrics[*id].name.as_str(), *cost));
        for (measure, amount) in costs.chain([(OpcodeChanges::COUNT, row.count as f64)]) {
            measures.entry(measure).or_default().insert(row.opcode, amount);
        }
    }
    Some(measures)
}
