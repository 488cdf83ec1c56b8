//! Whether the cure that each of LuaJIT's findings advises is faster.

use anyhow::Result;
use vmscope_testkit::LuaJit;

use super::gateway::Gateway;
use super::harness::Bench;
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
    let files = ["advice/hosts/nginx.conf", "advice/hosts/routes.lua"];
    let gateway = Gateway::start(bench, files, None)?;
    for route in ["match", "replace", "connect", "fan_out", "sleep"] {
        bench.figures(route, "µs a request", &["as it is", "cured"], |variant| {
            Ok(1e6 / gateway.load(&format!("{route}{}", ["", "?fix"][variant]), 1)?)
        })?;
    }
    Ok(())
}
