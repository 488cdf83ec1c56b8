//! What is read from outside.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use tempfile::TempDir;
use vmscope_model::*;
use vmscope_testkit::{LuaJit, command, exactly, sampled, stdout};

use super::builds::*;
use super::*;
use crate::embedded::Host;
use crate::hosts::wait_until;
use crate::samples::check_phases;

const FAST: &[&str] = &["--rate", "1000"];
const WAIT: &str = "io.read()";

fn has_phases(mut start: impl FnMut() -> Command) {
    sampled(
        || record_attached(FAST, start().arg(file("programs/phases.lua"))),
        |run| {
            exactly(|| assert!(run.warns("attached") && run.warns("process-ended")));
            check_phases(&run);
        },
    );
}

fn waiting(mut command: Command) -> Command {
    command.args(["-e", WAIT]);
    command
}

#[test]
fn phases_have_their_shares_on_every_build() {
    LuaJit::all().iter().for_each(|luajit| has_phases(|| waiting(luajit.command())));
}

#[test]
fn phases_have_their_shares_without_gc64() {
    has_phases(|| waiting(Command::new(&*WITHOUT_GC64)));
}

#[test]
fn phases_have_their_shares_in_tarantool() {
    has_phases(|| waiting(command("tarantool")));
}

#[test]
fn phases_have_their_shares_in_neovim() {
    has_phases(|| {
        let mut nvim = command("nvim");
        nvim.args([
            "--clean",
            "--cmd",
            &format!(
                "lua {WAIT} print = function(...) io.write(table.concat({{...}}, '\\t'), '\\n') end"
            ),
            "-l",
        ]);
        nvim
    });
}

#[test]
fn traces_from_before_are_those_that_the_agent_records() {
    let script =
        "local x = 0 for i = 1, 1e4 do x = x + (i % 3 == 0 and math.sin(i) or #tostring(i)) end";
    for luajit in LuaJit::all() {
        let launched = record(&[], luajit.command().args(["-e", script]));
        let mut program = Running::start(luajit.command().args([
            "-e",
            script,
            "-e",
            "print() io.flush() io.read()",
        ]));
        std::io::Read::read_exact(program.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let attached = Attached::to(program.0.id(), &[]).interrupt();
        let instructions =
            |run: &Recorded| {
                let listing = run.read("export -f jdump -o -");
                let sections = listing
                    .split("---- TRACE ")
                    .filter(|it| it.lines().next().unwrap_or("").ends_with(" IR"));
                let lines = sections.flat_map(str::lines).filter(|it| !it.starts_with("...."));
                // Registers and the slots of keys depend on addresses.
                Vec::from_iter(lines.map(|line| {
                    line.get(13..).unwrap_or(line).split(" @").take(1).collect::<String>()
                }))
            };
        assert!(launched.traces().len() > 1 && instructions(&launched).len() > 20);
        assert_eq!(instructions(&attached), instructions(&launched), "{}", luajit.name);
        let parents =
            |run: &Recorded| Vec::from_iter(run.traces().iter().map(|it| (it.number, it.origin)));
        assert_eq!(parents(&attached), parents(&launched));
    }
}

#[test]
fn a_deleted_musl_binary_in_a_container_has_its_source() {
    const SCRIPT: &str =
        "print() io.flush() io.read()\nwhile os.clock() < 0.5 do for _ = 1, 1e6 do end end\n";
    let root = TempDir::new().unwrap();
    let inside = |path| root.path().join(path);
    ["lib", "app"].into_iter().for_each(|folder| fs::create_dir(inside(folder)).unwrap());
    fs::copy("/lib/ld-musl-x86_64.so.1", inside("lib/ld-musl-x86_64.so.1")).unwrap();
    stdout(Command::new("cp").arg(&*MUSL).arg(inside("luajit")));
    fs::write(inside("real.lua"), SCRIPT).unwrap();
    std::os::unix::fs::symlink("/real.lua", inside("app/main.lua")).unwrap();
    let mut unshare = Command::new("unshare");
    unshare
        .args(["--map-root-user", "--mount", "--pid", "--net", "--fork", "--root"])
        .arg(root.path());
    let mut program = Running::start(unshare.args(["--wd=/app", "/luajit", "main.lua"]));
    std::io::Read::read_exact(program.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    fs::remove_file(inside("luajit")).unwrap();

    let attached = Attached::to(program.0.id(), FAST);
    let profile = &attached.wait(program.finish()).profile;
    assert!(time_share(profile, |sample, _| line(profile, sample) == Some(Lines::single(2))) > 0.9);
    let source = profile.sources.values().find(|source| source.name == "main.lua").unwrap();
    assert_eq!(source.text.as_deref(), Some(SCRIPT));
}

#[test]
fn states_in_new_threads_and_children_are_followed() {
    let host = Host::new("patient");
    for mut command in host.commands(&["family"]) {
        let profile = &record_attached(FAST, &mut command).profile;
        let thread_in = |name| {
            let sample = profile.samples.iter().find(|it| names(profile, it).contains(&name));
            sample.unwrap_or_else(|| panic!("nothing in {name}")).context.thread
        };
        let threads = ["in_main", "in_thread", "in_child"].map(thread_in);
        assert_eq!(BTreeSet::from(threads).len(), 3);
        assert_eq!(BTreeSet::from(threads.map(|it| profile.threads[it].process)).len(), 2);
    }
}

#[test]
fn waiting_is_sampled_in_a_window() {
    let script = "local function nap() io.read() end nap()";
    let program = Running::start(LuaJit::upstream().command().args(["-e", script]));
    let attached = Attached::to(program.0.id(), &["--wall", "--paused"]);
    std::thread::sleep(std::time::Duration::from_millis(300));
    signal("USR1", attached.id());
    let start = std::time::Instant::now();
    std::thread::sleep(std::time::Duration::from_millis(700));
    let profile = &attached.interrupt().profile;
    let waited = amount(profile, Metric::TIME, |sample, names| {
        sample.context.state == State::Waiting && names.ends_with(&["nap", "io.read"])
    });
    assert!(0.3e9 < waited && waited < start.elapsed().as_nanos() as f64 + 0.1e9, "{waited}");
}

#[test]
fn each_period_stands_alone() {
    let program =
        Running::start(LuaJit::upstream().command().arg(file("programs/phases.lua")).arg("60"));
    let attached = Attached::to(program.0.id(), &["--every", "300ms"]);
    let files = || {
        BTreeSet::from_iter(fs::read_dir(&attached.folder).unwrap().map(|it| it.unwrap().path()))
    };
    wait_until("a fourth period", || files().len() > 3);
    let report = stdout(vmscope().arg("report").arg(files().iter().nth(2).unwrap()));
    assert!(report.contains("phases.") && report.contains("from outside"), "{report}");
}

#[test]
fn a_command_that_the_agent_cannot_enter_is_read_from_outside() {
    let run = || record(FAST, Command::new(&*STATIC).arg(file("programs/phases.lua")));
    sampled(run, |run| {
        exactly(|| assert!(run.status == Some(0) && run.warns("read-from-outside")));
        check_phases(&run);
    });
    let busy = "local function busy() while os.clock() < 0.5 do for _ = 1, 1e6 do end end end busy() os.exit(3)";
    for mut program in foreign() {
        let run = record(&[], program.args(["-e", busy]));
        assert!(run.status == Some(3) && run.warns("read-from-outside"), "{}", run.stderr);
        assert_eq!(run.stderr, "");
        assert!(time_share(&run.profile, |_, names| names.contains(&"busy")) > 0.5);
    }
}
