//! `vmscope record --mode exact` and `--capture`.

use std::fs;

use crate::lab::{column, libraries, on_each_release};

const FILE: &str = "exact.vmscope";
const CHAIN: &str = "subject:via_local/1;subject:local/1;subject:work/1;subject:helper/1";

#[test]
fn calls_are_counted_by_stack_and_process() {
    on_each_release(|lab| {
        lab.record(&[], &lab.erl(&["counted"]));
        let calls = lab.collapsed(FILE, "calls");
        assert_eq!(calls.from("subject:via_local/1").of(CHAIN), 1000);
        assert_eq!(calls.from("subject:count/1").of("subject:count/1"), 500);
        let report = lab.report(FILE);
        assert_eq!(column(&report, "warnings", "code"), ["tracing-overhead"]);
        let threads = column(&report, "threads", "name");
        let has = |name| threads.iter().any(|thread| thread.ends_with(name));
        assert!(
            has("> counter") && !has("> global_name_server"),
            "idle processes are left out: {threads:?}"
        );
    });
}

#[test]
fn a_filter_applies_to_modules_that_are_loaded_later() {
    on_each_release(|lab| {
        lab.record(&["--modules", "subj*"], &lab.erl(&["counted"]));
        let calls = lab.collapsed(FILE, "calls");
        assert_eq!(calls.of(CHAIN), 1000, "{calls:?}");
        assert_eq!(calls.sum(|_| true), 4 * 1000 + 500 + 1, "{calls:?}");
        assert!(lab.collapsed(FILE, "time").of("subject:nap/1;sleep") >= 15_000);
    });
}

#[test]
fn a_glob_that_matches_nothing_is_named() {
    on_each_release(|lab| {
        lab.record(&["--modules", "subj*,subj,lists"], &lab.erl(&["counted"]));
        let report = lab.report(FILE);
        let hint = |message: &&str| message.starts_with("No module that ran matches subj. ");
        assert!(column(&report, "warnings", "message").iter().any(hint), "{}", report["warnings"]);
    });
}

#[test]
fn only_slow_calls_are_captured_even_one_that_never_ends() {
    on_each_release(|lab| {
        let options = ["--capture", "subject:request/1", "--calls", "3", "--slower-than", "800ms"];
        lab.record(&options, &lab.erl(&["requests"]));
        let calls = lab.collapsed(FILE, "calls");
        assert_eq!((calls.of("subject:request/1"), calls.ending_in("subject:nap/1")), (2, 2));
        let time = lab.collapsed(FILE, "time");
        assert!(time.from("subject:nap/1").of("subject:nap/1;sleep") >= 1_500_000, "{time:?}");
        assert!(time.of("subject:request/1;sleep") >= 1_500_000, "{time:?}");
        let report = lab.report(FILE);
        let threads = column(&report, "threads", "name");
        let of_call = |call| threads.iter().filter(|name| name.ends_with(call)).count();
        assert_eq!(["(call 2)", "(call 5)", "quick calls", ""].map(of_call), [2, 2, 1, 5]);
        assert_eq!(report["spans"][0]["count"], 5);
        let shortfall = "Captured 2 of 3 calls. Quicker than the limit: 3. \
                         Still running when the recording ended: 1.";
        assert!(column(&report, "warnings", "message").contains(&shortfall), "{report}");
    });
}

#[test]
fn the_first_calls_of_a_module_that_is_loaded_later_are_captured() {
    on_each_release(|lab| {
        let ebin = libraries().join("programs/ebin");
        fs::copy(ebin.join("programs.beam"), lab.folder.path().join("programs.beam")).unwrap();
        let mut erl = lab.erl(&["late"]);
        erl.env_remove("ERL_LIBS").env("LATE", ebin);
        lab.record(&["--capture", "subject:local/1", "--calls", "2"], &erl);
        let calls = lab.collapsed(FILE, "calls");
        assert_eq!(calls.of("subject:local/1;subject:work/1;subject:helper/1"), 2, "{calls:?}");
        assert_eq!(calls.sum(|_| true), 6, "{calls:?}");
    });
}
