//! Builds the hosts in `hosts/`, and runs them on each build of the library.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use vmscope_testkit::{luajit_libraries, stdout};

use crate::support::*;

pub struct Host {
    pub folder: TempDir,
}

pub fn headers() -> PathBuf {
    built_in_sources().join("src")
}

/// What links a program with whichever library `LD_LIBRARY_PATH` has.
pub fn shared_library() -> Vec<String> {
    let [(_, oldest), ..] = luajit_libraries();
    vec![format!("-L{}", oldest.display()), "-l:libluajit-5.1.so.2".into()]
}

/// Where the LuaJIT that vmscope carries was built.
pub fn built_in_sources() -> PathBuf {
    vmscope_testkit::LuaJit::built_in().modules.with_file_name("luajit-build")
}

pub fn compile(name: &str, options: &[String], to: &Path) {
    let mut compiler = Command::new("cc");
    compiler.args(["-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-I"]).arg(headers());
    stdout(compiler.arg(file(&format!("hosts/{name}.c"))).args(options).arg("-o").arg(to));
}

impl Host {
    pub fn new(name: &str) -> Self {
        Self::linked(name, &shared_library())
    }

    pub fn linked(name: &str, options: &[String]) -> Self {
        let host = Self { folder: TempDir::new().unwrap() };
        compile(name, options, &host.program());
        host
    }

    pub fn program(&self) -> PathBuf {
        self.folder.path().join("host")
    }

    /// Gives its path.
    pub fn plugin(&self, version: u32, link: &[String]) -> String {
        let path = self.folder.path().join(format!("version-{version}.so"));
        let options = ["-shared".into(), "-fPIC".into(), format!("-DVERSION={version}")];
        compile("plugin", &[&options, link].concat(), &path);
        path.display().to_string()
    }

    /// One for each build.
    pub fn commands(&self, arguments: &[&str]) -> impl Iterator<Item = Command> {
        luajit_libraries().into_iter().map(move |(name, library)| {
            println!("{arguments:?} on {name}");
            let mut command = Command::new(self.program());
            command.args(arguments).env("LD_LIBRARY_PATH", library).current_dir(&self.folder);
            command
        })
    }
}

/// Records a command that must succeed, and print this and nothing else.
pub fn record_unharmed(options: &[&str], command: &Command, output: &str) -> Recorded {
    let run = record(options, command);
    assert_eq!((run.status, run.stdout.as_str(), run.stderr.as_str()), (Some(0), output, ""));
    run
}
