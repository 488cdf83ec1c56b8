//! Runs variants in turn, round after round, so that a busy spell hits them all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use vmscope_testkit::wrap;

use super::usage::{Usage, measure};
use crate::shell::{self, cargo, words};

pub struct Bench {
    binary: PathBuf,
    scratch: PathBuf,
    rounds: usize,
}

impl Bench {
    /// Builds the release binary, unless `VMSCOPE_BENCH_BINARY` names one.
    pub fn new() -> Result<Self> {
        let binary = match std::env::var_os("VMSCOPE_BENCH_BINARY") {
            Some(binary) => fs::canonicalize(binary).context("VMSCOPE_BENCH_BINARY")?,
            None => {
                shell::run(&mut cargo(&["build", "--release", "--package", "vmscope"]))?;
                shell::target_folder().join("release/vmscope")
            }
        };
        let rounds = std::env::var("VMSCOPE_BENCH_ROUNDS").map_or(Ok(5), |text| text.parse());
        let rounds = rounds.context("VMSCOPE_BENCH_ROUNDS")?.max(1);
        let scratch = shell::empty_folder("bench")?;
        Ok(Self { binary, scratch, rounds })
    }

    pub fn vmscope(&self) -> Command {
        Command::new(&self.binary)
    }

    pub fn rounds(&self) -> usize {
        self.rounds
    }

    /// A folder for the benchmarks' files.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The file that [`Bench::record`] writes.
    pub fn recording(&self) -> PathBuf {
        self.scratch.join("bench.vmscope")
    }

    /// `vmscope record OPTIONS -- PROGRAM`.
    pub fn record(&self, options: &[&str], program: &Command) -> Command {
        self.record_to(&self.recording(), options, program)
    }

    pub fn record_to(&self, output: &Path, options: &[&str], program: &Command) -> Command {
        let mut command = self.vmscope();
        command.args(["record", "--quiet", "--force", "--output"]).arg(output);
        wrap(command.args(options).arg("--"), program);
        command
    }

    /// Starts a table of whole commands. The first is the base of the ratios.
    pub fn compare(&self, title: &str) -> Comparison<'_> {
        Comparison { bench: self, title: title.into(), exit_code: 0, variants: Vec::new() }
    }

    /// Prints a table of a figure that each variant takes itself, such as requests per second.
    /// `take` gets a variant's position. The first is the base of the ratios.
    pub fn figures(
        &self,
        title: &str,
        unit: &str,
        names: &[&str],
        take: impl FnMut(usize) -> Result<f64>,
    ) -> Result<()> {
        let figures = self.in_turn(names.len(), take)?;
        println!("\n{title}\n  {:28}{unit:>14}  ratio (by round: median, range)", "");
        for (name, own) in names.iter().zip(&figures) {
            println!("  {name:28}{:14.3}  {}", undisturbed(own), ratio(own, &figures[0]));
        }
        Ok(())
    }

    /// Each variant's results by round. A first round warms the caches and is dropped.
    fn in_turn<T>(
        &self,
        count: usize,
        mut take: impl FnMut(usize) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut results: Vec<Vec<T>> = (0..count).map(|_| Vec::new()).collect();
        for round in 0..=self.rounds {
            for variant in (0..count).map(|turn| (turn + round) % count) {
                let result = take(variant)?;
                results[variant].extend((round > 0).then_some(result));
            }
        }
        Ok(results)
    }
}

pub struct Comparison<'a> {
    bench: &'a Bench,
    title: String,
    exit_code: i32,
    variants: Vec<Variant>,
}

struct Variant {
    name: String,
    command: Command,
    /// The process that is started is vmscope, and the program is its child.
    is_recorded: bool,
}

impl Variant {
    fn measure(&mut self, output: &Path, exit_code: i32) -> Result<Usage> {
        let file = File::create(output)?;
        let usage =
            measure(self.command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file))?;
        ensure!(
            usage.status.code() == Some(exit_code),
            "{} ended with {}\n{}",
            words(&self.command),
            usage.status,
            String::from_utf8_lossy(&fs::read(output)?)
        );
        Ok(usage)
    }
}

impl Comparison<'_> {
    /// The code that every variant must exit with, where that is not 0.
    pub fn exits_with(self, exit_code: i32) -> Self {
        Self { exit_code, ..self }
    }

    pub fn command(mut self, name: &str, command: Command) -> Self {
        self.variants.push(Variant { name: name.into(), command, is_recorded: false });
        self
    }

    /// The program under `vmscope record` with these options.
    pub fn recorded(mut self, name: &str, options: &[&str], program: &Command) -> Self {
        let output = self.bench.scratch.join(format!("variant-{}.vmscope", self.variants.len()));
        let command = self.bench.record_to(&output, options, program);
        self.variants.push(Variant { name: name.into(), command, is_recorded: true });
        self
    }

    pub fn run(mut self) -> Result<()> {
        let (bench, exit_code) = (self.bench, self.exit_code);
        let usages = bench.in_turn(self.variants.len(), |at| {
            self.variants[at].measure(&bench.scratch.join("output"), exit_code)
        })?;
        self.print(&usages);
        Ok(())
    }

    /// Runs the variants at the same time on one core, so that each meets the machine's every change
    /// of speed. That tells a hundredth of CPU time apart; the wall times mean nothing.
    pub fn run_side_by_side(mut self, rounds: usize) -> Result<()> {
        let (scratch, exit_code) = (&self.bench.scratch, self.exit_code);
        let core = sched_getcpu()?;
        let mut usages: Vec<Vec<Usage>> = self.variants.iter().map(|_| Vec::new()).collect();
        for _ in 0..rounds {
            std::thread::scope(|scope| {
                let runs = self.variants.iter_mut().zip(&mut usages).enumerate();
                let runs = runs.map(|(at, (variant, usages))| {
                    scope.spawn(move || {
                        pin_to(core)?;
                        let output = scratch.join(format!("output-{at}"));
                        variant.measure(&output, exit_code).map(|usage| usages.push(usage))
                    })
                });
                Vec::from_iter(runs).into_iter().try_for_each(|run| run.join().expect("a run"))
            })?;
        }
        self.title += ", side by side on one core";
        self.print(&usages);
        Ok(())
    }

    fn print(&self, usages: &[Vec<Usage>]) {
        let column = |variant: usize, figure: fn(&Usage, bool) -> f64| -> Vec<f64> {
            let is_recorded = self.variants[variant].is_recorded;
            usages[variant].iter().map(|usage| figure(usage, is_recorded)).collect()
        };
        let wall = |usage: &Usage, _| usage.wall.as_secs_f64();
        let all_cpu = |usage: &Usage, _| usage.cpu.as_secs_f64();
        let own_cpu = |usage: &Usage, is_recorded: bool| {
            usage.cpu.saturating_sub(usage.parent_cpu * u32::from(is_recorded)).as_secs_f64()
        };
        println!("\n{}", self.title);
        println!(
            "  {:28}{:>8}  {:28}{:>8}  {:28}{:28}{:>8}",
            "",
            "wall s",
            "wall (by round)",
            "CPU s",
            "program's CPU",
            "CPU with vmscope's",
            "peak MB"
        );
        for (at, variant) in self.variants.iter().enumerate() {
            let compared = |figure| ratio(&column(at, figure), &column(0, figure));
            println!(
                "  {:28}{:8.3}  {:28}{:8.3}  {:28}{:28}{:8.1}",
                variant.name,
                undisturbed(&column(at, wall)),
                compared(wall),
                undisturbed(&column(at, own_cpu)),
                compared(own_cpu),
                compared(all_cpu),
                median(&column(at, |usage, _| usage.peak_bytes as f64 / 1e6)),
            );
        }
    }
}

/// For the calling thread, and the programs that it starts.
pub fn pin_to(core: usize) -> Result<()> {
    move_to(0, core)
}

pub fn move_to(thread: u32, core: usize) -> Result<()> {
    let mut cores = CpuSet::new();
    cores.set(core)?;
    Ok(sched_setaffinity(Pid::from_raw(thread as i32), &cores)?)
}

fn sorted(figures: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures
}

fn median(figures: &[f64]) -> f64 {
    let figures = sorted(figures.iter().copied());
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}

/// The mean of the lower half. Other work on the machine only ever adds time, and in spells.
fn undisturbed(figures: &[f64]) -> f64 {
    let half = figures.len().div_ceil(2);
    sorted(figures.iter().copied())[..half].iter().sum::<f64>() / half as f64
}

/// The ratio of the undisturbed figures, then the median and range of the ratios within a round.
fn ratio(figures: &[f64], base: &[f64]) -> String {
    let ratios = sorted(figures.iter().zip(base).map(|(figure, base)| figure / base));
    let (main, middle) = (undisturbed(figures) / undisturbed(base), median(&ratios));
    format!("{main:.3}× ({middle:.2}, {:.2}–{:.2})", ratios[0], ratios[ratios.len() - 1])
}

#[test]
fn a_disturbed_round_shows_only_in_the_spread() {
    assert_eq!(ratio(&[2.0, 30.0, 2.0], &[1.0, 10.0, 2.0]), "1.333× (2.00, 1.00–3.00)");
}
