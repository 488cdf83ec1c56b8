//! The functions of ERTS whose presence on the C stack says what the time is spent on.
//!
//! Up to OTP 28 their symbols are exported. Later they are only in the file's symbol table, and a
//! stripped file has none. Then `vmscope_rehearsal` has the VM call this library from inside them.

use std::ffi::CStr;
use std::sync::{Mutex, OnceLock, PoisonError};

use vmscope_target::unwind::{Rules, Tables};

use super::backtrace;
use super::erts::symbol;
use super::image::Image;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Landmark {
    Collect,
    /// A BIF that is called like a function, or that goes on after it yielded.
    HeavyBif,
    DirtyNif,
    Length,
    Exit,
    Port,
    Poll,
    Timers,
    /// Between processes, or doing a process's chores.
    Schedule,
}

/// Without one of these, time would go to the wrong code.
pub const NEEDED: [Landmark; 5] =
    [Landmark::Collect, Landmark::HeavyBif, Landmark::DirtyNif, Landmark::Exit, Landmark::Schedule];

const SYMBOLS: &[(&CStr, Landmark)] = &[
    (c"erts_garbage_collect", Landmark::Collect),
    (c"erts_garbage_collect_nobump", Landmark::Collect),
    (c"erts_garbage_collect_hibernate", Landmark::Collect),
    (c"erts_garbage_collect_literals", Landmark::Collect),
    (c"erts_gc_after_bif_call", Landmark::Collect),
    (c"erts_gc_after_bif_call_lhf", Landmark::Collect),
    (c"erts_execute_dirty_system_task", Landmark::Collect),
    (c"_Z17beam_jit_call_bifP7processPmPKvPFmS0_S1_S3_Em", Landmark::HeavyBif),
    (c"erts_call_dirty_bif", Landmark::HeavyBif),
    (c"erts_call_dirty_nif", Landmark::DirtyNif),
    (c"erts_trapping_length_1", Landmark::Length),
    (c"erts_do_exit_process", Landmark::Exit),
    (c"erts_continue_exit_process", Landmark::Exit),
    (c"erts_port_task_execute", Landmark::Port),
    (c"erts_check_io", Landmark::Poll),
    (c"erts_bump_timers", Landmark::Timers),
    (c"erts_schedule", Landmark::Schedule),
];

/// The return addresses of each rehearsed stack, innermost first.
static REHEARSED: Mutex<Vec<(Landmark, Vec<usize>)>> = Mutex::new(Vec::new());

/// Each with the address of its function.
pub fn find(image: &Image, tables: &Tables) -> Vec<(usize, Landmark)> {
    if has_symbols() { by_symbol().to_vec() } else { by_rehearsal(image, tables) }
}

pub fn has_symbols() -> bool {
    NEEDED.iter().all(|needed| by_symbol().iter().any(|(_, found)| found == needed))
}

fn by_symbol() -> &'static [(usize, Landmark)] {
    static FOUND: OnceLock<Vec<(usize, Landmark)>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let exported = |&(name, landmark)| Some((symbol(name)?, landmark));
        let exported: Vec<_> = SYMBOLS.iter().filter_map(exported).collect();
        if exported.is_empty() { in_symbol_table() } else { exported }
    })
}

fn in_symbol_table() -> Vec<(usize, Landmark)> {
    Image::new().functions(|name| {
        SYMBOLS.iter().find(|(known, _)| known.to_bytes() == name).map(|&(_, landmark)| landmark)
    })
}

/// Notes the caller's C stack, on which a function of this kind is.
pub fn rehearse(landmark: Landmark) {
    const MOST_STACKS: usize = 256;
    let stack = (landmark, backtrace::frames().iter().map(|frame| frame.return_address).collect());
    let mut rehearsed = REHEARSED.lock().unwrap_or_else(PoisonError::into_inner);
    if rehearsed.len() < MOST_STACKS && !rehearsed.contains(&stack) {
        rehearsed.push(stack);
    }
}

fn by_rehearsal(image: &Image, tables: &Tables) -> Vec<(usize, Landmark)> {
    let rehearsed = REHEARSED.lock().unwrap_or_else(PoisonError::into_inner);
    let functions = |addresses: &[usize]| -> Vec<usize> {
        let in_erts = addresses.iter().filter(|address| image.code.contains(address));
        in_erts.filter_map(|address| Some(tables.rule(address - 1)?.function)).collect()
    };
    let stacks: Vec<_> = rehearsed.iter().map(|(kind, stack)| (*kind, functions(stack))).collect();
    let is_only_in = |kind: Landmark, function: &usize| {
        stacks.iter().all(|(other, stack)| *other == kind || !stack.contains(function))
    };
    let mut found = Vec::new();
    for (kind, stack) in &stacks {
        let candidates = match kind {
            // Collections start in many functions, which all lead to the inner ones.
            Landmark::Collect => &stack[..],
            Landmark::DirtyNif => &stack[..stack.len().min(1)],
            // The one that compiled code has called.
            _ => &stack[stack.len().saturating_sub(1)..],
        };
        // All but the scheduler may be called by it.
        let is_own = |function: &&usize| *kind == Landmark::Schedule || is_only_in(*kind, function);
        found.extend(candidates.iter().filter(is_own).map(|&function| (function, *kind)));
    }
    found
}
