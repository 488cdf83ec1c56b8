//! What is seen below Erlang: the VM's routines, and native frames.

use std::process::Command;

use vmscope_model::{Metric, Profile, State};
use vmscope_testkit::{sampled, stdout};

use crate::node::{Network, Node};
use crate::support::{Folder, program};

/// A sample, with its frames outermost first, each after a `;`.
#[derive(Debug)]
struct Row {
    stack: String,
    library: String,
    activity: String,
    state: State,
    microseconds: f64,
}

fn rows(profile: &Profile) -> Vec<Row> {
    let is_harmless = |code: &str| ["slow-timer", "mostly-waiting"].contains(&code);
    assert!(profile.warnings.iter().all(|it| is_harmless(&it.code)), "{:?}", profile.warnings);
    let timed = profile.samples.iter().filter(|it| Some(it.metric) == profile.metric(Metric::TIME));
    let rows = timed.map(|sample| {
        let frames = profile.frames(sample.context.stack);
        let functions: Vec<_> = frames.map(|frame| &profile.functions[frame.function]).collect();
        let library = functions.first().and_then(|it| it.library.as_ref());
        Row {
            stack: functions.iter().rev().map(|it| format!(";{}", it.name)).collect(),
            library: library.map(ToString::to_string).unwrap_or_default(),
            activity: sample.context.activity.map(|it| it.to_string()).unwrap_or_default(),
            state: sample.context.state,
            microseconds: sample.amount / 1000.0,
        }
    });
    rows.collect()
}

fn time(rows: &[Row], which: impl Fn(&Row) -> bool) -> f64 {
    rows.iter().filter(|row| which(row)).map(|row| row.microseconds).sum()
}

fn compile_foreign(folder: &Folder) {
    stdout(folder.tool("otp25", "erlc").arg(program("foreign.erl")));
    for (source, options) in [
        ("foreign.c", "-o foreign.so -I/usr/lib/erlang/usr/include -pthread -ldl"),
        ("plugin.c", "-o first.so -DWORK=first_work -DWORDS=64"),
        ("plugin.c", "-o second.so -DWORK=second_work -DWORDS=256"),
    ] {
        let mut compiler = folder.enter(Command::new("cc"));
        compiler.args(["-shared", "-fPIC", "-O2", "-fomit-frame-pointer"]).arg(program(source));
        stdout(compiler.args(options.split(' ')));
    }
}

#[test]
fn the_vms_routines_say_what_they_do() {
    let folder = Folder::with(&["routines.erl"]);
    for (build, mut erl) in folder.builds() {
        erl.args(["-s", "routines", "main"]);
        let run = || {
            folder.record_stdout(&[], &erl);
            folder.profile()
        };
        sampled(run, |profile| {
            let rows = rows(&profile);
            assert!(profile.functions.iter().all(|(_, it)| it.library.is_none()), "{build}");
            for (function, activity) in [
                (":spawning/", "copying a term"),
                (":appending/", "copying a binary"),
                (":update/", "map operations"),
                (":dividing/", "bignum arithmetic"),
                (":selecting/", "ETS scan"),
                (":counting/", "counting a list"),
                (":collecting/", "early garbage collection"),
                (":loading/", "loading code"),
                (":receiving/", "scanning a mailbox"),
            ] {
                let is_inside = |row: &Row| {
                    let is_routine = row.state == State::Native
                        && row.activity != "kernel"
                        && !row.stack.ends_with(";scheduler");
                    row.stack.contains(function) && (is_routine || row.activity == activity)
                };
                let named = time(&rows, |row| is_inside(row) && row.activity == activity);
                let inside: Vec<_> = rows.iter().filter(|row| is_inside(row)).collect();
                assert!(named > 0.7 * time(&rows, is_inside), "{build}: {activity}: {inside:#?}");
            }
            // Only perf's clock tells the kernel's time from the program's.
            if profile.warnings.iter().all(|it| it.code != "slow-timer") {
                let is_reading = |row: &Row| row.stack.contains(":reading/");
                let in_kernel = time(&rows, |row| is_reading(row) && row.activity == "kernel");
                assert!(in_kernel > 0.5 * time(&rows, is_reading), "{build}");
            }
        });
    }
}

#[test]
fn a_nifs_time_has_its_symbol_and_library() {
    let folder = Folder::with(&[]);
    compile_foreign(&folder);
    let run = || {
        folder.record_stdout(&[], folder.erl("otp28").args(["-s", "foreign", "main"]));
        rows(&folder.profile())
    };
    sampled(run, |rows| {
        for (nif, activity) in [
            ("foreign:spin/1", "spin in foreign.so"),
            ("foreign:parse/1", "in libc.so.6"),
            ("foreign:plugin/2", "_work in "),
        ] {
            let named =
                time(&rows, |row| row.stack.ends_with(nif) && row.activity.contains(activity));
            assert!(named > 0.85 * time(&rows, |row| row.stack.ends_with(nif)), "{nif}: {rows:#?}");
        }
        for row in rows.iter().filter(|row| row.activity.contains("_work in ")) {
            assert!(
                ["first_work in first.so", "second_work in second.so"].contains(&&*row.activity)
            );
        }
    });
}

/// Whether these come in this order.
fn has_in_order(stack: &str, parts: &[&str]) -> bool {
    parts.iter().try_fold(stack, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

/// Every thread starts in the same function of the C library.
#[track_caller]
fn assert_rooted(rows: &[Row], build: &str) {
    let root = |row: &Row| row.stack.split(';').nth(1).map(str::to_owned);
    let worker =
        rows.iter().find(|row| row.stack.contains(";worker;") && !row.stack.contains("truncated"));
    let start = root(worker.expect("the NIF's thread has samples"));
    let is_cut = |row: &Row| root(row) != start || row.stack.contains("truncated");
    let cut: Vec<_> = rows.iter().filter(|row| is_cut(row)).collect();
    assert!(time(rows, is_cut) < 0.02 * time(rows, |_| true), "{build}: {cut:#?}");
}

#[test]
fn native_frames_reach_the_root_and_have_their_shares() {
    let folder = Folder::with(&[]);
    compile_foreign(&folder);
    for (build, mut erl) in folder.builds() {
        erl.args(["-s", "foreign", "main"]);
        // The kernel's tick is too coarse for turns of 10 ms.
        let options = ["--native", "--rate", "1000"];
        let run = || (folder.record_stdout(&options, &erl), rows(&folder.profile()));
        sampled(run, |(printed, rows)| {
            assert_rooted(&rows, build);
            let clock: Vec<f64> =
                printed.split_whitespace().map(|it| it.parse().unwrap()).collect();
            let parts: [(&[&str], _); 5] = [
                (&[";foreign:main/0", ";foreign:spin/1", ";spin_nif;repeat;spin"], "foreign.so"),
                (&[";foreign:main/0", ";foreign:parse/1", ";parse_nif;repeat;parse;"], "libc.so.6"),
                (&[";foreign:plugin/2", ";plugin_nif;repeat;run;first_work"], "first.so"),
                (&[";foreign:plugin/2", ";plugin_nif;repeat;run;second_work"], "second.so"),
                (&[";worker;repeat;spin"], "foreign.so"),
            ];
            for ((frames, library), used) in parts.into_iter().zip(&clock) {
                let seen =
                    time(&rows, |row| has_in_order(&row.stack, frames) && row.library == library);
                let error = (seen - used).abs() / clock.iter().sum::<f64>();
                assert!(error < 0.03, "{build}: {frames:?} has {seen} of {used}");
            }
        });
    }
}

#[test]
fn an_attached_node_has_native_frames_and_loses_its_watcher_afterwards() {
    let network = Network::new();
    compile_foreign(&network.folder);
    let mut erl = network.enter(network.folder.erl("otp28"));
    erl.args(["-sname", "native@localhost", "-start_epmd", "false"]);
    erl.args(["-kernel", "inet_dist_use_interface", "{127,0,0,1}", "-s", "foreign", "serve"]);
    let node = Node::start(&mut erl);
    let pid = node.process.0.id();
    let threads = || std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let has_watcher = || {
        threads().any(|it| std::fs::read(it.path().join("comm")).is_ok_and(|it| it == b"vmscope\n"))
    };
    let run = || {
        stdout(&mut network.recorder(&["--native", "--node", "native@localhost", "-d", "1s"]));
        rows(&network.folder.profile())
    };
    sampled(run, |mut rows| {
        // Here a plugin is loaded for a millisecond, too short to read its tables without a free core.
        rows.retain(|row| !row.stack.contains(";foreign:plugin/2"));
        assert_rooted(&rows, "attached");
        let frames = [";sched_thread_func", ";foreign:spin/1", ";spin_nif;repeat;spin"];
        assert!(time(&rows, |row| has_in_order(&row.stack, &frames)) > 0.1 * time(&rows, |_| true));
    });
    crate::node::eventually(false, has_watcher);
}
