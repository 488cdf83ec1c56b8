use vmscope_sdk::Recorder;

use super::*;

#[test]
fn a_coroutine_goes_on_under_whoever_resumes_it() {
    let (profiler, [first, second, task]) = profiler(Level::Full, ["first", "second", "task"]);
    let mut recorder = profiler.recorder("main");
    recorder.enter(first);
    recorder.enter(task);
    recorder.step(0, PLAIN);
    let call = recorder.suspend();
    recorder.leave();
    recorder.enter(second);
    recorder.resume(call);
    recorder.step(1, PLAIN);
    recorder.step(2, PLAIN);
    drop(recorder);
    let (profile, found) = saved(&profiler);
    let expected = [("first;task".into(), 1.0), ("second;task".into(), 2.0)];
    assert_eq!(collapsed(&profile, "instructions"), expected.into());
    assert!(!collapsed(&profile, "calls").contains_key("second;task"));
    assert_eq!((found.pairs[0].count, found.jumps.len()), (2, 0));
}

fn recurse(recorder: &mut Recorder, function: FunctionId, depth: u32) {
    recorder.enter(function);
    for pc in (0..2).filter(|_| depth > 0) {
        recorder.step(pc, PLAIN);
        recurse(recorder, function, depth - 1);
    }
    recorder.leave();
}

#[test]
fn recursion_from_two_sites_does_not_double_the_tree() {
    let (profiler, [fib]) = profiler(Level::Counts, ["fib"]);
    recurse(&mut profiler.recorder("main"), fib, 14);
    let (profile, _) = saved(&profiler);
    assert_eq!(collapsed(&profile, "calls").values().sum::<f64>(), 32_767.0);
    assert!(profile.stacks.len() < 100, "{} stacks", profile.stacks.len());
}

#[test]
fn very_deep_calls_lose_their_callers_but_no_counts() {
    let (profiler, [deep]) = profiler(Level::Counts, ["deep"]);
    let mut recorder = profiler.recorder("main");
    for _ in 0..5000 {
        recorder.enter(deep);
        recorder.step(0, PLAIN);
    }
    drop(recorder);
    let (profile, found) = saved(&profiler);
    assert_eq!((warnings(&profile), found.summary.instructions), (vec!["stacks-cut"], 5000));
    assert_eq!(collapsed(&profile, "calls")["[callers cut];deep"], 5000.0 - 512.0);
}
