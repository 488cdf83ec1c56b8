//! `vmscope tune`: runs a command with each candidate's settings, for the search to judge.

mod input;
mod plan;
mod timing;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use rustix::process::Signal;
use vmscope_analysis::trials::{self, Dropped, Subject, Tuning, Turn, Usage};
use vmscope_analysis::units;
use vmscope_collect::{Keep, Launch, Request};
use vmscope_journal::Settings;
use vmscope_report::text::shortened;
use vmscope_target::own_heap;

use self::input::Input;
use self::plan::{Candidate, Plan, Rehearsal, pass_on, rehearse};
use self::timing::{Timed, interruption, time};
use crate::error::{self, Status, fail};
use crate::session::{Signals, resolve};
use crate::{bundle, runtimes};

/// A candidate is ended when it has taken this many of the slowest plain runs, and `SLACK`.
const PATIENCE: u32 = 4;
const SLACK: Duration = Duration::from_secs(1);
const LINE_WIDTH: usize = 76;

pub fn tune(command: Vec<OsString>, rounds: usize) -> anyhow::Result<(Tuning, ExitCode)> {
    error::note(
        "this runs the command many times, and discards its output. Whatever else it does, it will \
         do each time. Ctrl-C stops",
    );
    let mut signals = Signals::take().context("cannot handle signals")?;
    let (input, first) = Input::take().context("cannot keep standard input for every run")?;
    let rehearsal = rehearse(&command, first);
    if let Some(signal) = interruption(&mut signals) {
        let help = "tune needs a command that ends by itself";
        return fail("interrupted in the first run", help).context(Status(status_of(signal)));
    }
    let Rehearsal { profile, status, took, complaint } = rehearsal?;
    let has_crashed = profile.warnings.iter().find(|it| ["crashed", "killed"].contains(&&*it.code));
    if status != 0 {
        error::warn(format!("the command exits with status {status}, so each candidate must too"));
        pass_on(&complaint);
    }
    if has_crashed.is_some() {
        return fail("the command crashed or was killed", "`vmscope record` shows how far it got");
    }
    let plan = Plan::of(&profile)?;
    drop(profile);
    // What a child has between `fork` and `exec` counts towards its peak.
    own_heap::shrink();

    let most = trials::most_runs(plan.candidates.len(), rounds);
    error::note(format!(
        "{} to try, in up to {most} runs. Recorded, one took {}",
        units::counted(plan.candidates.len() as u64, "candidate"),
        units::time(took.as_nanos() as f64),
    ));
    let files = bundle::unpack()?;
    let mut runner = Runner {
        command: &command,
        plan: &plan,
        files: &files.folder,
        input,
        signals,
        status,
        slowest: Duration::ZERO,
        round: None,
        end: Ok(ExitCode::SUCCESS),
    };
    let search = trials::search(&mut runner, plan.candidates.clone(), rounds);
    show("");
    runner.signals.release();
    let exit = runner.end?;

    let mut words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy().into_owned()));
    runtimes::redact(&mut words);
    let keep = search.best.map(|at| {
        let Candidate { vm, settings } = &search.trials[at].candidate;
        let Keep { line, place } =
            plan.vms[*vm].tuner.keep(settings, &words, &plan.vms[*vm].process);
        (line, place.into())
    });
    Ok((Tuning { search: search.map(|candidate| candidate.settings), status, keep }, exit))
}

fn status_of(signal: Signal) -> u8 {
    128 + signal.as_raw() as u8
}

/// On a terminal, in place of the last such line.
fn show(line: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r{:LINE_WIDTH$}\r", shortened(line, LINE_WIDTH));
    }
}

struct Runner<'a> {
    command: &'a [OsString],
    plan: &'a Plan,
    files: &'a Path,
    input: Input,
    signals: Signals,
    status: u8,
    /// Of the plain runs, with one of which the search begins.
    slowest: Duration,
    /// The one that was last announced.
    round: Option<String>,
    end: anyhow::Result<ExitCode>,
}

impl Runner<'_> {
    fn announce(&mut self, candidate: Option<&Candidate>, turn: Turn) {
        let stage = if turn.is_final { "confirming the leader" } else { "trying" };
        let round = format!("{stage}, round {} of {}", turn.round, turn.rounds);
        show(&format!("{round}: {}", candidate.map_or("plain".into(), |it| it.settings.join(" "))));
        if !io::stderr().is_terminal() && self.round.as_ref() != Some(&round) {
            error::note(self.round.insert(round));
        }
    }

    fn start(&mut self, candidate: Option<&Candidate>, limit: Duration) -> anyhow::Result<Timed> {
        let request = Request::default();
        let mut launch = Launch::new(&request, self.files);
        for (at, vm) in self.plan.vms.iter().enumerate() {
            let own = candidate.filter(|candidate| candidate.vm == at);
            vm.tuner.apply(own.map_or(&[], |it| &it.settings), &mut launch);
        }
        let mut command = resolve(self.command, &mut launch)?;
        command.envs(launch.into_environment()).env_remove(Settings::VARIABLE);
        command.stdin(self.input.again().context("cannot read standard input again")?);
        time(command, limit, &mut self.signals)
    }

    /// `None` where the search has to end.
    fn attempt(
        &mut self,
        candidate: Option<&Candidate>,
        limit: Duration,
        turn: Turn,
    ) -> Option<Result<Usage, Dropped>> {
        self.announce(candidate, turn);
        self.end = match self.start(candidate, limit) {
            Ok(Timed::Ended(status, usage)) if status == self.status => return Some(Ok(usage)),
            Ok(Timed::Ended(status, _)) => return Some(Err(Dropped::Status(status))),
            Ok(Timed::TooSlow) => return Some(Err(Dropped::TooSlow(limit.as_nanos() as f64))),
            Ok(Timed::Interrupted(signal)) => Ok(status_of(signal).into()),
            Err(error) => Err(error),
        };
        None
    }
}

impl Subject for Runner<'_> {
    type Candidate = Candidate;

    fn run_plain(&mut self, turn: Turn) -> Option<Usage> {
        let outcome = self.attempt(None, Duration::MAX, turn)?;
        if let Err(Dropped::Status(other)) = outcome {
            let first = self.status;
            self.end = fail(
                format!("with no settings, the command exited with {first} and then {other}"),
                "tune needs a command that does the same each time; a script can reset what it changes",
            );
        }
        let usage = outcome.ok()?;
        self.slowest = self.slowest.max(Duration::from_nanos(usage.wall_ns as u64));
        Some(usage)
    }

    fn run(&mut self, candidate: &Candidate, turn: Turn) -> Option<Result<Usage, Dropped>> {
        self.attempt(Some(candidate), PATIENCE * self.slowest + SLACK, turn)
    }

    fn combine(&self, a: &Candidate, b: &Candidate) -> Option<Candidate> {
        self.plan.combine(a, b)
    }
}
