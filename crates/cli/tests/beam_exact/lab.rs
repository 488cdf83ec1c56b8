//! The installed applications, the compiled test programs, and a folder to run them in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;
use vmscope_testkit::{OTP_RELEASES, command, nearest_otp, stdout, tool};

use crate::collapsed::Collapsed;

/// Runs a test on all releases at once.
pub fn on_each_release(test: impl Fn(&Lab) + Sync) {
    std::thread::scope(|scope| {
        for release in OTP_RELEASES {
            let thread = std::thread::Builder::new().name(release.into());
            thread.spawn_scoped(scope, || test(&Lab::new(release))).unwrap();
        }
    });
}

pub fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/beam_exact")
}

/// Holds `vmscope`, `eflambe` and `programs`, each with its `ebin`, and `otp28` with the same.
pub fn libraries() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("beam-exact");
        let _ = fs::remove_dir_all(&folder);
        stdout(vmscope().args(["install", "erlang"]).arg(&folder));
        for (release, set) in [("otp25", folder.clone()), ("otp28", folder.join("otp28"))] {
            if !OTP_RELEASES.contains(&release) {
                continue;
            }
            let ebin = set.join("programs/ebin");
            fs::create_dir_all(&ebin).unwrap();
            let programs =
                fs::read_dir(sources().join("erlang")).unwrap().map(|it| it.unwrap().path());
            let mut compiler = tool(release).command("erlc");
            stdout(compiler.env("ERL_LIBS", set).args(["-Werror", "-o"]).arg(ebin).args(programs));
        }
        folder
    })
}

fn vmscope() -> Command {
    Command::new(env!("CARGO_BIN_EXE_vmscope"))
}

pub struct Lab {
    pub release: &'static str,
    pub folder: TempDir,
}

impl Lab {
    pub fn new(release: &'static str) -> Self {
        Self { release: nearest_otp(release), folder: TempDir::new().unwrap() }
    }

    /// Calls a function of `programs.erl`.
    pub fn erl(&self, call: &[&str]) -> Command {
        let mut erl = command(self.release);
        let set = libraries().join(if self.release < "otp28" { "" } else { "otp28" });
        erl.current_dir(&self.folder).env("ERL_LIBS", set);
        // Schedulers that spin would take the cores from the other tests.
        erl.args(["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"]);
        erl.args(["-noshell", "-s", "programs"]).args(call);
        erl
    }

    pub fn vmscope(&self) -> Command {
        let mut command = vmscope();
        command.current_dir(&self.folder);
        command
    }

    /// Writes `exact.vmscope`.
    #[cfg(can_record)]
    pub fn record(&self, options: &[&str], program: &Command) {
        let mut record = self.vmscope();
        record.args(["record", "--mode", "exact", "-o", "exact.vmscope"]).args(options).arg("--");
        stdout(vmscope_testkit::wrap(&mut record, program));
    }

    pub fn collapsed(&self, file: &str, metric: &str) -> Collapsed {
        let export = ["export", file, "-f", "collapsed", "--metric", metric];
        Collapsed::parse(&stdout(self.vmscope().args(export)))
    }

    pub fn report(&self, file: &str) -> Value {
        serde_json::from_str(&stdout(self.vmscope().args(["report", file, "-f", "json"]))).unwrap()
    }
}

/// One field of each row of one of a report's lists.
pub fn column<'a>(report: &'a Value, list: &str, field: &str) -> Vec<&'a str> {
    report[list].as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect()
}
