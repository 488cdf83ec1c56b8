//! The process that reads others from outside. They wait for it at every sample, so it is not the
//! one that decodes, writes files or gets the terminal's signals.
//!
//! It ends when its standard input does. It prints [`READY`], or an error and its help.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec};
use vmscope_collect::{Following, RuntimeError};
use vmscope_journal::Settings;

use crate::error::fail;
use crate::runtimes;

pub const VERB: &str = "read-from-outside";
const READY: &str = "ready\n";
const FALLBACK: &str = "fallback";

pub struct Outside {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Outside {
    /// Returns once each of the processes, or a descendant, is being recorded.
    pub fn attach(pids: &[u32], settings: &Settings) -> anyhow::Result<Self> {
        let mut outside = Self::start(pids.iter().map(u32::to_string), settings)?;
        let [mut message, mut help] = [String::new(), String::new()];
        outside.output.read_line(&mut message)?;
        if message == READY {
            return Ok(outside);
        }
        outside.output.read_line(&mut help)?;
        anyhow::ensure!(!help.is_empty(), "the process that reads the others has died");
        fail(message.trim_end(), help.trim_end())
    }

    /// For those of our descendants that no agent has entered. It ends with the last of them.
    pub fn fallback(settings: &Settings) -> anyhow::Result<Self> {
        Self::start([FALLBACK.into(), std::process::id().to_string()], settings)
    }

    fn start(words: impl IntoIterator<Item = String>, settings: &Settings) -> anyhow::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        std::os::unix::process::CommandExt::arg0(&mut command, "vmscope");
        command.arg(VERB).args(words).env(Settings::VARIABLE, settings.encode());
        command.env_remove("LD_PRELOAD").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot start a second vmscope")?;
        Ok(Self { output: BufReader::new(child.stdout.take().context("it has no pipe")?), child })
    }

    pub fn has_ended(&self) -> bool {
        closes_within(0, self.output.get_ref())
    }

    /// Returns once no process is traced any more.
    pub fn stop(mut self) {
        drop(self.child.stdin.take());
        if !closes_within(2, self.output.get_ref()) {
            let _ = self.child.kill();
            closes_within(2, self.output.get_ref());
        }
    }
}

fn closes_within(seconds: i64, pipe: &impl std::os::fd::AsFd) -> bool {
    let mut polled = [PollFd::new(pipe, PollFlags::empty())];
    let timeout = Timespec { tv_sec: seconds, tv_nsec: 0 };
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, Some(&timeout))) == Ok(1)
}

/// The other side. `words` are those after [`VERB`].
pub fn serve(words: &[String]) -> ExitCode {
    let Some(settings) = Settings::from_environment() else { return ExitCode::FAILURE };
    let say = |text: &str| _ = std::io::stdout().write_all(text.as_bytes());
    let job = Following {
        pids: &Vec::from_iter(words.iter().filter_map(|word| word.parse().ok())),
        is_fallback: words.iter().any(|word| word == FALLBACK),
        is_other_vm: runtimes::is_node,
        settings: &settings,
        on_ready: &|| say(READY),
        is_over: &|| closes_within(0, &std::io::stdin()),
    };
    if let Some(Err(RuntimeError { message, help })) =
        runtimes::ALL.iter().find_map(|runtime| runtime.follow(&job))
    {
        say(&format!("{}\n{help}\n", message.replace('\n', " ")));
    }
    ExitCode::SUCCESS
}
