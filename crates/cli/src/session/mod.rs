//! A command, running processes or nodes under observation, as a stream of facts. `record` and `top` drive one.

mod command;
mod endings;
pub mod inbox;
mod journals;
pub mod outside;
mod processes;
mod program;
mod signals;
mod throttling;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Signal;
use vmscope_collect::{Attachment, Definition, Launch, Nodes, Periods, Request};
use vmscope_model::{Builder, Clock, Fact, Mode, Run};
use vmscope_target::spawn;

use self::command::Launched;
pub use self::command::resolve;
use self::inbox::Inbox;
use self::journals::Journals;
pub use self::journals::command_of;
use self::processes::Processes;
pub use self::program::cannot_run;
use self::signals::Received;
pub use self::signals::Signals;
use self::throttling::Throttling;
use crate::error::fail;
use crate::target::Target;
use crate::{bundle, runtimes};

/// How long journals are left to fill. They hold a tenth of a second of the busiest VM.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// For a program that is past its start, where most is compiled.
const SETTLED_TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 30_000_000 };
const TIME_TO_SETTLE: Duration = Duration::from_secs(5);
/// From outside, far less is written.
const SLOW_TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub struct Session {
    pub builder: Builder,
    subject: Subject,
    signals: Signals,
    started: Instant,
    run: Run,
    /// Only with `--wall`.
    throttling: Option<Throttling>,
    has_backlog: bool,
    /// How often the user has asked it to end since the command did.
    interruptions: u32,
    found_vm: bool,
    _files: bundle::Unpacked,
}

enum Subject {
    Command(Box<Launched>),
    Processes(Box<Processes>),
    /// `None` once detached.
    Nodes(Option<Box<dyn Attachment>>),
}

impl Subject {
    fn journals(&mut self) -> Option<&mut Journals> {
        match self {
            Self::Command(launched) => launched.journals.as_mut(),
            Self::Processes(processes) => processes.journals.as_mut(),
            Self::Nodes(_) => None,
        }
    }

    fn nodes(&mut self) -> Option<&mut Box<dyn Attachment>> {
        if let Self::Nodes(nodes) = self { nodes.as_mut() } else { None }
    }
}

#[derive(PartialEq)]
pub enum Step {
    Running,
    /// SIGUSR1 has come.
    Toggled,
    Ended,
}

impl Session {
    /// `adjust` has the last word on a command, before it starts.
    pub fn start(
        target: &Target,
        request: &Request,
        labels: Vec<(String, String)>,
        adjust: impl FnOnce(&mut Command),
    ) -> anyhow::Result<Self> {
        let files = bundle::unpack()?;
        let signals = Signals::take().context("cannot handle signals")?;
        let now = || {
            let unix_ns = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_nanos() as u64);
            (Instant::now(), unix_ns)
        };
        let (mut started, mut started_unix_ns) = now();
        let mut subject = if !target.command.is_empty() {
            let launch = Launch::new(request, &files.folder);
            Subject::Command(Box::new(Launched::start(&target.command, launch, adjust)?))
        } else if target.has_nodes() {
            let (names, pids, cluster) = (&target.node, &target.pid, target.cluster);
            let nodes = Nodes { names, pids, cluster, request, files: &files.folder };
            let attachment = runtimes::ALL.iter().find_map(|runtime| runtime.attach(&nodes));
            Subject::Nodes(Some(attachment.context("this build cannot attach to nodes")??))
        } else {
            Subject::Processes(Box::new(Processes::attach(&target.pid, request)?))
        };
        if target.command.is_empty() {
            // Attaching takes none of the duration.
            (started, started_unix_ns) = now();
            subject.journals().into_iter().for_each(Journals::restart_clock);
        }
        let words = target.command.iter().map(|word| word.to_string_lossy().into_owned());
        let running = target.pid.first().map(|pid| command_of(*pid)).unwrap_or_default();
        let mut command = Vec::from_iter(words.chain(target.node.iter().cloned()).chain(running));
        runtimes::redact(&mut command);
        let run = Run {
            command,
            started_unix_ns,
            mode: request.mode,
            clock: if request.wall { Clock::Wall } else { Clock::Cpu },
            rate_hz: (request.mode == Mode::Sample).then_some(request.rate_hz),
            labels,
        };
        let mut throttling = request.wall.then(Throttling::default);
        throttling.iter_mut().for_each(|it| it.watch(target.pid.iter().copied()));
        Ok(Self {
            throttling,
            builder: Builder::new(run.clone()),
            found_vm: !matches!(subject, Subject::Command(_)),
            subject,
            signals,
            started,
            run,
            has_backlog: false,
            interruptions: 0,
            _files: files,
        })
    }

    /// Waits a few milliseconds at most, and decodes what has come.
    pub fn step(&mut self) -> anyhow::Result<Step> {
        let was_signalled = self.wait();
        let mut received = if was_signalled { self.signals.received() } else { Vec::new() };
        let toggled = received.iter().any(|each| each.signal == Signal::USR1);
        received.retain(|each| ![Signal::USR1, Signal::CHILD].contains(&each.signal));
        let interrupted = received.iter().any(asks_to_end);

        let has_ended = match &mut self.subject {
            Subject::Command(launched) => {
                if !received.is_empty() {
                    launched.program.forward(&received, &launched.followed_pids());
                }
                self.interruptions += u32::from(interrupted && launched.program.status().is_some());
                self.has_backlog = launched.drain(was_signalled, &mut self.builder);
                self.found_vm |= launched.journals.as_ref().is_some_and(|it| it.arrivals > 0);
                // A daemon may ignore the signal, and there must be a way to leave it.
                launched.has_ended() || self.interruptions >= 2
            }
            Subject::Processes(processes) => {
                self.has_backlog = processes.drain(&mut self.builder);
                processes.has_ended() || interrupted
            }
            Subject::Nodes(Some(attachment)) => {
                !attachment.drain(&mut self.builder)? || interrupted
            }
            Subject::Nodes(None) => true,
        };
        if let Some((throttling, journals)) = self.throttling.as_mut().zip(self.subject.journals())
        {
            throttling.watch(journals.pids());
        }
        Ok(match (has_ended, toggled) {
            (true, _) => Step::Ended,
            (false, true) => Step::Toggled,
            (false, false) => Step::Running,
        })
    }

    /// True if a signal has cut the wait short.
    fn wait(&self) -> bool {
        let timeout = match self.subject {
            _ if self.has_backlog => Timespec::default(),
            Subject::Processes(_) => SLOW_TICK,
            _ if self.elapsed() > TIME_TO_SETTLE => SETTLED_TICK,
            _ => TICK,
        };
        let mut signals = [PollFd::new(&self.signals, PollFlags::IN)];
        rustix::event::poll(&mut signals, Some(&timeout)) != Ok(0)
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The facts since the last call.
    pub fn take(&mut self) -> Vec<Fact> {
        self.subject.journals().into_iter().for_each(|it| it.flush(&mut self.builder));
        self.subject.nodes().into_iter().for_each(|it| it.flush(&mut self.builder));
        self.builder.advance(self.elapsed().as_nanos() as u64);
        let mut facts = self.builder.take();
        self.throttling.iter_mut().for_each(|it| it.complete(&mut facts));
        match &mut self.subject {
            Subject::Command(launched) => launched.endings.complete(&mut facts, self.found_vm),
            Subject::Processes(processes) => processes.endings.complete(&mut facts, true),
            Subject::Nodes(_) => {}
        }
        facts
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.subject.journals().into_iter().for_each(|it| it.set_paused(paused));
        self.subject.nodes().into_iter().for_each(|it| it.set_paused(paused));
    }

    /// Gives the period's first facts.
    pub fn begin_period(&mut self, periods: &mut Periods, start_ns: u64) -> Vec<Fact> {
        self.subject.journals().into_iter().for_each(Journals::begin_period);
        periods.begin(start_ns, &mut self.builder)
    }

    /// The definitions that later facts may refer to, if that is known.
    pub fn held(&mut self) -> Option<Vec<Definition>> {
        match &mut self.subject {
            Subject::Nodes(nodes) => nodes.as_ref()?.held(),
            other => other.journals()?.held(),
        }
    }

    pub fn has_found_vm(&self) -> bool {
        self.found_vm
    }

    /// Whether the command itself still runs.
    pub fn has_command(&self) -> bool {
        matches!(&self.subject, Subject::Command(launched) if launched.program.status().is_none())
    }

    /// Whether only processes that the command has left behind are being recorded.
    pub fn follows_daemon(&self) -> bool {
        !self.has_command()
            && matches!(&self.subject, Subject::Command(it) if !it.recorded_pids().is_empty())
    }

    /// Asks the command and every recorded process to end.
    pub fn terminate(&self) {
        if let Subject::Command(launched) = &self.subject {
            launched.program.terminate(&launched.followed_pids());
        }
    }

    /// Switches the agents off and decodes the rest. A command goes on.
    pub fn stop(&mut self) -> anyhow::Result<()> {
        match &mut self.subject {
            Subject::Command(launched) => self.found_vm |= launched.stop(&mut self.builder) > 0,
            Subject::Processes(processes) => processes.stop(&mut self.builder),
            Subject::Nodes(nodes) => {
                nodes.take().map(|nodes| nodes.detach(&mut self.builder)).transpose()?;
            }
        }
        Ok(())
    }

    /// The recordings that processes have made by themselves, as they stand.
    pub fn inbox(&self) -> Vec<PathBuf> {
        let Subject::Command(launched) = &self.subject else { return Vec::new() };
        launched.inbox.iter().flat_map(Inbox::recordings).collect()
    }

    /// Takes those recordings in, for good.
    pub fn merge_inbox(&mut self) {
        let is_alone = !self.found_vm;
        self.found_vm |= !self.inbox().is_empty();
        if let Subject::Command(launched) = &mut self.subject
            && let Some(inbox) = launched.inbox.take()
        {
            inbox.merge(&self.run, is_alone, &mut self.builder);
        }
    }

    /// Fails unless something was recorded. For after [`Session::stop`].
    pub fn require_vm(&self) -> anyhow::Result<()> {
        let Subject::Command(launched) = &self.subject else { return Ok(()) };
        if self.found_vm || !self.inbox().is_empty() {
            return Ok(());
        }
        if !launched.refusals.is_empty() {
            let advice = "docs/luajit.md says which builds and sandboxes vmscope supports";
            return fail(format!("nothing was recorded: {}", launched.refusals.join("; ")), advice);
        }
        if let Some((what, help)) = launched.inbox.iter().flat_map(Inbox::refusals).next() {
            return fail(what, help);
        }
        let ending = match launched.program.status() {
            None => " in that time".into(),
            Some(0) => String::new(),
            Some(status) => format!(", and the command exited with status {status}"),
        };
        let advice = launched.explain_absence().unwrap_or_else(|| {
            let titles: Vec<_> = runtimes::ALL.iter().map(|runtime| runtime.title()).collect();
            format!(
                "vmscope records {} and VMs that use its SDK. It cannot follow a command into \
                 sudo or a container: run it inside, or attach with --pid",
                titles.join(", ")
            )
        });
        fail(format!("nothing was recorded: no supported VM ran{ending}"), advice)
    }

    /// For when all is saved, so that a long summary can be interrupted.
    pub fn release_signals(&self) {
        if !self.has_command() {
            self.signals.release();
        }
    }

    /// Waits for the command, and gives its status. For after [`Session::stop`].
    pub fn finish(mut self) -> ExitCode {
        while self.has_command() && self.step().is_ok() {}
        self.status().unwrap_or(0).into()
    }

    /// That of a command that has ended.
    pub fn status(&self) -> Option<u8> {
        match &self.subject {
            Subject::Command(launched) => launched.program.status(),
            _ => None,
        }
    }
}

pub fn asks_to_end(received: &Received) -> bool {
    let under_nohup = received.signal == Signal::HUP && spawn::was_ignored(Signal::HUP.as_raw());
    received.signal != Signal::USR2 && !under_nohup
}
