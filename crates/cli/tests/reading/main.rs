//! The recording file, and the verbs that read it.

mod arbitrary;
mod callers;
mod check;
mod damage;
mod diff;
mod example;
mod filters;
mod gateway;
mod groups;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod journals;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod lifetimes;
mod memory;
mod merge;
mod native;
mod properties;
mod recorded;
mod report;
mod services;
mod spans;
mod waits;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use vmscope_model::Profile;

/// A folder in which vmscope is run.
struct Folder(TempDir);

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with<const N: usize>(recordings: [(&str, Profile); N]) -> Self {
        let folder = Self::new();
        for (name, profile) in recordings {
            let file = File::create(folder.path(name)).unwrap();
            vmscope_recording::write_profile(file, profile).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The arguments are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vmscope"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        for variable in ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "NO_COLOR", "CLICOLOR_FORCE"] {
            command.env_remove(variable);
        }
        command
    }

    fn run(&self, arguments: &str) -> Ran {
        run(&mut self.command(arguments))
    }

    #[track_caller]
    fn text(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.status, 0, "{arguments}: {}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} -f json"))).unwrap()
    }

    #[track_caller]
    fn assert_error(&self, arguments: &str, message: &str) {
        let ran = self.run(arguments);
        assert_eq!((ran.status, ran.stdout.as_str()), (2, ""), "{arguments}: {}", ran.stderr);
        assert_has(&ran.stderr, message);
    }
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { status: output.status.code().unwrap(), stdout, stderr }
}

/// Whatever the spacing.
#[track_caller]
fn assert_has(text: &str, part: &str) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains(part), "no {part:?} in:\n{text}");
}

/// The row of a JSON list that has this value under this key.
#[track_caller]
fn row<'a>(list: &'a Value, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    let found = list.as_array().unwrap().iter().find(|row| row[key] == value);
    found.unwrap_or_else(|| panic!("no {key} = {value} in {list:#}"))
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}
