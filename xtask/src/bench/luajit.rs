//! What recording costs a LuaJIT program, beside the VM's own tools.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use vmscope_testkit::{LuaJit, luacheck_arguments, repository};

use super::harness::Bench;
use crate::shell;

#[derive(Clone, Copy)]
enum Work {
    /// A part of `steady.lua`.
    Steady(&'static str),
    Short,
    Luacheck,
}

pub fn file(name: &str) -> PathBuf {
    repository().join("xtask/src/bench").join(name)
}

fn run_with(luajit: &LuaJit, options: &[&str], work: Work) -> Command {
    let mut command = luajit.command();
    command.args(options);
    match work {
        Work::Steady(part) => command.arg(file("steady.lua")).arg(part),
        Work::Short => command.arg(file("short.lua")),
        Work::Luacheck => command.args(luacheck_arguments()),
    };
    command
}

/// A title, the VM, its work and the exit code.
type Case = (&'static str, LuaJit, Work, i32);

fn cases() -> [Case; 4] {
    [
        ("steady arithmetic", LuaJit::upstream(), Work::Steady("arithmetic"), 0),
        ("steady dkjson", LuaJit::upstream(), Work::Steady("json"), 0),
        ("luacheck, upstream", LuaJit::upstream(), Work::Luacheck, 1),
        ("luacheck, OpenResty", LuaJit::openresty(), Work::Luacheck, 1),
    ]
}

pub fn steady(bench: &Bench) -> Result<()> {
    sampling(bench, cases().into_iter().take(2), 1)
}

pub fn luacheck(bench: &Bench) -> Result<()> {
    sampling(bench, cases().into_iter().skip(2), 8)
}

pub fn short(bench: &Bench) -> Result<()> {
    let case = ("a short program on dkjson and Penlight", LuaJit::upstream(), Work::Short, 0);
    sampling(bench, [case].into_iter(), 30)
}

fn sampling(bench: &Bench, cases: impl Iterator<Item = Case>, repeats: usize) -> Result<()> {
    let library = bench.scratch().join("empty_signal.so");
    let mut compiler = Command::new("cc");
    shell::read(
        compiler.args(["-O2", "-shared", "-fPIC", "-o"]).args([&library, &file("empty_signal.c")]),
    )?;
    for (title, luajit, work, exit_code) in cases {
        let with = |options: &[&str]| run_with(&luajit, options, work);
        let mut interrupted = with(&[]);
        interrupted.env("LD_PRELOAD", &library);
        (bench.compare(title).exits_with(exit_code))
            .command("plain", with(&[]))
            .command("an empty 1 kHz signal", interrupted)
            .recorded("vmscope", &[], &with(&[]))
            .recorded("vmscope --alloc", &["--alloc"], &with(&[]))
            .command("-jv", with(&["-jv=/dev/null"]))
            .run_side_by_side(repeats * bench.rounds())?;
    }
    Ok(())
}

pub fn minute(bench: &Bench) -> Result<()> {
    let program = || {
        let mut command = run_with(&LuaJit::upstream(), &[], Work::Steady("json"));
        command.arg("200");
        command
    };
    let comparison = bench.compare("a minute of dkjson").command("plain", program());
    comparison.recorded("vmscope", &[], &program()).run_side_by_side(1)
}

/// Ten times the default rate lifts a sample's cost out of the noise.
pub fn native(bench: &Bench) -> Result<()> {
    let program = run_with(&LuaJit::upstream(), &[], Work::Steady("json"));
    let mut without = run_with(&LuaJit::upstream(), &[], Work::Steady("json"));
    without.env("VMSCOPE_ACTIVITIES", "off");
    for rate in ["1000", "10000"] {
        (bench.compare(&format!("steady dkjson at {rate} Hz")))
            .recorded("without activities", &["--rate", rate], &without)
            .recorded("vmscope", &["--rate", rate], &program)
            .recorded("vmscope --native", &["--rate", rate, "--native"], &program)
            .run_side_by_side(bench.rounds())?;
    }
    Ok(())
}

/// Apart, since it takes a minute or two.
pub fn dump(bench: &Bench) -> Result<()> {
    for (title, luajit, work, exit_code) in cases() {
        let with = |options: &[&str]| run_with(&luajit, options, work);
        let comparison = bench.compare(title).exits_with(exit_code).command("plain", with(&[]));
        comparison.command("-jdump", with(&["-jdump=+rs,/dev/null"])).run()?;
    }
    Ok(())
}

pub fn exact(bench: &Bench) -> Result<()> {
    for (title, luajit, work, exit_code) in cases().into_iter().take(3) {
        (bench.compare(title).exits_with(exit_code))
            .command("-joff", run_with(&luajit, &["-joff"], work))
            .recorded("vmscope --mode exact", &["--mode", "exact"], &run_with(&luajit, &[], work))
            .run()?;
    }
    Ok(())
}

pub fn loom(bench: &Bench) -> Result<()> {
    let modules = bench.scratch().join("lua");
    shell::run(bench.vmscope().args(["install", "lua"]).arg(&modules))?;
    for (title, luajit, work, exit_code) in cases().into_iter().skip(2) {
        let mut loom = run_with(&luajit, &["-jloom"], work);
        loom.env("LUA_PATH", format!("{}/?.lua;{}", modules.display(), luajit.lua_path()));
        let comparison = bench.compare(title).exits_with(exit_code);
        comparison.command("plain", run_with(&luajit, &[], work)).command("-jloom", loom).run()?;
    }
    let script = file("annotated.lua");
    bench.figures("annotated", "CPU s", &["500 functions", "5,000 functions"], |variant| {
        let mut command = LuaJit::upstream().command();
        command.env("LUA_PATH", modules.join("?.lua"));
        let output = command.arg(&script).arg(["500", "5000"][variant]).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    })
}

/// The stress test that CI runs briefly, at full length.
pub fn stress(bench: &Bench) -> Result<()> {
    let mut test = shell::cargo(&[
        "test",
        "--package=vmscope",
        "--test=luajit",
        "stress",
        "--",
        "--nocapture",
    ]);
    test.env("VMSCOPE_STRESS_BINARY", bench.vmscope().get_program());
    shell::run(test.env("VMSCOPE_STRESS_SAMPLES", "10000000"))
}
