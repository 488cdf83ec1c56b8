use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use vmscope_analysis::Hot;
use vmscope_model::*;
use vmscope_recording::Bodies;
use vmscope_testkit::{LuaJit, sampled, stdout, wrap};

pub fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/luajit").join(name)
}

/// A stress run names a release build.
pub fn vmscope() -> Command {
    Command::new(
        std::env::var("VMSCOPE_STRESS_BINARY").unwrap_or(env!("CARGO_BIN_EXE_vmscope").into()),
    )
}

pub fn recorder(folder: &Path, options: &[&str], program: &Command) -> Command {
    let mut command = vmscope();
    command.args(["record", "--quiet", "--output"]).arg(folder.join("run.vmscope"));
    wrap(command.args(options).arg("--").current_dir(folder), program);
    command
}

pub struct Recorded {
    pub folder: TempDir,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub profile: Profile,
}

pub fn read(folder: &Path) -> Profile {
    let profile =
        vmscope_recording::read(File::open(folder.join("run.vmscope")).unwrap(), Bodies::All)
            .unwrap();
    let faults = [
        "invalid",
        "malformed",
        "unknown-build",
        "unreadable",
        "failed",
        "unwatched",
        "unsupported",
    ];
    let is_fault = |warning: &&Warning| faults.iter().any(|fault| warning.code.contains(fault));
    assert_eq!(profile.warnings.iter().find(is_fault), None);
    assert!(profile.complete);
    profile
}

pub fn record(options: &[&str], program: &Command) -> Recorded {
    record_in(TempDir::new().unwrap(), options, program)
}

pub fn record_in(folder: TempDir, options: &[&str], program: &Command) -> Recorded {
    let output = recorder(folder.path(), options, program).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert!(folder.path().join("run.vmscope").exists(), "{stdout}{stderr}");
    Recorded { profile: read(folder.path()), folder, status: output.status.code(), stdout, stderr }
}

/// Records a script that must succeed. A failure's output names the build.
fn record_script(luajit: &LuaJit, options: &[&str], script: &str) -> Recorded {
    println!("{script} on {}", luajit.name);
    let run = record(options, luajit.command().arg(file(script)));
    assert_eq!(run.status, Some(0), "{}{}", run.stdout, run.stderr);
    run
}

pub fn on_every_build(options: &[&str], script: &str, check: impl Fn(Recorded)) {
    for luajit in LuaJit::all() {
        check(record_script(&luajit, options, script));
    }
}

/// For a check of figures that come from samples or clocks.
#[track_caller]
pub fn sampled_on_every_build(options: &[&str], script: &str, check: impl Fn(Recorded)) {
    for luajit in LuaJit::all() {
        sampled(|| record_script(&luajit, options, script), &check);
    }
}

impl Recorded {
    /// The output of a reading verb.
    pub fn read(&self, arguments: &str) -> String {
        stdout(vmscope().args(arguments.split(' ')).arg(self.folder.path().join("run.vmscope")))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.read("report -f json")).unwrap()
    }

    pub fn traces(&self) -> Vec<&Trace> {
        self.profile.traces.values().collect()
    }

    pub fn warns(&self, code: &str) -> bool {
        self.profile.warnings.iter().any(|warning| warning.code == code)
    }

    /// The numbers on the lines of the program's output that start with a word, by that word.
    pub fn figures(&self) -> Vec<(&str, f64)> {
        let figure = |(name, value): (_, &str)| Some((name, value.parse().ok()?));
        self.stdout.lines().filter_map(|line| figure(line.split_once('\t')?)).collect()
    }
}

/// The names on a sample's stack, outermost first.
pub fn names<'a>(profile: &'a Profile, sample: &Sample) -> Vec<&'a str> {
    let name = |frame: Frame| profile.functions[frame.function].name.as_str();
    let mut names: Vec<_> = profile.frames(sample.context.stack).map(name).collect();
    names.reverse();
    names
}

/// The sum of a metric over the samples that fit, which are also given their stack's names.
pub fn amount(profile: &Profile, metric: &str, fits: impl Fn(&Sample, &[&str]) -> bool) -> f64 {
    let samples = Hot::new(profile, profile.metric(metric)).samples();
    samples.filter(|sample| fits(sample, &names(profile, sample))).map(|sample| sample.amount).sum()
}

pub fn time_share(profile: &Profile, fits: impl Fn(&Sample, &[&str]) -> bool) -> f64 {
    amount(profile, Metric::TIME, fits) / Hot::time(profile).total().amount
}

/// The line of the innermost frame that has one.
pub fn line(profile: &Profile, sample: &Sample) -> Option<Lines> {
    profile.frames(sample.context.stack).find_map(|frame| frame.lines)
}

pub fn opcodes(profile: &Profile, steps: &[Step]) -> Vec<&'static str> {
    let listed = |step: &Step| {
        Some(profile.functions[step.place.function].instruction(step.place.pc?)?.opcode)
    };
    steps
        .iter()
        .filter_map(|step| step.patch.map(|(opcode, _)| opcode).or(listed(step)))
        .map(Name::as_str)
        .collect()
}
