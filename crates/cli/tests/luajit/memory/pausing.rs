//! What `vmscope heap` does to a process, and what it refuses.

use std::fs;
use std::io::Read;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use vmscope_testkit::{LuaJit, wrap};

use super::census::{census, heap, held, start};
use crate::attach::builds;
use crate::attach::{Running, signal};
use crate::embedded::Host;
use crate::hosts::wait_until;
use crate::support::*;

fn status(pid: u32, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().into()
}

#[test]
fn a_busy_process_is_counted_right_and_goes_on() {
    for mut command in builds::of_all_shapes() {
        let folder = TempDir::new().unwrap();
        let (mut program, _) = start(command.current_dir(&folder), "restless.lua");
        for _ in 0..4 {
            let run = census(program.0.id(), &[]);
            let share = held(&run, "") / run.profile.gauges[0].value as f64;
            assert!((0.99..1.01).contains(&share), "{share}");
            let kept = held(&run, "main thread > local kept");
            assert!(kept > 4e6, "{kept}\n{}", run.read("export -f collapsed -o -"));
        }
        fs::write(folder.path().join("stop"), "").unwrap();
        assert_eq!(program.finish(), "node 20000\n");
    }
}

#[test]
fn the_process_goes_on_whatever_becomes_of_vmscope() {
    let large = "large = ('x'):rep(2^27) print() io.flush() io.write(io.read(), #large) os.exit()";
    let (mut program, _) = start(LuaJit::upstream().command().args(["-e", large]), "holders.lua");
    let (pid, folder) = (program.0.id(), TempDir::new().unwrap());
    for fate in [Signal::KILL, Signal::STOP] {
        // A pause is short, and a busy machine may let one pass unseen.
        let catch = || {
            let mut vmscope = Running::start(heap(folder.path(), pid).arg("--quiet"));
            while !status(pid, "State:").starts_with('t') {
                vmscope.0.try_wait().unwrap().is_none().then_some(())?;
            }
            kill_process(Pid::from_child(&vmscope.0), fate).unwrap();
            Some(vmscope)
        };
        let _vmscope = (0..20).find_map(|_| catch()).expect("no pause was seen");
        wait_until("the end of the pause", || status(pid, "TracerPid:") == "0");
        wait_until("the return to its input", || status(pid, "State:").starts_with('S'));
    }
    assert_eq!(program.finish(), "134217728");
}

#[test]
fn no_call_is_cut_short_and_no_signal_is_lost() {
    let host = Host::new("patient");
    let mut program = Running::start(&mut host.commands(&["serve"]).next().unwrap());
    program.0.stdout.as_mut().unwrap().read_exact(&mut [0; "serving\n".len()]).unwrap();
    (0..12).for_each(|_| _ = census(program.0.id(), &["--quiet"]));
    // On aarch64 a program with handlers sees a pause as it would see one of its signals.
    let (printed, is_exempt) = (program.finish(), cfg!(target_arch = "aarch64"));
    assert!(printed.ends_with(" interrupted, 0 lost, 0 strange\n"), "{printed}");
    assert!(is_exempt || printed.starts_with("0 "), "{printed}");
}

#[test]
fn a_stopped_process_stays_stopped() {
    let (mut program, _) = start(&mut LuaJit::upstream().command(), "holders.lua");
    let pid = program.0.id();
    signal("STOP", pid);
    wait_until("the stop", || status(pid, "State:").starts_with('T'));
    assert!(held(&census(pid, &[]), "global hoard") > 1e6);
    wait_until("the stop", || status(pid, "State:").starts_with('T'));
    signal("CONT", pid);
    assert_eq!(program.finish(), "1000 SECRET\n");
}

#[test]
fn a_refusal_names_its_cause_and_leaves_no_file() {
    let folder = TempDir::new().unwrap();
    let refused = |command: &mut Command, status, words: &[&str]| {
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{message}");
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    };
    let other = Running::start(&mut Command::new("cat"));
    refused(&mut heap(folder.path(), other.0.id()), 2, &["(cat)", "supported VM"]);
    refused(&mut heap(folder.path(), i32::MAX as u32), 2, &["there is no process"]);

    let large = "large = ('x'):rep(2^27) print() io.flush() io.read()";
    let (program, _) = start(LuaJit::upstream().command().args(["-e", large]), "holders.lua");
    let (pid, mut limited) = (program.0.id(), Command::new("sh"));
    limited.args(["-c", "ulimit -d 100000 && exec \"$@\"", "sh"]);
    refused(wrap(&mut limited, &heap(folder.path(), pid)), 2, &["needs about", "MiB", "make room"]);

    let mut attach = vmscope();
    attach.args(["record", "--heap", "--pid", &pid.to_string()]).current_dir(&folder);
    refused(&mut attach, 125, &[&format!("vmscope heap --pid {pid}")]);
}
