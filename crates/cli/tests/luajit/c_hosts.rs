//! Hosts that do what real ones do with threads, signals, stacks, plugins and sandboxes.

use std::process::Command;

use tempfile::TempDir;
use vmscope_model::Metric;
use vmscope_testkit::{sampled, stdout, tool};

use crate::embedded::*;
use crate::support::*;

fn seconds_in(run: &Recorded, function: &str) -> f64 {
    amount(&run.profile, Metric::TIME, |_, names| names.contains(&function)) / 1e9
}

/// The host must print `output`, and have so many seconds in a function, on every build.
#[track_caller]
fn check(host: &Host, scenario: &str, output: &str, (function, seconds): (&str, f64)) {
    for command in host.commands(&[scenario]) {
        sampled(
            || record_unharmed(&[], &command, output),
            |run| {
                let found = seconds_in(&run, function);
                assert!((0.75..1.25).contains(&(found / seconds)), "{found} s in {function}");
            },
        );
    }
}

#[test]
fn an_abort_with_no_lua_frame_is_survived_and_recorded() {
    let host = Host::new("aborts");
    for scenario in ["tail-call", "error", "hooked"] {
        for command in host.commands(&[scenario]) {
            let run = record_unharmed(&[], &command, "done\n");
            assert!(!run.warns("listener-unsafe") && !run.warns("threads-unseen"));
            let start = |abort: &vmscope_model::Abort| &run.profile.functions[abort.start.function];
            let starts: Vec<_> = run.profile.aborts.values().map(|it| &start(it).name).collect();
            let expected = if scenario == "error" { "fail" } else { "request" };
            assert!(scenario == "hooked" || starts == [expected], "{starts:?}");
        }
    }
}

#[test]
fn a_state_that_has_moved_is_unharmed() {
    let host = Host::new("threads");
    for command in host.commands(&["moved"]) {
        record_unharmed(&["--rate", "20000"], &command, "done\n");
    }
}

#[test]
fn a_state_that_has_moved_is_charged_to_the_thread_that_runs_it() {
    let host = Host::new("threads");
    for command in host.commands(&["moved"]) {
        let in_lua = |run: Recorded| amount(&run.profile, Metric::TIME, |_, it| it != ["[host]"]);
        sampled(
            || in_lua(record_unharmed(&[], &command, "done\n")) / 1e9,
            // Of its 0.4 s, reading so deep a stack by system calls can take a third.
            |seconds| assert!((0.2..0.5).contains(&seconds), "{seconds}"),
        );
    }
}

#[test]
fn a_pool_of_threads_loses_no_time() {
    let host = Host::new("threads");
    for scenario in ["pool", "interpreted-pool"] {
        check(&host, scenario, "done\n", ("work", 0.4));
    }
}

#[test]
fn short_threads_have_their_time_after_the_rate_has_fallen() {
    check(&Host::new("threads"), "jobs", "done\n", ("work", 0.3));
}

#[test]
fn a_c_function_keeps_its_time_while_another_thread_runs_the_state() {
    check(&Host::new("threads"), "unlocked", "done\n", ("compute", 0.4));
}

#[test]
fn lua_on_a_fibre_is_sampled() {
    check(&Host::new("threads"), "fibre", "done\n", ("work", 0.4));
}

#[test]
fn the_host_gets_its_own_signals_and_none_of_ours() {
    let host = Host::new("signals");
    for (scenario, output) in [
        ("own", "20 signals\n"),
        ("waits", "0 signals\n"),
        ("catches", "0 signals\n"),
        ("resets", "0 signals\n"),
        ("cancels", "cleaned up\ncleaned up\n0 signals\n"),
        ("exec", "survived\n"),
    ] {
        check(&host, scenario, output, ("work", 0.3));
    }
}

#[test]
fn go_can_still_preempt_a_thread_that_has_run_lua() {
    let host = Host { folder: TempDir::new().unwrap() };
    let mut go = Command::new(tool("pprof").folder().join("go/bin/go"));
    go.args(["build", "-o"]).arg(host.program()).arg(file("hosts/preempted.go"));
    go.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
    go.env("CGO_ENABLED", "1").env("CC", "cc").env("CGO_LDFLAGS", shared_library().join(" "));
    stdout(go.env("CGO_CFLAGS", format!("-I{}", headers().display())));
    check(&host, "", "done\n", ("work", 0.1));
}

#[test]
fn a_tick_overflows_no_small_stack() {
    let host = Host::new("stacks");
    for scenario in ["thread", "signal", "later-signal"] {
        check(&host, scenario, "done\n", ("work", 0.3));
    }
    for command in host.commands(&["thread"]) {
        record_unharmed(&["--alloc", "--count-exits"], &command, "done\n");
    }
}

#[test]
fn a_plugin_can_be_reloaded_and_each_version_is_recorded() {
    let host = Host::linked("reload", &[]);
    let archive = built_in_sources().join("src/libluajit.a").display().to_string();
    for link in [shared_library(), vec![archive, "-lm".into()]] {
        let [first, second, third] = [1, 2, 3].map(|version| host.plugin(version, &link));
        for command in host.commands(&[&first, &second, &third]) {
            let run = record_unharmed(&[], &command, "version 1\nversion 2\nversion 3\n");
            assert_eq!((run.profile.processes.len(), run.profile.threads.len()), (1, 3));
            for version in ["version_1", "version_2", "version_3"] {
                assert!(seconds_in(&run, version) > 0.0, "{version}");
            }
        }
    }
}

#[test]
fn a_seccomp_filter_costs_one_fork_and_never_kills() {
    let host = Host::new("sandbox");
    for command in host.commands(&["threads"]) {
        record_unharmed(&[], &command, "0 forks after the first thread\n");
    }
    check(&host, "tightened", "the child's status is 0\n", ("work", 0.2));
}

#[test]
fn only_a_child_that_goes_on_with_lua_is_recorded() {
    let host = Host::new("forks");
    for command in host.commands(&[]) {
        let run = record_unharmed(&[], &command, &format!("{} done\n", "0".repeat(21)));
        assert_eq!(run.profile.processes.len(), 2);
        assert!(seconds_in(&run, "work") > 0.1);
    }
}
