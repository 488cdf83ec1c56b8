//! Whether `vmscope tune` finds luacheck's gain, and claims none where there is none.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use vmscope_testkit::{LuaJit, repository, wrap};

use super::harness::Bench;

const TRIES: usize = 20;

fn best(bench: &Bench, program: &Command) -> Result<Value> {
    let mut tune = bench.vmscope();
    let output =
        wrap(tune.args(["tune", "-f", "json", "--"]), program).stdin(Stdio::null()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice::<Value>(&output.stdout)?["best"].take())
}

pub fn run(bench: &Bench) -> Result<()> {
    let luajit = LuaJit::upstream();
    let found = best(bench, &luajit.luacheck())?;
    let line = found["apply"].as_str().context("tune found nothing for luacheck")?;
    let [speedup, low, high] =
        ["speedup", "low", "high"].map(|key| found[key].as_f64().unwrap_or(0.0));
    println!("\ntune on luacheck\n  {}: {speedup:.2}× ({low:.2}–{high:.2})", found["settings"]);
    let mut kept = Command::new("sh");
    kept.args(["-c", line]).env("LUA_PATH", luajit.lua_path()).env("LUA_CPATH", luajit.lua_cpath());
    let comparison = bench.compare("luacheck, without vmscope").exits_with(1);
    comparison
        .command("plain", luajit.luacheck())
        .command("the line that tune gave", kept)
        .run()?;

    let mut healthy = luajit.command();
    healthy.arg(repository().join("xtask/src/bench/healthy.lua"));
    let mut claims = (0..TRIES).map(|_| best(bench, &healthy)).collect::<Result<Vec<_>>>()?;
    claims.retain(|best| !best.is_null());
    println!("\ntune on a healthy program\n  {} claims in {TRIES} tries", claims.len());
    ensure!(speedup >= 2.0, "luacheck is not twice as fast");
    ensure!(claims.is_empty(), "false gains: {claims:#?}");
    Ok(())
}
