use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;
pub use vmscope_testkit::OTP_RELEASES as RELEASES;
use vmscope_testkit::{nearest_otp, stdout, tool, wrap};

/// Spinning schedulers would take time from the other tests, and blur the shares.
pub const NO_SPINNING: [&str; 6] = ["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"];

pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/beam/programs").join(name)
}

/// A test's home and current folder.
pub struct Folder(TempDir);

impl Folder {
    /// With these programs compiled in it.
    pub fn with(programs: &[&str]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        if !programs.is_empty() {
            stdout(folder.tool("otp25", "erlc").args(programs.iter().map(|name| program(name))));
        }
        folder
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn enter(&self, mut command: Command) -> Command {
        command
            .current_dir(&self.0)
            .env("HOME", self.0.path())
            .env("XDG_CONFIG_HOME", self.0.path());
        for variable in ["ERLANG_COOKIE", "RELEASE_COOKIE", "ERL_FLAGS", "ERL_LIBS"] {
            command.env_remove(variable);
        }
        command
    }

    pub fn tool(&self, name: &str, program: &str) -> Command {
        self.enter(tool(nearest_otp(name)).command(program))
    }

    pub fn erl(&self, release: &str) -> Command {
        let mut erl = self.tool(release, "erl");
        erl.args(NO_SPINNING).arg("-noshell");
        erl
    }

    /// As a distribution ships it. From OTP 29 on, that leaves it no names for its C functions.
    pub fn stripped_erl(&self, release: &str) -> Command {
        let folders = "io:format(\"~s~n~s\", [code:root_dir(), os:getenv(\"BINDIR\")]), halt()";
        let folders = stdout(self.erl(release).args(["-eval", folders]));
        let (root, programs) = folders.split_once('\n').unwrap();
        let copy = self.join("stripped");
        std::fs::create_dir_all(&copy).unwrap();
        let strip = ["-o".into(), copy.join("beam.smp"), Path::new(programs).join("beam.smp")];
        stdout(Command::new("strip").args(strip));
        for helper in ["erl_child_setup", "inet_gethost"] {
            std::fs::copy(Path::new(programs).join(helper), copy.join(helper)).unwrap();
        }
        let mut erl = self.enter(Command::new(Path::new(programs).join("erlexec")));
        erl.env("ROOTDIR", root).env("BINDIR", copy).env("EMU", "beam").env("PROGNAME", "erl");
        // It finds its libraries by its own place.
        erl.env("LD_LIBRARY_PATH", Path::new(root).parent().unwrap());
        erl.args(NO_SPINNING).arg("-noshell");
        erl
    }

    /// Each release, and the newest once more without its symbols, unless Debian has stripped it.
    pub fn builds(&self) -> Vec<(&'static str, Command)> {
        let stripped =
            RELEASES.contains(&"otp29").then(|| ("stripped", self.stripped_erl("otp29")));
        RELEASES.into_iter().map(|release| (release, self.erl(release))).chain(stripped).collect()
    }

    /// As the tools that make a release do.
    pub fn strip(&self, beam: &str) {
        let strip = format!("{{ok, _}} = beam_lib:strip({beam:?}), halt()");
        stdout(self.erl("otp25").args(["-eval", &strip]));
    }

    pub fn vmscope(&self) -> Command {
        let mut vmscope = self.enter(Command::new(env!("CARGO_BIN_EXE_vmscope")));
        // One copy of the unpacked files serves every test.
        vmscope.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        vmscope
    }

    /// `vmscope record OPTIONS`.
    pub fn recorder(&self, options: &[&str]) -> Command {
        let mut recorder = self.vmscope();
        recorder.args(["record", "--quiet", "--force", "-o", "test.vmscope"]).args(options);
        recorder
    }

    pub fn record(&self, options: &[&str], command: &Command) -> Output {
        wrap(self.recorder(options).arg("--"), command).output().unwrap()
    }

    /// What the command printed. It must succeed.
    #[track_caller]
    pub fn record_stdout(&self, options: &[&str], command: &Command) -> String {
        stdout(wrap(self.recorder(options).arg("--"), command))
    }

    /// Of the last recording, which must be whole.
    #[track_caller]
    pub fn report(&self) -> Report {
        let json = stdout(self.vmscope().args(["report", "-f", "json", "test.vmscope"]));
        let rows = stdout(self.vmscope().args(["export", "-f", "collapsed", "test.vmscope"]));
        let row = |row: &str| {
            let (stack, weight) = row.rsplit_once(' ').unwrap();
            (stack.to_owned(), weight.parse().unwrap())
        };
        let report = Report {
            json: serde_json::from_str(&json).unwrap(),
            stacks: rows.lines().map(row).collect(),
        };
        assert_eq!(report.json["complete"], true);
        for code in ["invalid-facts", "malformed-records"] {
            assert_eq!(report.warning(code), None);
        }
        for process in report.rows("processes") {
            assert!(process["version"].as_str().unwrap().starts_with("OTP "), "{process}");
        }
        report
    }

    pub fn profile(&self) -> vmscope_model::Profile {
        let file = std::fs::File::open(self.join("test.vmscope")).unwrap();
        vmscope_recording::read(file, vmscope_recording::Bodies::All).unwrap()
    }

    /// All that the last recording holds, as text.
    pub fn everything_recorded(&self) -> String {
        format!("{:?}", self.profile())
    }
}

pub struct Report {
    pub json: Value,
    /// With their microseconds.
    pub stacks: Vec<(String, f64)>,
}

impl Report {
    pub fn rows(&self, key: &str) -> &[Value] {
        self.json[key].as_array().unwrap()
    }

    pub fn warning(&self, code: &str) -> Option<&str> {
        self.rows("warnings").iter().find(|it| it["code"] == code)?["message"].as_str()
    }

    #[track_caller]
    pub fn function(&self, name: &str) -> &Value {
        let found = self.rows("functions").iter().find(|function| function["name"] == name);
        found
            .unwrap_or_else(|| panic!("no {name} in {:#?}\n{}", self.stacks, self.json["warnings"]))
    }

    /// The time of the stacks that have these frames in a row.
    pub fn microseconds(&self, frames: &str) -> f64 {
        self.stacks
            .iter()
            .filter(|(stack, _)| stack.contains(frames))
            .map(|(_, weight)| weight)
            .sum()
    }
}
