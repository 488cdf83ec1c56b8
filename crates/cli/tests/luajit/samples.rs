//! Sampled amounts, against what programs measure themselves.

use std::process::Command;

use vmscope_analysis::Hot;
use vmscope_model::*;
use vmscope_testkit::{LuaJit, exactly, sampled};

use crate::support::*;

pub fn check_phases(run: &Recorded) {
    let (profile, figures) = (&run.profile, run.figures());
    let [phases @ .., ("total", total)] = &figures[..] else {
        panic!("{}{}", run.stdout, run.stderr)
    };
    exactly(|| assert_eq!(phases.len(), 8));
    for (phase, seconds) in phases {
        let sampled = time_share(profile, |_, names| names.contains(phase));
        assert!(
            (sampled - seconds / total).abs() < 0.03,
            "{phase}: {sampled} for {}",
            seconds / total
        );
    }
    let ratio = Hot::time(profile).total().amount / (total * 1e9);
    assert!((0.9..1.1).contains(&ratio), "{ratio}");
    assert!(time_share(profile, |sample, _| sample.context.state == State::Unknown) < 0.02);

    let mostly = |phase: &str, state: State, least: f64, end: &[&str]| {
        let fitting = time_share(profile, |sample, names| {
            names.contains(&phase) && sample.context.state == state && names.ends_with(end)
        });
        let share = fitting / time_share(profile, |_, names| names.contains(&phase));
        assert!(share > least, "{phase} is {share} {state:?} in {end:?}");
    };
    mostly("phases.compiled", State::Compiled, 0.85, &["phases.compiled"]);
    // To an emulator, a division costs no more than the loop's counter.
    let least = if cfg!(target_arch = "aarch64") { 0.45 } else { 0.7 };
    mostly("phases.inlined", State::Compiled, least, &["phases.inlined", "outer", "inner"]);
    mostly("phases.interpreted", State::Interpreted, 0.85, &[]);
    mostly("phases.builtin", State::Native, 0.8, &["phases.builtin", "string.gsub"]);
    mostly("phases.collecting", State::Gc, 0.2, &[]);
    mostly(
        "phases.resuming",
        State::Compiled,
        0.7,
        &["phases.resuming", "coroutine.wrap function", "producer"],
    );
}

#[test]
fn phases_have_their_shares() {
    sampled_on_every_build(&["--rate", "1000"], "programs/phases.lua", |run| check_phases(&run));
}

/// Two works have the shares that they have timed. Gives the part of the CPU time that was sampled.
fn check_works(run: &Recorded, figures: &[(&str, f64)], tolerance: f64) -> f64 {
    let [one, other, ("total", total), ..] = figures else {
        panic!("{}{}", run.stdout, run.stderr)
    };
    let [first, second] =
        [one, other].map(|work| time_share(&run.profile, |_, names| names.contains(&work.0)));
    let (share, true_share) = (first / (first + second), one.1 / (one.1 + other.1));
    assert!((share - true_share).abs() < tolerance, "{share} for {true_share}");
    Hot::time(&run.profile).total().amount / (total * 1e9)
}

fn has_lost_its_clock(run: &Recorded) -> bool {
    run.figures()[3].1 > 0.0
}

/// The kernel's tick would meet it in a few fixed places, or never.
#[test]
fn a_thread_that_sleeps_all_the_time_keeps_its_perf_clock_and_its_shares() {
    for sleep in ["briefly", "punctually"] {
        let mut luajit = LuaJit::upstream().command();
        luajit.arg(file("programs/restless.lua")).arg(sleep);
        sampled(
            || record(&[], &luajit),
            |run| {
                exactly(|| assert!(!has_lost_its_clock(&run)));
                let ratio = check_works(&run, &run.figures(), 0.07);
                // Its system time is known by the tick alone, which may never meet a punctual thread.
                assert!(sleep == "punctually" || (0.8..1.1).contains(&ratio), "{ratio}");
            },
        );
    }
}

#[test]
fn a_long_system_call_keeps_its_time_also_by_the_tick_and_when_the_rate_has_fallen() {
    let mut luajit = LuaJit::upstream().command();
    luajit.arg(file("programs/long_calls.lua"));
    sampled(
        || record(&[], &luajit),
        |run| {
            let ratio = check_works(&run, &run.figures(), 0.04);
            assert!((0.9..1.1).contains(&ratio) && has_lost_its_clock(&run), "{ratio}");
        },
    );
    assert!(!has_lost_its_clock(&record(&["--rate", "250"], &luajit)));
}

/// As a container does, the program forbids the system call and then runs the real one.
fn forbidding_perf(verdict: &str, luajit: &LuaJit) -> Command {
    let mut command = luajit.command();
    command.arg(file("programs/forbid_perf.lua")).arg(verdict).arg(&luajit.program);
    command
}

#[test]
fn where_perf_is_forbidden_another_timer_is_chosen_and_named() {
    let luajit = LuaJit::upstream();
    let mut refused = forbidding_perf("refuse", &luajit);
    refused.arg(file("programs/phases.lua")).arg("6");
    let run = || {
        let run = record(&[], &refused);
        assert_eq!(run.status, Some(0));
        assert!(run.warns("fallback-timer") && run.read("report").contains("perf_event_open"));
        run
    };
    sampled(run, |run| check_phases(&run));

    let run = record(&[], forbidding_perf("kill", &luajit).arg(file("programs/three_lines.lua")));
    assert_eq!(run.status, Some(0));
    assert!(
        run.warns("fallback-timer")
            && time_share(&run.profile, |sample, _| sample.context.site.is_some()) > 0.5
    );
}

#[test]
fn allocations_are_charged_to_their_stacks_and_lines() {
    sampled_on_every_build(&["--alloc"], "programs/allocations.lua", |run| {
        let profile = &run.profile;
        exactly(|| assert_eq!(run.figures().len(), 3));
        for ((name, bytes), first_line) in run.figures().into_iter().zip([6, 10, 14]) {
            let sampled = amount(profile, Metric::ALLOCATED, |sample, names| {
                names.contains(&name)
                    && line(profile, sample).is_some_and(|lines| lines.contains(first_line))
            });
            assert!((0.8..1.2).contains(&(sampled / bytes)), "{name}: {sampled} for {bytes}");
        }
        let in_traces = amount(profile, Metric::ALLOCATED, |sample, names| {
            names.contains(&"in_trace") && sample.context.site.is_some()
        });
        assert!(in_traces > 0.75 * run.figures()[0].1);
    });
}

#[test]
fn collapsed_stacks_have_names_places_and_microseconds() {
    let run = record(&[], LuaJit::debian().command().arg(file("programs/family.lua")));
    let (collapsed, script) = (run.read("export -f collapsed"), file("programs/family.lua"));
    let script = script.display();
    assert!(
        collapsed
            .contains(&format!("main chunk ({script}:1);parent ({script}:13);spin ({script}:5) ")),
        "{collapsed}"
    );
    let weights =
        collapsed.lines().map(|row| row.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap());
    assert!(
        (weights.sum::<f64>() * 1e3 / Hot::time(&run.profile).total().amount - 1.0).abs() < 0.01
    );
}

#[test]
fn the_time_of_closing_a_state_is_on_its_own_thread() {
    let chunk = "kept = {} for i = 1, 4e5 do kept[i] = { i } end";
    let run = record(&["--rate", "20000"], LuaJit::upstream().command().args(["-e", chunk]));
    let after_close = time_share(&run.profile, |_, names| names == ["[host]"]);
    assert_eq!((run.profile.threads.len(), after_close > 0.0), (1, true));
}
