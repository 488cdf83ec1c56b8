//! The installed Lua modules, with nothing but `LUA_PATH`. The assertions are in `loom/`.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use vmscope_model::{Profile, State};
use vmscope_testkit::{LuaJit, command, sampled, stdout};

use crate::support::*;

pub fn install(folder: &Path) -> String {
    let printed = stdout(vmscope().args(["install", "lua"]).arg(folder));
    printed.split('\'').nth(1).unwrap_or_else(|| panic!("{printed}")).into()
}

/// It has no `jit.vmdef` on its path, as in many hosts.
fn with_modules(luajit: &LuaJit, folder: &TempDir) -> Command {
    let mut command = Command::new(&luajit.program);
    command.env("LUA_PATH", install(folder.path()).trim_end_matches(';')).env("LUA_CPATH", "");
    command.current_dir(folder.path());
    command
}

/// The scripts expect certain traces. But LuaJIT has 64 hot counters, chosen by address, so in about
/// one run of forty two loops share one and it compiles others. A crash gets no second try.
#[track_caller]
fn assert_passes(mut run: impl FnMut() -> (Option<i32>, String, String)) {
    const FAILED_ASSERTION: Option<i32> = Some(1);
    let first_tries = (0..3).map(|_| run()).find(|(status, ..)| *status != FAILED_ASSERTION);
    let (status, stdout, stderr) = first_tries.unwrap_or_else(run);
    assert_eq!((status, stdout.as_str()), (Some(0), "passed\n"), "{stderr}");
}

fn passes_on_every_build(script: &str) {
    for luajit in LuaJit::all() {
        println!("{}", luajit.name);
        let folder = TempDir::new().unwrap();
        assert_passes(|| {
            let output = with_modules(&luajit, &folder).arg(file(script)).output().unwrap();
            let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
            (output.status.code(), text(&output.stdout), text(&output.stderr))
        });
    }
}

#[test]
fn the_tables_have_every_field() {
    passes_on_every_build("loom/tables.lua");
}

#[test]
fn looms_faults_are_absent() {
    passes_on_every_build("loom/faults.lua");
}

#[test]
fn templates_have_every_tag_and_name_their_errors() {
    passes_on_every_build("loom/templates.lua");
}

#[test]
fn the_modules_share_the_agent_of_a_recording() {
    for luajit in LuaJit::all() {
        assert_passes(|| {
            let folder = TempDir::new().unwrap();
            let mut command = with_modules(&luajit, &folder);
            let run = record_in(folder, &[], command.arg(file("loom/tables.lua")));
            assert!(run.status != Some(0) || run.traces().len() >= 5);
            assert_eq!(run.profile.processes.len(), 1);
            (run.status, run.stdout, run.stderr)
        });
    }
}

#[test]
fn the_report_is_written_however_the_program_ends() {
    let summary = "-jloom=vmscope/loom/summary.txt";
    for luajit in LuaJit::all() {
        let folder = TempDir::new().unwrap();
        let run = |option: &str, script: &str| {
            let output =
                with_modules(&luajit, &folder).arg(option).arg(file(script)).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stderr), "");
            (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
        };
        let (status, text) = run(summary, "events/os_exit.lua");
        assert_eq!((status, text.lines().next()), (3, Some("   1 loop, 2 bytecodes")));
        assert!(run(summary, "events/hostile_globals.lua").1.starts_with("   1 loop"));
        assert!(run(summary, "events/flush.lua").1.starts_with("   1 loop"));

        let (status, page) = run("-jloom", "events/os_exit.lua");
        assert!(status == 3 && page.to_lowercase().starts_with("<!doctype html>"));
        assert_eq!(run("-jloom=loom.html,out.html", "events/flush.lua"), (0, String::new()));
        assert!(
            fs::read_to_string(folder.path().join("out.html"))
                .unwrap()
                .trim_end()
                .ends_with("</html>")
        );

        fs::write(folder.path().join("loom.html"), "{@ traces }mine {{ #traces }} {{ #arg }}\n")
            .unwrap();
        assert_eq!(run("-jloom", "events/flush.lua").1, "mine 1 0");
    }
}

/// Runs a script that saves a recording.
fn saved_on_every_build(script: &str, check: impl Fn(Profile)) {
    for luajit in LuaJit::all() {
        println!("{}", luajit.name);
        let folder = TempDir::new().unwrap();
        stdout(with_modules(&luajit, &folder).arg(file(script)));
        check(read(folder.path()));
    }
}

#[test]
fn a_listener_that_takes_the_agents_place_is_reported() {
    saved_on_every_build("loom/saved_attach.lua", |profile| {
        assert!(profile.warnings.iter().any(|warning| warning.code == "listener-replaced"));
        let exits = profile.traces.values().flat_map(|trace| &trace.exits);
        assert_eq!(exits.map(|exit| exit.count).sum::<u64>(), 1);
    });
}

#[test]
fn functions_on_one_line_have_their_own_names() {
    saved_on_every_build("loom/one_line.lua", |profile| {
        let starts = profile.traces.values().map(|trace| &profile.functions[trace.start.function]);
        let names: Vec<_> = starts.map(|function| function.name.as_str()).collect();
        for name in ["first", "second", "third", "fourth"] {
            assert!(names.contains(&name), "{name} is not in {names:?}");
        }
    });
}

pub fn assert_has_zones(folder: &Path) {
    let profile = read(folder);
    let share = |zone: &str| {
        time_share(&profile, |sample, names| {
            sample.context.state == State::Compiled
                && names.windows(2).any(|pair| pair == [zone, "work"])
        })
    };
    assert!(
        (0.55..0.85).contains(&share("draw")) && (0.15..0.35).contains(&share("update")),
        "{} {}",
        share("draw"),
        share("update")
    );
    assert!(profile.functions.values().all(|function| function.name != "outside"));
}

#[track_caller]
fn saves_zones(program: impl Fn(&TempDir)) {
    let run = || {
        let folder = TempDir::new().unwrap();
        program(&folder);
        folder
    };
    sampled(run, |folder| assert_has_zones(folder.path()));
}

#[test]
fn a_region_is_saved_with_its_zones() {
    for luajit in LuaJit::all() {
        let chunk = format!("dofile({:?})('run.vmscope')", file("loom/region.lua"));
        saves_zones(|folder| _ = stdout(with_modules(&luajit, folder).args(["-e", &chunk])));
    }
}

#[test]
fn a_region_is_recorded_inside_neovim() {
    let chunk = format!("+lua dofile({:?})('run.vmscope')", file("loom/region.lua"));
    saves_zones(|folder| {
        let mut nvim = command("nvim");
        nvim.env("LUA_PATH", install(folder.path()))
            .env("XDG_STATE_HOME", folder.path())
            .current_dir(folder.path());
        stdout(nvim.args(["--clean", "--headless", &chunk, "+quit"]));
    });
}
