//! Nodes on loopback, with an epmd of their own.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::Folder;

pub const COOKIE: &str = "s3cretOfTheTest";

/// Killed when the test ends, however it does.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn eventually<T: PartialEq<U> + std::fmt::Debug, U>(wanted: U, mut look: impl FnMut() -> T) {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let seen = look();
        if seen == wanted {
            return;
        }
        assert!(Instant::now() < deadline, "still {seen:?}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

pub struct Network {
    pub folder: Folder,
    port: String,
    _epmd: Running,
}

impl Network {
    pub fn new() -> Self {
        Self::with(&["service.erl"])
    }

    pub fn with(programs: &[&str]) -> Self {
        let (folder, port) = (Folder::with(programs), free_port());
        let cookie = folder.join(".erlang.cookie");
        std::fs::write(&cookie, COOKIE).unwrap();
        std::fs::set_permissions(cookie, PermissionsExt::from_mode(0o400)).unwrap();
        let mut epmd = folder.tool("otp25", "epmd");
        let epmd = Running(
            epmd.args(["-address", "127.0.0.1", "-port", &port])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually(true, || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
        Self { folder, port, _epmd: epmd }
    }

    pub fn erl(&self, release: &str, name: &str) -> Command {
        let mut erl = self.folder.erl(release);
        erl.args([
            if name.contains('.') { "-name" } else { "-sname" },
            name,
            "-start_epmd",
            "false",
        ]);
        erl.args(["-kernel", "inet_dist_use_interface", "{127,0,0,1}", "logger_level", "none"]);
        erl.env("ERL_EPMD_PORT", &self.port).env("TMPDIR", self.folder.join(""));
        erl
    }

    /// It loads no code on demand, as in a release.
    pub fn node(&self, release: &str, name: &str) -> Node {
        let mut erl = self.erl(release, name);
        erl.args(["-mode", "embedded", "-pa", "."]);
        erl.args(["-s", "code", "atomic_load", "service", "-s", "service", "main"]);
        let mut node = Node::start(&mut erl);
        node.ask("untouched");
        node
    }

    pub fn enter(&self, command: Command) -> Command {
        let mut command = self.folder.enter(command);
        command.env("ERL_EPMD_PORT", &self.port);
        command
    }

    /// Gives an order to a tmux server of the test's own.
    pub fn tmux(&self, arguments: &[&str]) -> Command {
        let mut tmux = self.folder.tool("tmux", "tmux");
        tmux.args(["-u", "-S", "tmux.socket", "-f", "/dev/null"]).args(arguments);
        tmux.env("ERL_EPMD_PORT", &self.port);
        tmux
    }

    pub fn recorder(&self, options: &[&str]) -> Command {
        let mut recorder = self.folder.recorder(options);
        recorder.env("ERL_EPMD_PORT", &self.port);
        recorder
    }
}

/// Most run `service.erl`, which answers questions.
pub struct Node {
    pub process: Running,
    answers: BufReader<ChildStdout>,
}

impl Node {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut node = Self { process: Running(child), answers };
        assert_eq!(node.answer(), "ready");
        node
    }

    pub fn ask(&mut self, question: &str) -> String {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{question}").unwrap();
        self.answer()
    }

    /// Ends its input, at which it halts.
    pub fn finish(mut self) {
        drop(self.process.0.stdin.take());
        assert!(self.process.0.wait().unwrap().success());
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the node has died");
        line.trim().into()
    }

    #[track_caller]
    pub fn becomes_profiled(&mut self) {
        eventually("true", || self.ask("profiled"));
    }

    /// No flag, pattern, timer or process of vmscope's, and its own tracing as it was.
    #[track_caller]
    pub fn becomes_untouched(&mut self) {
        eventually("[]", || self.ask("changes"));
    }
}
