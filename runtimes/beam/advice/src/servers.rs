//! One process that many others queue for.

use vmscope_advice::{Spot, Stake, counted, group};
use vmscope_beam_agent::wire::lists::Walk;
use vmscope_model::{Finding, State, ThreadId};

use crate::node::{Cure, Node, has_size, threads};

pub const CALL_WORDS: &[&str] = &[":call(", ".call(", "Agent.get", "Agent.update"];
const RULE: &str = "server-bottleneck";
const FEWEST_CALLERS: usize = 3;

const BYPASS: Cure = Cure {
    erlang: "A server takes one request at a time, and here the messages cost more than the work. Do it in \
             the caller: keep the data in a `public` ETS table with `read_concurrency` or \
             `write_concurrency`, and use `ets:lookup/2` or `ets:update_counter/4` there. Call the \
             server only for what must happen in order.",
    elixir: "A server takes one request at a time, and here the messages cost more than the work. Do it in \
             the caller: keep the data in a `:public` ETS table with `read_concurrency` or \
             `write_concurrency`, and use `:ets.lookup/2` or `:ets.update_counter/4` there. Call the \
             server only for what must happen in order.",
};
const SPREAD: Cure = Cure {
    erlang: "A process uses one core, however many wait for it. Let the callers do the work, and ask the \
             server only for the state that it needs. Or run a server for each scheduler, and choose \
             one with `erlang:phash2(Key, Count)`.",
    elixir: "A process uses one core, however many wait for it. Let the callers do the work, and ask the \
             server only for the state that it needs. Or run a server for each scheduler, under a \
             `PartitionSupervisor`.",
};

pub fn is_calling(node: &Node<'_>, spot: &Spot) -> bool {
    let mut calls = node.library_calls(spot);
    spot.line.is_some()
        && calls.any(|it| {
            matches!(
                it,
                ("gen", "do_call") | ("gen_server" | "gen_statem" | "Elixir.GenServer", "call")
            )
        })
}

pub fn is_serving(node: &Node<'_>, spot: &Spot) -> bool {
    node.calls(spot).any(|(module, name)| {
        ["gen_server", "gen_statem"].contains(&module)
            && ["loop", "handle_", "try_", "decode_msg", "reply"]
                .iter()
                .any(|it| name.starts_with(it))
    })
}

pub fn bottleneck(node: &Node<'_>) -> Option<Finding> {
    mostly_messages(node).or_else(|| saturated(node))
}

/// Many processes spend their time in calls, and one server does nearly all the serving.
fn mostly_messages(node: &Node<'_>) -> Option<Finding> {
    const LEAST_CALLING: f64 = 0.15;
    const OF_ALL_SERVING: f64 = 0.7;
    let serving = node.open_where(|spot| is_serving(node, spot));
    let (server, own) = serving.ranked(|spot| Some(spot.context.thread)).into_iter().next()?;
    let calls = node.open_where(|spot| spot.context.thread != server && is_calling(node, spot));
    let (callers, work) = (threads(&calls).len(), own.time_where(|spot| spot.line.is_some()));
    let is_alone = own.time().share_of(serving.time()) >= OF_ALL_SERVING;
    let is_costly = node.weighs(calls.time(), LEAST_CALLING) && calls.time().amount > work.amount;
    (is_alone && is_costly && callers >= FEWEST_CALLERS).then_some(())?;
    let evidence = vec![format!(
        "Making calls takes {} of the time, in {}. This server does most of the serving: that takes {}, \
         and its callbacks only {}.",
        node.percent(calls.time()),
        counted(callers, "caller"),
        node.percent(own.time()),
        node.percent(work),
    )];
    let (title, place) = (title(node, server), node.place(&calls, CALL_WORDS));
    // With `--wall`, callers that have their answer also wait for a scheduler.
    let ready = node.off_cpu().filter(|spot| is_calling(node, spot)).collect();
    let stake = Stake([calls.0, own.0, ready].concat());
    node.finding(stake, RULE, &title, evidence, &BYPASS, place)
}

/// One server does most of the node's work, and has requests waiting while it does.
fn saturated(node: &Node<'_>) -> Option<Finding> {
    const LEAST_WORK: f64 = 0.4;
    const LEAST_QUEUED: f64 = 0.7;
    let in_own_code = node.open().filter(|it| it.line.is_some());
    let (server, own) = group(in_own_code, |it| Some(it.context.thread)).into_iter().next()?;
    // Any other sample's size is of something else.
    let tells_mailbox = |spot: &&Spot| {
        let (module, name) = node.calls(spot).next().unwrap_or_default();
        let is_plain = spot.state() == State::Compiled && spot.context.activity.is_none();
        is_plain && Walk::of(module.as_bytes(), name.as_bytes()).is_none()
    };
    let telling: Stake<'_> = own.0.iter().copied().filter(tells_mailbox).collect();
    let queued = telling.time_where(|spot| has_size(spot, 2));
    let is_queued = queued.share_of(telling.time()) >= LEAST_QUEUED && node.weighs(queued, 0.0);
    (is_queued && node.weighs(own.time(), LEAST_WORK)).then_some(())?;
    let sends = |spot: &Spot| {
        spot.line.is_some() && spot.callee.is_some_and(|it| node.call(it) == ("erlang", "send"))
    };
    let calls =
        node.open_where(|it| it.context.thread != server && (is_calling(node, it) || sends(it)));
    // A process that works while results gather in its mailbox is no server.
    let is_called = threads(&calls).len() >= FEWEST_CALLERS;
    (is_called || own.0.iter().any(|spot| is_serving(node, spot))).then_some(())?;
    let evidence = vec![format!(
        "It takes {} of the time, and mostly has {} or more messages waiting while it works.",
        node.percent(own.time()),
        telling.size()?.least(),
    )];
    let working = node.sampled_place(&own)?;
    let asking = node.place(&calls, CALL_WORDS).or_else(|| node.written_once(CALL_WORDS));
    let (title, place) = (title(node, server), asking.or(Some(working)));
    let related = Vec::from_iter(asking.map(|_| (working, "the server's work".into())));
    let found = node.finding(own, RULE, &title, evidence, &SPREAD, place)?;
    Some(Finding { related, ..found })
}

fn title(node: &Node<'_>, server: ThreadId) -> String {
    format!("Requests queue for the one process {}", node.profile.threads[server].name)
}
