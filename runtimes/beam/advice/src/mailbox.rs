//! A `receive` that passes over a long mailbox.

use vmscope_advice::{NOTABLE, Spot, Stake, per_line, range};
use vmscope_beam_agent::wire::routine::Routine;
use vmscope_model::{Finding, State};

use crate::node::{Cure, Node, has_size};

const LONG: u64 = 64;
const CURE: Cure = Cure {
    erlang: "A `receive` tries every older message before the one that it wants. For an answer, call \
             `make_ref/0` or `monitor/2` in the same function and match that reference in every clause: \
             the VM then skips the older ones. Otherwise take messages in the order they come, keep \
             those for later in a `queue` or a map, and drop the unknown ones.",
    elixir: "A `receive` tries every older message before the one that it wants. For an answer, call \
             `make_ref/0` or `Process.monitor/1` in the same function and match `^ref` in every clause: \
             the VM then skips the older ones. Otherwise take messages in the order they come, keep \
             those for later in a `:queue` or a `Map`, and drop the unknown ones.",
};

pub fn selective_receive(node: &Node<'_>) -> Vec<Finding> {
    /// A reference lets a `receive` jump far into a mailbox, and then taking a message costs as much
    /// as finding it.
    const LEAST_PER_TAKING: f64 = 4.0;
    let finding = |_, stake: Stake<'_>| {
        let is_deep = |spot: &&Spot| spot.does(Routine::Mailbox.phrase()) && has_size(spot, LONG);
        let deep: Stake<'_> = stake.0.iter().copied().filter(is_deep).collect();
        let taking = stake.time_where(|spot| spot.does(Routine::Receive.phrase()));
        let is_scan = deep.time().amount >= LEAST_PER_TAKING * taking.amount;
        (is_scan && node.weighs(deep.time(), 2.0 * NOTABLE)).then_some(())?;
        let evidence = vec![format!(
            "Passing over messages that no clause matches takes {} of the time, with {} in the mailbox.",
            node.percent(stake.time()),
            range(deep.size()?),
        )];
        let place = node.place(&deep, &["receive"]);
        let title = "A `receive` searches a long mailbox for each message";
        node.finding(stake, "selective-receive", title, evidence, &CURE, place)
    };
    // Trying the clauses is the function's own code.
    let is_own = |spot: &&Spot| spot.callee.is_none() && spot.state() != State::Gc;
    per_line(node.open().filter(is_own), &finding)
}
