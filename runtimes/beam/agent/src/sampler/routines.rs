//! Which of ERTS's C functions does what.

use std::ffi::CStr;

use rustc_hash::FxHashMap;
use vmscope_target::unwind::{Rules, Tables};

use super::erts::symbol;
use super::image::Image;
use super::machine;
use super::memory::Mapped;
use crate::wire::routine::Routine::{self, *};

/// How their names start. Each is global, or called from one that is.
const PREFIXES: &[(Routine, &[&str])] = &[
    (Allocate, &["erts_alcu_", "erts_heap_alloc"]),
    (AppendBinary, &["erts_bs_append"]),
    (Arithmetic, &["erts_mixed_", "erts_mul_add", "erts_unary_minus"]),
    (
        Bignum,
        &["big_", "erts_band", "erts_bnot", "erts_bor", "erts_bxor", "erts_int_", "erts_shift"],
    ),
    (BuildBinary, &["beam_jit_bs_init", "erts_bs_put_", "erts_new_bs_put_"]),
    (
        Call,
        &[
            "erts_active_export_entry",
            "erts_find_export_entry",
            "erts_find_function",
            "fixed_apply",
        ],
    ),
    (Compare, &["erts_cmp"]),
    (CompileRegex, &["erts_pcre_compile", "erts_pcre2_compile_8", "pcre2_compile_8"]),
    (
        Copy,
        &[
            "copy_object",
            "copy_shallow",
            "copy_shared",
            "copy_struct",
            "size_object",
            "size_shared",
        ],
    ),
    (
        CopyBinary,
        &[
            "beam_jit_bs_put_binary",
            "erts_bs_private_append",
            "erts_bs_put_binary",
            "erts_copy_bits",
            "erts_new_bs_put_binary",
        ],
    ),
    (Dictionary, &["erts_pd_hash_"]),
    (Encode, &["beam_jit_decode_dist", "erts_decode_", "erts_encode_"]),
    (Exception, &["build_stacktrace", "handle_error"]),
    (Hash, &["erts_internal_hash", "make_hash", "make_internal_hash", "trapping_make_hash"]),
    (Idle, &["scheduler_wait"]),
    (Length, &["erts_trapping_length"]),
    (Literals, &["erts_check_copy_literals", "erts_check_process_code", "erts_copy_literals"]),
    (Load, &["erts_finish_loading", "erts_prepare_loading"]),
    (Lock, &["erts_proc_lock_failed"]),
    (Locking, &["ethr_rwmutex_rlock", "ethr_rwmutex_rwlock"]),
    (Mailbox, &["erts_msgq_", "erts_proc_sig_receive_helper"]),
    (
        Map,
        &[
            "beam_jit_get_map",
            "erts_gc_new_map",
            "erts_gc_new_small_map",
            "erts_gc_update_map",
            "erts_hashmap_",
            "erts_maps_",
            "get_map_element",
        ],
    ),
    (MatchBinary, &["beam_jit_bs_get", "erts_bs_get_", "erts_bs_start_match"]),
    (
        Receive,
        &[
            "beam_jit_remove_message",
            "beam_jit_take_receive_lock",
            "beam_jit_timeout",
            "beam_jit_wait_",
        ],
    ),
    (Send, &["erl_send", "erts_queue_message", "erts_queue_proc_message", "erts_send_message"]),
    (Signals, &["erts_proc_sig_fetch", "erts_proc_sig_handle_"]),
    (Spawn, &["erl_create_process"]),
];

/// What these call for their work is found also where it has no name. Those without a routine
/// call the functions that all may need.
const INTERFACE: &[(&CStr, Option<Routine>)] = &[
    (c"enif_make_copy", Some(Copy)),
    (c"enif_compare", Some(Compare)),
    (c"enif_is_identical", Some(Compare)),
    (c"enif_get_map_value", Some(Map)),
    (c"erl_drv_rwlock_rlock", Some(Locking)),
    (c"erl_drv_rwlock_rwlock", Some(Locking)),
    (c"erl_drv_rwlock_runlock", None),
    (c"enif_make_list_cell", None),
    (c"enif_make_tuple_from_array", None),
];

/// By the address of the function.
pub fn find(image: &Image, tables: &Tables) -> FxHashMap<usize, Routine> {
    let called = INTERFACE.iter().filter_map(|&(name, routine)| {
        let function = tables.rule(symbol(name)?)?;
        let code = function.function..function.function + function.function_bytes as usize;
        let targets = machine::targets(&Mapped::NOTHING, code, true).into_iter();
        let is_function = |&at: &usize| tables.rule(at).is_some_and(|rule| rule.function == at);
        Some(targets.filter(is_function).map(move |target| (target, routine)))
    });
    let mut found = unambiguous(called.flatten());
    found.extend(image.functions(classifier()));
    found.extend(symbol(c"pthread_mutex_lock").map(|address| (address, Locking)));
    found
}

/// The addresses that come with one routine and nothing else.
pub fn unambiguous(
    seen: impl Iterator<Item = (usize, Option<Routine>)>,
) -> FxHashMap<usize, Routine> {
    let mut all = FxHashMap::default();
    for (address, routine) in seen {
        all.entry(address).or_insert(routine).take_if(|known| Some(*known) != routine);
    }
    all.into_iter().filter_map(|(address, routine)| Some((address, routine?))).collect()
}

/// The longest prefix counts.
fn classifier() -> impl Fn(&[u8]) -> Option<Routine> {
    let pairs =
        PREFIXES.iter().flat_map(|(routine, all)| all.iter().map(|it| (it.as_bytes(), *routine)));
    let mut sorted: Vec<_> = pairs.collect();
    sorted.sort_by_key(|&(prefix, _)| prefix);
    move |name| {
        // C++ puts a name's length before it.
        let mangled = name.strip_prefix(b"_Z");
        let name = mangled
            .map_or(name, |it| &it[it.iter().take_while(|it| it.is_ascii_digit()).count()..]);
        let before = &sorted[..sorted.partition_point(|&(prefix, _)| prefix <= name)];
        let found = before.iter().rev().take(2).find(|(prefix, _)| name.starts_with(prefix));
        found.map(|&(_, routine)| routine).or((name == b"eq").then_some(Compare))
    }
}

#[test]
fn a_name_has_the_routine_of_its_longest_prefix() {
    let classify = classifier();
    for (routine, prefixes) in PREFIXES {
        prefixes.iter().for_each(|it| assert_eq!(classify(it.as_bytes()), Some(*routine), "{it}"));
    }
    assert_eq!(classify(b"erts_bs_put_binary_all"), Some(CopyBinary));
    assert_eq!(classify(b"erts_bs_put_float"), Some(BuildBinary));
    assert_eq!(classify(b"_Z20beam_jit_wait_lockedP7processPKv"), Some(Receive));
    assert_eq!(classify(b"equal"), None);
}
