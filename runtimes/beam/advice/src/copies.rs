//! Large binaries and terms that are copied whole.

use vmscope_advice::{LARGE, NOTABLE, Spot, Stake, group, per_line};
use vmscope_analysis::units;
use vmscope_beam_agent::wire::routine::Routine;
use vmscope_beam_decode::KERNEL;
use vmscope_model::{Finding, FunctionId, SourcePlace, State};

use crate::node::{Cure, Node, has_size, threads};
use crate::places::{Words, is_in_name};
use crate::servers;

const BINARY: Cure = Cure {
    erlang: "A binary grows in place only until it is matched, sent, stored in ETS or appended to twice. \
             After that, each append copies all of it. Collect the parts in a list with their total \
             size, and call `iolist_to_binary/1` once when all are there. Sockets and files take the \
             list as it is.",
    elixir: "A binary grows in place only until it is matched, sent, stored in ETS or appended to twice. \
             After that, each `<>` copies all of it. Collect the parts in a list with their total \
             size, and call `IO.iodata_to_binary/1` once when all are there. Sockets and files take \
             the list as it is.",
};
const SPAWN: Cure = Cure {
    erlang: "A new process gets a copy of its arguments and of every variable that its fun names: all of \
             `State`, for `State#state.field`. Bind the fields that it needs to variables before the \
             fun. Put large data that many read in ETS or `persistent_term`.",
    elixir: "A new process gets a copy of its arguments and of every variable that its function names: \
             all of `state`, for `state.field`. Bind the fields that it needs to variables before the \
             `fn`. Put large data that many read in ETS or `:persistent_term`.",
};
const SEND: Cure = Cure {
    erlang: "A message is copied whole, with all that a fun in it names. Send only the part that the \
             receiver uses, or let the owner of the data do the work and send the result. Put large \
             data that many read in ETS, by key, or in `persistent_term` if it seldom changes.",
    elixir: "A message is copied whole, with all that a function in it names. Send only the part that the \
             receiver uses, or let the owner of the data do the work, as in `Agent.get(agent, & &1.field)`. \
             Put large data that many read in ETS, by key, or in `:persistent_term` if it seldom changes.",
};
const ETS: Cure = Cure {
    erlang: "ETS copies the whole object at each read and write. Store its parts under keys of their own, \
             or touch one field with `ets:lookup_element/3` and `ets:update_element/3`. If it seldom \
             changes, `persistent_term` is read without a copy.",
    elixir: "ETS copies the whole object at each read and write. Store its parts under keys of their own, \
             or touch one field with `:ets.lookup_element/3` and `:ets.update_element/3`. If it seldom \
             changes, `:persistent_term` is read without a copy.",
};

/// A binary that starts with a whole binary. No pattern can.
struct Append;

impl Words for Append {
    fn are_in(&self, line: &str) -> bool {
        let types = line.split("<<").skip(1).map(|it| it.trim_start_matches(is_in_name));
        let mut types = types.filter_map(|it| it.strip_prefix('/').or(it.strip_prefix("::")));
        ["<>", "\"#{"].are_in(line) || types.any(|it| it.starts_with('b') && it.contains(','))
    }
}

pub fn binary(node: &Node<'_>) -> Vec<Finding> {
    let in_routines = node.open().filter(|it| it.callee.is_none() && it.state() == State::Native);
    per_line(in_routines, &|_, stake| binary_at(node, stake))
}

fn binary_at<'s>(node: &'s Node<'_>, mut stake: Stake<'s>) -> Option<Finding> {
    const LONG_BYTES: u64 = 4096;
    // Only an append that copies has a size. The kernel supplies the pages for the copy.
    let is_copying = |spot: &Spot| spot.does(Routine::AppendBinary.phrase());
    stake.0.retain(|spot| is_copying(spot) || spot.does(KERNEL));
    let long: Stake<'_> = stake.0.iter().copied().filter(|it| has_size(it, LONG_BYTES)).collect();
    (long.0.iter().any(|spot| is_copying(spot)) && node.weighs(long.time(), LARGE)).then_some(())?;
    let mut evidence = vec![format!(
        "Appending takes {} of the time, and copies a binary of {} or more each time.",
        node.percent(stake.time()),
        units::bytes(long.size()?.least() as f64),
    )];
    let (place, threads) = (node.place(&long, &Append), threads(&stake));
    evidence.extend(node.add_garbage(&mut stake, |spot| threads.contains(&spot.context.thread)));
    let title = "A long binary is copied at each append";
    node.finding(stake, "binary-copy", title, evidence, &BINARY, place)
}

pub fn term(node: &Node<'_>) -> Vec<Finding> {
    let sites = group(node.open(), |spot| Some((spot.line, spot.callee?)));
    sites.into_iter().filter_map(|(site, stake)| term_at(node, site, stake)).collect()
}

fn term_at<'s>(
    node: &'s Node<'_>,
    (line, callee): (Option<SourcePlace>, FunctionId),
    mut stake: Stake<'s>,
) -> Option<Finding> {
    /// The rest of a send, a spawn or a lookup costs as much as copying some dozens of words. So
    /// this part tells a large term from a small one, without walking it.
    const OF_LARGE_TERM: f64 = 0.85;
    let copying = stake.time_where(|spot| spot.does(Routine::Copy.phrase()));
    let part = copying.share_of(stake.time_where(|spot| !spot.does(KERNEL)));
    (node.weighs(copying, NOTABLE) && part >= OF_LARGE_TERM && node.weighs(stake.time(), LARGE))
        .then_some(())?;
    let starts_process = node
        .library_calls(stake.0[0])
        .any(|(module, name)| name.contains("spawn") || module.starts_with("Elixir.Task"));
    let (title, cure, words): (_, _, &[_]) = match node.call(callee) {
        ("ets", _) => ("Each use of an ETS table copies a large object", &ETS, &["ets:", ":ets."]),
        _ if starts_process => {
            ("Each new process gets a copy of a large term", &SPAWN, &["spawn", "Task."])
        }
        ("erlang", "send" | "!") => (
            "Each message copies a large term",
            &SEND,
            &[" ! ", "send(", "call(", "cast(", "reply(", "Agent."],
        ),
        _ => return None,
    };
    let place = match line {
        Some(_) => node.place(&stake, words),
        None => Some(asker(node, &stake)?),
    };
    let mut evidence = vec![format!(
        "`{}` takes {} of the time here, and {:.0}% of its own work is measuring and copying the term.",
        node.name(callee),
        node.percent(stake.time()),
        100.0 * part,
    )];
    // Whoever gets the copy collects it.
    evidence.extend(node.add_garbage(&mut stake, |_| true));
    node.finding(stake, "term-copy", title, evidence, cure, place)
}

/// A server's reply is sent when its callback has returned, so no line of the user's is under it.
fn asker(node: &Node<'_>, replies: &Stake<'_>) -> Option<SourcePlace> {
    replies.0.iter().any(|spot| servers::is_serving(node, spot)).then_some(())?;
    let calls = node.open_where(|spot| servers::is_calling(node, spot));
    node.place(&calls, servers::CALL_WORDS).or_else(|| node.written_once(servers::CALL_WORDS))
}
