//! What the SDK costs a native VM, and what the drop-in costs Zexus.

use std::process::Command;

use anyhow::{Context, Result};

use super::harness::Bench;
use crate::shell::{self, cargo, program};

fn figure(command: &mut Command) -> Result<f64> {
    shell::read(command)?.lines().last().unwrap_or_default().parse().context("no figure printed")
}

pub fn native(bench: &Bench) -> Result<()> {
    let dispatch =
        || cargo(&["bench", "--quiet", "-p", "vmscope-example-rust-vm", "--bench", "dispatch"]);
    shell::run(dispatch().arg("--no-run"))?;
    let variants = ["plain", "none", "counts", "timing", "full"];
    bench.figures("A Rust stack VM, by the SDK's level", "ns/instruction", &variants, |at| {
        figure(dispatch().args(["--", variants[at]]).env("VMSCOPE_LEVEL", variants[at]))
    })
}

pub fn zexus(bench: &Bench) -> Result<()> {
    let module = bench.scratch().join("python");
    shell::read(bench.vmscope().args(["install", "python"]).arg(&module))?;
    let script = vmscope_testkit::repository().join("runtimes/python/module/tests/benchmark.py");
    for tool in ["zexus-1", "zexus-2"] {
        shell::run(program(tool, "python")?.arg(&script).env("PYTHONPATH", &module))?;
    }
    Ok(())
}
