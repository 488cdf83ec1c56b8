//! Regular expressions and binary patterns that are compiled for each use.

use vmscope_advice::{LARGE, NOTABLE, Spot, Stake, per_line};
use vmscope_beam_agent::wire::routine::Routine;
use vmscope_model::Finding;

use crate::node::{Cure, Node, has_size};

const REGEX: Cure = Cure {
    erlang: "A pattern that is given as text is compiled at each call. Call `re:compile/2` once, with the \
             options that belong to the pattern, and pass its result. Keep that in the state, or in \
             `persistent_term`.",
    elixir: "`Regex.compile!/1`, a `~r` with interpolation, and from OTP 28 on any `~r`, may compile at \
             each evaluation. Build the regex once, outside the loop, and pass it in. Keep it in the \
             state, or in `:persistent_term`.",
};
const BINARY: Cure = Cure {
    erlang: "A list of patterns is made into a search table at each call, which costs more than a short \
             search. Call `binary:compile_pattern/1` once and pass its result. Keep that in the state, \
             or in `persistent_term`.",
    elixir: "A list of patterns, in `String.split/2` and `String.contains?/2` too, is made into a search \
             table at each call, which costs more than a short search. Call `:binary.compile_pattern/1` \
             once and pass its result. Keep that in the state, or in `:persistent_term`.",
};

pub fn regex(node: &Node<'_>) -> Vec<Finding> {
    let is_compiling = |spot: &&Spot| {
        spot.does(Routine::CompileRegex.phrase())
            || spot.callee.is_some_and(|callee| node.call(callee) == ("re", "compile"))
    };
    let finding = |_, stake: Stake<'_>| {
        node.weighs(stake.time(), 2.0 * NOTABLE).then_some(())?;
        let evidence = vec![format!(
            "Compiling, without any matching, takes {} of the time.",
            node.percent(stake.time())
        )];
        let place = node.place(&stake, &["re:", ":re.", "Regex.", "~r", "=~"]);
        let title = "A regular expression is compiled for each use";
        node.finding(stake, "regex-recompiled", title, evidence, &REGEX, place)
    };
    per_line(node.open().filter(is_compiling), &finding)
}

pub fn binary(node: &Node<'_>) -> Vec<Finding> {
    /// From here on the search costs as much as its table.
    const LONG_BYTES: u64 = 256;
    let is_compiling = |spot: &&Spot| match spot.callee.map(|callee| node.call(callee)) {
        Some(("binary", "compile_pattern")) => true,
        // Only a search with a list of patterns has a size.
        Some(("binary", _)) => spot.context.size.is_some() && !has_size(spot, LONG_BYTES),
        _ => false,
    };
    let finding = |_, stake: Stake<'_>| {
        node.weighs(stake.time(), LARGE).then_some(())?;
        let evidence = vec![format!(
            "Compiling patterns, and searching under {LONG_BYTES} bytes with them, takes {} of the time.",
            node.percent(stake.time()),
        )];
        let place = node.place(&stake, &["binary:", ":binary.", "String."]);
        let title = "A binary pattern is compiled for each use";
        node.finding(stake, "pattern-recompiled", title, evidence, &BINARY, place)
    };
    per_line(node.open().filter(is_compiling), &finding)
}
