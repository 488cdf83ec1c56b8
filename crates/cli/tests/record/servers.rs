//! Windows and periods.

use rustix::process::Signal;
use vmscope_analysis::Hot;

use crate::support::*;

#[test]
fn each_window_is_a_recording_of_its_own() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&["--paused"]));
    running.hear("kill -USR1");
    // Compiled now, and sampled in the second window.
    running.ask("spin second 0.1");
    for chunk in ["first", "second"] {
        send(Signal::USR1, running.vmscope);
        running.hear("recording");
        running.ask(&format!("spin {chunk} 0.2"));
        send(Signal::USR1, running.vmscope);
        running.hear("paused; saved");
        running.ask("spin between 0.05");
    }
    running.finish().expect(0, &[]);

    let files = scratch.files();
    let [second, first] = [&files[0], &files[1]].map(|name| scratch.read(name));
    assert_eq!((files.len(), &*files[1]), (2, OUT));
    for (profile, chunk, other) in [(&first, "first", "second"), (&second, "second", "first")] {
        assert_spun(profile, chunk, 0.2);
        assert_eq!(seconds_in(profile, other) + seconds_in(profile, "between"), 0.0);
    }
    let (hottest, _) = Hot::time(&second).traces()[0];
    assert!(second.traces[hottest].body.is_some());
    assert!(second.sources.values().any(|source| source.name == "second" && source.text.is_some()));
    assert!(second.run.started_unix_ns >= first.run.started_unix_ns + first.duration_ns);
}

#[test]
fn a_run_without_a_window_says_so() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&["--paused"]));
    running.ask("spin work 0.05");
    running.finish().expect(0, &["paused throughout"]);
    let profile = scratch.read(OUT);
    assert!(profile.samples.is_empty() && warns(&profile, "never-resumed"));
}

#[test]
fn periods_stand_alone_and_add_up() {
    let scratch = Scratch::new();
    let options = ["--every", "200ms", "--label", "region=eu=west"];
    let mut running = Running::start(&mut scratch.record_obedient(&options));
    for order in ["spin work 0.4", "flush", "abort", "spin work 0.4"] {
        running.ask(order);
    }
    running.finish().expect(0, &[]);

    let periods: Vec<_> = scratch.files().iter().map(|name| scratch.read(name)).collect();
    assert!(periods.iter().filter(|period| seconds_in(period, "work") > 0.0).count() >= 3);
    for period in &periods {
        assert_eq!(period.run.labels, [("region".into(), "eu=west".into())]);
        assert!(period.samples.iter().all(|sample| sample.at_ns <= period.duration_ns));
    }
    let merged = vmscope_model::Profile::merge(periods);
    assert_spun(&merged, "work", 0.8);
    assert_eq!(merged.flushes.len(), 1);
}

#[test]
fn only_the_last_periods_are_kept() {
    let scratch = Scratch::new();
    scratch.write("out-20000101-000000.vmscope", "of an earlier run");
    let options = ["--every", "100ms", "--keep", "2"];
    let mut running = Running::start(&mut scratch.record_obedient(&options));
    running.ask("spin early 0.05");
    running.ask("run sleep 1");
    running.ask("spin late 0.02");
    running.finish().expect(0, &[]);

    let files = scratch.files();
    assert_eq!((files.len(), &*files[0]), (3, "out-20000101-000000.vmscope"));
    assert!(files[1..].iter().all(|name| seconds_in(&scratch.read(name), "early") == 0.0));
}

#[test]
fn a_recording_from_the_inbox_is_a_file_of_its_own() {
    let scratch = Scratch::new();
    let inner = [VMSCOPE, "record", "-o", "inner", "--", &luajit(), "obedient.lua"];
    let mut running = Running::start(scratch.record(&["--paused", "-o", OUT, "--"]).args(inner));
    running.ask("spin work 0.1");
    running.finish().expect(0, &[]);
    let profile = scratch.read(OUT);
    assert_spun(&profile, "work", 0.1);
    assert!(warns(&profile, "whole-run"));
}
