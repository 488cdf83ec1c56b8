//! What `record --heap` costs a LuaJIT program, and what a census of a gigabyte takes.

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::LuaJit;

use super::attach::Running;
use super::harness::Bench;
use super::luajit::file;
use super::usage::measure;

fn script(name: &str, arguments: &[&str]) -> Command {
    let mut command = LuaJit::upstream().command();
    command.arg(file(name)).args(arguments);
    command
}

/// A leak takes time to show, so the first three run for about 15 s. Short runs pay more.
pub fn recording(bench: &Bench) -> Result<()> {
    let cases = [
        ("nothing but small tables", script("garbage.lua", &["tables", "500e6"]), 0),
        ("nothing but short strings", script("garbage.lua", &["strings", "200e6"]), 0),
        ("steady dkjson", script("steady.lua", &["json", "45"]), 0),
        ("a second of small tables", script("garbage.lua", &["tables", "40e6"]), 0),
        ("luacheck", LuaJit::upstream().luacheck(), 1),
    ];
    for (title, program, exit_code) in cases {
        let mut plain = Command::new("env");
        vmscope_testkit::wrap(&mut plain, &program);
        (bench.compare(title).exits_with(exit_code).command("plain", plain))
            .recorded("vmscope --heap", &["--heap"], &program)
            .run_side_by_side(1)?;
    }
    Ok(())
}

pub fn census(bench: &Bench) -> Result<()> {
    println!("\na census of 1 GiB, each of three");
    println!("  {:28}{:>10}{:>10}{:>20}", "", "pause s", "in all s", "peak memory / heap");
    for (name, kind) in [("records", "records"), ("nothing but short strings", "strings")] {
        let mut program = Running::start(&mut script("large_heap.lua", &[kind]))?;
        let heap_bytes: f64 = program.line()?.parse()?;
        let mut census = bench.vmscope();
        census.args(["heap", "--quiet", "--force", "--pid", &program.0.id().to_string(), "-o"]);
        census.arg(bench.recording());
        for _ in 0..3 {
            let usage = measure(&mut census)?;
            ensure!(usage.status.success(), "the census ended with {}", usage.status);
            writeln!(program.0.stdin.as_mut().context("no pipe")?)?;
            let (pause, all) = (program.line()?.parse::<f64>()?, usage.wall.as_secs_f64());
            println!(
                "  {name:28}{pause:10.2}{all:10.2}{:20.2}",
                usage.peak_bytes as f64 / heap_bytes
            );
        }
    }
    Ok(())
}
