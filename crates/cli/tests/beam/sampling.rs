//! Whether samples tell the truth.

use std::process::Command;

use vmscope_testkit::{sampled, stdout};

use crate::support::{Folder, RELEASES, Report, program};

/// The program's clock is coarse, and a busy machine blurs it more than an emulated one.
const MOST_POINTS: f64 = if cfg!(target_arch = "aarch64") { 3.0 } else { 5.0 };

#[test]
fn shares_agree_with_a_program_that_times_its_phases() {
    let folder = Folder::with(&["phases.erl"]);
    for (release, mut erl) in folder.builds() {
        erl.args(["-s", "phases", "main"]);
        let run = || (folder.record_stdout(&[], &erl), folder.report());
        sampled(run, |(printed, report)| check_phases(release, &printed, &report));
    }
}

fn check_phases(release: &str, printed: &str, report: &Report) {
    let phases: Vec<(&str, f64, f64)> = (printed.lines().map(|line| line.split_once(' ').unwrap()))
        .map(|(name, ms)| {
            (name, ms.parse().unwrap(), report.microseconds(&format!("phases:{name}/")))
        })
        .collect();
    let timed: f64 = phases.iter().map(|phase| phase.1).sum();
    let sampled: f64 = phases.iter().map(|phase| phase.2).sum();
    assert_eq!(phases.len(), 8);
    assert!((0.8..1.2).contains(&(sampled / 1000.0 / timed)), "{release}: {phases:?}");
    for (name, own_timed, own_sampled) in &phases {
        let points = 100.0 * (own_sampled / sampled - own_timed / timed);
        assert!(
            points.abs() < MOST_POINTS,
            "{release}: {name} is {points:.1} points off: {phases:?}"
        );
    }

    for (phase, frames, least) in [
        ("compiled", "phases:run/3;", 0.95),
        ("compiled", "phases:compiled/0;phases:spin/1", 0.9),
        ("in_bif", "phases:look_up/2;ets:lookup/2", 0.15),
        ("in_bif", "phases:look_up/2;ets:insert/2", 0.15),
        ("in_yielding_bif", "/2;binary:matches/2", 0.1),
        ("in_nif", ";zlib:deflate_nif/4", 0.6),
        ("in_dirty_nif", "crypto:pbkdf2_hmac/5;crypto:pbkdf2_hmac", 0.8),
        ("collecting", ";garbage_collect", 0.6),
        // Of 200,000 frames, the ends are read, and the recursion is one frame.
        ("deep", "/0;phases:deep/1;phases:spin/1", 0.4),
    ] {
        let own =
            report.stacks.iter().filter(|(stack, _)| stack.contains(&format!("phases:{phase}/")));
        let matching: f64 = own.clone().filter(|row| row.0.contains(frames)).map(|row| row.1).sum();
        let share = matching / own.clone().map(|row| row.1).sum::<f64>();
        assert!(share > least, "{release}: {frames} has {share} of {:#?}", own.collect::<Vec<_>>());
    }

    assert_eq!(report.microseconds("_trap/"), 0.0, "{release}: {:#?}", report.stacks);

    let by_state = &report.json["time"]["by_state"];
    let gc = report.microseconds("garbage_collect") * 1000.0;
    assert!((by_state["gc"].as_f64().unwrap() / gc - 1.0).abs() < 0.01, "{by_state}");
    let source = program("phases.erl").canonicalize().unwrap();
    let text = std::fs::read_to_string(&source).unwrap();
    let spin = report.function("phases:spin/1");
    assert_eq!(spin["file"], source.to_str().unwrap());
    assert_eq!(spin["line"], text.lines().position(|it| it.starts_with("spin(0)")).unwrap() + 1);
}

#[test]
fn no_time_goes_to_the_line_of_a_clause_that_never_ran() {
    let folder = Folder::with(&["clauses.erl"]);
    for release in RELEASES {
        folder.record_stdout(&[], folder.erl(release).args(["-s", "clauses", "main"]));
        let report = folder.report();
        let lines = report.rows("lines").iter();
        let own = lines.filter(|row| row["file"].as_str().unwrap().ends_with("clauses.erl"));
        let starts: Vec<u64> = own.map(|row| row["line"].as_u64().unwrap()).collect();
        assert!(
            starts.contains(&9) && starts.iter().all(|line| *line <= 10),
            "{release}: {starts:?}"
        );
    }
}

#[test]
fn a_stack_holds_only_true_callers() {
    let folder = Folder::with(&["family.erl"]);
    for release in RELEASES {
        let run = || {
            folder.record_stdout(
                &["--rate", "5000"],
                folder.erl(release).args(["-s", "family", "main"]),
            );
            folder.report()
        };
        let is_wrong = |stack: &str| {
            let frames = stack
                .split(';')
                .filter_map(|frame| frame.strip_prefix("family:a")?.split_once('/'));
            let names: Vec<&str> = frames.map(|(name, _)| name).collect();
            let is_call =
                |pair: &[&str]| pair[1].rsplit_once('_').is_some_and(|it| it.0 == pair[0]);
            names.first().is_some_and(|root| !root.is_empty()) || !names.windows(2).all(is_call)
        };
        sampled(run, |report| {
            let wrong: Vec<_> = report.stacks.iter().filter(|(stack, _)| is_wrong(stack)).collect();
            let share =
                wrong.iter().map(|row| row.1).sum::<f64>() / report.microseconds("family:a/2");
            assert!(share < 0.005, "{release}: {wrong:#?}");
            assert!(report.microseconds("family:a_c/3;erlang:abs/1") > 0.0, "{release}");
        });
    }
}

/// `cargo xtask stress` does this for a million samples.
#[test]
fn a_vm_that_compiles_purges_collects_and_spawns_survives() {
    let folder = Folder::with(&["churn.erl"]);
    for release in RELEASES {
        let run = || {
            let mut erl = folder.erl(release);
            let printed = folder
                .record_stdout(&["--rate", "20000"], erl.args(["-run", "churn", "main", "700"]));
            assert_eq!(printed, "survived\n");
            folder.report()
        };
        sampled(run, |report| {
            let unknown = report.microseconds("truncated") + report.microseconds("[no stack]");
            assert!(unknown < 0.03 * report.microseconds(""), "{release}: {unknown}");
            assert!(report.microseconds("victim:down/2") > 0.0, "{release}");
        });
    }
}

#[test]
fn modules_that_take_the_place_of_purged_ones_keep_their_own_names() {
    let folder = Folder::with(&["purges.erl"]);
    // With a single mapping of the JIT's memory, no part of it is known to stay.
    let single = [("otp29", &["+JMsingle", "true"][..])];
    for (release, flags) in RELEASES.map(|release| (release, &[][..])).into_iter().chain(single) {
        let mut erl = folder.erl(release);
        erl.args(flags);
        let rounds =
            folder.record_stdout(&["--rate", "20000"], erl.args(["-run", "purges", "main", "600"]));
        assert!(rounds.trim().parse::<u32>().unwrap() > 3, "{release}: {rounds}");
        let report = folder.report();
        for caller in ["red", "tan", "sky"] {
            for module in ["red", "tan", "sky"] {
                let time = report.microseconds(&format!("purges:{caller}/0;{module}:"));
                assert_eq!(time > 0.0, caller == module, "{release}: {:#?}", report.stacks);
            }
        }
    }
}

#[test]
fn a_vms_own_sigurg_is_left_alone() {
    let folder = Folder::with(&["urgent.erl"]);
    let library = folder.join("urgent.so");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-I/usr/lib/erlang/usr/include", "-Wl,-z,lazy", "-o"]);
    stdout(compiler.arg(&library).arg(program("urgent.c")));
    for (release, is_early) in RELEASES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut erl = folder.erl(release);
        erl.args(["-s", "urgent", "main"]).envs(is_early.then_some(("LD_PRELOAD", &library)));
        let expected =
            format!("caught {is_early}\n[{{ok,1}},{{ok,2}},{{ok,3}},{{ok,4}},{{ok,5}}]\n");
        assert_eq!(folder.record_stdout(&[], &erl), expected, "{release}");
        assert!(folder.report().microseconds("urgent:spin/1") > 0.0, "{release}");
    }
}

#[test]
fn vmscopes_own_work_is_not_among_an_idle_vms_functions() {
    let folder = Folder::with(&[]);
    for release in RELEASES {
        let mut erl = folder.erl(release);
        folder.record_stdout(&["--rate", "20000"], erl.args(["-eval", "timer:sleep(700), halt()"]));
        let report = folder.report();
        assert!(report.microseconds("") > 0.0, "{release}");
        for module in ["vmscope_notes:", "vmscope_nif:", "vmscope_sampler:"] {
            assert_eq!(report.microseconds(module), 0.0, "{release}: {:#?}", report.stacks);
        }
    }
}

#[test]
fn schedulers_begin_without_perf_clocks_and_get_them_in_an_idle_vm() {
    let folder = Folder::with(&[]);
    let count_twice = r#"
        Count = fun() ->
            {ok, Maps} = prim_file:read_file("/proc/self/maps"),
            length(binary:matches(Maps, <<"[perf_event]">>))
        end,
        First = Count(), timer:sleep(1500), io:format("~w ~w", [First, Count()]), halt()"#;
    let clocks = |options: &[&str]| {
        let mut erl = folder.erl("otp28");
        erl.args(["+S", "2", "+SDcpu", "2", "+SDio", "4", "-eval", count_twice]);
        folder.record_stdout(options, &erl)
    };
    assert_eq!(clocks(&["--rate", "1000"]), "8 8");
    let printed = clocks(&[]);
    // One is the main thread's. The scheduler that boots the VM may have had its review.
    assert!(["1 9", "2 9"].contains(&printed.as_str()), "{printed}");
}

#[test]
fn a_leading_scheduler_row_is_explained() {
    let folder = Folder::with(&["yielding.erl"]);
    let run = || {
        let mut erl = folder.erl("otp28");
        folder.record_stdout(&[], erl.args(["+sbwt", "short", "-s", "yielding", "main"]));
        folder.report()
    };
    sampled(run, |report| {
        assert_eq!(report.rows("processes")[0]["settings"]["busy wait"], "short");
        assert_eq!(report.rows("processes")[0]["settings"]["architecture"], "x86_64");
        let finding = &report.rows("findings")[0];
        assert_eq!(finding["rule"], "scheduler-time");
        let row = report.function("scheduler")["self_ns"].as_f64().unwrap() / 1000.0;
        let share = finding["share"].as_f64().unwrap();
        assert!((share - row / report.microseconds("")).abs() < 0.01, "{finding}");
    });
}

#[test]
fn frame_pointers_and_the_fallback_timer_give_the_same_stacks() {
    let folder = Folder::with(&["family.erl"]);
    let mut erl = folder.erl("otp28");
    erl.args(["+JPperf", "fp", "-s", "family", "main"]).env("VMSCOPE_TIMER", "tick");
    folder.record_stdout(&[], &erl);
    let report = folder.report();
    assert!(report.microseconds("family:loop/1;family:a/2") > 0.9 * report.microseconds("family:"));
    assert!(report.warning("slow-timer").is_some());
}

#[test]
fn a_vm_that_fails_a_check_runs_on_and_is_offered_the_exact_mode() {
    let folder = Folder::with(&["greet.erl"]);
    let sandbox = folder.join("sandbox.so");
    stdout(Command::new("cc").args(["-shared", "-o"]).arg(&sandbox).arg(program("sandbox.c")));
    let mut erl = folder.erl("otp28");
    erl.args(["-run", "greet", "main", "0"]).env("LD_PRELOAD", sandbox);
    assert!(folder.record_stdout(&[], &erl).starts_with("hello"));
    let report = folder.report();
    let message = report.warning("cannot-sample").unwrap();
    assert!(message.contains("process_vm_readv") && message.contains("--mode exact"), "{message}");

    folder.record_stdout(&["--mode", "exact", "--modules", "greet"], &erl);
    assert_eq!(folder.report().function("greet:last_words/1")["calls"], 1);
}
