//! Findings on real runs of LuaJIT.
//!
//! Each program in these folders has one cause of lost time, on the lines marked `-- <<`
//! or else program-wide, and loses it when run with the argument `fix`. Those in `shapes/` also take
//! `healthy`, for work that looks alike and has nothing to change.

mod any_vm;
mod attached;
mod costly;
mod hosts;
mod rules;
mod workflows;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use vmscope_testkit::{LuaJit, stdout, wrap};

fn vmscope() -> Command {
    Command::new(env!("CARGO_BIN_EXE_vmscope"))
}

fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/advice").join(name).with_extension("lua")
}

struct Recording(TempDir);

impl Recording {
    fn of(options: &[&str], command: &Command) -> Self {
        let recording = Self(TempDir::new().unwrap());
        let mut record = vmscope();
        record.args(["record", "--quiet", "--output"]).arg(recording.path()).args(options);
        let output = wrap(record.arg("--"), command).output().unwrap();
        // Only luacheck may fail, for it finds warnings.
        assert!(output.status.success() || output.stderr.is_empty(), "{output:?}");
        recording
    }

    fn of_program(luajit: &LuaJit, name: &str, arguments: &[&str]) -> Self {
        // The programs are short.
        Self::of(&["--rate", "3000"], luajit.command().arg(program(name)).args(arguments))
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("run.vmscope")
    }

    /// Without what a busy machine adds.
    fn findings(&self) -> Vec<Value> {
        self.all_findings().into_iter().filter(|it| it["rule"] != "starved-cpu").collect()
    }

    fn all_findings(&self) -> Vec<Value> {
        let report =
            stdout(vmscope().args(["report", "-f", "json", "--top", "20"]).arg(self.path()));
        let mut report: Value = serde_json::from_str(&report).unwrap();
        serde_json::from_value(report["findings"].take()).unwrap()
    }
}

fn text<'a>(finding: &'a Value, key: &str) -> &'a str {
    finding[key].as_str().unwrap()
}
