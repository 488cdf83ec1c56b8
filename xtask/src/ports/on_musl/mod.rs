//! Runs the musl build on VMs that were built for musl, in a root folder without glibc.

mod beam;
mod luajit;
mod otp;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::musl;
use super::root::Root;
use crate::dist::platform::MUSL;
use crate::shell;

type Check = fn(&System) -> Result<()>;

const CHECKS: &[(&str, Check)] = &[("luajit", luajit::check), ("beam", beam::check)];

pub fn run(names: &[&str]) -> Result<()> {
    let root = Root::new(&shell::empty_folder("musl-root")?)?;
    musl::furnish(&root)?;
    root.copy(&MUSL.build_release()?.join("vmscope"), "usr/bin/vmscope")?;
    // It is static, and brings the shell that `erl` is written for.
    root.copy(&shell::installed("busybox")?, "bin/busybox")?;
    shell::run(root.command("/bin/busybox").args(["--install", "-s", "/bin"]))?;
    let system = System(root);
    shell::each(CHECKS, names, |check| check(&system))
}

struct System(Root);

impl System {
    /// What a line of shell prints. It must succeed.
    fn run(&self, line: &str) -> Result<String> {
        eprintln!("xtask: $ {line}");
        shell::read(self.0.command("/bin/sh").args(["-ec", line]))
    }

    /// With the words that follow `vmscope record`.
    fn record(&self, words: &str) -> Result<Recorded> {
        self.read(self.run(&format!("vmscope record --quiet --force -o last.vmscope {words}"))?)
    }

    /// Records the process of a command, once that has made the file `ready`.
    fn attach(&self, command: &str, options: &str) -> Result<Recorded> {
        self.read(self.run(&format!(
            "rm -f ready; ip link set lo up; {command} >/dev/null & \
             until [ -e ready ]; do kill -0 $!; sleep 0.1; done; \
             vmscope record --quiet --force -o last.vmscope -d 2s --pid $! {options}; kill -0 $!"
        ))?)
    }

    fn read(&self, printed: String) -> Result<Recorded> {
        let vmscope = |words: &[&str]| shell::read(self.0.command("vmscope").args(words));
        let report: Value =
            serde_json::from_str(&vmscope(&["report", "last.vmscope", "-f", "json"])?)?;
        ensure!(report["complete"] == true, "the recording is not complete");
        let stacks = vmscope(&["export", "last.vmscope", "-f", "collapsed"])?;
        Ok(Recorded { printed, report, stacks })
    }

    fn add(&self, file: &str) -> Result<()> {
        let name = file.rsplit('/').next().unwrap_or(file);
        Ok(fs::copy(file, self.0.place(&format!("work/{name}"))?).map(drop)?)
    }

    /// It runs in `/work`, as seen from outside.
    fn compiler(&self) -> Result<Command> {
        let mut compiler = musl::compiler()?;
        compiler.current_dir(self.0.place("work")?).args(["-O1", "-pthread"]);
        Ok(compiler)
    }
}

struct Recorded {
    printed: String,
    report: Value,
    /// Collapsed, in microseconds.
    stacks: String,
}

impl Recorded {
    /// Of the stacks that have all of these.
    fn seconds(&self, parts: &[&str]) -> f64 {
        let rows = self.stacks.lines().filter(|row| parts.iter().all(|part| row.contains(part)));
        rows.filter_map(|row| row.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e6
    }

    /// Of the time in `whole`, at least this share is in `part`.
    fn expect_share(&self, whole: &str, part: &str, least: f64) -> Result<()> {
        let share = self.seconds(&[whole, part]) / self.seconds(&[whole]);
        ensure!(share >= least, "{part} has {share:.2} of {whole}:\n{}", self.stacks);
        Ok(())
    }

    fn expect_rows(&self, list: &str) -> Result<()> {
        let has_rows = self.report[list].as_array().is_some_and(|rows| !rows.is_empty());
        ensure!(has_rows, "the report has no {list}: {}", self.report["warnings"]);
        Ok(())
    }

    fn warns(&self, code: &str) -> bool {
        self.report["warnings"]
            .as_array()
            .is_some_and(|all| all.iter().any(|it| it["code"] == code))
    }

    /// The program has printed the seconds of each function, after its name.
    fn expect_printed_shares(&self) -> Result<()> {
        let lines = self.printed.lines().filter_map(|line| line.split_once(char::is_whitespace));
        let timed = lines.filter(|(name, _)| *name != "total");
        let timed = timed.map(|(name, seconds)| Ok((self.seconds(&[name]), seconds.parse()?)));
        let timed: Vec<(f64, f64)> = timed.collect::<Result<_>>()?;
        let (sampled, own) = timed.iter().fold((0.0, 0.0), |all, it| (all.0 + it.0, all.1 + it.1));
        let errors = timed.iter().map(|it| 100.0 * (it.0 / sampled - it.1 / own).abs());
        let worst = errors.max_by(f64::total_cmp).context("the program has printed no times")?;
        println!("{} shares are within {worst:.1} points of the program's own", timed.len());
        ensure!(worst < 3.0, "{}{}", self.printed, self.stacks);
        Ok(())
    }
}
