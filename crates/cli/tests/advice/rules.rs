use std::fs;

use serde_json::Value;
use vmscope_testkit::{LuaJit, exactly, repository, sampled};

use crate::{Recording, program, text};

pub fn marked_lines(name: &str) -> Vec<u64> {
    lines_with(name, "-- <<")
}

fn lines_with(name: &str, mark: &str) -> Vec<u64> {
    let source = fs::read_to_string(program(name)).unwrap();
    (1..).zip(source.lines()).filter(|(_, it)| it.ends_with(mark)).map(|(line, _)| line).collect()
}

/// The first finding on every build, which must be the only one of its rule and hold `words`.
fn first_findings(name: &str, rule: &str, words: &[&str]) -> Vec<Value> {
    // Emulation takes twenty times as long.
    let builds = if cfg!(target_arch = "aarch64") {
        vec![LuaJit::openresty()]
    } else {
        LuaJit::all().into()
    };
    first_findings_on(builds, name, rule, words)
}

pub fn first_findings_on(
    builds: Vec<LuaJit>,
    name: &str,
    rule: &str,
    words: &[&str],
) -> Vec<Value> {
    let marked = marked_lines(name);
    let on = |luajit: LuaJit| {
        let findings_with = |arguments| {
            let findings = Recording::of_program(&luajit, name, arguments).findings();
            let shares: f64 = findings.iter().map(|it| it["share"].as_f64().unwrap()).sum();
            assert!(shares <= 1.001, "{name} on {}: {findings:#?}", luajit.name);
            findings
        };
        let first = sampled(
            || findings_with(&[]),
            |findings| {
                let seen = format!("{name} on {}: {findings:#?}", luajit.name);
                exactly(|| {
                    let mut of_rule = findings.iter().filter(|it| it["rule"] == rule);
                    match of_rule.next().map(|it| it["line"].as_u64()) {
                        Some(Some(line)) => assert!(marked.contains(&line), "{seen}"),
                        Some(None) => assert!(marked.is_empty(), "{seen}"),
                        None => {}
                    }
                    assert_eq!(of_rule.next(), None, "{seen}");
                });
                let first = findings.first().expect(&seen);
                assert_eq!(first["rule"], rule, "{seen}");
                assert!(words.iter().all(|word| first.to_string().contains(word)), "{seen}");
                first.clone()
            },
        );
        let remains =
            |it: &Value| it["rule"] == rule || marked.iter().any(|line| it["line"] == *line);
        let mut fixed = findings_with(&["fix"]);
        // A small cause that the fix leaves may be much of what is then left.
        fixed.retain(|it| lines_with(name, "-- stays").iter().all(|line| it["line"] != *line));
        assert!(!fixed.iter().any(remains), "fixed, on {}: {fixed:#?}", luajit.name);
        first
    };
    builds.into_iter().map(on).collect()
}

macro_rules! cases {
    ($($folder:literal $name:ident: $rule:literal $words:expr;)*) => {
        $(#[test]
        fn $name() {
            first_findings(concat!($folder, "/", stringify!($name)), $rule, &$words);
        })*

        const RULES: &[&str] = &[$($rule),*];
    };
}

cases! {
    "slow" closure_in_loop: "closure" ["FNEW"];
    "programs" captured_local: "closure" ["UCLO", "`scale`"];
    "slow" stale_blacklist: "stale-blacklist" ["blacklisted", "closure"];
    "programs" early_callback: "stale-blacklist" ["runs into `step`"];
    "slow" tail_call_to_builtin: "tail-call-to-builtin" ["setmetatable", "runs into `new`"];
    "programs" tail_call_in_method: "tail-call-to-builtin" ["math.floor", "Grid:cell"];
    "programs" vararg_loop: "not-compiled" ["VARG"];
    "programs" struct_by_value: "not-compiled" ["FFI call"];
    "programs" two_arguments: "loop-never-closes" ["runs into the loop in `total`"];
    "programs" rotating_types: "loop-never-closes" ["type instability"];
    "programs" many_checks: "recording-limit" ["maxsnap=24"];
    "programs" long_body: "recording-limit" ["maxrecord=48"];
    "programs" jit_off_callee: "jit-off" ["`mix`"];
    "programs" jit_off_process: "jit-off" ["whole process"];
    "slow" stitch: "stitch" ["math.fmod", "% operator"];
    "programs" pattern_in_callee: "stitch" ["string.match", "s:byte"];
    "programs" generator: "stitch" ["switch of coroutines"];
    "programs" small_code_area: "flush-loop" ["-Omaxmcode="];
    "programs" flush_on_request: "flush-loop" ["jit.flush()"];
    "programs" reloaded_code: "compile-time" ["-joff"];
    "programs" many_short_loops: "compile-time" ["-joff"];
    "slow" branch_explosion: "too-many-side-traces" ["side traces", "maxside"];
    "programs" clamped_channels: "too-many-side-traces" ["side traces"];
    "slow" rare_branch_first: "hot-side-trace" ["far hotter"];
    "programs" warm_up_branch: "hot-side-trace" ["`smooth`"];
    "slow" mixed_types: "type-guard" ["ALOAD", "string"];
    "programs" mixed_fields: "type-guard" ["HLOAD", "number or string"];
    "slow" escaping_table: "allocation" ["stored in a table"];
    "programs" variable_key: "allocation" ["key that varies"];
    "slow" string_append: "string-append" ["buffer"];
    "programs" growing_field: "string-append" ["Log:add"];
    "programs" eager_collector: "garbage-collection" ["setpause"];
    "programs" full_collections: "garbage-collection" ["Calls of collectgarbage"];
}

#[test]
fn a_flush_loop_gets_a_limit_that_holds_every_function() {
    for finding in first_findings("slow/flush_loop", "flush-loop", &["at maxtrace"]) {
        let (_, after) = text(&finding, "advice").split_once("-Omaxtrace=").unwrap();
        let digits: String = after.chars().take_while(char::is_ascii_digit).collect();
        // Each of the 1,500 functions has a loop, and side traces out of it.
        assert!((4500..=16_000).contains(&digits.parse().unwrap()), "{finding:#}");
    }
}

#[test]
fn a_healthy_program_has_no_finding() {
    for luajit in LuaJit::all() {
        for name in ["slow/healthy", "programs/well_compiled"] {
            let findings = Recording::of_program(&luajit, name, &[]).findings();
            assert!(findings.is_empty(), "{name} on {}: {findings:#?}", luajit.name);
        }
    }
}

#[test]
fn the_manual_has_a_section_for_each_rule() {
    let manual = fs::read_to_string(repository().join("docs/findings.md")).unwrap();
    let sections: Vec<_> = manual.lines().filter_map(|line| line.strip_prefix("### ")).collect();
    let rules = [RULES, crate::costly::RULES, crate::hosts::RULES, crate::any_vm::RULES].concat();
    assert!(rules.iter().all(|rule| sections.contains(rule)), "{sections:?}");
}
