//! What sampling costs the BEAM, and whether a million samples of a restless VM do it any harm.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::{stdout, tool};

use super::harness::Bench;

const WORKLOADS: &str = "xtask/src/bench/beam";
const CHURN: &str = "crates/cli/tests/beam/programs/churn.erl";

pub fn run(bench: &Bench) -> Result<()> {
    let sources = |name| format!("{WORKLOADS}/{name}");
    stdout(
        tool("otp25").command("erlc").arg("-o").arg(bench.scratch()).arg(sources("workloads.erl")),
    );
    stdout(
        tool("elixir")
            .command("elixirc")
            .arg("-o")
            .arg(bench.scratch())
            .arg(sources("pipeline.ex")),
    );

    for (title, name, times) in [
        ("The Erlang compiler, OTP 28", "compiler", 40),
        ("xmerl, OTP 28", "xmerl", 240),
        ("An Elixir pipeline, OTP 25", "elixir", 24),
    ] {
        let mut plain = erl(bench, "otp28");
        plain.args(["-run", "workloads", "main", name, &times.to_string()]);
        if name == "elixir" {
            plain = tool("elixir").command("elixir");
            plain.arg("-pa").arg(bench.scratch()).arg("--erl");
            plain.args([&format!("-run workloads main {name} {times}"), "--no-halt"]);
        }
        let options = [&[][..], &["--native"], &["--wall"], &["--alloc"]];
        let [recorded, native, wall, alloc] = options.map(|it| bench.record(it, &plain));
        let mut commands = [plain, recorded, native, wall, alloc];
        bench.figures(
            title,
            "seconds",
            &[
                "plain",
                "vmscope record",
                "vmscope record --native",
                "vmscope record --wall",
                "vmscope record --alloc",
            ],
            |variant| Ok(stdout(&mut commands[variant]).trim().parse()?),
        )?;
    }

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
