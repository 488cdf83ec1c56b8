//! Cheap-looking calls that the rest of the node pays for.

use vmscope_advice::{LARGE, NOTABLE, Spot, Stake};
use vmscope_beam_agent::wire::routine::Routine;
use vmscope_model::{Finding, State};

use crate::node::{Cure, Node, threads};

const PERSISTENT_TERM: Cure = Cure {
    erlang: "When a persistent term is replaced or erased, every process has to search its heap for the \
             old value. Keep a value that changes in an ETS table with `read_concurrency`, or a number in \
             `atomics` or `counters`.",
    elixir: "When a persistent term is replaced or erased, every process has to search its heap for the \
             old value. Keep a value that changes in an ETS table with `read_concurrency: true`, or a \
             number in `:atomics` or `:counters`.",
};
const CODE_SERVER: Cure = Cure {
    erlang: "One process answers these calls for the whole node, and it searches the code path anew for a \
             module that is missing. Ask once and keep the answer, also when it is no: in the state, or \
             in `persistent_term`. `erlang:function_exported/3` tests a loaded module without asking.",
    elixir: "One process answers calls such as `Code.ensure_loaded?/1` for the whole node, and it searches \
             the code path anew for a module that is missing. Ask once and keep the answer, also when it \
             is no: in a module attribute, the state, or `:persistent_term`.",
};

pub fn persistent_term_update(node: &Node<'_>) -> Option<Finding> {
    const WORDS: &[&str] = &[
        "persistent_term:put",
        "persistent_term.put",
        "persistent_term:erase",
        "persistent_term.erase",
    ];
    let is_scanning = |spot: &Spot| {
        spot.does(Routine::Literals.phrase())
            || node.calls(spot).any(|(module, _)| module == "erts_literal_area_collector")
    };
    let is_updating = |spot: &Spot| {
        node.library_calls(spot).any(|it| matches!(it, ("persistent_term", "put" | "erase")))
    };
    node.weighs(node.open_where(is_scanning).time(), NOTABLE).then_some(())?;
    // Purging a module starts the same scan, so an update has to be seen.
    let sampled = node.place(&node.open_where(is_updating), WORDS);
    let place = Some(sampled.or_else(|| node.written_anywhere(WORDS))?);
    let is_chore = |spot: &Spot| node.is_in_scheduler(spot) || spot.state() == State::Gc;
    let working = threads(&node.all().filter(|spot| !is_chore(spot)).collect());
    let is_woken = |spot: &Spot| is_chore(spot) && !working.contains(&spot.context.thread);
    let stake = node.open_where(|spot| is_scanning(spot) || is_updating(spot) || is_woken(spot));
    node.weighs(stake.time(), LARGE).then_some(())?;
    let mut evidence = vec![format!(
        "The update itself takes {} of the time. Scanning for the old value takes {}, and waking \
         processes that do nothing else {}.",
        node.percent(stake.time_where(is_updating)),
        node.percent(stake.time_where(is_scanning)),
        node.percent(stake.time_where(|spot| is_woken(spot) && !is_scanning(spot))),
    )];
    if sampled.is_none() {
        evidence.push("No sample is in an update, so its line is inferred from the source.".into());
    }
    let title = "Each update of a persistent term makes every process scan its heap";
    let rule = "persistent-term-update";
    node.finding(stake, rule, title, evidence, &PERSISTENT_TERM, place)
}

pub fn code_server(node: &Node<'_>) -> Option<Finding> {
    const WORDS: &[&str] =
        &["code:", ":code.", "Code.ensure_", "app_dir(", ":undef", "UndefinedFunction"];
    /// A module that is found takes at least this part of the time to load.
    const LEAST_LOADING: f64 = 0.1;
    let is_involved = |spot: &Spot| {
        let modules = ["code", "code_server", "erl_prim_loader", "error_handler"];
        node.library_calls(spot).any(|(module, _)| modules.contains(&module))
    };
    let is_loading = |spot: &Spot| {
        spot.does(Routine::Load.phrase())
            || node.calls(spot).any(|(_, name)| name.ends_with("_loading"))
    };
    let stake = node.open_where(is_involved);
    let loading = stake.time_where(is_loading).share_of(stake.time());
    (loading < LEAST_LOADING && node.weighs(stake.time(), LARGE)).then_some(())?;
    let is_asking = |spot: &&Spot| spot.line.is_some() && !is_loading(spot);
    let asking: Stake<'_> = stake.0.iter().copied().filter(is_asking).collect();
    let sampled = node.place(&asking, WORDS);
    let place = match asking.ranked(|spot| spot.line).first() {
        Some((_, line)) if line.time().count > 2 => sampled,
        _ => (node.written_anywhere(WORDS).filter(|place| node.has_run(*place)))
            .or_else(|| node.written_once(WORDS))
            .or(sampled),
    };
    let evidence = vec![format!(
        "Asking takes {} of the time, and the code server and its loader {}. Next to none of that is \
         loading a module.",
        node.percent(asking.time()),
        node.percent(stake.time_where(|spot| spot.line.is_none())),
    )];
    let title = "The code server is asked again and again";
    let place = Some(place?);
    node.finding(stake, "code-server", title, evidence, &CODE_SERVER, place)
}
