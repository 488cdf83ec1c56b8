//! A process goes on as before, whatever becomes of vmscope.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;
use vmscope_model::State;
use vmscope_testkit::{LuaJit, command, stdout, wrap};

use super::*;
use crate::embedded::Host;
use crate::hosts::{Server, configure, nginx, wait_until};

fn status(pid: u32, field: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    text.lines().find_map(|line| line.strip_prefix(field)).unwrap()[1..].trim().into()
}

fn serving(host: &Host) -> Running {
    let mut program = Running::start(&mut host.commands(&["serve"]).next().unwrap());
    std::io::Read::read_exact(program.0.stdout.as_mut().unwrap(), &mut [0; "serving\n".len()])
        .unwrap();
    program
}

/// It sleeps twice in each round.
fn makes_progress(pid: u32) {
    let sleeps = || status(pid, "voluntary_ctxt_switches").parse::<u64>().unwrap();
    let before = sleeps();
    wait_until("progress", || sleeps() > before + 200);
}

#[test]
fn signals_and_system_calls_are_as_before() {
    let host = Host::new("patient");
    for timer in ["perf", "tick"] {
        let mut program = serving(&host);
        let (pid, folder) = (program.0.id(), TempDir::new().unwrap());
        stdout(
            attacher(folder.path(), pid, &["--rate", "2000", "--wall", "-d", "1s"])
                .env("VMSCOPE_TIMER", timer),
        );
        assert_eq!(status(pid, "TracerPid"), "0");
        assert_eq!(program.finish(), "0 interrupted, 0 lost, 0 strange\n", "{timer}");
        let profile = read(folder.path());
        assert!(time_share(&profile, |_, names| names.contains(&"in_main")) > 0.0);
        assert_eq!(profile.warnings.iter().any(|it| it.code == "fallback-timer"), timer == "tick");
    }
}

#[test]
fn a_process_goes_on_while_vmscope_is_stopped_and_after_it_is_killed() {
    let host = Host::new("patient");
    let mut program = serving(&host);
    let pid = program.0.id();
    for kills_tracer in [false, true] {
        let attached = Attached::to(pid, &["--rate", "2000"]);
        let tracer = status(status(pid, "TracerPid").parse().unwrap(), "Tgid").parse().unwrap();
        for stopped in [attached.id(), tracer] {
            signal("STOP", stopped);
            makes_progress(pid);
        }
        signal("KILL", if kills_tracer { tracer } else { attached.id() });
        wait_until("the end of tracing", || status(pid, "TracerPid") == "0");
        makes_progress(pid);
        if kills_tracer {
            signal("CONT", attached.id());
            assert!(attached.wait(String::new()).warns("lost-process"));
        }
    }
    assert!(program.finish().contains(" 0 lost"));
}

#[test]
fn job_control_and_a_fatal_signal_work() {
    let host = Host::new("patient");
    let mut program = serving(&host);
    let pid = program.0.id();
    let attached = Attached::to(pid, &[]);
    signal("STOP", pid);
    let is_stopped = || status(pid, "State").contains("stop");
    wait_until("the stop", || (0..10).all(|_| (sleep(Duration::from_millis(10)), is_stopped()).1));
    signal("CONT", pid);
    makes_progress(pid);
    signal("TERM", pid);
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&program.0.wait().unwrap()), Some(15));
    let run = attached.wait(String::new());
    assert!(
        run.stderr.contains(&format!("Process {pid} ended")) && !run.profile.samples.is_empty()
    );
}

#[test]
fn each_obstacle_is_named_with_its_cure() {
    let folder = TempDir::new().unwrap();
    let refuses = |mut command: Command, phrases: [&str; 2]| {
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(125), "{message}");
        assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
        assert!(!folder.path().join("run.vmscope").exists());
    };
    let to = |pid, options| attacher(folder.path(), pid, options);
    let (cat, lua) = (
        Running::start(&mut Command::new("cat")),
        Running::start(LuaJit::debian().command().args(["-e", "io.read()"])),
    );
    refuses(to(i32::MAX as u32, &[]), ["there is no process", "`ps`"]);
    refuses(to(cat.0.id(), &[]), ["(cat) nor a descendant has a supported VM", "give the pid"]);
    refuses(to(lua.0.id(), &["--alloc"]), ["--alloc needs code inside", "start the program under"]);
    let mut stranger = Command::new("unshare");
    wrap(stranger.arg("--map-current-user"), &to(lua.0.id(), &[]));
    refuses(stranger, ["no permission", "root"]);
    let _first = Attached::to(lua.0.id(), &[]);
    refuses(to(lua.0.id(), &[]), ["already traced by", "end that"]);
}

/// `cargo xtask stress attach` sets `VMSCOPE_STRESS_ROUNDS`.
#[test]
fn nginx_loses_no_request() {
    let rounds: u64 = std::env::var("VMSCOPE_STRESS_ROUNDS").map_or(6, |it| it.parse().unwrap());
    let folder = TempDir::new().unwrap();
    let (home, address) = (folder.path(), configure(folder.path()));
    stdout(&mut nginx(home));
    let _server = Server(home);
    let master = || fs::read_to_string(home.join("nginx.pid")).ok()?.trim().parse::<u32>().ok();
    wait_until("the start", || master().is_some() && TcpStream::connect(address).is_ok());
    let master = master().unwrap();
    let workers = || {
        let children =
            fs::read_to_string(format!("/proc/{master}/task/{master}/children")).unwrap();
        BTreeSet::from_iter(children.split_whitespace().map(|pid| pid.parse::<u32>().unwrap()))
    };
    // Each request has its own connection: a reload closes idle ones, which wrk counts as errors.
    let mut wrk = command("wrk");
    wrk.args(["-t1", "-c4", "-d1h", "--timeout", "30s", "-H", "Connection: close"]);
    let mut load = Running::start(wrk.arg(format!("http://{address}/")));

    let attached = Attached::to(master, &["--rate", "500"]);
    sleep(Duration::from_millis(700));
    let old = workers();
    signal("HUP", master);
    wait_until("the reload", || workers().len() == 2 && workers().is_disjoint(&old));
    sleep(Duration::from_millis(1000));
    let (profile, new) = (&attached.interrupt().profile, workers());
    let serving = profile
        .samples
        .iter()
        .filter(|it| names(profile, it).ends_with(&["service.respond", "checksum"]));
    let recorded = serving.map(|it| profile.process_of(it.context.thread).pid.unwrap());
    assert_eq!(BTreeSet::from_iter(recorded), &old | &new);
    assert!(time_share(profile, |sample, _| sample.context.state == State::Unknown) < 0.02);

    let mut chance = fastrand::Rng::with_seed(1);
    for round in 0..rounds {
        let mut command = attacher(home, master, &["--quiet", "--rate", "2000"]);
        let mut vmscope = Running::start(command.stderr(Stdio::null()));
        let tracer =
            || Some(status(master, "TracerPid").parse::<u32>().unwrap()).filter(|it| *it != 0);
        // Some rounds end while it is still attaching.
        if round % 4 != 3 {
            wait_until("attaching", || tracer().is_some());
        }
        sleep(Duration::from_millis(chance.u64(..60)));
        match (round % 3, tracer()) {
            (0, Some(_)) => signal("INT", vmscope.0.id()),
            // A shell's background job ignores SIGINT until it has a handler.
            (0, None) => signal("TERM", vmscope.0.id()),
            (1, Some(tracer)) => signal("KILL", tracer),
            _ => signal("KILL", vmscope.0.id()),
        }
        vmscope.0.wait().unwrap();
        wait_until("detaching", || {
            new.iter().chain([&master]).all(|pid| status(*pid, "TracerPid") == "0")
        });
    }
    signal("INT", load.0.id());
    let load = std::io::read_to_string(load.0.stdout.take().unwrap()).unwrap();
    println!("{rounds} rounds\n{load}");
    assert!(
        load.contains("requests in")
            && !load.contains("Socket errors")
            && !load.contains("Non-2xx"),
        "{load}"
    );
    let log = fs::read_to_string(home.join("error.log")).unwrap();
    assert!(["[alert]", "[error]", "[crit]"].iter().all(|level| !log.contains(level)), "{log}");
    assert_eq!(workers(), new);
}
