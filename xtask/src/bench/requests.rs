//! What `--wall` costs nginx, and whether vmscope's memory stays bounded over millions of requests.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::{command, nginx_load_modules, repository, tool};

use super::harness::Bench;
use crate::shell;

/// nginx with one worker, which is stopped when this is dropped.
struct Gateway {
    nginx: Command,
    process: std::process::Child,
    address: String,
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.nginx.args(["-s", "quit"]).output().and_then(|_| self.process.wait());
    }
}

impl Gateway {
    fn start(bench: &Bench, options: Option<&[&str]>) -> Result<Self> {
        let (home, cases) = (bench.scratch(), repository().join("crates/cli/tests/luajit/spans"));
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let settings = fs::read_to_string(cases.join("gateway.conf"))?
            .replace("ADDRESS", &address)
            .replace("log_by_lua_block { gateway.log() }", "");
        fs::write(home.join("nginx.conf"), nginx_load_modules() + &settings)?;
        fs::copy(cases.join("gateway.lua"), home.join("gateway.lua"))?;
        shell::read(
            Command::new("cp")
                .arg("-r")
                .arg(tool("nginx").folder().join("usr/share/lua/5.1/."))
                .arg(home),
        )?;
        let nginx = || {
            let mut nginx = command("nginx");
            nginx.arg("-p").arg(home).args(["-c", "nginx.conf", "-e", "error.log"]);
            nginx
        };
        let mut server = nginx();
        server.args(["-g", "daemon off;"]);
        let process =
            options.map(|options| bench.record(options, &server)).unwrap_or(server).spawn()?;
        let gateway = Self { nginx: nginx(), process, address };
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(20));
            TcpStream::connect(&gateway.address).is_ok()
        };
        ensure!((0..500).any(is_up), "nginx did not start");
        Ok(gateway)
    }

    /// How many requests to the empty handler it answers.
    fn load(&self, seconds: u32) -> Result<f64> {
        let url = format!("http://{}/empty", self.address);
        let report =
            shell::read(command("wrk").args(["-t1", "-c32", &format!("-d{seconds}s"), &url]))?;
        ensure!(!report.contains("Non-2xx"), "{report}");
        let line = report.lines().find(|line| line.contains("requests in")).context("no count")?;
        Ok(line.split_whitespace().next().context("no count")?.parse()?)
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    let variants: [Option<&[&str]>; 3] = [None, Some(&[]), Some(&["--wall"])];
    let names = ["plain", "vmscope record", "vmscope record --wall"];
    bench.figures("nginx's empty handler under wrk", "µs a request", &names, |variant| {
        let gateway = Gateway::start(bench, variants[variant])?;
        Ok(2e6 / gateway.load(2)?)
    })?;

    println!("\nvmscope's private memory with --wall");
    let (gateway, mut requests) = (Gateway::start(bench, variants[2])?, 0.0);
    for _ in 0..5 {
        requests += gateway.load(6)?;
        let status = fs::read_to_string(format!("/proc/{}/status", gateway.process.id()))?;
        let memory =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")).context("no status")?;
        println!("  after {:.1} million requests: {}", requests / 1e6, memory.trim());
    }
    Ok(())
}
