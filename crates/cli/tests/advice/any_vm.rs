//! The rules that hold on any VM.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use rust_vm::{Machine, primes};
use serde_json::Value;
use tempfile::TempDir;
use vmscope_sdk::{Function, Level, Opcode, Profiler};
use vmscope_testkit::{LuaJit, sampled, stdout, tool, wrap};

use crate::hosts::findings_under_load;
use crate::{Recording, program, text, vmscope};

pub const RULES: &[&str] = &["slow-wait", "starved-cpu", "opcode-pairs", "underpriced-opcode"];

fn of_rule<'a>(findings: &'a [Value], rule: &str) -> Vec<&'a Value> {
    findings.iter().filter(|finding| finding["rule"] == rule).collect()
}

fn marked_line(name: &str, mark: &str) -> usize {
    let source = fs::read_to_string(program(name)).unwrap();
    1 + source.lines().position(|line| line.ends_with(mark)).unwrap()
}

#[test]
fn a_call_that_waits_for_a_service_is_slow_and_a_main_loops_pace_is_not() {
    let findings = |argument| {
        let mut luajit = LuaJit::upstream().command();
        luajit.arg(program("waits/lookups")).arg(argument);
        Recording::of(&["--capture", "handle"], &luajit).findings()
    };
    sampled(
        || findings("slow"),
        |found| {
            let waits = of_rule(&found, "slow-wait");
            assert_eq!(waits.len(), 1, "{found:#?}");
            assert_eq!(waits[0]["line"], marked_line("waits/lookups", "-- <<"));
            assert!(text(waits[0], "title").contains("read"), "{found:#?}");
        },
    );
    for argument in ["fix", "healthy"] {
        assert_eq!(of_rule(&findings(argument), "slow-wait"), [] as [&Value; 0], "{argument}");
    }
}

#[test]
fn a_request_that_polls_is_slow_unless_a_sharper_rule_has_its_line() {
    sampled(
        || findings_under_load(&["--wall"], "poll"),
        |found| {
            assert_eq!(found[0]["rule"], "slow-wait", "{found:#?}");
            assert_eq!(found[0]["line"], marked_line("hosts/routes", "-- poll"));
            assert!(text(&found[0], "advice").contains("Shorten the pause"));
        },
    );
    let blocked = findings_under_load(&["--wall"], "command");
    let line = marked_line("hosts/routes", "-- command");
    assert_eq!(blocked.iter().filter(|it| it["line"] == line).count(), 1, "{blocked:#?}");
    assert_eq!(of_rule(&blocked, "slow-wait"), [] as [&Value; 0]);
}

#[test]
fn a_call_to_a_slow_server_is_slow_on_the_beam_and_a_tickers_pace_is_not() {
    let folder = TempDir::new().unwrap();
    let source = program("waits/clients").with_extension("erl");
    stdout(tool("otp28").command("erlc").arg("-o").arg(folder.path()).arg(source));
    let findings = |function: &str| {
        let mut erl = tool("otp28").command("erl");
        erl.args(["+sbwt", "none", "-noshell", "-s", "clients", "repeat", function]);
        let capture = format!("clients:{function}/0");
        Recording::of(&["--capture", &capture, "--calls", "30"], erl.current_dir(&folder))
            .findings()
    };
    let found = findings("ask");
    let waits = of_rule(&found, "slow-wait");
    assert!(waits.len() == 1 && text(waits[0], "advice").contains("Ask less"), "{found:#?}");
    assert_eq!(of_rule(&findings("tick"), "slow-wait"), [] as [&Value; 0]);
}

#[test]
fn more_work_than_cores_is_starved_and_a_sleeper_is_not() {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let (_, allowed) = status.split_once("Cpus_allowed_list:\t").unwrap();
    let mut crowd = Command::new("taskset");
    crowd.args(["-c", allowed.split([',', '-', '\n']).next().unwrap(), "sh", "-c"]);
    crowd.args(["\"$@\" & \"$@\" & \"$@\" & \"$@\"; wait", "sh"]);
    let spin = "while os.clock() < 0.1 do for _ = 1, 1e6 do end end";
    wrap(&mut crowd, LuaJit::upstream().command().args(["-e", spin]));
    let mut node = tool("otp28").command("erl");
    let workers =
        "[spawn(fun Spin() -> Spin() end) || _ <- lists:seq(1, 8)], timer:sleep(400), halt()";
    node.args(["+S", "1", "-noshell", "-eval", workers]);
    for program in [crowd, node] {
        let recording = Recording::of(&["--wall"], &program);
        let found = recording.all_findings();
        assert!(found.last().is_some_and(|it| it["rule"] == "starved-cpu"), "{found:#?}");
        let gate = vmscope().args(["check", "--max-finding", "1"]).arg(recording.path()).output();
        assert!(!String::from_utf8(gate.unwrap().stdout).unwrap().contains("starved-cpu"));
    }
    let sleep = "local ffi = require('ffi') ffi.cdef('int usleep(unsigned);') ffi.C.usleep(9e5)";
    let sleeper = Recording::of(&["--wall"], LuaJit::upstream().command().args(["-e", sleep]));
    assert_eq!(sleeper.all_findings(), [] as [Value; 0]);
}

fn saved(profiler: &Profiler) -> Recording {
    let recording = Recording(TempDir::new().unwrap());
    profiler.save(recording.path()).unwrap();
    recording
}

/// An opcode's name, its gas, and the microseconds that it takes.
type Step = (&'static str, u64, u64);

/// Runs a loop of these, which ends in a jump.
fn toy(level: Level, body: &[Step], rounds: u32) -> Vec<Value> {
    let profiler = Profiler::new("toy", "1", level);
    let code = [body, &[("JUMP", 1, 0)]].concat();
    let number = |name| code.iter().position(|step| step.0 == name).unwrap() as u32;
    for (name, ..) in
        code.iter().enumerate().filter(|(at, it)| number(it.0) == *at as u32).map(|it| it.1)
    {
        profiler.define_opcode(number(*name), Opcode::new(*name)).unwrap();
    }
    let gas = profiler.define_cost("gas", "gas").unwrap();
    let mut recorder = profiler.recorder("main");
    recorder.enter(profiler.define_function(Function::new("main")).unwrap());
    for (pc, (name, price, microseconds)) in (0..rounds).flat_map(|_| (0..).zip(&code)) {
        recorder.step(pc, number(*name));
        recorder.charge(gas, *price);
        let end =
            (*microseconds > 0).then(|| Instant::now() + Duration::from_micros(*microseconds));
        while end.is_some_and(|end| Instant::now() < end) {}
    }
    recorder.leave();
    recorder.flush();
    saved(&profiler).findings()
}

#[test]
fn frequent_neighbours_are_worth_fusing_unless_dispatch_is_a_trifle() {
    let (profiler, routines) = (Profiler::new("rust-vm", "1", Level::Counts), primes::routines());
    Machine::new(&routines, primes::FILE, &profiler).unwrap().run::<true>(0, 3000);
    let recording = saved(&profiler);
    let found = recording.findings();
    assert!(text(&found[0], "title").contains("fusing: `Load Load`"), "{found:#?}");
    stdout(vmscope().args(["check", "--max-finding", "1"]).arg(recording.path()));

    // Three in a row hold one pair, and nothing fuses across the jump.
    let found = toy(Level::Counts, &[("PUSH", 1, 0); 3], 5000);
    assert!(found[0]["evidence"].to_string().contains("`PUSH PUSH` ran 5,000 times"));
    assert!(!found[0].to_string().contains("JUMP PUSH"), "{found:#?}");

    let heavy = [("PUSH", 1, 0), ("PUSH", 1, 0), ("MULTIPLY_MATRICES", 5000, 50)];
    assert_eq!(toy(Level::Full, &heavy, 3000), [] as [Value; 0]);
    let varied = Vec::from_iter("A B C D E F G H I J K L M N O P".split(' ').map(|it| (it, 1, 0)));
    assert_eq!(toy(Level::Counts, &varied, 1000), [] as [Value; 0]);
}

#[test]
fn a_slow_opcode_is_underpriced_unless_its_gas_is_as_high() {
    let hashing = |gas| [("PUSH", 3, 0), ("HASH", gas, 200), ("POP", 2, 0)];
    let storing = [("LOAD", 0, 300), ("ADD", 3, 0), ("DUP", 3, 0), ("STORE", 20_000, 100)];
    for (level, body, name) in
        [(Level::Full, &hashing(6)[..], "`HASH`"), (Level::Timing, &storing, "`LOAD`")]
    {
        let found = toy(level, body, 200);
        assert_eq!(found.len(), 1, "{found:#?}");
        assert!(
            found[0]["rule"] == "underpriced-opcode" && text(&found[0], "title").starts_with(name)
        );
    }
    assert_eq!(toy(Level::Full, &hashing(30_000), 200), [] as [Value; 0]);
}

#[test]
fn a_finding_with_settings_points_at_tune() {
    let recording = Recording::of_program(&LuaJit::upstream(), "slow/flush_loop", &[]);
    let report = stdout(vmscope().arg("report").arg(recording.path()));
    let report = Vec::from_iter(report.split_whitespace()).join(" ");
    assert!(report.contains("`vmscope tune -- COMMAND` can try `maxtrace="), "{report}");
}
