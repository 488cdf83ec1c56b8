use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;
use vmscope_analysis::Hot;
use vmscope_model::Profile;
use vmscope_recording::Bodies;
use vmscope_testkit::LuaJit;

pub const VMSCOPE: &str = env!("CARGO_BIN_EXE_vmscope");
pub const OUT: &str = "out.vmscope";
pub const NOBODY: u32 = 65534;
/// Only a hang takes this long, even on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn luajit() -> String {
    LuaJit::built_in().program.display().to_string()
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A folder to work in, with the test's Lua programs.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        set_mode(scratch.0.path(), 0o755);
        scratch.write("obedient.lua", include_str!("obedient.lua"));
        scratch.write("inheritance.lua", include_str!("inheritance.lua"));
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        set_mode(&self.path(name), 0o644);
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments).current_dir(self.0.path());
        command.env("LUAJIT", luajit()).env("VMSCOPE", VMSCOPE);
        command
    }

    pub fn shell(&self, script: &str) -> Command {
        self.command("bash", &["-c", script])
    }

    pub fn record(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(VMSCOPE, &["record"]);
        command.args(arguments);
        command
    }

    /// Records `obedient.lua` into [`OUT`].
    pub fn record_obedient(&self, options: &[&str]) -> Command {
        let mut command = self.record(options);
        command.args(["-o", OUT, "--", &luajit(), "obedient.lua"]);
        command
    }

    /// Records a shell script into [`OUT`].
    pub fn record_shell(&self, script: &str) -> Command {
        self.record(&["-o", OUT, "--", "bash", "-c", script])
    }

    /// The names of all files but the Lua programs, in order.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap().flatten();
        let mut names: Vec<_> = entries.map(|it| it.file_name().into_string().unwrap()).collect();
        names.retain(|name| !name.ends_with(".lua"));
        names.sort();
        names
    }

    pub fn try_read(&self, name: &str) -> Option<Profile> {
        vmscope_recording::read(BufReader::new(File::open(self.path(name)).ok()?), Bodies::All).ok()
    }

    /// A recording that is whole and holds together.
    #[track_caller]
    pub fn read(&self, name: &str) -> Profile {
        let profile = self.try_read(name).unwrap_or_else(|| panic!("{:?}", self.files()));
        assert!(profile.complete, "{name}: {:?}", profile.warnings);
        profile
    }
}

/// The CPU seconds in a chunk, with what it calls.
pub fn seconds_in(profile: &Profile, chunk: &str) -> f64 {
    let functions = Hot::time(profile).functions().into_iter();
    let inside = functions.filter(|(function, _)| profile.file(*function) == Some(chunk));
    inside.map(|(_, cost)| cost.total.amount / 1e9).sum()
}

#[track_caller]
pub fn assert_spun(profile: &Profile, chunk: &str, seconds: f64) {
    let found = seconds_in(profile, chunk);
    assert!((seconds * 0.5..seconds * 1.5).contains(&found), "{chunk}: {found} s of {seconds}");
}

pub fn warns(profile: &Profile, code: &str) -> bool {
    profile.warnings.iter().any(|warning| warning.code == code)
}

/// How a command ended.
#[derive(Debug)]
pub struct Ending {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ending {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn expect(self, status: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{self:?}");
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in {self:?}");
        }
        self
    }
}

/// A recording of `obedient.lua`, under way in a process group of its own.
pub struct Running {
    pub vmscope: Pid,
    pub program: Pid,
    child: Child,
    orders: Option<ChildStdin>,
    answers: Receiver<String>,
    messages: Receiver<String>,
    stderr: String,
}

fn lines(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
    receiver
}

pub fn pid(text: &str) -> Pid {
    Pid::from_raw(text.parse().unwrap()).unwrap()
}

pub fn send(signal: Signal, to: Pid) {
    kill_process(to, signal).unwrap();
}

impl Running {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn().unwrap();
        let mut running = Self {
            vmscope: Pid::from_child(&child),
            program: Pid::from_child(&child),
            orders: child.stdin.take(),
            answers: lines(child.stdout.take().unwrap()),
            messages: lines(child.stderr.take().unwrap()),
            stderr: String::new(),
            child,
        };
        running.program = pid(&running.answer());
        running
    }

    pub fn tell(&mut self, order: &str) {
        writeln!(self.orders.as_mut().unwrap(), "{order}").unwrap();
    }

    #[track_caller]
    pub fn answer(&mut self) -> String {
        match self.answers.recv_timeout(PATIENCE) {
            Ok(answer) => answer,
            Err(error) => panic!("{error}: {:?}", self.messages.try_iter().collect::<Vec<_>>()),
        }
    }

    #[track_caller]
    pub fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        self.answer()
    }

    /// Waits for a new line of standard error that has this phrase.
    #[track_caller]
    pub fn hear(&mut self, phrase: &str) {
        while let Ok(line) = self.messages.recv_timeout(PATIENCE) {
            self.stderr += &format!("{line}\n");
            if line.contains(phrase) {
                return;
            }
        }
        panic!("no {phrase:?} in {:?}", self.stderr);
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Closes the program's input, which ends it.
    #[track_caller]
    pub fn finish(mut self) -> Ending {
        self.orders = None;
        eventually("vmscope ends", || self.has_ended());
        let rest = |lines: &Receiver<String>| lines.iter().map(|it| it + "\n").collect::<String>();
        Ending {
            status: self.child.wait().unwrap().code(),
            stdout: rest(&self.answers),
            stderr: self.stderr.clone() + &rest(&self.messages),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = kill_process_group(self.vmscope, Signal::KILL);
        }
    }
}
