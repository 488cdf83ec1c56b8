//! What `--wall` and a census cost a node with very many processes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use vmscope_testkit::{stdout, tool};

use super::harness::Bench;

const NODE: &str = "crowd@localhost";
const SECONDS: u64 = 10;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Running {
    fn cpu_seconds(&mut self) -> Result<f64> {
        writeln!(self.0.stdin.as_mut().context("no input")?)?;
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().context("no output")?).read_line(&mut line)?;
        Ok(line.trim().parse::<f64>().context("the node has died")? / 1e3)
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    let source = "xtask/src/bench/beam/crowd.erl";
    stdout(tool("otp25").command("erlc").arg("-o").arg(bench.scratch()).arg(source));
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    let enter = |mut command: Command| {
        command.env("ERL_EPMD_PORT", &port).env("HOME", bench.scratch());
        command
    };
    let _epmd =
        Running(enter(tool("otp25").command("epmd")).args(["-address", "127.0.0.1"]).spawn()?);
    std::thread::sleep(Duration::from_millis(500));
    let vmscope = |arguments: &[&str]| {
        let mut command = enter(bench.vmscope());
        command.args(arguments).args(["--quiet", "--force", "--node", NODE, "-o"]);
        stdout(command.arg(bench.recording()));
    };
    for count in ["1000", "500000"] {
        let mut erl = enter(tool("otp28").command("erl"));
        erl.args(["-noshell", "-sname", NODE, "-start_epmd", "false", "-pa"]).arg(bench.scratch());
        // How long a scheduler spins varies by more than what is measured.
        erl.args(["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"]);
        erl.args(["-kernel", "inet_dist_use_interface", "{127,0,0,1}"]);
        erl.args(["-run", "crowd", "main", count]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut node = Running(erl.spawn()?);

        let title = format!("A node with {count} idle servers, for {SECONDS} s with the attaching");
        let duration = format!("{SECONDS}s");
        bench.figures(&title, "% of a core", &["plain", "record", "record --wall"], |variant| {
            let before = node.cpu_seconds()?;
            match variant {
                0 => std::thread::sleep(Duration::from_secs(SECONDS)),
                1 => vmscope(&["record", "-d", &duration]),
                _ => vmscope(&["record", "-d", &duration, "--wall"]),
            }
            let used = node.cpu_seconds()? - before;
            if variant == 2 {
                let json =
                    stdout(bench.vmscope().args(["report", "-f", "json"]).arg(bench.recording()));
                let first = &serde_json::from_str::<serde_json::Value>(&json)?["waits"][0];
                ensure!(first["on"].as_str().is_some_and(|on| on.ends_with("> busy")), "{first}");
            }
            Ok(100.0 * used / SECONDS as f64)
        })?;

        bench.figures("A census of it", "seconds", &["vmscope heap"], |_| {
            let started = Instant::now();
            vmscope(&["heap"]);
            Ok(started.elapsed().as_secs_f64())
        })?;
    }
    Ok(())
}
