//! Collapsed stacks to SVG, beside inferno-flamegraph, at two sizes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::harness::Bench;
use crate::shell::{self, program};

const MEGABYTE: usize = 1_000_000;

pub fn run(bench: &Bench) -> Result<()> {
    let [sorted, shuffled, tenth] =
        ["sorted", "shuffled", "tenth"].map(|it| bench.scratch().join(it));
    write_rows(&tenth, 10 * MEGABYTE)?;
    write_rows(&shuffled, 100 * MEGABYTE)?;
    shell::run(Command::new("sort").env("LC_ALL", "C").arg("-o").args([&sorted, &shuffled]))?;

    let export = |file: &Path| {
        let mut export = bench.vmscope();
        export.args(["export", "--format", "svg"]).arg(file);
        export
    };
    for (order, file) in [("sorted", &sorted), ("in no order", &shuffled)] {
        let mut inferno = program("inferno", "inferno-flamegraph")?;
        inferno.arg(file);
        let comparison = bench.compare(&format!("100 MB of collapsed stacks, {order}, to SVG"));
        comparison.command("inferno-flamegraph", inferno).command("vmscope", export(file)).run()?;
    }
    let growth = bench.compare("Ten times the input");
    growth.command("10 MB", export(&tenth)).command("100 MB", export(&shuffled)).run()
}

/// Walks through a made-up program of 20,000 functions. Each has four callees, of which the
/// first gets most calls, so stacks share their outer frames and fan out toward the inner ones.
fn write_rows(file: &Path, bytes: usize) -> Result<()> {
    const FUNCTIONS: u64 = 20_000;
    let name = |number| format!("handle_{number} (src/part{}.lua:{})", number % 300, number % 900);
    let names: Vec<String> = (0..FUNCTIONS).map(name).collect();
    let mut state = 1u64;
    let mut random = |below: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % below
    };
    let (mut out, mut written) = (BufWriter::new(File::create(file)?), 0);
    while written < bytes {
        let (mut row, mut function) = (String::from("main"), 0);
        for _ in 0..5 + random(30) {
            let callee = random(10).saturating_sub(6);
            function = (function * 31 + callee * 7919 + 1) % FUNCTIONS;
            row.extend([";", &names[function as usize]]);
        }
        row += &format!(" {}\n", 1 + random(100));
        written += row.len();
        out.write_all(row.as_bytes())?;
    }
    Ok(out.flush()?)
}
