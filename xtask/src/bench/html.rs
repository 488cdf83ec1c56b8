//! The HTML report of a large recording: its size, and the time to write and to draw it.

use std::fs;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::{LuaJit, tool};

use super::harness::Bench;
use crate::shell;

/// What `viewer/bench.js` prints, in its order.
const STEPS: &[&str] = &[
    "load and draw the summary",
    "open the flame graph",
    "open the source",
    "open the list of traces",
    "open the hottest trace",
    "a frame of scrolling",
];

pub fn run(bench: &Bench) -> Result<()> {
    let recorded = bench.record(&[], &LuaJit::openresty().luacheck()).output()?;
    ensure!(recorded.status.code() == Some(1), "luacheck did not run: {recorded:?}");
    let page = bench.scratch().join("report.html");
    let report = |file| {
        let mut command = bench.vmscope();
        command.arg("report").arg(bench.recording()).arg("-o").arg(bench.scratch().join(file));
        command
    };
    (bench.compare("Reports of luacheck over Penlight, on OpenResty's LuaJIT"))
        .command("text", report("report.txt"))
        .command("html", report("report.html"))
        .run()?;
    println!("  The page has {:.1} MB.", fs::metadata(&page)?.len() as f64 / 1e6);

    let mut browser = shell::program("node", "node")?;
    browser.arg("viewer/bench.js").arg(&page).env("CHROMIUM", tool("chromium").path());
    // One visit times every step, so a step that has run out of figures starts the next visit.
    let mut waiting = vec![Vec::new(); STEPS.len()];
    bench.figures("The page in headless Chromium", "ms", STEPS, |step| {
        if waiting[step].is_empty() {
            for (figures, line) in waiting.iter_mut().zip(shell::read(&mut browser)?.lines()) {
                figures.push(line.parse()?);
            }
        }
        waiting[step].pop().context("the browser printed too few figures")
    })
}
