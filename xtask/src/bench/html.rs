//! The HTML report of a large recording: the size of both, and the time to write and to draw the page.

use std::fs;
use std::path::Path;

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

/// Leaves luacheck's page in `page`.
fn write_page(bench: &Bench, luajit: &LuaJit, page: &Path) -> Result<()> {
    let recorded = bench.record(&[], &luajit.luacheck()).output()?;
    ensure!(recorded.status.code() == Some(1), "luacheck did not run: {recorded:?}");
    let report = |file: &Path| {
        let mut command = bench.vmscope();
        command.arg("report").arg(bench.recording()).arg("-o").arg(file);
        command
    };
    (bench.compare(&format!("Reports of luacheck over Penlight, on {}", luajit.name)))
        .command("text", report(&page.with_extension("txt")))
        .command("html", report(page))
        .run()?;
    let megabytes = |file: &Path| fs::metadata(file).map(|found| found.len() as f64 / 1e6);
    let (recording, page) = (megabytes(&bench.recording())?, megabytes(page)?);
    println!("  The recording has {recording:.1} MB, and the page {page:.1} MB.");
    Ok(())
}

pub fn run(bench: &Bench) -> Result<()> {
    let page = bench.scratch().join("report.html");
    // Upstream's is the flush loop, with the most traces.
    for luajit in [LuaJit::openresty(), LuaJit::upstream()] {
        write_page(bench, &luajit, &page)?;
    }

    let mut browser = shell::program("node", "node")?;
    browser.arg("viewer/bench.js").arg(&page).env("CHROMIUM", tool("chromium").path());
    // One visit times every step, so a step that has run out of figures starts the next visit.
    let mut waiting = vec![Vec::new(); STEPS.len()];
    bench.figures("The last page in headless Chromium", "ms", STEPS, |step| {
        if waiting[step].is_empty() {
            for (figures, line) in waiting.iter_mut().zip(shell::read(&mut browser)?.lines()) {
                figures.push(line.parse()?);
            }
        }
        waiting[step].pop().context("the browser printed too few figures")
    })
}
