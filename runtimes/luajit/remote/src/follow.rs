//! The loop of the process that reads a family of others.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use vmscope_collect::{Following, RuntimeError};
use vmscope_journal::Settings;
use vmscope_modules::Modules;
use vmscope_tracer::{Births, Family, Pace, Schedule, Status, Tracer};

use crate::discovery::Member;
use crate::problem;
use crate::target::Target;
use crate::ticks::{self, News};

const FAMILY_INTERVAL: Duration = Duration::from_millis(90);
/// Each waking takes a core from the program on a busy machine, so they are few once all is found.
const SHORT_WAIT: Duration = Duration::from_millis(10);
const LONG_WAIT: Duration = Duration::from_millis(60);
/// A program that has just been started gets so many searches to make its state: 0.3 s.
const FEWEST_ROUNDS: u32 = 6;

const ATTACHED: &str = "This was read from outside the process. The JIT's history is missing: where each abort \
    happened, the aborts of side traces, the counts of exits, and the bytecode of traces, so that a sample in one may \
    have a range of lines. Traces and aborts from before the recording are dated at its start.";

struct Follower<'a> {
    settings: &'a Settings,
    family: Family,
    members: BTreeMap<u32, Member>,
    /// The root that each member descends from.
    roots: BTreeMap<u32, u32>,
    modules: Modules,
    targets: Sender<Arc<Target>>,
    /// The processes that have been passed to the tracer, and those that it has taken.
    passed: HashSet<u32>,
    traced: HashSet<u32>,
    /// The processes whose problem has been told.
    told: HashSet<u32>,
    /// As in a [`Member`].
    fallback: Option<fn(u32) -> bool>,
    started: Instant,
}

pub fn follow(job: &Following<'_>) -> Result<(), RuntimeError> {
    vmscope_tracer::become_tracer();
    let ((targets, arrivals), (outbox, news)) = (mpsc::channel(), mpsc::channel());
    let mut follower = Follower {
        settings: job.settings,
        family: Family::new(job.pids),
        members: job
            .pids
            .iter()
            .filter(|_| !job.is_fallback)
            .map(|pid| (*pid, Member::root(*pid)))
            .collect(),
        roots: job.pids.iter().map(|pid| (*pid, *pid)).collect(),
        modules: Modules::default(),
        targets,
        passed: HashSet::new(),
        traced: HashSet::new(),
        told: HashSet::new(),
        fallback: job.is_fallback.then_some(job.is_other_vm),
        started: Instant::now(),
    };
    if let Some(pid) = job.pids.iter().find(|pid| Status::of(pid).is_err()) {
        return Err(problem::of_access(*pid, &std::io::ErrorKind::NotFound.into()));
    }
    // A command that is started for the purpose is often short, and nobody waits for its answers.
    let allowance = if job.is_fallback { 0.1 } else { 0.011 };
    let may_slow_down = job.settings.least_rate_hz < job.settings.rate_hz;
    let pace = Pace::new(job.settings.rate_hz, may_slow_down.then_some(allowance));
    let wall = job.settings.wall;
    let tracer = std::thread::spawn(move || {
        Tracer::new(pace, wall).map(|it| ticks::run(it, &arrivals, &outbox))
    });
    let outcome = follower.run(job, &news);
    let Follower { targets, .. } = follower;
    drop(targets);
    let help = "check the sandbox that vmscope runs in".into();
    match tracer.join() {
        Ok(Err(cause)) => {
            Err(RuntimeError { message: format!("cannot set up tracing: {cause}"), help })
        }
        _ => outcome,
    }
}

impl Follower<'_> {
    fn run(
        &mut self,
        job: &Following<'_>,
        news: &Receiver<(u32, News)>,
    ) -> Result<(), RuntimeError> {
        let (mut is_ready, mut schedule) = (job.is_fallback, Schedule::every(FAMILY_INTERVAL));
        let mut births = Births::default();
        self.refresh_family();
        while !(job.is_over)() && (!is_ready || !self.members.is_empty()) {
            let has_work = self.work();
            let is_young = |it: &Member| {
                it.survey.is_none() && it.problem.is_none() && it.rounds < FEWEST_ROUNDS
            };
            let wait = if self.members.values().any(is_young) { SHORT_WAIT } else { LONG_WAIT };
            match news.recv_timeout(if has_work { Duration::ZERO } else { wait }) {
                Ok(first) => [first]
                    .into_iter()
                    .chain(news.try_iter())
                    .for_each(|(pid, news)| _ = self.handle(pid, news)),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            }
            if is_ready {
                self.tell_problems();
            } else if job
                .pids
                .iter()
                .try_fold(true, |all, root| Ok(self.is_attached(*root)? && all))?
            {
                is_ready = true;
                (job.on_ready)();
            }
            // A command's end is awaited, so that is looked for each time.
            if schedule.take().is_some() && (births.take() || !is_ready || self.traced.is_empty()) {
                self.refresh_family();
            }
        }
        Ok(())
    }

    fn refresh_family(&mut self) {
        let mut new = self.family.refresh();
        new.sort_unstable();
        for (pid, parent) in new {
            let inherited =
                self.members.get(&parent).map(|it| it.found.clone()).unwrap_or_default();
            self.members.insert(pid, Member::new(pid, inherited));
            self.members.entry(pid).and_modify(|it| it.fallback = self.fallback);
            let root = self.roots.get(&parent).or(self.roots.values().next()).copied();
            self.roots.extend(root.map(|root| (pid, root)));
        }
        // The last samples of one that is traced may still be on their way.
        self.members.retain(|pid, _| self.family.has(*pid) || self.traced.contains(pid));
        self.roots.retain(|pid, _| self.family.has(*pid));
        self.told.retain(|pid| self.family.has(*pid));
    }

    fn work(&mut self) -> bool {
        let mut has_more = false;
        let processes = self.traced.len();
        for member in self.members.values_mut() {
            has_more |= member.work(&mut self.modules, self.settings);
            if self.settings.wall && self.traced.contains(&member.pid) {
                member.survey.iter_mut().for_each(|survey| survey.sample_coroutines(processes));
            }
            if let Some(survey) = member.survey.as_ref().filter(|_| self.passed.insert(member.pid))
            {
                survey.target.warn("attached", ATTACHED);
                let _the_tracer_has_failed = self.targets.send(survey.target.clone());
            }
        }
        has_more
    }

    fn handle(&mut self, pid: u32, news: News) -> Option<()> {
        let member = self.members.get_mut(&pid)?;
        match news {
            News::Traced(Ok(())) => _ = self.traced.insert(pid),
            News::Traced(Err(cause)) => member.problem = Some(problem::of_access(pid, &cause)),
            News::Sample(sample, measure, weight_ns, timing) => {
                member.updated_survey(&mut self.modules)?.send(*sample, measure, weight_ns, timing)
            }
            News::Runnable(state, runnable_ns) => {
                state.send_runnable(&*member.survey.as_ref()?.target, runnable_ns);
            }
            News::Dispatch(address) => member.search_before(address),
            News::NewMapping => member.has_new_mapping = true,
            News::Ended => {
                self.passed.remove(&pid);
                self.traced.remove(&pid);
                // It may have run another program, which may make a state too.
                let (problem, fallback) = (member.problem.take(), member.fallback);
                *member = Member::new(pid, Vec::new());
                (member.problem, member.fallback) = (problem, fallback);
                if Status::of(pid).ok().is_none_or(|it| it.field("State").starts_with('Z')) {
                    self.members.remove(&pid);
                }
            }
        }
        Some(())
    }

    /// Fails once it is certain that nothing under this root can be recorded.
    fn is_attached(&mut self, root: u32) -> Result<bool, RuntimeError> {
        let pids =
            Vec::from_iter(self.roots.iter().filter(|(_, it)| **it == root).map(|(pid, _)| *pid));
        // Its children may keep coming.
        let is_early = self.started.elapsed() < Duration::from_secs(2);
        let is_open = |member: &Member| {
            member.problem.is_none()
                && (member.survey.is_some()
                    || (member.is_searching() && (is_early || member.pid == root))
                    || (member.rounds < FEWEST_ROUNDS && is_early))
        };
        if pids.iter().any(|pid| self.traced.contains(pid)) {
            return Ok(true);
        }
        if pids.iter().filter_map(|pid| self.members.get(pid)).any(is_open) {
            return Ok(false);
        }
        let problem =
            [root].iter().chain(&pids).find_map(|pid| self.members.get_mut(pid)?.problem.take());
        let is_gone = || {
            (!self.family.has(root))
                .then(|| problem::of_access(root, &std::io::ErrorKind::NotFound.into()))
        };
        Err(problem.or_else(is_gone).unwrap_or_else(|| problem::no_vm(root)))
    }

    /// Only where there is a VM: a shell's children may well be another user's.
    fn tell_problems(&mut self) {
        for member in self
            .members
            .values()
            .filter(|it| it.has_vm && it.problem.is_some() && self.family.has(it.pid))
        {
            if let Some(RuntimeError { message, help }) =
                member.problem.as_ref().filter(|_| self.told.insert(member.pid))
            {
                let _nobody_listens =
                    vmscope_journal::refuse(self.settings, &format!("{message}; {help}"));
            }
        }
    }
}
