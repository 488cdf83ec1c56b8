//! The LuaJIT that the musl build carries, alone and in the tests' C hosts.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::System;
use crate::ports::musl;
use crate::shell;

const TESTS: &str = "crates/cli/tests/luajit";

/// Each host must print what it prints unrecorded, and have its time in `work`.
#[rustfmt::skip]
const HOSTS: &[(&str, &[&str])] = &[
    ("signals", &["own", "waits", "catches", "resets", "cancels", "exec"]),
    ("stacks", &["thread", "signal", "later-signal"]),
    ("threads", &["pool", "interpreted-pool"]),
    ("forks", &[""]),
];

pub fn check(system: &System) -> Result<()> {
    let sources = sources()?;
    system.0.copy(&sources.join("luajit"), "usr/bin/luajit")?;
    system.add(&format!("{TESTS}/programs/phases.lua"))?;
    system.add("xtask/src/ports/on_musl/errors.lua")?;

    let launched = system.record("-- luajit phases.lua 4")?;
    ensure!(!launched.warns("read-from-outside"), "the agent has not entered LuaJIT");
    launched.expect_printed_shares()?;
    launched.expect_rows("traces")?;
    let native = system.record("--native --wall --alloc --heap -- luajit phases.lua 1")?;
    native.expect_share("phases.builtin", "string.gsub", 0.8)?;
    native.expect_rows("heap")?;
    system.record("--mode exact -- luajit phases.lua 0.3")?.expect_rows("opcodes")?;
    let unrecorded = system.run("luajit errors.lua")?;
    ensure!(system.record("-- luajit errors.lua")?.printed == unrecorded, "errors differ");

    let attached = system.attach("luajit -e 'io.open(\"ready\", \"w\")' phases.lua 60", "")?;
    attached.expect_share("", "phases.", 0.9)?;
    attached.expect_rows("traces")?;

    for (host, scenarios) in HOSTS {
        let mut compiler = system.compiler()?;
        compiler.arg(fs::canonicalize(format!("{TESTS}/hosts/{host}.c"))?).arg("-I").arg(&sources);
        shell::run(compiler.arg(sources.join("libluajit.a")).args(["-rdynamic", "-o", host]))?;
        for command in scenarios.iter().map(|scenario| format!("./{host} {scenario}")) {
            let recorded = system.record(&format!("-- {command}"))?;
            ensure!(recorded.printed == system.run(&command)?, "it printed {}", recorded.printed);
            ensure!(!recorded.warns("read-from-outside"), "the agent has not entered it");
            ensure!(recorded.seconds(&["work"]) > 0.1, "it lacks its time:\n{}", recorded.stacks);
        }
    }
    Ok(())
}

/// Where it was built.
fn sources() -> Result<PathBuf> {
    let builds = musl::target_folder().join(musl::TRIPLE).join("release/build");
    let pattern = ["-path", "*/luajit-build/src/luajit", "-printf", "%h\n"];
    let found = shell::read(Command::new("find").arg(builds).args(pattern))?;
    Ok(found.lines().next().context("the build has no LuaJIT")?.into())
}
