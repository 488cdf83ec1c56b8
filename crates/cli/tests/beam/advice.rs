//! The programs modelled on public reports, and for each rule a second shape and a healthy neighbour.
//! Each runs on one release, or with `VMSCOPE_ALL_BUILDS` on all.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;
use vmscope_testkit::{exactly, repository, sampled, stdout};

use crate::support::{Folder, NO_SPINNING, RELEASES, program};

/// A name, its release, its rule, and words of the cure.
type Case = (&'static str, &'static str, &'static str, &'static str);

const REPORTED: &[Case] = &[
    ("append_accumulator", "otp29", "list-append", "lists:reverse/1"),
    ("binary_buffer_copy", "otp28", "binary-copy", "iolist_to_binary/1"),
    ("closure_copies_state", "otp25", "term-copy", "before the fun"),
    ("ensure_loaded_missing", "otp29", "code-server", "Ask once"),
    ("ets_scan", "otp28", "ets-scan", "as an index"),
    ("forced_gc", "otp25", "forced-collection", "Remove the call"),
    ("length_in_guard", "otp29", "list-walk", "[_, _ | _]"),
    ("persistent_term_updates", "otp28", "persistent-term-update", "ETS table"),
    ("regex_each_call", "otp25", "regex-recompiled", "re:compile/2"),
    ("selective_receive", "otp29", "selective-receive", "make_ref/0"),
    ("server_for_reads", "otp28", "server-bottleneck", "ets:update_counter/4"),
];
const SHAPES: &[Case] = &[
    ("backlog", "otp25", "list-append", "`queue`"),
    ("prices", "otp28", "list-walk", "in a map"),
    ("sessions", "otp29", "ets-scan", "tuple key"),
    ("totals", "otp25", "ets-scan", "as an index"),
    ("filters", "otp29", "regex-recompiled", "re:compile/2"),
    ("fields", "otp28", "pattern-recompiled", "binary:compile_pattern/1"),
    ("flagged", "otp25", "pattern-recompiled", "binary:compile_pattern/1"),
    ("workers", "otp29", "term-copy", "before the fun"),
    ("janitor", "otp28", "forced-collection", "Remove the call"),
    ("journal", "otp25", "binary-copy", "stored in ETS"),
    ("urgent", "otp25", "selective-receive", "in the order they come"),
    ("settings", "otp28", "term-copy", "keys of their own"),
    ("renderer", "otp29", "server-bottleneck", "Let the callers do the work"),
    ("sweeps", "otp28", "process-collections", "fullsweep_after"),
    ("flooded", "otp29", "process-collections", "off_heap"),
    ("plugins", "otp25", "code-server", "Ask once"),
];
const ELIXIR_SHAPES: &[Case] = &[
    ("readings", "otp25", "list-walk", "List.to_tuple/1"),
    ("catalog", "otp25", "term-copy", "Agent.get"),
    ("flags", "otp25", "persistent-term-update", ":counters"),
];

/// Calls `check` for each case, in a folder with what its release's compiler makes of its file.
fn on_releases(cases: &[Case], file: fn(&str) -> String, check: impl Fn(&Folder, &str, Case)) {
    let all = std::env::var_os("VMSCOPE_ALL_BUILDS").is_some();
    for release in RELEASES {
        let (folder, own) = (Folder::with(&[]), cases.iter().filter(|it| all || it.1 == release));
        let files: BTreeSet<_> = own.clone().map(|case| program(&file(case.0))).collect();
        stdout(folder.tool(release, "erlc").args(files));
        own.for_each(|&case| check(&folder, release, case));
    }
}

/// These programs are brief, and the line to blame may have a hundredth of their time.
const STEADY: &[&str] = &["--rate", "1000"];

fn findings(folder: &Folder, options: &[&str], command: &mut Command) -> Vec<Value> {
    // What it costs to wake a second scheduler depends on the machine, and may earn `scheduler-time`.
    if command.get_args().last().is_some_and(|variant| variant == "healthy") {
        command.args(["+S", "1"]);
    }
    folder.record_stdout(options, command.args(["-s", "erlang", "halt"]));
    let report = stdout(folder.vmscope().args(["report", "-f", "json", "test.vmscope"]));
    let found = serde_json::from_str::<Value>(&report).unwrap()["findings"].take();
    // A busy machine adds that one.
    found.as_array().unwrap().iter().filter(|it| it["rule"] != "starved-cpu").cloned().collect()
}

/// `run` gives the findings of a variant.
fn check(file: &str, mark: &str, (name, _, rule, cure): Case, run: impl Fn(&str) -> Vec<Value>) {
    let text = fs::read_to_string(program(file)).unwrap();
    let line = 1 + text.lines().position(|line| line.ends_with(mark)).unwrap();
    let is_ours = |finding: &Value| finding["file"].as_str().is_some_and(|it| it.ends_with(file));
    sampled(
        || run("slow"),
        |found| {
            let seen = format!("{name}: {found:#?}");
            exactly(|| {
                assert!(found.iter().all(|it| it["file"].is_null() || is_ours(it)), "{seen}")
            });
            let first = found.first().expect(&seen);
            assert!(first["rule"] == rule && first["line"] == line, "{seen}");
            assert!(first["advice"].as_str().unwrap().contains(cure), "{seen}");
        },
    );
    let fixed = run("fixed");
    assert!(fixed.iter().all(|it| it["rule"] == "scheduler-time"), "{name}, fixed: {fixed:#?}");
}

fn check_shape(file: &str, case: Case, run: impl Fn(&str) -> Vec<Value>) {
    check(file, &format!("<< {}", case.0), case, &run);
    let healthy = run("healthy");
    assert!(healthy.is_empty(), "{}, healthy: {healthy:#?}", case.0);
}

#[test]
fn the_first_finding_of_each_reported_program_is_its_cure() {
    let file = |name: &str| format!("reported/{name}.erl");
    on_releases(REPORTED, file, |folder, release, case @ (name, ..)| {
        check(&file(name), "% culprit", case, |variant| {
            findings(folder, &[], folder.erl(release).args(["-run", name, "main", variant]))
        });
    });
}

#[test]
fn rules_hold_for_other_shapes_and_spare_healthy_programs() {
    let file = |_: &str| "shapes.erl".into();
    on_releases(SHAPES, file, |folder, release, case @ (name, ..)| {
        check_shape("shapes.erl", case, |variant| {
            findings(
                folder,
                STEADY,
                folder.erl(release).args(["-run", "shapes", "main", name, variant]),
            )
        });
    });
}

#[test]
fn elixir_code_gets_its_advice_in_elixir() {
    let all = std::env::var_os("VMSCOPE_ALL_BUILDS").is_some();
    for elixir in ["elixir"].into_iter().chain(all.then_some("elixir-1.19")) {
        let folder = Folder::with(&[]);
        stdout(folder.tool(elixir, "elixirc").arg(program("shapes.ex")));
        let ebin = "IO.write(:code.lib_dir(:elixir, :ebin))";
        let ebin = stdout(folder.tool(elixir, "elixir").args(["-e", ebin]));
        for &case @ (name, ..) in ELIXIR_SHAPES {
            check_shape("shapes.ex", case, |variant| {
                let mut erl = folder.tool(if elixir == "elixir" { "otp25" } else { elixir }, "erl");
                erl.args(NO_SPINNING).args(["-noshell", "-pa", &ebin]);
                findings(
                    &folder,
                    STEADY,
                    erl.args(["-run", "Elixir.Shapes", "main", name, variant]),
                )
            });
        }
    }
}

#[test]
fn the_manual_has_a_section_for_each_rule() {
    let manual = fs::read_to_string(repository().join("docs/findings-beam.md")).unwrap();
    for rule in [REPORTED, SHAPES].concat().iter().map(|case| case.2).chain(["scheduler-time"]) {
        assert!(manual.contains(&format!("\n### {rule}\n")), "{rule}");
    }
}
