//! What sampling costs the BEAM, and whether a million samples of a restless VM do it any harm.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::{stdout, tool};

use super::harness::Bench;

const WORKLOADS: &str = "xtask/src/bench/beam";
const CHURN: &str = "crates/cli/tests/beam/programs/churn.erl";

fn compile_workloads(bench: &Bench) {
    let source = format!("{WORKLOADS}/workloads.erl");
    stdout(tool("otp25").command("erlc").arg("-o").arg(bench.scratch()).arg(source));
}

/// A scheduler that spins would fill whatever time it is given.
const NO_SPINNING: [&str; 6] = ["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"];

fn work(bench: &Bench, name: &str, times: u32) -> Command {
    let run = ["-run", "workloads", "main", name, &times.to_string()];
    if name != "elixir" {
        let mut command = erl(bench, "otp28");
        command.args(NO_SPINNING).args(run);
        return command;
    }
    let mut command = tool("elixir").command("elixir");
    command.arg("-pa").arg(bench.scratch()).arg("--erl");
    command.args([&[&NO_SPINNING[..], &run].concat().join(" "), "--no-halt"]);
    command
}

pub fn minute(bench: &Bench) -> Result<()> {
    compile_workloads(bench);
    let program = || work(bench, "xmerl", 10000);
    let comparison = bench.compare("a minute of xmerl, OTP 28").command("plain", program());
    // Two plain runs can differ by as much as recording costs, so one round tells little.
    comparison.recorded("vmscope", &[], &program()).run_side_by_side(bench.rounds())
}

pub fn run(bench: &Bench) -> Result<()> {
    compile_workloads(bench);
    stdout(
        tool("elixir")
            .command("elixirc")
            .arg("-o")
            .arg(bench.scratch())
            .arg(format!("{WORKLOADS}/pipeline.ex")),
    );

    for (title, name, times) in [
        ("The Erlang compiler, OTP 28", "compiler", 40),
        ("xmerl, OTP 28", "xmerl", 240),
        ("Bignums, OTP 28", "bignums", 350),
        ("An Elixir pipeline, OTP 25", "elixir", 24),
    ] {
        let program = || work(bench, name, times);
        (bench.compare(title).command("plain", program()))
            .recorded("vmscope record", &[], &program())
            .recorded("vmscope record --native", &["--native"], &program())
            .run_side_by_side(bench.rounds())?;
        let mut commands = [program(), bench.record(&[], &program())];
        let title = format!("{title}, without the VM's start");
        bench.figures(&title, "wall s", &["plain", "vmscope record"], |variant| {
            Ok(stdout(&mut commands[variant]).trim().parse()?)
        })?;
    }
    let program = || work(bench, "xmerl", 240);
    (bench.compare("xmerl, OTP 28").command("plain", program()))
        .recorded("vmscope record --wall", &["--wall"], &program())
        .recorded("vmscope record --alloc", &["--alloc"], &program())
        .run()?;

    let halt = || {
        let mut command = erl(bench, "otp28");
        command.args(["-s", "erlang", "halt"]);
        command
    };
    let comparison = bench.compare("Starting and halting OTP 28").command("plain", halt());
    let comparison = comparison.recorded("vmscope record", &[], &halt());
    comparison.recorded("vmscope record --native", &["--native"], &halt()).run()
}

pub fn stress(bench: &Bench) -> Result<()> {
    const SAMPLES: u64 = 1_000_000;
    stdout(tool("otp25").command("erlc").arg("-o").arg(bench.scratch()).arg(CHURN));
    let kinds = [
        ("samples", &["--rate", "20000"][..]),
        ("native samples", &["--rate", "20000", "--native"]),
        (
            "samples beside --wall, --alloc and --heap",
            &["--rate", "20000", "--wall", "--alloc", "--heap"],
        ),
    ];
    for (otp, (kind, options)) in
        ["otp25", "otp28", "otp29"].into_iter().flat_map(|otp| kinds.map(|kind| (otp, kind)))
    {
        let mut samples = 0;
        while samples < SAMPLES {
            let mut churn = erl(bench, otp);
            churn.args(["-run", "churn", "main", "15000"]);
            let printed = stdout(&mut bench.record(options, &churn));
            ensure!(printed == "survived\n", "{otp} printed {printed}");
            let report =
                stdout(bench.vmscope().args(["report", "-f", "json"]).arg(bench.recording()));
            let report: serde_json::Value = serde_json::from_str(&report)?;
            let taken = report["time"]["samples"].as_u64().filter(|&taken| taken > 0);
            samples += taken.with_context(|| format!("no samples: {}", report["warnings"]))?;
        }
        println!(
            "{otp}: {samples} {kind} while it compiled, purged, collected and spawned; no crash"
        );
    }
    Ok(())
}

fn erl(bench: &Bench, otp: &str) -> Command {
    let mut command = tool(otp).command("erl");
    command.arg("-noshell").arg("-pa").arg(bench.scratch());
    command
}
