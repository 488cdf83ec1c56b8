//! What cannot be recorded, or did not end well, is named.

use std::process::Command;

use tempfile::TempDir;
use vmscope_model::Ending;
use vmscope_testkit::{LuaJit, wrap};

use crate::embedded::*;
use crate::support::*;

const BUSY: &str = "local x = 0 for i = 1, 2e7 do x = x + i % 7 end print('done')";

#[test]
fn a_ban_on_making_code_is_named() {
    let (host, folder) = (Host::new("sandbox"), TempDir::new().unwrap());
    for luajit in LuaJit::all() {
        let mut command = host.commands(&[]).next().unwrap();
        wrap(command.arg("no-code"), luajit.command().args(["-joff", "-e", BUSY]));
        // Nothing else could be recorded from outside.
        let output = recorder(folder.path(), &["--mode", "exact"], &command).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), &output.stdout[..]),
            (Some(125), &b"done\n"[..]),
            "{stderr}"
        );
        assert!(
            stderr.contains("nothing was recorded") && stderr.contains("MemoryDenyWriteExecute"),
            "{stderr}"
        );
        assert!(!folder.path().join("run.vmscope").exists());
    }
}

#[test]
fn a_user_namespace_is_recorded() {
    for options in [&["--user"][..], &["--map-user=1234"], &["--map-user=1234", "--pid", "--fork"]]
    {
        let mut command = Command::new("unshare");
        wrap(command.args(options), LuaJit::debian().command().args(["-e", BUSY]));
        assert_eq!(record_unharmed(&[], &command, "done\n").traces().len(), 1, "{options:?}");
    }
}

#[test]
fn the_summary_of_a_crash_says_so() {
    let crash = format!("{BUSY} require('ffi').cast('int *', 8)[0] = 0");
    let run = record(&[], LuaJit::debian().command().args(["-e", &crash]));
    assert_eq!(run.status, Some(139));
    let ended = run.profile.processes.values().next().unwrap().ended;
    assert_eq!(ended, Some(Ending { status: None, signal: Some(11) }));
    assert_eq!(run.json()["processes"][0]["ended"]["signal"], 11);

    let mut loud = vmscope();
    loud.args(["record", "-o", "loud.vmscope", "--"]).current_dir(&run.folder);
    let summary =
        wrap(&mut loud, LuaJit::debian().command().args(["-e", &crash])).output().unwrap();
    assert!(
        String::from_utf8(summary.stderr).unwrap().contains("The command crashed with SIGSEGV")
    );

    let run = record(&[], LuaJit::debian().command().args(["-e", "os.exit(3)"]));
    let ended = run.profile.processes.values().next().unwrap().ended;
    assert_eq!((ended.unwrap().status, run.warns("crashed")), (Some(3), false));
}
