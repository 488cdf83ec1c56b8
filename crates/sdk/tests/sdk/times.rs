//! A busy machine only ever adds time, so these tests assert lower bounds, and medians.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_slow_call_is_charged_to_the_call_and_its_loop() {
    for level in [Level::Timing, Level::Full] {
        let (profiler, [main]) = profiler(level, ["main"]);
        let builtin = profiler.define_function(Function::new("sleep").builtin()).unwrap();
        let mut recorder = profiler.recorder("main");
        recorder.enter(main);
        for _ in 0..5 {
            recorder.step(0, PLAIN);
            recorder.enter(builtin);
            sleep(Duration::from_millis(20));
            recorder.leave();
            recorder.step(1, BRANCH);
        }
        drop(recorder);
        let (profile, found) = saved(&profiler);
        assert!(found.rows[0].timing.as_ref().unwrap().min_ns > 19.9e6);
        assert!(found.rows[1].percentile_ns(50.0).unwrap() < 10e6);
        assert!(collapsed(&profile, "time")["main;sleep"] > 99e6);
        assert!(found.loops[0].total_ns.unwrap() > 99e6);
        let summary = found.summary;
        assert!(summary.overhead_ns.unwrap() + 99_000_000 < summary.elapsed_ns);
    }
}

#[test]
fn sparse_timing_does_not_keep_step_with_a_pattern() {
    let (profiler, [main]) = profiler(Level::Timing, ["main"]);
    let mut recorder = profiler.recorder("main");
    recorder.enter(main);
    for round in 0..40_000 {
        recorder.step(0, BRANCH);
        let started = Instant::now();
        while round % 2 == 0 && started.elapsed() < Duration::from_micros(5) {}
    }
    drop(recorder);
    let row = &saved(&profiler).1.rows[0];
    assert!(row.percentile_ns(40.0).unwrap() < 4e3 && row.percentile_ns(60.0).unwrap() > 4e3);
    assert!(row.mean_ns().unwrap() > 2e3);
}
