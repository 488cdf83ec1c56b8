//! What `vmscope_exhibits`, `vmscope_inventory` and the tracer ask about processes.

use rustler::{Binary, Env, Term};
use vmscope_target::memory::{Memory, ReadablePages};

use super::exhibits::{self, Exhibits, known};
use super::reason::MOST_FRAME_WORDS;
use crate::session::binary;
use crate::wire::wait::Reason;

/// `nil`, or the check that has failed.
#[rustler::nif]
fn study_exhibits(exhibits: Exhibits<'_>) -> Option<&'static str> {
    exhibits::study(&exhibits).err()
}

#[rustler::nif]
fn knows_processes() -> bool {
    known().is_some()
}

#[rustler::nif]
fn knows_heaps() -> bool {
    known().is_some_and(|it| it.heap.is_some() && it.shapes.is_some())
}

/// The process's number and its identity, which is empty if it cannot be read.
#[rustler::nif]
fn identity<'a>(env: Env<'a>, pid: Term<'a>) -> (usize, Binary<'a>) {
    let identity = known().and_then(|it| it.identity(pid.as_c_arg()));
    (pid.as_c_arg(), binary(env, &identity.unwrap_or_default()))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn weigh_dictionary(pid: Term<'_>) -> usize {
    known().and_then(|it| it.weigh_dictionary(pid.as_c_arg())).unwrap_or_default()
}

#[rustler::nif(schedule = "DirtyCpu")]
fn weigh_message(pid: Term<'_>) -> (usize, usize) {
    let size = known().and_then(|it| it.weigh_message(pid.as_c_arg())).unwrap_or_default();
    (size.bytes, size.binaries)
}

/// For a process that this thread is switching out, and that stands still until it has.
pub fn why_it_sleeps(pid: usize) -> Option<(Reason, Option<usize>)> {
    let (processes, pages) = (known()?, ReadablePages::default());
    let (memory, table) = (Memory::of(&pages), &processes.table);
    let process = processes.fields.snapshot(memory, table.at(table.slot_of(pid)))?;
    Some(processes.reason(
        memory,
        &process,
        process.top_of_stack(memory, &mut [0; MOST_FRAME_WORDS]),
    ))
}
