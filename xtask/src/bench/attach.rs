//! What attaching to a running LuaJIT takes, and what it costs that process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::{LuaJit, repository};

use super::harness::Bench;
use crate::shell;

/// Killed when it is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?,
        ))
    }

    pub fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        Ok(line.trim().into())
    }
}

fn lua(script: &str) -> Result<Running> {
    Running::start(LuaJit::upstream().command().args(["-e", script]))
}

fn attacher(bench: &Bench, program: &Running) -> Command {
    let mut command = bench.vmscope();
    command
        .args(["record", "--force", "--pid", &program.0.id().to_string(), "-o"])
        .arg(bench.recording());
    command
}

fn first_sample(bench: &Bench) -> Result<()> {
    let with_heap = |megabytes| -> Result<Running> {
        let mut program = lua(&format!(
            "local kept = {{}} while collectgarbage('count') < {megabytes} * 1024 do kept[#kept + 1] = {{ 1, 2, 3, 4 }} end \
             print() io.flush() while true do end"
        ))?;
        program.line().map(|_| program)
    };
    let title = "from vmscope's start to its end, for a recording of 50 ms with samples";
    bench.figures(title, "s", &["1 MB heap", "1 GB heap"], |variant| {
        let (program, start) = (with_heap([1, 1024][variant])?, Instant::now());
        shell::read(attacher(bench, &program).args(["--quiet", "-d", "50ms"]))?;
        let seconds = start.elapsed().as_secs_f64();
        let report = shell::read(bench.vmscope().arg("report").arg(bench.recording()))?;
        ensure!(report.contains("main chunk"), "no sample was taken:\n{report}");
        Ok(seconds)
    })
}

/// The machine's speed varies by far more than a stop costs, so the program counts the time in which
/// it does not get to read its clock.
fn throughput(bench: &Bench, title: &str) -> Result<()> {
    let variants: [&[&str]; 3] = [&[], &["--native"], &["--rate", "1000"]];
    let names = ["undisturbed", "--pid", "--pid --native", "--pid --rate 1000"];
    bench.figures(title, "s per s run", &names, |variant| {
        let mut command = LuaJit::upstream().command();
        let mut program =
            Running::start(command.arg(repository().join("xtask/src/bench/gaps.lua")))?;
        let attach = |options: &[&str]| -> Result<Running> {
            let mut vmscope = Running::start(attacher(bench, &program).args(options))?;
            BufReader::new(vmscope.0.stderr.as_mut().context("no pipe")?)
                .read_line(&mut String::new())?;
            Ok(vmscope)
        };
        let _vmscope = variant.checked_sub(1).map(|it| attach(variants[it])).transpose()?;
        writeln!(program.0.stdin.take().context("no pipe")?)?;
        Ok(program.line()?.parse()?)
    })
}

pub fn run(bench: &Bench) -> Result<()> {
    first_sample(bench)?;
    throughput(bench, "a busy loop, with cores to spare")?;
    let others = 1..std::thread::available_parallelism()?.get();
    let _busy: Vec<_> = others.map(|_| lua("while true do end")).collect::<Result<_>>()?;
    throughput(bench, "a busy loop, with every core busy")
}

/// The test that CI runs briefly, at full length.
pub fn stress() -> Result<()> {
    let mut test =
        shell::cargo(&["test", "--package=vmscope", "--test=luajit", "nginx_loses_no_request"]);
    shell::run(test.args(["--", "--nocapture"]).env("VMSCOPE_STRESS_ROUNDS", "1000"))
}
