use vmscope_model::*;
use vmscope_testkit::{LuaJit, exactly, sampled, stdout};

use super::{is_in, timing};
use crate::support::*;

const UPDATE: &str = "arcade.game.update";
const CAPTURE: [&str; 2] = ["--capture", UPDATE];

fn record_game(options: &[&str]) -> Recorded {
    let run = record(options, LuaJit::upstream().command().arg(file("spans/game.lua")));
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    run
}

#[test]
fn every_captured_call_is_timed_and_the_slow_ones_keep_their_stacks() {
    sampled_on_every_build(&CAPTURE, "spans/game.lua", |run| {
        let (profile, calls) = (&run.profile, timing(&run.profile, UPDATE));
        exactly(|| {
            assert_eq!(run.stdout, "hook\tnil\t\t0\nrestored\tfalse\n");
            // One of the calls has thrown an error.
            assert_eq!(calls.timed, 399);
            assert!(profile.samples.iter().all(|sample| is_in(sample, UPDATE)));
            assert_eq!(time_share(profile, |_, names| names.contains(&"draw")), 0.0);
            let repeats = |_: &Sample, names: &[&str]| {
                names.iter().filter(|it| it.ends_with("update")).count() > 1
            };
            assert_eq!(time_share(profile, repeats), 0.0);
        });
        assert!((0.5e6..15e6).contains(&calls.percentile(50.0).unwrap()), "{calls:?}");
        let saving = |span: &&KeptSpan| {
            let samples = span.samples.iter().filter(|it| names(profile, it).contains(&"autosave"));
            let saving_ns: f64 = samples.map(|sample| sample.amount).sum();
            saving_ns > 15e6 && saving_ns < 1.5 * span.total_ns as f64
        };
        assert_eq!(profile.kept_spans.iter().filter(saving).count(), 4);
    });
}

#[test]
fn quick_calls_are_counted_but_set_apart() {
    let run = || record_game(&[&CAPTURE[..], &["--slower-than", "25ms"]].concat());
    sampled(run, |Recorded { profile, .. }| {
        exactly(|| assert_eq!(timing(&profile, UPDATE).timed, 399));
        assert!(time_share(&profile, |_, names| names.contains(&"autosave")) > 0.75);
        let quick =
            |function| amount(&profile, Metric::QUICK, |_, names| names.contains(&function));
        assert!(quick("physics") > 200e6 && quick("autosave") == 0.0);
    });
    assert_eq!(
        timing(&record_game(&[&CAPTURE[..], &["--calls", "5"]].concat()).profile, UPDATE).timed,
        5
    );
}

#[test]
fn the_function_is_put_back_when_the_recording_ends() {
    let run = record_game(&[&CAPTURE[..], &["-d", "300ms"]].concat());
    assert_eq!(run.stdout, stdout(LuaJit::upstream().command().arg(file("spans/game.lua"))));
    assert!(timing(&run.profile, UPDATE).timed > 0);
}

#[test]
fn a_function_is_found_late_and_stays_compiled_and_may_yield() {
    let script = "local sum = 0 for step = 1, 1e6 do sum = sum + step end
        function tick(count) for step = 1, count do sum = sum + step % 7 end coroutine.yield() end
        local ticks = coroutine.wrap(function() while true do tick(1e6) end end)
        for _ = 1, 100 do ticks() end";
    for luajit in LuaJit::all() {
        let run = || record(&["--capture", "tick"], luajit.command().args(["-e", script]));
        sampled(run, |Recorded { profile, .. }| {
            assert!((97..=99).contains(&timing(&profile, "tick").timed));
            assert!(
                time_share(&profile, |sample, _| sample.context.state == State::Interpreted) < 0.1
            );
        });
    }
}

#[test]
fn a_function_that_is_not_there_is_named() {
    let run =
        record(&["--capture", "no.such"], LuaJit::upstream().command().args(["-e", "local such"]));
    assert!(run.status == Some(0) && run.warns("nothing-captured"), "{}", run.stderr);
    let refused = vmscope()
        .args(["record", "--capture", "a..b", "-o", "run.vmscope", "--force", "--", "true"])
        .current_dir(run.folder.path())
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("names no function"));
}

#[test]
fn zones_are_spans_that_nest() {
    let folder = tempfile::TempDir::new().unwrap();
    crate::modules::install(folder.path());
    let script = "package.path = './?.lua' local vmscope = require('vmscope')
        local function work() local sum = 0 for step = 1, 3e6 do sum = sum + step % 7 end return sum end
        for _ = 1, 20 do assert(vmscope.zone('frame', vmscope.zone, 'physics', work) > 0) vmscope.zone('frame', work) end";
    let run = record_in(folder, &["--wall"], LuaJit::upstream().command().args(["-e", script]));
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    assert_eq!(["frame", "physics"].map(|name| timing(&run.profile, name).timed), [40, 20]);
    let paths = run.profile.samples.iter().filter_map(|sample| sample.context.span);
    let paths = std::collections::BTreeSet::from_iter(paths.map(|it| Vec::from_iter(it.names())));
    assert_eq!(Vec::from_iter(paths), [vec!["frame"], vec!["frame", "physics"]]);
}

#[test]
fn a_program_that_wraps_the_function_itself_or_has_hidden_the_ffi_is_unharmed() {
    let rewraps = "gone = {} gone = nil collectgarbage()
        function tick() for _ = 1, 1e6 do end end
        local inner, outer
        outer = function() return (inner()) end
        while os.clock() < 0.4 do
          if tick ~= outer then inner, tick = tick, outer end
          tick()
        end";
    let hides = "local kept = require('ffi').new('struct { int x; }', 7) package.loaded.ffi = nil
        function tick() for _ = 1, 1e6 do end end
        while os.clock() < 0.1 do tick() end assert(kept.x == 7)";
    for (script, warning) in [(rewraps, "capture-replaced"), (hides, "spans-unavailable")] {
        let run = record(&["--capture", "tick"], LuaJit::upstream().command().args(["-e", script]));
        assert!(run.status == Some(0) && run.warns(warning), "{warning}: {}", run.stderr);
    }
}

#[test]
fn periods_each_stand_alone_and_merge_into_all_the_calls() {
    let folder = tempfile::TempDir::new().unwrap();
    let options = [&CAPTURE[..], &["--every", "150ms", "--slower-than", "25ms"]].concat();
    stdout(&mut recorder(
        folder.path(),
        &options,
        LuaJit::upstream().command().arg(file("spans/game.lua")),
    ));
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let file = std::fs::File::open(entry.unwrap().path()).unwrap();
        vmscope_recording::read(file, vmscope_recording::Bodies::All).unwrap()
    };
    let periods = Vec::from_iter(std::fs::read_dir(folder.path()).unwrap().map(read));
    assert!(periods.len() > 2 && periods.iter().all(|period| period.complete));
    let merged = Profile::merge(periods);
    assert_eq!(timing(&merged, UPDATE).timed, 399);
    let saves =
        |span: &&KeptSpan| span.samples.iter().any(|it| names(&merged, it).contains(&"autosave"));
    assert_eq!(merged.kept_spans.iter().filter(saves).count(), 4);
}
