//! Calls that go through a long list, again and again.

use vmscope_advice::{LARGE, Spot, Stake, group};
use vmscope_analysis::units;
use vmscope_beam_agent::wire::lists::Walk;
use vmscope_beam_agent::wire::routine::Routine;
use vmscope_model::Finding;

use crate::node::{Cure, Node, threads};

/// Up to here a list is about as quick as what would replace it.
const LONG: u64 = 64;

struct Kind {
    title: &'static str,
    words: &'static [&'static str],
    cure: Cure,
}

/// One pass over a list costs less than building it did, so a large share means many passes.
pub fn walks(node: &Node<'_>) -> Vec<Finding> {
    let sites = group(node.open(), |spot| Some((walk(node, spot)?, spot.line?)));
    sites.into_iter().filter_map(|((walk, _), stake)| finding(node, walk, stake)).collect()
}

fn walk(node: &Node<'_>, spot: &Spot) -> Option<Walk> {
    // These append each of their lists once.
    let joins = |name: &str| {
        let joiners = ["lists:append/1", "lists:flatmap", "Enum.flat_map", "Enum.concat_list"];
        joiners.iter().any(|it| name.starts_with(it))
    };
    let (module, function) = node.call(node.innermost(spot)?);
    let walk = Walk::of(module.as_bytes(), function.as_bytes());
    let caller = node.frames(spot).nth(1).map_or("", |frame| node.name(frame.function));
    let walk = walk.filter(|&walk| walk != Walk::Append || !joins(caller));
    walk.or(spot.does(Routine::Length.phrase()).then_some(Walk::Count))
}

fn finding<'s>(node: &'s Node<'_>, walk: Walk, mut stake: Stake<'s>) -> Option<Finding> {
    let size =
        stake.size().filter(|size| size.least() >= LONG && node.weighs(stake.time(), LARGE))?;
    let rule = if walk == Walk::Append { "list-append" } else { "list-walk" };
    let Kind { title, words, cure } = &kind(walk);
    let place = node.place(&stake, *words);
    let callee = stake.ranked(|spot| node.innermost(spot)).first()?.0;
    let callee = if walk == Walk::Count { "length/1" } else { node.name(callee) };
    let mut evidence = vec![format!(
        "`{callee}` takes {} of the time here, mostly on lists of {} items or more.",
        node.percent(stake.time()),
        units::count(size.least()),
    )];
    if matches!(walk, Walk::Append | Walk::Update | Walk::Index) {
        let threads = threads(&stake);
        // Of those that go to a position, only Elixir's that change the list copy it.
        let copies = walk != Walk::Index || callee.starts_with("List.");
        evidence.extend(
            node.add_garbage(&mut stake, |it| copies && threads.contains(&it.context.thread)),
        );
    }
    node.finding(stake, rule, title, evidence, cure, place)
}

fn kind(walk: Walk) -> Kind {
    match walk {
        Walk::Append => Kind {
            title: "`++` copies a long list to add a little to its end",
            words: &["++", "append(", "concat(", "insert_at("],
            cure: Cure {
                erlang: "`++` copies all of its left side, so growing a list at its end is quadratic. \
                         Add to the front, with `[Item | Acc]` or `lists:reverse(Batch, Acc)`, and call \
                         `lists:reverse/1` once at the end. For first in, first out, use `queue`.",
                elixir: "`++` copies all of its left side, so growing a list at its end is quadratic. \
                         Add to the front, with `[item | acc]` or `Enum.reverse(batch, acc)`, and call \
                         `Enum.reverse/1` once at the end. For first in, first out, use `:queue`.",
            },
        },
        Walk::Count => Kind {
            title: "A long list is counted again and again",
            words: &["length(", "count(", "len("],
            cure: Cure {
                erlang: "`length/1` goes through the whole list, in a guard too. To see that items are \
                         left, match `[_ | _]` or `[_, _ | _]`. If you need the number, keep a count \
                         beside the list.",
                elixir: "`length/1` and `Enum.count/1` go through the whole list, in a guard too. To see \
                         that items are left, match `[_ | _]` or `[_, _ | _]`. If you need the number, \
                         keep a count beside the list.",
            },
        },
        Walk::Search => Kind {
            title: "A long list is searched again and again",
            words: &[
                "member",
                "keyfind",
                "keymember",
                "keysearch",
                "search(",
                "proplists:",
                "orddict:",
                "is_element",
                "find",
                "Keyword.",
                " in ",
            ],
            cure: Cure {
                erlang: "Each search starts at the head of the list. Keep the items in a map by what you \
                         look for, or in `sets:new([{version, 2}])`. Build it once, outside the loop.",
                elixir: "Each search starts at the head of the list. Keep the items in a `Map` by what \
                         you look for, or in a `MapSet`. Build it once, outside the loop.",
            },
        },
        Walk::Index => Kind {
            title: "A long list is used by position",
            words: &[
                "nth(",
                "nthtail(",
                ".at(",
                "replace_at(",
                "update_at(",
                "pop_at(",
                "delete_at(",
                "fetch",
                "drop(",
                "slice(",
            ],
            cure: Cure {
                erlang: "A list has to be walked up to each position. Go through it once, in order, or \
                         call `list_to_tuple/1` once and use `element/2`. If it changes, use a map by \
                         position.",
                elixir: "A list has to be walked up to each position. Go through it once, with \
                         `Enum.with_index/1` or `Enum.zip/2`, or call `List.to_tuple/1` once and use \
                         `elem/2`. If it changes, use a `Map` by position.",
            },
        },
        Walk::Last => Kind {
            title: "A long list is walked to its end again and again",
            words: &["last("],
            cure: Cure {
                erlang: "`lists:last/1` goes through the whole list. Keep the last item beside the list, \
                         or keep the list reversed and match its head.",
                elixir: "`List.last/1` goes through the whole list. Keep the last item beside the list, \
                         or keep the list reversed and match its head.",
            },
        },
        Walk::Update => Kind {
            title: "A long list is rebuilt to change one item",
            words: &[
                "--",
                "keystore",
                "keyreplace",
                "keydelete",
                "keytake",
                "delete(",
                "subtract(",
                "orddict:",
                "ordsets:",
                "Keyword.",
            ],
            cure: Cure {
                erlang: "Each change searches the list and copies what comes before the item. Keep the \
                         items in a map by their key, or in `gb_trees` or `gb_sets` if their order matters.",
                elixir: "Each change searches the list and copies what comes before the item. Keep the \
                         items in a `Map` by their key or in a `MapSet`, or in `:gb_trees` if their \
                         order matters.",
            },
        },
    }
}
