//! Whether memory stays flat while code is generated and flushed. The journal, whose size is
//! fixed, is not counted. `VMSCOPE_BENCH_SECONDS=3600` makes it last an hour.

use anyhow::Result;
use vmscope_testkit::{LuaJit, repository, stdout};

use super::harness::Bench;

pub fn run(bench: &Bench) -> Result<()> {
    let seconds = std::env::var("VMSCOPE_BENCH_SECONDS").unwrap_or("25".into());
    let mut churn = LuaJit::upstream().command();
    churn.arg(repository().join("xtask/src/bench/churn.lua")).arg(&seconds);
    println!("\nPeak MB in each fifth of {seconds} s of generated code and flushes");
    let variants = [("one file", &[][..]), ("periods", &["--every", "5s", "--keep", "2"])];
    // The program mostly sleeps, so the variants can share the time.
    let runs = variants.map(|(variant, options)| {
        let output = bench.scratch().join(variant).with_extension("vmscope");
        let mut record = bench.record_to(&output, options, &churn);
        (variant, std::thread::spawn(move || stdout(&mut record)))
    });
    for (variant, run) in runs {
        let printed = run.join().expect("a recording");
        let kilobytes = printed.split_whitespace().map(str::parse);
        let kilobytes: Vec<f64> = kilobytes.collect::<Result<_, _>>()?;
        for (column, process) in ["vmscope", "program"].into_iter().enumerate() {
            let peaks: Vec<f64> = kilobytes.iter().skip(column).step_by(2).copied().collect();
            let row: String = peaks.iter().map(|peak| format!("{:8.1}", peak / 1000.0)).collect();
            let growth = peaks[peaks.len() - 1] / peaks[peaks.len() / 2];
            println!(
                "  {:20}{row}   last over middle {growth:.2}",
                format!("{variant}, {process}")
            );
        }
    }
    Ok(())
}
