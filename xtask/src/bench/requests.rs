//! What `--wall` costs nginx, and whether vmscope's memory stays bounded over millions of requests.

use std::fs;

use anyhow::{Context, Result};

use super::gateway::Gateway;
use super::harness::Bench;

const FILES: [&str; 2] = ["luajit/spans/gateway.conf", "luajit/spans/gateway.lua"];

pub fn run(bench: &Bench) -> Result<()> {
    let variants: [Option<&[&str]>; 3] = [None, Some(&[]), Some(&["--wall"])];
    let names = ["plain", "vmscope record", "vmscope record --wall"];
    bench.figures("nginx's empty handler under wrk", "µs a request", &names, |variant| {
        let gateway = Gateway::start(bench, FILES, variants[variant])?;
        Ok(2e6 / gateway.load("empty", 2)?)
    })?;

    println!("\nvmscope's private memory with --wall");
    let (gateway, mut requests) = (Gateway::start(bench, FILES, variants[2])?, 0.0);
    for _ in 0..5 {
        requests += gateway.load("empty", 6)?;
        let status = fs::read_to_string(format!("/proc/{}/status", gateway.process.id()))?;
        let memory =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")).context("no status")?;
        println!("  after {:.1} million requests: {}", requests / 1e6, memory.trim());
    }
    Ok(())
}
