//! `record --pid`, and the outside reader as the fallback of `record -- COMMAND`.

pub mod builds;
mod harm;
mod reading;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};

use tempfile::TempDir;
use vmscope_testkit::stdout;

use crate::support::*;

/// Killed when the test ends, however it does.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Gives it a line and the end of its input, and waits for it to succeed.
    pub fn finish(&mut self) -> String {
        writeln!(self.0.stdin.take().unwrap()).unwrap();
        let output = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        assert!(self.0.wait().unwrap().success(), "{output}");
        output
    }
}

pub fn signal(name: &str, pid: u32) {
    stdout(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]));
}

pub fn attacher(folder: &Path, pid: u32, options: &[&str]) -> Command {
    let mut command = vmscope();
    command.args(["record", "--force", "-o", "run.vmscope", "--pid", &pid.to_string()]);
    command.args(options).current_dir(folder);
    command
}

pub struct Attached {
    pub vmscope: Running,
    pub folder: TempDir,
    messages: BufReader<ChildStderr>,
}

impl Attached {
    /// Returns once vmscope says that it is ready.
    pub fn to(pid: u32, options: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut vmscope =
            Running::start(attacher(folder.path(), pid, options).stderr(Stdio::piped()));
        let mut attached =
            Self { messages: BufReader::new(vmscope.0.stderr.take().unwrap()), vmscope, folder };
        let mut line = String::new();
        attached.messages.read_line(&mut line).unwrap();
        assert!(line.contains("note: attached") || line.contains("note: paused"), "{line}");
        attached
    }

    pub fn id(&self) -> u32 {
        self.vmscope.0.id()
    }

    /// For after its processes have ended. `stdout` is theirs.
    pub fn wait(mut self, stdout: String) -> Recorded {
        let stderr = std::io::read_to_string(self.messages).unwrap();
        let status = self.vmscope.0.wait().unwrap().code();
        assert_eq!(status, Some(0), "{stderr}");
        Recorded { profile: read(self.folder.path()), folder: self.folder, status, stdout, stderr }
    }

    pub fn interrupt(self) -> Recorded {
        signal("INT", self.id());
        self.wait(String::new())
    }
}

/// Records a program that first waits for a line, from then to its end.
pub fn record_attached(options: &[&str], command: &mut Command) -> Recorded {
    println!("{command:?}");
    let mut program = Running::start(command);
    let attached = Attached::to(program.0.id(), options);
    attached.wait(program.finish())
}
