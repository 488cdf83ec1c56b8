//! The programs modelled on public reports, and for each rule a second shape and a healthy neighbour.
//! Each runs on one build, or with `VMSCOPE_ALL_BUILDS` on all.

use vmscope_testkit::LuaJit;

use crate::rules::first_findings_on;
use crate::{Recording, program};

fn builds(name: &str) -> Vec<LuaJit> {
    let mut all = Vec::from(LuaJit::all());
    match std::env::var_os("VMSCOPE_ALL_BUILDS") {
        Some(_) => all,
        None => vec![all.swap_remove(name.len() % all.len())],
    }
}

fn check(name: &str, rule: &str, words: &[&str]) {
    first_findings_on(builds(name), name, rule, words);
    for luajit in builds(name).iter().filter(|_| name.starts_with("shapes")) {
        let findings =
            Recording::of(&[], luajit.command().arg(program(name)).arg("healthy")).findings();
        assert!(findings.is_empty(), "healthy, on {}: {findings:#?}", luajit.name);
    }
}

/// The newest builds compile `unpack`.
#[test]
fn a_table_made_for_a_call_that_is_not_compiled_is_that_calls_cost() {
    first_findings_on(
        vec![LuaJit::upstream()],
        "reported/script_call_unpack",
        "stitch",
        &["unpack"],
    );
}

macro_rules! cases {
    ($($folder:literal $name:ident: $rule:literal $words:expr;)*) => {
        $(#[test]
        fn $name() {
            check(concat!($folder, "/", stringify!($name)), $rule, &$words);
        })*

        pub const RULES: &[&str] = &[$($rule),*];
    };
}

cases! {
    "reported" append_save_file: "string-append" ["table.concat"];
    "reported" boxed_int64: "allocation" ["plain number"];
    "reported" collect_on_remove: "garbage-collection" ["Calls of collectgarbage"];
    "reported" ffi_new_nested: "allocation" ["too large", "refill"];
    "reported" pointer_difference: "not-compiled" ["two pointers", "uint8_t"];
    "reported" split_with_gmatch: "stitch" ["s:find"];
    "reported" deep_index_chain: "index-chain" ["`send`"];
    "shapes" layered_settings: "index-chain" ["up to 2"];
    "reported" queue_remove_front: "array-shift" ["head"];
    "shapes" undo_history: "array-shift" ["append"];
    "shapes" sliding_window: "array-shift" ["2,048 to 4,095"];
    "reported" rehash_churn: "rehash-churn" ["table.new", "4,096"];
    "shapes" recent_objects: "rehash-churn" ["1,024"];
    "reported" linear_search: "linear-search" ["second table"];
    "shapes" member_list: "linear-search" ["2,048"];
    "shapes" tokens_with_methods: "metatable-per-object" ["`new_token`"];
    "shapes" vectors: "metatable-per-object" ["Vector.new"];
    "reported" load_per_request: "repeated-load" ["Load it once"];
    "shapes" settings_each_time: "repeated-load" ["`read_settings`"];
    "reported" missing_require: "failed-require" ["Try once"];
    "shapes" fastest_codec: "failed-require" ["Try once"];
    "reported" trim_backtracking: "pattern-backtracking" ["two steps"];
    "shapes" trailing_blanks: "pattern-backtracking" ["512 to 1,023"];
    "reported" sub_rest_of_input: "string-rest" ["position"];
    "shapes" lines_by_match: "string-rest" ["position"];
    "reported" string_keys_grid: "string-key" ["one number"];
    "shapes" formatted_keys: "string-key" ["nest tables"];
    "reported" sort_key_in_comparator: "sort-comparator" ["`by_name`"];
    "shapes" nearest_first: "sort-comparator" ["`is_nearer`"];
    "reported" ffi_callback: "ffi-callback" ["loop in Lua"];
    "shapes" sorted_by_c: "ffi-callback" ["`order`"];
    "reported" disabled_log_arguments: "dropped-argument" ["log.debug"];
    "shapes" traced_in_vain: "dropped-argument" ["Tracer:note"];
    "reported" disabled_debug_message: "dropped-argument" ["logger:debug"];
    "reported" tooltip_selection_sort: "quadratic-sort" ["table.sort"];
    "shapes" bubble_sort: "quadratic-sort" ["`bubble`"];
    "reported" event_handlers_deep_copy: "deep-copy" ["`deep_copy`"];
    "shapes" copied_defaults: "deep-copy" ["util.clone"];
    "reported" cast_parses_type: "ffi-type-as-text" ["ffi.typeof"];
    "shapes" struct_by_name: "ffi-type-as-text" ["ffi.typeof"];
    "reported" shell_per_redraw: "process-per-call" ["os.getenv"];
    "shapes" folder_by_shell: "process-per-call" ["os.execute"];
}
