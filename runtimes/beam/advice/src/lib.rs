//! What to change in an Erlang or Elixir program.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod collections;
mod copies;
mod lists;
mod mailbox;
mod node;
mod patterns;
mod places;
mod scheduler_time;
mod servers;
mod shared;
mod tables;

use vmscope_model::{Dialect, Finding, Mode, Order, Profile};

use crate::node::Node;

/// Costliest first. A cause comes before the rules for what it may lead to: a busy server, or
/// collections.
pub fn findings(profile: &Profile, dialect: &dyn Dialect) -> Vec<Finding> {
    // Tracing inflates calls, and sees neither activities nor sizes.
    if profile.run.mode == Mode::Exact {
        return Vec::new();
    }
    let node = Node::new(profile, dialect);
    let mut findings = Vec::from_iter(shared::persistent_term_update(&node));
    findings.extend(shared::code_server(&node));
    findings.extend(mailbox::selective_receive(&node));
    findings.extend(tables::scan(&node));
    findings.extend(tables::fold(&node));
    findings.extend(patterns::regex(&node));
    findings.extend(patterns::binary(&node));
    findings.extend(lists::walks(&node));
    findings.extend(copies::binary(&node));
    findings.extend(copies::term(&node));
    findings.extend(collections::forced(&node));
    findings.extend(servers::bottleneck(&node));
    findings.extend(collections::of_process(&node));
    findings.order_by(|a, b| b.share.total_cmp(&a.share));
    // Schedulers spin while they wait for the slow part, so they never lead where that is known.
    let does_not_lead = |own: &Finding| findings.first().is_none_or(|it| it.share > own.share);
    findings.extend(scheduler_time::find(&node).filter(does_not_lead));
    findings.order_by(|a, b| b.share.total_cmp(&a.share));
    findings
}
