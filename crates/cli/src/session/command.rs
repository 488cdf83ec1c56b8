//! Records a command, with the agents in every process that it starts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context;
use vmscope_collect::Launch;
use vmscope_journal::Settings;
use vmscope_model::Builder;
use vmscope_target::spawn;

use super::endings::Endings;
use super::inbox::Inbox;
use super::journals::{Journals, REAPING_INTERVAL};
use super::outside::Outside;
use super::program::{Program, cannot_run, is_descendant, with_journals};
use crate::error::Help;
use crate::runtimes;

/// How long the command gets to hand in a journal, before its family is searched from outside.
const TIME_TO_JOIN: Duration = Duration::from_millis(30);
/// How long a process that the command has left behind gets to turn out to be a VM.
const GRACE: Duration = Duration::from_secs(2);

pub struct Launched {
    pub program: Program,
    /// `None` once recording has stopped.
    pub journals: Option<Journals>,
    /// `None` once it has been merged.
    pub inbox: Option<Inbox>,
    pub endings: Endings,
    /// Why processes with a VM could not be recorded.
    pub refusals: Vec<String>,
    /// For the outside reader, until that is started or no longer wanted.
    fallback: Option<Settings>,
    outside: Option<Outside>,
    /// Whether the command itself has handed in a journal.
    has_joined: bool,
    executable: Option<PathBuf>,
    started: Instant,
    reaped: Instant,
    /// When the command or a recorded process was last seen running.
    active: Instant,
}

impl Launched {
    pub fn start(
        words: &[OsString],
        mut launch: Launch<'_>,
        adjust: impl FnOnce(&mut Command),
    ) -> anyhow::Result<Self> {
        let request = launch.request;
        let (journals, settings) = Journals::listen(request)?;
        launch.set(Settings::VARIABLE, settings.encode());
        let inbox = Inbox::new(launch.files, request.keep_source)
            .context("cannot make a temporary folder")
            .help("set TMPDIR to a folder that you can write to")?;
        inbox.prepare(&mut launch);
        for runtime in runtimes::ALL {
            runtime.prepare(&mut launch)?;
        }

        let mut command = resolve(words, &mut launch)?;
        let executable = launch.find_program(command.get_program());
        adjust(command.envs(launch.into_environment()));
        spawn::traceable(&mut command);
        Ok(Self {
            journals: Some(journals),
            fallback: Some(settings).filter(|settings| !settings.exact),
            outside: None,
            has_joined: false,
            program: Program::start(command)?,
            inbox: Some(inbox),
            endings: Endings::default(),
            refusals: Vec::new(),
            executable,
            started: Instant::now(),
            reaped: Instant::now(),
            active: Instant::now(),
        })
    }

    /// True if there is more to drain. `was_signalled` tells that a child may have ended.
    pub fn drain(&mut self, was_signalled: bool, out: &mut Builder) -> bool {
        if was_signalled || self.reaped.elapsed() >= REAPING_INTERVAL {
            self.reaped = Instant::now();
            if self.is_running() {
                self.active = self.reaped;
            }
            self.program.reap(&mut self.endings);
            // Before accepting: a child hands in its journal before it lets go of its parent's.
            self.journals.iter_mut().for_each(|journals| journals.reap(out));
            self.endings.watch(self.journals.iter().flat_map(Journals::pids));
        }
        let Some(journals) = &mut self.journals else { return false };
        let has_more = journals.accept(&mut self.refusals, out) | journals.drain(out);
        self.has_joined |= journals.pids().any(|pid| pid == self.program.id());
        if std::mem::take(&mut journals.has_outsider) {
            out.warn(
                "read-from-outside",
                "vmscope's agent cannot enter a VM of this command, so it was read from outside, \
                 as with --pid. That misses its first moments, and has nothing for --alloc or --heap.",
            );
        }
        // A node takes longer to boot, and is nothing to search.
        let is_unclaimed = !self.has_joined
            && self.fallback.is_some()
            && self.started.elapsed() >= TIME_TO_JOIN
            && !runtimes::is_node(self.program.id());
        let is_needed =
            self.program.has_descendants() && (is_unclaimed || !self.refusals.is_empty());
        if let Some(settings) = self.fallback.take_if(|_| is_needed) {
            self.outside = Outside::fallback(&settings).ok();
        }
        has_more
    }

    /// Gives the number of journals that there were.
    pub fn stop(&mut self, out: &mut Builder) -> u64 {
        self.outside.take().into_iter().for_each(Outside::stop);
        let arrivals = self.journals.take().map_or(0, |it| it.close(&mut self.refusals, out));
        self.endings.watch(std::iter::empty());
        arrivals
    }

    fn is_running(&self) -> bool {
        self.program.status().is_none() || !self.recorded_pids().is_empty()
    }

    pub fn has_ended(&self) -> bool {
        let may_be_joined = self.journals.is_some() && self.program.has_descendants();
        !self.is_running() && (!may_be_joined || self.active.elapsed() >= GRACE)
    }

    /// Those that still run.
    pub fn recorded_pids(&self) -> Vec<u32> {
        let with_sdk = self.inbox.iter().flat_map(Inbox::pids).filter(is_descendant);
        self.journals.iter().flat_map(Journals::pids).chain(with_sdk).collect()
    }

    /// As [`Launched::recorded_pids`], with the children that have had nothing to record yet.
    pub fn followed_pids(&self) -> Vec<u32> {
        let dormant = self.journals.iter().flat_map(|_| with_journals());
        self.recorded_pids().into_iter().chain(dormant).collect()
    }

    /// What a runtime has to say about the command's not being its VM.
    pub fn explain_absence(&self) -> Option<String> {
        let executable = self.executable.as_deref()?;
        runtimes::ALL.iter().find_map(|runtime| runtime.explain_absence(executable))
    }
}

/// Puts an interpreter before a script, unless `--` asks for a script that can run by itself.
pub fn resolve(words: &[OsString], launch: &mut Launch<'_>) -> anyhow::Result<Command> {
    let (first, arguments) = words.split_first().context("there is no command")?;
    let after_dashes = std::env::args_os().rev().nth(words.len()).is_some_and(|word| word == "--");
    let is_program = after_dashes && launch.find_program(first).is_some();
    let mut runtimes = runtimes::ALL.iter().filter(|_| !is_program);
    let Some(interpreter) = runtimes.find_map(|runtime| runtime.interpreter(first, launch)) else {
        let mut command = Command::new(first);
        command.args(arguments);
        return Ok(command);
    };
    if let Err(error) = Path::new(first).metadata() {
        return cannot_run(first, error);
    }
    let mut command = Command::new(interpreter);
    command.args(words);
    Ok(command)
}
