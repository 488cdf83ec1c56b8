//! Benchmarks: a file each. Every figure is a ratio to a variant that ran in turn with it.

mod attach;
mod beam_crowd;
mod beam_cures;
mod beam_exact;
mod beam_sampling;
mod cures;
mod flame_graph;
mod gateway;
mod harness;
mod heap;
mod html;
mod luajit;
mod memory;
mod reading;
mod requests;
mod sdk;
mod tune;
mod usage;

use anyhow::Result;

use self::harness::Bench;
use crate::shell;

type Benchmark = fn(&Bench) -> Result<()>;

#[rustfmt::skip]
const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("noise", noise),
    ("luajit-steady", luajit::steady),
    ("luajit-short", luajit::short),
    ("luajit-minute", luajit::minute),
    ("luajit-luacheck", luajit::luacheck),
    ("luajit-native", luajit::native),
    ("attach", attach::run),
    ("requests", requests::run),
    ("luajit-heap", heap::recording),
    ("census", heap::census),
    ("luajit-cures", cures::run),
    ("nginx-cures", cures::in_nginx),
    ("any-vm-cures", cures::on_any_vm),
    ("luajit-dump", luajit::dump),
    ("luajit-exact", luajit::exact),
    ("luajit-loom", luajit::loom),
    ("tune", tune::run),
    ("sdk", sdk::native),
    ("zexus", sdk::zexus),
    ("memory", memory::run),
    ("beam-exact", beam_exact::run),
    ("beam-crowd", beam_crowd::run),
    ("beam-cures", beam_cures::run),
    ("beam-sampling", beam_sampling::run),
    ("beam-minute", beam_sampling::minute),
    ("reading", reading::run),
    ("html", html::run),
    ("flame-graph", flame_graph::run),
];

/// The same command twice, which shows how large a difference means nothing on this machine.
fn noise(bench: &Bench) -> Result<()> {
    let luajit = vmscope_testkit::LuaJit::upstream();
    let comparison = bench.compare("luacheck over Penlight").exits_with(1);
    comparison.command("plain", luajit.luacheck()).command("plain again", luajit.luacheck()).run()
}

/// Takes minutes, so it is no part of `bench` or `test`.
pub fn stress(names: &[&str]) -> Result<()> {
    let runs: &[(&str, shell::Step)] = &[
        ("luajit", || luajit::stress(&Bench::new()?)),
        ("attach", attach::stress),
        ("beam", || beam_sampling::stress(&Bench::new()?)),
    ];
    crate::install::run(&[])?;
    shell::each(runs, names, |run| run())
}

pub fn run(names: &[&str]) -> Result<()> {
    crate::install::run(&[])?;
    let bench = Bench::new()?;
    shell::each(BENCHMARKS, names, |benchmark| benchmark(&bench))
}
