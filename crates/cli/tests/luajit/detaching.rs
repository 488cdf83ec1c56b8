//! Once a recording has ended, the program is as in a plain run.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use tempfile::TempDir;
use vmscope_model::{Clock, Metric, State};
use vmscope_recording::Bodies;
use vmscope_testkit::{LuaJit, stdout};

use crate::embedded::record_unharmed;
use crate::support::*;

#[test]
fn the_agent_leaves_when_the_time_is_up() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&["--count-exits"], &["listens"]),
        (&["--alloc"], &[]),
        (&["--mode", "exact"], &[]),
        (&["--mode", "exact"], &["off"]),
    ];
    for luajit in LuaJit::all() {
        for (options, arguments) in cases {
            println!("{options:?} {arguments:?} on {}", luajit.name);
            let mut command = luajit.command();
            let plain = stdout(command.arg(file("programs/left_alone.lua")).args(arguments));
            record_unharmed(&[options, &["-d", "400ms"]].concat(), &command, &plain);
        }
    }
}

#[test]
fn the_agent_leaves_when_vmscope_dies() {
    for luajit in LuaJit::all() {
        let (mut command, folder) = (luajit.command(), TempDir::new().unwrap());
        let plain = stdout(command.arg(file("programs/left_alone.lua")));
        let mut recorder = recorder(folder.path(), &["--mode", "exact"], &command);
        let mut running =
            recorder.env("TMPDIR", folder.path()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut first) =
            (BufReader::new(running.stdout.take().unwrap()), String::new());
        output.read_line(&mut first).unwrap();
        running.kill().and_then(|()| running.wait()).unwrap();
        assert_eq!(first + &std::io::read_to_string(output).unwrap(), plain, "{}", luajit.name);
    }
}

#[test]
fn without_the_jits_log_there_are_samples_and_no_listener() {
    let chunk = "local x = 0 for i = 1, 5e7 do x = x + i % 7 end \
                 for event in pairs(debug.getregistry()._VMEVENTS or {}) do print(event) end";
    for luajit in LuaJit::all() {
        let mut command = luajit.command();
        let plain = stdout(command.args(["-e", chunk]));
        let run = record_unharmed(&["--no-jit-log"], &command, &plain);
        assert!(run.warns("no-jit-log") && run.traces().len() == 1);
        assert!(run.profile.samples.iter().any(|sample| sample.context.state == State::Compiled));
    }
}

#[test]
fn a_recording_from_inside_has_its_own_options_and_leaves_when_it_stops() {
    for luajit in LuaJit::all() {
        let folder = TempDir::new().unwrap();
        let mut command = luajit.command();
        command.arg(file("programs/twice.lua")).current_dir(&folder);
        command.env("LUA_PATH", crate::modules::install(folder.path()));
        assert_eq!(stdout(&mut command), "start has no option rate, only alloc and wall\n");

        let plain = File::open(folder.path().join("plain.vmscope")).unwrap();
        let plain = vmscope_recording::read(plain, Bodies::All).unwrap();
        assert_eq!((plain.metric(Metric::ALLOCATED), plain.run.clock), (None, Clock::Cpu));
        let full = read(folder.path());
        assert!(amount(&full, Metric::ALLOCATED, |_, names| names.contains(&"allocate")) > 1e5);
        assert!(full.samples.iter().any(|sample| sample.context.state == State::Waiting));
        assert!(
            full.traces
                .values()
                .any(|trace| full.functions[trace.start.function].name == "allocate")
        );
        assert_eq!(full.warnings.iter().find(|it| it.code == "listener-replaced"), None);
    }
}
