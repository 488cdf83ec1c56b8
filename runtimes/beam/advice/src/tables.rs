//! ETS tables that are gone through where a key would do.

use rustc_hash::FxHashSet;
use vmscope_advice::{LARGE, Spot, Stake, per_line};
use vmscope_beam_decode::ETS_SCAN;
use vmscope_model::Finding;

use crate::node::{Cure, Node};

const RULE: &str = "ets-scan";
const CURE: Cure = Cure {
    erlang: "Unless a pattern binds the key, ETS visits every object. Make what you select on the key, or \
             keep a second table as an index by it, and use `ets:lookup/2`. In an `ordered_set`, binding \
             the first elements of a tuple key is enough; a guard is not.",
    elixir: "Unless a pattern binds the key, ETS visits every object. Make what you select on the key, or \
             keep a second table as an index by it, and use `:ets.lookup/2`. In an `:ordered_set`, binding \
             the first elements of a tuple key is enough; a guard is not.",
};

pub fn scan(node: &Node<'_>) -> Vec<Finding> {
    /// A call that binds the key ends long before it would yield.
    const LEAST_AFTER_YIELD: f64 = 0.1;
    let finding = |_, stake: Stake<'_>| {
        let long = stake.time_where(|spot| spot.context.size.is_some()).share_of(stake.time());
        (long >= LEAST_AFTER_YIELD && node.weighs(stake.time(), LARGE)).then_some(())?;
        let evidence = vec![format!(
            "Scanning takes {} of the time here, {:.0}% of it after a call has passed its first 1,000 objects.",
            node.percent(stake.time()),
            100.0 * long,
        )];
        let place = node.place(&stake, &["select", "match", "tab2list"]);
        let title = "Each call scans an ETS table";
        node.finding(stake, RULE, title, evidence, &CURE, place)
    };
    // By their functions, since what a scan copies or asks of the kernel has another activity.
    let scans: FxHashSet<_> =
        node.all().filter(|spot| spot.does(ETS_SCAN)).filter_map(|spot| spot.callee).collect();
    let scanning = node.open().filter(|spot| spot.callee.is_some_and(|it| scans.contains(&it)));
    per_line(scanning, &finding)
}

pub fn fold(node: &Node<'_>) -> Vec<Finding> {
    /// Filling a table costs about as much as one fold over it.
    const REPEATED: f64 = 0.5;
    let is_folding = |spot: &&Spot| {
        node.library_calls(spot).any(|(module, name)| module == "ets" && name.contains("fold"))
    };
    let finding = |_, stake: Stake<'_>| {
        node.weighs(stake.time(), REPEATED).then_some(())?;
        let evidence = vec![format!(
            "Stepping from object to object takes {} of the time, without the fun that is folded.",
            node.percent(stake.time()),
        )];
        let place = node.place(&stake, &["foldl", "foldr"]);
        let title = "Each call folds over a whole ETS table";
        node.finding(stake, RULE, title, evidence, &CURE, place)
    };
    per_line(node.open().filter(is_folding), &finding)
}
