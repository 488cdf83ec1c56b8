//! The program's status, signals and children.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::{Signal, kill_process_group};

use crate::support::*;

#[test]
fn streams_and_status_are_the_programs() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&["--quiet"]));
    running.ask("say hello");
    running.tell("exit 42");
    let ending = running.finish().expect(42, &[]);
    assert_eq!((&*ending.stdout, &*ending.stderr), ("", "hello\n"));
    assert_eq!(fs::metadata(scratch.path(OUT)).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_pipe_ends_when_the_program_closes_it() {
    let scratch = Scratch::new();
    scratch.write(
        "close.lua",
        "local ffi = require 'ffi' ffi.cdef 'int close(int)' ffi.C.close(1) io.read()",
    );
    let mut command = scratch.record(&["--quiet", "close.lua"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let stdout = child.stdout.take().unwrap();
    let reader = std::thread::spawn(|| std::io::read_to_string(stdout));
    eventually("the pipe ends", || reader.is_finished());
    assert!(child.try_wait().unwrap().is_none());
    assert!(child.wait().unwrap().success());
}

#[test]
fn open_shows_the_report() {
    let scratch = Scratch::new();
    scratch.write("browser", "#!/bin/sh\necho \"$1\" >showing && mv showing shown");
    set_mode(&scratch.path("browser"), 0o755);
    let mut command = scratch.record_obedient(&["--open"]);
    Ending::of(command.env("BROWSER", scratch.path("browser"))).expect(0, &[]);
    eventually("the browser starts", || scratch.path("shown").exists());
    assert!(fs::read_to_string(scratch.path("shown")).unwrap().contains("out.vmscope.html"));
}

#[test]
fn the_program_inherits_what_it_would_have_alone() {
    let scratch = Scratch::new();
    let setups = [
        "",
        "trap '' PIPE HUP INT CHLD USR1 XFSZ; ulimit -Sn 100; umask 077; exec 0<&- 9</dev/null;",
    ];
    for setup in setups {
        let run = |prefix: &str| {
            let script = format!("{setup} exec {prefix} $LUAJIT inheritance.lua");
            Ending::of(&mut scratch.shell(&script)).expect(0, &[]).stdout
        };
        assert_eq!(run("$VMSCOPE record --"), run(""), "{setup}");
    }
}

#[test]
fn preloaded_libraries_stay_after_the_agent() {
    let scratch = Scratch::new();
    let mut running = Running::start(scratch.record_obedient(&[]).env("LD_PRELOAD", "libm.so.6"));
    assert!(running.ask("getenv LD_PRELOAD").ends_with("agent.so:libm.so.6"));
    running.finish().expect(0, &[]);
}

#[test]
fn sigterm_is_passed_on_and_the_recording_saved() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&[]));
    running.ask("spin work 0.1");
    send(Signal::TERM, running.vmscope);
    eventually("it ends", || running.has_ended());
    running.finish().expect(128 + 15, &[OUT]);
    assert_spun(&scratch.read(OUT), "work", 0.1);
}

#[test]
fn a_signal_arrives_once_whether_vmscope_or_its_group_gets_it() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&[]));
    running.ask("block 2 15");
    for to_group in [false, true, true, false] {
        running.tell("signal");
        match to_group {
            true => kill_process_group(running.vmscope, Signal::INT).unwrap(),
            false => send(Signal::INT, running.vmscope),
        }
        assert_eq!(running.answer(), "2");
        // A second SIGINT would come before this one.
        send(Signal::TERM, running.vmscope);
        assert_eq!(running.ask("signal"), "15");
    }
    running.finish().expect(0, &[]);
}

#[test]
fn sigkill_leaves_everything_up_to_the_kill() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&[]));
    // With vmscope stopped, all of this is still in the journal when the program dies.
    send(Signal::STOP, running.vmscope);
    running.ask("spin work 0.2");
    running.ask("flush");
    send(Signal::KILL, running.program);
    send(Signal::CONT, running.vmscope);
    running.finish().expect(128 + 9, &[]);

    let profile = scratch.read(OUT);
    assert_spun(&profile, "work", 0.2);
    assert!(
        profile.traces.values().any(|trace| profile.file(trace.start.function) == Some("work"))
    );
    assert_eq!(profile.flushes.len(), 1);
}

#[test]
fn after_the_duration_the_file_is_saved_and_the_program_goes_on() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&["-d", "1.5s"]));
    running.hear("goes on unrecorded");
    let saved = scratch.read(OUT);
    assert!(saved.duration_ns >= 1_500_000_000);
    running.ask("spin late 0.05");
    running.tell("exit 5");
    running.finish().expect(5, &[]);
    assert_eq!(scratch.read(OUT), saved);
}

#[test]
fn a_daemon_is_followed_and_gets_signals() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&[]));
    let daemon = pid(&running.ask("daemonize"));
    running.hear("the command has ended");
    running.ask("spin work 0.1");
    kill_process_group(running.vmscope, Signal::TERM).unwrap();
    eventually("it ends", || running.has_ended());
    running.finish().expect(7, &[]);

    let profile = scratch.read(OUT);
    assert_spun(&profile, "work", 0.1);
    assert!(profile.processes.values().any(|it| it.pid == Some(daemon.as_raw_pid() as u32)));
}

#[test]
fn a_daemon_that_ignores_signals_is_left_at_the_second() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&[]));
    running.ask("daemonize");
    running.ask("block 2");
    running.hear("the command has ended");
    for _ in 0..2 {
        send(Signal::INT, running.vmscope);
        assert_eq!(running.ask("signal"), "2");
    }
    eventually("it ends", || running.has_ended());
    assert_eq!(running.ask("spin late 0.01"), "ok");
    running.finish().expect(7, &[]);
    scratch.read(OUT);
}

#[test]
fn a_vm_that_starts_after_its_parent_has_ended_is_recorded() {
    let scratch = Scratch::new();
    let script = "(sleep 0.2; exec $LUAJIT obedient.lua) <&0 &";
    let mut running = Running::start(&mut scratch.record_shell(script));
    running.ask("spin work 0.1");
    running.finish().expect(0, &[]);
    assert_spun(&scratch.read(OUT), "work", 0.1);
}

#[test]
fn a_program_that_mostly_waits_is_told_of_wall() {
    let scratch = Scratch::new();
    scratch.write("wait.lua", "os.execute 'sleep 0.4'");
    for (options, expected) in [(&[][..], true), (&["--wall", "--force"], false)] {
        Ending::of(scratch.record(options).args(["-o", OUT, "wait.lua"])).expect(0, &[]);
        assert_eq!(warns(&scratch.read(OUT), "mostly-waiting"), expected);
    }
}

#[test]
fn a_process_is_listed_under_the_title_that_it_gives_itself() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&[]));
    let listed = || Some(scratch.try_read(OUT)?.processes.values().next()?.clone());
    running.ask("spin work 0.01");
    eventually("the process is listed", || listed().is_some());
    running.ask("retitle worker");
    eventually("it has its title", || listed().is_some_and(|it| it.command[0] == "worker"));
    running.finish().expect(0, &[]);
    assert_eq!(scratch.read(OUT).processes.len(), 1);
    assert!(!listed().unwrap().settings.is_empty());
}
