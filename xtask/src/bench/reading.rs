//! What it costs to read a recording of thousands of traces, and one ten times as large.

use std::path::Path;

use anyhow::{Result, ensure};
use vmscope_testkit::LuaJit;

use super::harness::Bench;
use crate::shell;

pub fn run(bench: &Bench) -> Result<()> {
    bench.record(&[], &LuaJit::upstream().luacheck()).output()?;
    let (once, tenfold) = (bench.recording(), bench.scratch().join("tenfold.vmscope"));
    ensure!(once.is_file(), "luacheck was not recorded");
    shell::run(bench.vmscope().args(["merge", "--force", "-o"]).arg(&tenfold).args([&once; 10]))?;

    let verbs: [&[&str]; 3] = [&["report"], &["report", "-f", "json"], &["merge", "-o", "-"]];
    for verb in verbs {
        let command = |file: &Path| {
            let mut command = bench.vmscope();
            command.args(verb).arg(file);
            command
        };
        let comparison = bench.compare(&format!("vmscope {} of luacheck", verb.join(" ")));
        comparison
            .command("one run", command(&once))
            .command("ten runs", command(&tenfold))
            .run()?;
    }
    Ok(())
}
