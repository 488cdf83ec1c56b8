//! Garbage collections that are asked for, or that one kind of process spends its time in.

use rustc_hash::FxHashSet;
use vmscope_advice::{LARGE, SLIGHT, Spot, Stake, group, range};
use vmscope_analysis::units;
use vmscope_beam_agent::wire::routine::Routine;
use vmscope_beam_decode::KERNEL;
use vmscope_model::{Finding, State};

use crate::node::{Call, Cure, Node, threads};
use crate::places::Words;

const COLLECT: &str = "garbage_collect(";

const FORCED: Cure = Cure {
    erlang: "`erlang:garbage_collect` and hibernating copy all that the process holds, however little is \
             garbage. Remove the call: the VM collects when it needs to. If it is there to free large \
             binaries, make it once in many rounds, or start the server with `{hibernate_after, Ms}`.",
    elixir: "`:erlang.garbage_collect` and `:hibernate` copy all that the process holds, however little is \
             garbage. Remove the call: the VM collects when it needs to. If it is there to free large \
             binaries, make it once in many rounds, or start the server with `hibernate_after: ms`.",
};
const MAILBOX: Cure = Cure {
    erlang: "Collections copy the messages that wait. Call `process_flag(message_queue_data, off_heap)` in \
             this process, and slow its senders down so that the mailbox stays short.",
    elixir: "Collections copy the messages that wait. Call `Process.flag(:message_queue_data, :off_heap)` \
             in this process, and slow its senders down so that the mailbox stays short.",
};
const HEAP: Cure = Cure {
    erlang: "Each collection copies what is alive, and a heap grows only in steps. Start the process with \
             room for its work: `{min_heap_size, Words}` in `spawn_opt`, and `min_bin_vheap_size` if it \
             handles large binaries. Take away a low `fullsweep_after`. Move large data that lasts to \
             ETS, which is never collected.",
    elixir: "Each collection copies what is alive, and a heap grows only in steps. Give the process room \
             for its work: `Process.flag(:min_heap_size, words)`, and `:min_bin_vheap_size` if it \
             handles large binaries. Take away a low `:fullsweep_after`. Move large data that lasts to \
             ETS, which is never collected.",
};

fn is_request((module, name): Call<'_>) -> bool {
    ["erlang", "erts_internal", "proc_lib"].contains(&module)
        && ["garbage_collect", "hibernate"].contains(&name)
}

/// A request to collect another process.
struct OfAnother;

impl Words for OfAnother {
    fn are_in(&self, line: &str) -> bool {
        line.split_once(COLLECT).is_some_and(|(_, rest)| !rest.starts_with(')'))
    }
}

/// A large heap is collected on a dirty scheduler once the call has returned, and another process's
/// heap by that process. So the call is seldom on the stack of its collection.
pub fn forced(node: &Node<'_>) -> Option<Finding> {
    const WORDS: &[&str] = &[COLLECT, "hibernate}", "hibernate("];
    let is_asking = |spot: &Spot| node.library_calls(spot).any(is_request);
    let collecting = node.open_where(|spot| spot.state() == State::Gc);
    node.weighs(collecting.time(), LARGE).then_some(())?;
    // Reading the source is too slow for every place at which a heap fills.
    let places = collecting.ranked(|spot| spot.line).into_iter().map(|(_, stake)| stake);
    let notable = places.filter(|stake| node.share(stake.time()) >= SLIGHT);
    let at_call = notable.flat_map(|stake| stake.0).filter(|spot| node.stands_at(spot, &[COLLECT]));
    let at_call: FxHashSet<_> = at_call.map(|spot| spot.context).collect();
    let is_forced = |spot: &Spot| {
        spot.does(Routine::CollectEarly.phrase())
            || is_asking(spot)
            || at_call.contains(&spot.context)
    };
    let early: Stake<'_> = collecting.0.iter().copied().filter(|it| is_forced(it)).collect();
    node.weighs(early.time(), LARGE).then_some(())?;
    let asking = node.open_where(is_asking);
    let sampled = node.place(&asking, WORDS);
    // One sample may be of a call that is made once.
    let place = (sampled.filter(|_| asking.time().count > 1))
        .or_else(|| node.written_under(&early, WORDS))
        .or_else(|| node.written_once(WORDS))
        .or_else(|| node.written_once(&OfAnother));
    let (place, threads) = (Some(place.or(sampled)?), threads(&early));
    let stake = node.open_where(|spot| {
        let pays = spot.state() == State::Gc && threads.contains(&spot.context.thread);
        is_asking(spot) || pays && (is_forced(spot) || spot.does(KERNEL))
    });
    let held = early
        .size()
        .map(|it| format!("Each goes through {} or more.", units::bytes(it.least() as f64)));
    let first = format!(
        "Collections that no full heap has caused take {} of the time.",
        node.percent(stake.time())
    );
    let evidence = [first].into_iter().chain(held).collect();
    let title = "Full garbage collections are forced again and again";
    node.finding(stake, "forced-collection", title, evidence, &FORCED, place)
}

pub fn of_process(node: &Node<'_>) -> Vec<Finding> {
    /// Code that builds large terms, as a compiler does, comes close to this.
    const DOMINANT: f64 = 0.45;
    // A sort's garbage is the work itself.
    let is_sorting = |spot: &Spot| {
        node.library_calls(spot)
            .any(|(_, name)| ["sort", "merge", "split"].iter().any(|it| name.contains(it)))
    };
    let kind = |spot: &Spot| {
        let thread = &node.profile.threads[spot.context.thread];
        Some(thread.kind.as_deref().unwrap_or(&thread.name))
    };
    let finding = |(kind, stake): (&str, Stake<'_>)| {
        node.weighs(stake.time(), DOMINANT).then_some(())?;
        let (crowded, others) =
            stake.0.iter().partition(|it| it.does(Routine::CollectMailbox.phrase()));
        let (crowded, others) = (Stake(crowded), Stake(others));
        let is_crowded = crowded.time().share_of(stake.time()) > 0.5;
        let (cure, size) = match is_crowded {
            true => (&MAILBOX, crowded.size().map(|it| format!("Its mailbox has {} messages meanwhile.", range(it)))),
            false => (&HEAP, others.size().map(|it| {
                let (bytes, words) = (units::bytes(it.least() as f64), units::count(it.least() / 8));
                format!("They are mostly of heaps that hold {bytes} or more, which is {words} words.")
            })),
        };
        let title = match &Vec::from_iter(threads(&stake))[..] {
            &[thread] => format!(
                "The process {} spends its time collecting garbage",
                node.profile.threads[thread].name
            ),
            _ => format!("Processes of `{kind}` spend their time collecting garbage"),
        };
        let first = format!("These collections take {} of the time.", node.percent(stake.time()));
        let option =
            node.written_once(&["fullsweep_after"]).filter(|&it| !is_crowded && node.has_run(it));
        let place = Some(option.or_else(|| node.sampled_place(&stake))?);
        let evidence = [first].into_iter().chain(size).collect();
        node.finding(stake, "process-collections", &title, evidence, cure, place)
    };
    let collecting = node.open().filter(|spot| spot.state() == State::Gc && !is_sorting(spot));
    group(collecting, kind).into_iter().filter_map(finding).collect()
}
