//! `vmscope top`: shows a session's facts as they come, and keeps only their sums.

mod history;
mod lines;
mod output;
mod screen;
mod sums;
mod thread_table;
mod threads;
mod view;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use vmscope_collect::Periods;
use vmscope_model::{Fact, Profile};
use vmscope_recording::Bodies;
use vmscope_report::text::units;

use self::history::History;
use self::output::Output;
use self::screen::{Event, Screen};
use self::threads::Order;
use self::view::View;
use crate::error::{self, FAILED, Help, Status};
use crate::session::{Session, Step, inbox};
use crate::target::Target;

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

pub fn watch(target: &Target) -> anyhow::Result<ExitCode> {
    let terminal = screen::open()
        .context("top needs a terminal")
        .help("without one, use `vmscope record` and then `vmscope report`")?;
    let mut output = Output::new(&terminal).context("cannot take the program's output")?;
    let mut request = target.request();
    (request.keep_source, request.census) = (false, true);
    request.period = Some(8 * REFRESH_INTERVAL);
    target.caution().into_iter().for_each(error::note);
    let mut watch = Watch {
        session: Session::start(target, &request, Vec::new(), |command| output.attach(command))
            .context(Status(FAILED))?,
        periods: Periods::default(),
        opening: Vec::new(),
        modified: HashMap::new(),
        history: History::default(),
    };
    let shown = Screen::enter(terminal).context("cannot set up the terminal");
    let shown = shown.and_then(|mut screen| watch.show(&mut screen, &mut output));

    let stopped = watch.session.stop();
    watch.refresh();
    let Watch { mut session, history, .. } = watch;
    output.replay();
    while session.has_command() {
        session.step()?;
        output.relay();
    }
    output.relay();
    shown.and(stopped)?;
    session.require_vm()?;
    // The view may have gone before it could show why it ended.
    history.warning.iter().filter(|_| target.command.is_empty()).for_each(error::note);
    if let Some(hottest) = history.hottest() {
        error::note(hottest);
    }
    if let Some(status @ 1..) = session.status() {
        error::note(format!("the command exited with status {status}"));
    }
    Ok(ExitCode::SUCCESS)
}

struct Watch {
    session: Session,
    periods: Periods,
    /// The first facts of the current period.
    opening: Vec<Fact>,
    /// When each recording in the inbox had last been changed.
    modified: HashMap<PathBuf, Option<SystemTime>>,
    history: History,
}

impl Watch {
    fn show(&mut self, screen: &mut Screen, output: &mut Output) -> anyhow::Result<()> {
        let (mut whole_run, mut frozen) = (false, false);
        let mut thread_order: Option<Order> = None;
        let mut next_refresh = Duration::ZERO;
        while self.session.step()? != Step::Ended {
            output.hold();
            let mut has_changed = true;
            // A terminal that has gone away takes the view with it.
            match screen.event().unwrap_or(Some(Event::Key(b'q'))) {
                Some(Event::Key(b'q')) => {
                    self.session.terminate();
                    break;
                }
                Some(Event::Key(b'a')) => whole_run = !whole_run,
                Some(Event::Key(b' ')) => frozen = !frozen,
                Some(Event::Key(b'p')) => thread_order = thread_order.xor(Some(Order::Cpu)),
                Some(Event::Key(b's')) => thread_order = thread_order.map(Order::next),
                Some(Event::Resized) => {}
                Some(Event::Key(_)) | None => has_changed = false,
            }
            let is_due = self.session.elapsed() >= next_refresh;
            if is_due {
                next_refresh = self.session.elapsed() + REFRESH_INTERVAL;
                self.refresh();
            }
            if has_changed || (is_due && !frozen) {
                let elapsed = units::time(self.session.elapsed().as_nanos() as f64);
                let history = &self.history;
                screen.draw(View {
                    history,
                    output: &output.tail(),
                    elapsed,
                    whole_run,
                    frozen,
                    thread_order,
                })?;
            }
        }
        Ok(())
    }

    /// Each interval is a small profile of its own, so that nothing grows with the run.
    fn refresh(&mut self) {
        for path in self.session.inbox() {
            let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
            if self.modified.insert(path.clone(), modified) != Some(modified)
                && let Ok(profile) = inbox::read(&path, Bodies::Sampled)
            {
                self.history.update(&path, &profile);
            }
        }
        let facts = self.session.take();
        let now_ns = self.session.elapsed().as_nanos() as u64;
        // The profile will also have the older traces that its samples are in.
        let new_traces = facts.iter().filter(|fact| matches!(fact, Fact::Trace(..))).count();
        let facts = self.periods.pass(facts);
        let mut profile = Profile::default();
        self.opening.drain(..).chain(facts).for_each(|fact| profile.apply(fact));
        self.history.add(&profile, new_traces as u64);
        self.periods.skip(Vec::new());
        if let Some(held) = self.session.held() {
            self.periods.retain(held, &mut self.session.builder);
        }
        self.opening = self.session.begin_period(&mut self.periods, now_ns);
    }
}
