//! What `--wall` costs nginx, and whether vmscope's memory stays bounded over millions of requests.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use super::gateway::Gateway;
use super::harness::{Bench, move_to, pin_to};

const FILES: [&str; 2] = ["luajit/spans/gateway.conf", "luajit/spans/gateway.lua"];
const VARIANTS: [Option<&[&str]>; 3] = [None, Some(&[]), Some(&["--wall"])];
const SPELL_SECONDS: u32 = 15;
const TURN: Duration = Duration::from_millis(40);

/// Each server's requests a second. They have the machine in short turns, with their recorders and
/// clients, so that each meets its every change of speed.
fn spell(gateways: &[Gateway]) -> Result<Vec<f64>> {
    thread::scope(|scope| {
        let load =
            |gateway: &Gateway| pin_to(1).and_then(|()| gateway.load("empty", SPELL_SECONDS));
        let loads = gateways.iter().map(|gateway| scope.spawn(move || load(gateway)));
        let (loads, mut seconds) = (Vec::from_iter(loads), vec![0.0; gateways.len()]);
        thread::sleep(TURN);
        gateways.iter().try_for_each(|it| it.signal(Signal::SIGSTOP))?;
        let end = Instant::now() + Duration::from_secs(SPELL_SECONDS.into()) - TURN;
        for at in (0..gateways.len()).cycle().take_while(|_| Instant::now() < end) {
            let start = Instant::now();
            gateways[at].signal(Signal::SIGCONT)?;
            thread::sleep(TURN.min(end - start));
            gateways[at].signal(Signal::SIGSTOP)?;
            seconds[at] += start.elapsed().as_secs_f64();
        }
        gateways.iter().try_for_each(|it| it.signal(Signal::SIGCONT))?;
        let requests = loads.into_iter().map(|load| load.join().expect("a load"));
        requests.zip(seconds).map(|(requests, seconds)| Ok(requests? / seconds)).collect()
    })
}

fn private_memory(gateway: &Gateway) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/{}/status", gateway.process.id()))?;
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    Ok(memory.context("no status")?.trim().into())
}

pub fn run(bench: &Bench) -> Result<()> {
    let start = || -> Result<Vec<Gateway>> {
        pin_to(0)?;
        VARIANTS.iter().map(|options| Gateway::start(bench, FILES, *options)).collect()
    };
    let gateways = thread::scope(|scope| scope.spawn(start).join().expect("a start"))?;
    // nginx keeps one core. vmscope shares the other with wrk.
    for gateway in &gateways[1..] {
        move_to(gateway.process.id(), 1)?;
    }
    let turn_seconds = SPELL_SECONDS / gateways.len() as u32;
    println!("\nnginx's empty handler under wrk: throughput, as a part of the plain server's");
    println!("  after s  plain a second  record  --wall  million requests  vmscope's memory");
    let mut requests = [0.0; VARIANTS.len()];
    for number in 1..=2 * bench.rounds() as u32 {
        let rates = spell(&gateways)?;
        for (sum, rate) in requests.iter_mut().zip(&rates) {
            *sum += rate * f64::from(turn_seconds);
        }
        println!(
            "{:9}{:16.0}{:8.3}{:8.3}{:18.1}{:>18}",
            number * turn_seconds,
            rates[0],
            rates[1] / rates[0],
            rates[2] / rates[0],
            requests[2] / 1e6,
            private_memory(&gateways[2])?,
        );
    }
    println!("{:>9}{:24.3}{:8.3}", "in all", requests[1] / requests[0], requests[2] / requests[0]);
    Ok(())
}
