//! A finished timeline as Erlang terms, for eflambe's formats.

use rustc_hash::FxHashMap;
use rustler::{Atom, Encoder, Env, NifResult, Term};

use super::increment::Increment;
use super::tree::{Frame, Row};
use crate::wire::tree::Marker;

/// `[{Pid, Stack, Microseconds}]`: process by process, each in time order. A stack is innermost
/// first, and shares its tail with its caller's.
pub fn encode<'a>(env: Env<'a>, mut increments: Vec<Increment>) -> NifResult<Term<'a>> {
    increments.sort_by_key(|increment| increment.identity.thread);
    let mut frames = FxHashMap::default();
    let mut rows = Term::list_new_empty(env);
    for Increment { identity, growth, .. } in increments.into_iter().rev() {
        let mut stacks = vec![Term::list_new_empty(env)];
        for (parent, frame) in growth.nodes {
            let term = match frame {
                Frame::Function(function) => {
                    *frames.entry(function).or_insert_with(|| function.encode(env))
                }
                Frame::Marker(marker) => Atom::from_str(env, marker.name())?.encode(env),
                Frame::Sleep(..) => Atom::from_str(env, Marker::Sleep.name())?.encode(env),
            };
            stacks.push(stacks[parent as usize].list_prepend(term));
        }
        for (node, time_us) in whole_microseconds(&growth.rows, stacks.len()).into_iter().rev() {
            rows = rows.list_prepend((identity.pid, stacks[node], time_us));
        }
    }
    Ok(rows)
}

/// Most stretches are shorter than a microsecond. Rounding each stack's running total, upwards,
/// keeps that total right and lets every stack appear.
fn whole_microseconds(rows: &[Row], nodes: usize) -> Vec<(usize, u64)> {
    let mut totals_ns = vec![0u64; nodes];
    let mut rounded: Vec<(usize, u64)> = Vec::new();
    for row in rows {
        let node = row.node as usize;
        let before_us = totals_ns[node].div_ceil(1000);
        totals_ns[node] += row.time_ns;
        let time_us = totals_ns[node].div_ceil(1000) - before_us;
        match rounded.last_mut() {
            Some((last, sum_us)) if *last == node => *sum_us += time_us,
            _ if time_us > 0 => rounded.push((node, time_us)),
            _ => {}
        }
    }
    rounded
}
