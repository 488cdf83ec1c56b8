use std::io::{BufRead, BufReader};
use std::process::Command;

use vmscope_model::*;
use vmscope_testkit::{LuaJit, sampled, wrap};

use crate::attach::{Attached, Running, record_attached};
use crate::support::*;

/// Forty coroutines are nearly always suspended, three in four of them in `long_poll`.
fn assert_has_clients(profile: &Profile, share_of_run: std::ops::Range<f64>) {
    let waited = |place| {
        amount(profile, Metric::WAITED, |_, names| names.ends_with(&[place, "coroutine.yield"]))
    };
    let all = amount(profile, Metric::WAITED, |_, _| true);
    let shares = [waited("long_poll") / all, waited("query") / all];
    assert!((shares[0] - 0.75).abs() < 0.03 && (shares[1] - 0.25).abs() < 0.03, "{shares:?}");
    let seen = all / 40.0 / profile.duration_ns as f64;
    assert!(share_of_run.contains(&seen), "{seen}");
}

#[test]
fn suspended_coroutines_have_waited_where_they_stopped() {
    sampled_on_every_build(&["--wall"], "spans/scheduler.lua", |run| {
        assert_has_clients(&run.profile, 0.7..1.05);
        assert!(time_share(&run.profile, |_, names| names.contains(&"coroutine.yield")) < 0.1);
    });
}

#[test]
fn suspended_coroutines_are_sampled_from_outside() {
    for luajit in LuaJit::all() {
        let run = || {
            let mut program =
                Running::start(luajit.command().arg(file("spans/scheduler.lua")).arg("60"));
            BufReader::new(program.0.stdout.as_mut().unwrap())
                .read_line(&mut String::new())
                .unwrap();
            let attached = Attached::to(program.0.id(), &["--wall"]);
            std::thread::sleep(std::time::Duration::from_secs(1));
            attached.interrupt()
        };
        sampled(run, |run| assert_has_clients(&run.profile, 0.7..1.05));
    }
}

#[test]
fn a_thread_that_shares_its_core_is_runnable_and_its_states_add_up_to_its_life() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let cores = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let core = cores.trim().split(['-', ',']).next().unwrap();
    let pinned = |arguments: &[&str]| {
        let mut command = Command::new("taskset");
        wrap(command.args(["-c", core]), LuaJit::upstream().command().args(arguments));
        command
    };
    let _rivals = [(); 2].map(|()| Running::start(&mut pinned(&["-e", "while true do end"])));
    let script = file("spans/shares_core.lua");
    let check = |run: Recorded| {
        let seconds = |fits: &dyn Fn(State, &[&str]) -> bool| {
            amount(&run.profile, Metric::TIME, |sample, names| fits(sample.context.state, names))
                / 1e9
        };
        let (life, all) = (
            run.figures()[0].1,
            seconds(&|_, names| names.len() > 1 && !names.contains(&"io.read")),
        );
        let runnable = seconds(&|state, _| state == State::Runnable);
        let waiting =
            seconds(&|state, names| state == State::Waiting && !names.contains(&"io.read"));
        assert!((all / life - 1.0).abs() < 0.12, "{all} of {life}");
        assert!((0.07..0.17).contains(&waiting), "{waiting}");
        assert!((runnable / (life - 0.36) - 1.0).abs() < 0.2, "{runnable} of {life}");
    };
    sampled(|| record(&["--wall"], &pinned(&[script.to_str().unwrap()])), check);
    let waits_first = ["-e", "io.read()", script.to_str().unwrap()];
    sampled(|| record_attached(&["--wall", "--rate", "500"], &mut pinned(&waits_first)), check);
}
