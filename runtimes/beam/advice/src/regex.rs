//! Regular expressions that are compiled for each use.

use vmscope_advice::{NOTABLE, Spot, Stake, group};
use vmscope_beam_agent::wire::routine::Routine;
use vmscope_model::{Finding, SourcePlace};

use crate::node::{Cure, Node, Verdict};

const CURE: Cure = Cure {
    erlang: "A pattern that is given as text is compiled at each call. Call `re:compile/2` once, with the \
             options that belong to the pattern, and pass its result. Keep that in the state, or in \
             `persistent_term`.",
    elixir: "`Regex.compile!/1`, a `~r` with interpolation, and from OTP 28 on any `~r`, may compile at \
             each evaluation. Build the regex once, outside the loop, and pass it in. Keep it in the \
             state, or in `:persistent_term`.",
};

pub fn recompiled(node: &Node<'_>) -> Vec<Finding> {
    let is_compiling = |spot: &&Spot| {
        spot.does(Routine::CompileRegex.phrase())
            || spot.callee.is_some_and(|callee| node.call(callee) == ("re", "compile"))
    };
    let finding = |(_, stake): (SourcePlace, Stake<'_>)| {
        node.weighs(stake.time(), 2.0 * NOTABLE).then_some(())?;
        let evidence = vec![format!(
            "Compiling, without any matching, takes {} of the time.",
            node.percent(stake.time())
        )];
        let place = node.place(&stake, &["re:", ":re.", "Regex.", "~r", "=~"]);
        let title = "A regular expression is compiled for each use".into();
        node.finding(
            stake,
            Verdict { rule: "regex-recompiled", title, evidence, cure: &CURE, place },
        )
    };
    group(node.open().filter(is_compiling), |spot| spot.line)
        .into_iter()
        .filter_map(finding)
        .collect()
}
