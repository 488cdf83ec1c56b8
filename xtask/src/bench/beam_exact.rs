//! What the BEAM's exact mode costs, beside a tracer that does nothing and OTP's own profilers.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::{command, stdout, tool};

use super::harness::Bench;
use super::usage::measure;

const SOURCES: &str = "xtask/src/bench/beam";
const TRACERS: [(&str, &str); 7] = [
    ("idle", "idle NIF tracer"),
    ("idle_with_caller", "the same, asking for callers"),
    ("vmscope", "vmscope, exact"),
    ("plain", "no tracer"),
    ("eprof", "eprof (no stacks)"),
    ("fprof", "fprof"),
    ("fprof_trace", "the same, its trace only"),
];

pub fn run(bench: &Bench) -> Result<()> {
    prepare(bench)?;
    let printed = bench.scratch().join("stdout");
    for (title, workload) in [
        ("The Erlang compiler, OTP 28", "compiler"),
        ("xmerl, OTP 28", "xmerl"),
        ("An Elixir pipeline, OTP 25", "elixir"),
    ] {
        let mut peak_bytes = [0; TRACERS.len()];
        bench.figures(title, "seconds", &TRACERS.map(|(_, name)| name), |variant| {
            let mut command = traced(bench, TRACERS[variant].0, workload);
            let usage = measure(command.stdout(File::create(&printed)?))?;
            let text = fs::read_to_string(&printed)?;
            ensure!(usage.status.success(), "{}: {text}", TRACERS[variant].0);
            peak_bytes[variant] = usage.peak_bytes.max(peak_bytes[variant]);
            Ok(text.lines().last().context("no time was printed")?.parse()?)
        })?;
        let peaks = TRACERS.iter().zip(peak_bytes);
        let peaks = peaks.map(|((tracer, _), bytes)| format!("{tracer} {}", bytes / 1_000_000));
        println!("  peak MB: {}", peaks.collect::<Vec<_>>().join(", "));
    }
    Ok(())
}

fn prepare(bench: &Bench) -> Result<()> {
    let (scratch, source) = (bench.scratch(), |name| format!("{SOURCES}/{name}"));
    stdout(bench.vmscope().args(["install", "erlang"]).arg(scratch.join("lib")));
    let modules = ["workloads.erl", "tracers.erl"].map(source);
    stdout(tool("otp25").command("erlc").arg("-o").arg(scratch).args(modules));
    stdout(tool("elixir").command("elixirc").arg("-o").arg(scratch).arg(source("pipeline.ex")));
    let erl = fs::canonicalize(tool("otp25").path())?;
    let headers = erl.ancestors().nth(2).context("erl's folder")?.join("usr/include");
    let mut compiler = Command::new("cc");
    compiler.args(["-O2", "-shared", "-fPIC", "-I"]).arg(headers).arg(source("idle_tracer.c"));
    stdout(compiler.arg("-o").arg(scratch.join("idle_tracer.so")));
    Ok(())
}

fn traced(bench: &Bench, tracer: &str, workload: &str) -> Command {
    let call = ["-run", "tracers", "main", tracer, workload, "1"];
    let mut vm = command(if workload == "elixir" { "elixir" } else { "otp28" });
    vm.env("ERL_LIBS", bench.scratch().join("lib")).arg("-pa").arg(bench.scratch());
    if workload == "elixir" {
        vm.args(["--erl", &call.join(" "), "--no-halt"]);
    } else {
        vm.arg("-noshell").args(call);
    }
    vm
}
