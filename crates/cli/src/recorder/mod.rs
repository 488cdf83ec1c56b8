//! `vmscope record`: writes a session's facts to one file, or to one for each period or window.

mod busyness;
pub mod census;
mod file;
mod presenting;
mod series;

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Duration;

use vmscope_collect::{Periods, Request};
use vmscope_target::own_heap;

use self::file::RecordingFile;
use self::series::Series;
use crate::error::{self, FAILED_TO_RUN};
use crate::options::Options;
use crate::session::{Session, Step};

const CHUNK_INTERVAL: Duration = Duration::from_secs(1);
/// A chunk is written early when this many facts are waiting.
const MANY_FACTS: usize = 1 << 10;
/// Few enough that the stacks of generated code level off within the first minute.
const MANY_STACKS: usize = 1 << 11;
const FORGETTING_INTERVAL: Duration = Duration::from_secs(5);
/// How long a closed window's file stays open for what is still on its way.
const LINGERING: Duration = Duration::from_millis(250);

pub fn record(args: &Options) -> anyhow::Result<ExitCode> {
    let mut series = Series::new(args)?;
    let file = series.create()?;
    let request = Request {
        period: args.every,
        duration: args.duration,
        alloc: args.alloc,
        heap: args.heap,
        count_exits: args.count_exits,
        all_traces: args.all_traces,
        no_jit_log: args.no_jit_log,
        keep_source: !args.no_source,
        paused: args.paused,
        ..args.target.request()
    };
    args.target.caution().into_iter().filter(|_| !args.quiet).for_each(error::note);
    let mut recorder = Recorder {
        session: Session::start(&args.target, &request, args.label.clone(), |_| {})?,
        args,
        series,
        // For a paused run it has served to show that files can be written.
        file: Some(file).filter(|_| !args.paused),
        periods: (args.paused || args.every.is_some()).then(Periods::default),
        paused: args.paused,
        file_ends: args.every.filter(|_| !args.paused),
        taken: Duration::ZERO,
        next_forgetting: FORGETTING_INTERVAL,
        most_stacks: MANY_STACKS,
    };

    let _ = release_streams();
    let recorded = recorder.run();
    let saved = recorder.save();
    let Recorder { session, mut series, .. } = recorder;
    // Reported now, not when the command ends: that may be weeks away.
    let failure = recorded.and(saved).inspect_err(error::print).is_err();
    series.close();
    session.release_signals();
    if let Some(path) = series.last.filter(|path| path.is_file()) {
        presenting::present(&path, args.quiet, args.open);
    }
    if session.has_command() && !args.quiet {
        error::note("the command goes on unrecorded, and vmscope waits for it");
    }
    let status = session.finish();
    Ok(if failure { FAILED_TO_RUN.into() } else { status })
}

/// So that the other end of a pipe notices when the program closes its input or output.
fn release_streams() -> std::io::Result<()> {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}

/// Its times count from the start of the session.
struct Recorder<'a> {
    args: &'a Options,
    session: Session,
    series: Series,
    /// `None` between windows, and after a write has failed.
    file: Option<RecordingFile>,
    /// `None` where the run has one file.
    periods: Option<Periods>,
    paused: bool,
    file_ends: Option<Duration>,
    /// When facts were last taken from the session.
    taken: Duration,
    next_forgetting: Duration,
    /// Below this, the builder's stacks are not worth going through.
    most_stacks: usize,
}

impl Recorder<'_> {
    fn run(&mut self) -> anyhow::Result<()> {
        let pid = std::process::id();
        if self.paused {
            self.note(format!("paused; `kill -USR1 {pid}` opens a window, and closes it"));
        }
        if !self.args.target.pid.is_empty() && self.args.duration.is_none() && !self.paused {
            self.note("attached; Ctrl-C stops and saves, and the process goes on");
        }
        self.write_chunk()?;
        let mut daemon_is_announced = false;
        let mut followed_since = None;
        loop {
            let step = self.session.step()?;
            // Periods keep the bodies, to repeat them in later files.
            if let (Some(file), None) = (&mut self.file, &self.periods) {
                file.take_bodies(&mut self.session.builder)?;
            }
            let now = self.session.elapsed();
            if step == Step::Ended || self.args.duration.is_some_and(|duration| now >= duration) {
                return Ok(());
            }
            if step == Step::Toggled {
                self.toggle(now)?;
            } else if self.file_ends.is_some_and(|end| now >= end) {
                self.next_file()?;
            } else if now >= self.taken + CHUNK_INTERVAL
                || self.session.builder.pending() >= MANY_FACTS
            {
                self.write_chunk()?;
            }
            if !daemon_is_announced
                && self.session.follows_daemon()
                && now >= *followed_since.get_or_insert(now) + CHUNK_INTERVAL
            {
                daemon_is_announced = true;
                self.note("the command has ended; recording what it left running until that ends");
            }
        }
    }

    fn note(&self, message: impl std::fmt::Display) {
        if !self.args.quiet {
            error::note(message);
        }
    }

    fn write_chunk(&mut self) -> anyhow::Result<()> {
        let mut facts = self.session.take();
        let now = self.session.elapsed();
        self.taken = now;
        if let Some(periods) = &mut self.periods {
            match self.file {
                Some(_) => facts = periods.pass(facts),
                None => periods.skip(std::mem::take(&mut facts)),
            }
        }
        if now >= self.next_forgetting {
            self.next_forgetting = now + FORGETTING_INTERVAL;
            self.forget();
        }
        // A file that has failed is dropped: nothing may follow a chunk that is not whole.
        if let Some(mut file) = self.file.take() {
            if self.session.has_found_vm() {
                file.commit()?;
            }
            file.append(facts)?;
            self.file = Some(file);
        }
        Ok(())
    }

    /// Lets go of what has died in the VMs, so that generated code does not add up.
    fn forget(&mut self) {
        let has_grown = self.session.builder.stack_count() >= self.most_stacks;
        let is_due = self.periods.is_some() || has_grown;
        let Some(held) = is_due.then(|| self.session.held()).flatten() else { return };
        let builder = &mut self.session.builder;
        match &mut self.periods {
            Some(periods) => {
                periods.retain(held, builder);
                // Else the holes that this leaves stay in memory.
                own_heap::shrink();
            }
            None => {
                let held: HashSet<_> = held.into_iter().collect();
                builder.retain_stacks_of(|function| held.contains(&function.into()));
                self.most_stacks = MANY_STACKS.max(2 * builder.stack_count());
            }
        }
    }

    fn toggle(&mut self, now: Duration) -> anyhow::Result<()> {
        if self.periods.is_none() {
            self.note("SIGUSR1 opens and closes windows only with --paused or --every");
            return Ok(());
        }
        self.paused = !self.paused;
        if self.paused {
            self.file_ends = Some(now + LINGERING);
        } else {
            self.next_file()?;
            self.note("recording");
        }
        self.session.set_paused(self.paused);
        Ok(())
    }

    /// Finishes the current file, and starts the next unless paused.
    fn next_file(&mut self) -> anyhow::Result<()> {
        self.finish_file()?;
        let now = self.taken;
        self.file_ends = self.args.every.filter(|_| !self.paused).map(|every| now + every);
        if self.paused { Ok(()) } else { self.begin_file(now) }
    }

    /// A file from before the first VM is dropped.
    fn finish_file(&mut self) -> anyhow::Result<()> {
        self.write_chunk()?;
        if let Some(file) = self.file.take().filter(|_| self.session.has_found_vm()) {
            let path = self.series.finish(file)?.display().to_string();
            if self.paused {
                self.note(format!("paused; saved {path}"));
            }
        }
        Ok(())
    }

    fn begin_file(&mut self, start: Duration) -> anyhow::Result<()> {
        let mut file = self.series.create()?;
        if let Some(periods) = &mut self.periods {
            file.append(self.session.begin_period(periods, start.as_nanos() as u64))?;
        }
        self.file = Some(file);
        Ok(())
    }

    fn save(&mut self) -> anyhow::Result<()> {
        let stopped = self.session.stop();
        self.session.require_vm()?;
        if self.periods.is_some() && !self.session.inbox().is_empty() {
            // Such a recording has only the sums of its whole run, so it fits in no period.
            self.paused = false;
            self.finish_file()?;
            self.begin_file(Duration::ZERO)?;
            let message =
                "VMs that use the SDK know no windows or periods: this is their whole run.";
            self.session.builder.warn("whole-run", message);
        }
        self.session.merge_inbox();
        self.write_chunk()?;
        if self.paused && self.file.is_none() && self.series.last.is_none() {
            self.begin_file(self.session.elapsed())?;
            let message = "Sampling was paused throughout. SIGUSR1 to vmscope opens a window.";
            self.session.builder.warn("never-resumed", message);
            self.write_chunk()?;
        }
        if let Some(file) = self.file.take() {
            self.series.finish(file)?;
        }
        stopped
    }
}
