//! Whether the cure that each finding of LuaJIT's, or of any VM, advises is faster.

use std::process::Command;

use anyhow::Result;
use vmscope_testkit::{LuaJit, wrap};

use super::gateway::Gateway;
use super::harness::Bench;
use super::luajit::file;
use crate::shell;

pub fn run(bench: &Bench) -> Result<()> {
    let luajit = LuaJit::upstream();
    let folders = ["slow", "programs", "reported", "shapes", "waits"];
    let patterns = folders.map(|folder| format!("crates/cli/tests/advice/{folder}/*.lua"));
    for path in shell::files(&patterns.each_ref().map(String::as_str))? {
        if std::fs::read_to_string(&path)?.contains("arg[1]") {
            bench.figures(&path, "s", &["as it is", "cured"], |variant| {
                let (mut command, start) = (luajit.command(), std::time::Instant::now());
                shell::read(command.arg(&path).args((variant == 1).then_some("fix")))?;
                Ok(start.elapsed().as_secs_f64())
            })?;
        }
    }
    Ok(())
}

pub fn in_nginx(bench: &Bench) -> Result<()> {
    /// A worker that sleeps needs a second to answer each connection once.
    const SECONDS: u32 = 3;
    let files = ["advice/hosts/nginx.conf", "advice/hosts/routes.lua"];
    let gateway = Gateway::start(bench, files, None)?;
    for route in ["match", "replace", "connect", "fan_out", "sleep"] {
        bench.figures(route, "µs a request", &["as it is", "cured"], |variant| {
            let path = format!("{route}{}", ["", "?fix"][variant]);
            Ok(f64::from(SECONDS) * 1e6 / gateway.load(&path, SECONDS)?)
        })?;
    }
    Ok(())
}

/// The cure of `slow-wait` is among LuaJIT's.
pub fn on_any_vm(bench: &Bench) -> Result<()> {
    let script = |name: &str, arguments: &[&str]| {
        let mut command = LuaJit::upstream().command();
        command.arg("-joff").arg(file(name)).args(arguments);
        command
    };
    let two_workers_on = |cores: &str| {
        let mut command = Command::new("taskset");
        command.args(["-c", cores, "sh", "-c", r#""$@" & "$@"; wait"#, "sh"]);
        wrap(&mut command, &script("steady.lua", &["json"]));
        command
    };
    let toy = |rule| (rule, script("toy_vm.lua", &[rule]), script("toy_vm.lua", &[rule, "fix"]));
    let cures = [
        ("leak", script("sessions.lua", &[]), script("sessions.lua", &["fix"])),
        ("starved-cpu", two_workers_on("0"), two_workers_on("0,1")),
        toy("opcode-pairs"),
        toy("underpriced-opcode"),
    ];
    cures.into_iter().try_for_each(|(rule, slow, cured)| {
        bench.compare(rule).command("as it is", slow).command("cured", cured).run()
    })
}
