//! One process of the family: searches it for states, from time to time, and surveys those found.

use std::time::{Duration, Instant};

use vmscope_collect::RuntimeError;
use vmscope_journal::Settings;
use vmscope_modules::{Mapping, Modules, Space, mappings};
use vmscope_target::memory::{Cached, Memory, Process};
use vmscope_tracer::{Schedule, Status};

use crate::inference::{Refusal, infer};
use crate::problem;
use crate::search::{Found, Search, before_dispatch};
use crate::survey::Survey;

const FIRST_INTERVAL: Duration = Duration::from_millis(10);
const LAST_INTERVAL: Duration = Duration::from_secs(1);
const TIME_TO_JOIN: Duration = Duration::from_secs(5);
/// A process that is no larger is searched from end to end, if a state is at neither.
const SMALL_KILOBYTES: u32 = 64 << 10;

pub struct Member {
    pub pid: u32,
    pub survey: Option<Survey>,
    /// Why it cannot be recorded. It is then left alone.
    pub problem: Option<RuntimeError>,
    pub has_vm: bool,
    pub rounds: u32,
    search: Search,
    /// Where its relatives have a state.
    inherited: Vec<Found>,
    pub found: Vec<Found>,
    /// Those of the last round.
    heaps: Vec<Mapping>,
    /// Whether to search all of its memory, once.
    is_thorough: bool,
    next_round: Schedule,
    pub has_new_mapping: bool,
    /// For one that was started under `record`, whose agent may be in it: tells another VM's process.
    pub fallback: Option<fn(u32) -> bool>,
    hooked_since: Option<Instant>,
}

fn is_hooked(pid: u32, space: &Space, interpreter: usize) -> Option<bool> {
    let (module, inside) = space.module_at(interpreter)?;
    let opener = module.symbols().iter().find(|it| it.name == "luaL_openlibs")?;
    let address = opener.range.start.wrapping_add(interpreter - inside);
    Some(vmscope_luajit_vm::arch::is_jump(Memory::of(&Process(pid as i32)), address))
}

impl Member {
    /// The first round comes after a moment, in which a child may have run another program.
    pub fn new(pid: u32, inherited: Vec<Found>) -> Self {
        Self {
            pid,
            survey: None,
            problem: None,
            has_vm: false,
            rounds: 0,
            search: Search::new(pid),
            inherited,
            found: Vec::new(),
            heaps: Vec::new(),
            is_thorough: false,
            next_round: Schedule::every(FIRST_INTERVAL),
            has_new_mapping: false,
            fallback: None,
            hooked_since: None,
        }
    }

    /// One that the user has named.
    pub fn root(pid: u32) -> Self {
        Self {
            is_thorough: true,
            next_round: Schedule::every(Duration::ZERO),
            ..Self::new(pid, Vec::new())
        }
    }

    fn has_agent(&self) -> bool {
        self.fallback.is_some_and(|is_other_vm| {
            is_other_vm(self.pid) || vmscope_journal::has_journal(self.pid)
        })
    }

    pub fn is_searching(&self) -> bool {
        self.problem.is_none() && !self.search.is_done()
    }

    pub fn search_before(&mut self, dispatch: usize) {
        self.search.add_first(before_dispatch(dispatch));
    }

    /// The survey, with the libraries that are loaded now.
    pub fn updated_survey(&mut self, modules: &mut Modules) -> Option<&mut Survey> {
        let survey = self.survey.as_mut()?;
        if std::mem::take(&mut self.has_new_mapping) || survey.has_stale_space() {
            modules.space(self.pid).into_iter().for_each(|space| survey.set_space(space));
        }
        Some(survey)
    }

    /// Does a little of what is due. True if there is more.
    pub fn work(&mut self, modules: &mut Modules, settings: &Settings) -> bool {
        if self.problem.is_some() {
            return false;
        }
        if self.search.is_done() && self.next_round.take().is_some() {
            self.next_round =
                Schedule::every(LAST_INTERVAL.min(FIRST_INTERVAL * (1 << self.rounds.min(16))));
            self.problem =
                self.begin_round().err().map(|cause| problem::of_access(self.pid, &cause));
        }
        for found in self.search.step() {
            self.problem = self.problem.take().or_else(|| self.add(found, modules, settings).err());
        }
        self.survey.as_mut().is_some_and(Survey::catch_up) | self.is_searching()
    }

    fn begin_round(&mut self) -> std::io::Result<()> {
        self.rounds += 1;
        if self.survey.is_none() && self.has_agent() {
            return Ok(());
        }
        std::fs::File::open(format!("/proc/{}/mem", self.pid))?;
        let heaps = Vec::from_iter(mappings(self.pid)?.into_iter().filter(Mapping::is_heap));
        self.inherited.iter().for_each(|it| self.search.add_first(it.thread..it.global));
        // Once there is a state, the ticks show any other that runs.
        let is_unsearched = |it: &&Mapping| self.survey.is_none() || !self.heaps.contains(it);
        let mut unsearched = Vec::from_iter(heaps.iter().filter(is_unsearched));
        unsearched.sort_by_key(|it| std::cmp::Reverse(it.range.len()));
        unsearched.into_iter().for_each(|mapping| self.search.add_ends(mapping));
        let is_small =
            || Status::of(self.pid).is_ok_and(|it| it.number("RssAnon") < Some(SMALL_KILOBYTES));
        if std::mem::take(&mut self.is_thorough)
            || (self.survey.is_none() && self.rounds.is_power_of_two() && is_small())
        {
            heaps.iter().for_each(|mapping| self.search.add_whole(mapping));
        }
        self.heaps = heaps;
        if let Some(survey) = &mut self.survey {
            survey.drop_closed_states();
            self.found.retain(|found| survey.knows(found.global));
            self.has_new_mapping = true;
        }
        Ok(())
    }

    fn add(
        &mut self,
        found: Found,
        modules: &mut Modules,
        settings: &Settings,
    ) -> Result<(), RuntimeError> {
        let pid = self.pid;
        if self.survey.as_ref().is_some_and(|survey| survey.knows(found.global)) || self.has_agent()
        {
            return Ok(());
        }
        let space = modules.space(pid).map_err(|cause| problem::of_access(pid, &cause))?;
        let build = infer(&Cached::new(Process(pid as i32)), &space, found);
        self.has_vm |= !matches!(build, Err(Refusal::NotReady));
        let build = match build {
            Ok(build) => build,
            Err(Refusal::Unknown(reason)) if self.survey.is_none() => {
                return Err(problem::unknown_build(pid, reason));
            }
            Err(_) => return Ok(()),
        };
        // An agent that has hooked the VM hands in its journal once it has checked a new state.
        if self.fallback.is_some()
            && found.is_gc64
            && is_hooked(pid, &space, build.layout.interpreter.start) == Some(true)
            && self.hooked_since.get_or_insert_with(Instant::now).elapsed() < TIME_TO_JOIN
        {
            return Ok(());
        }
        let survey = match &mut self.survey {
            Some(survey) if survey.target.layout.interpreter == build.layout.interpreter => survey,
            Some(survey) => {
                survey.target.warn(
                    "unsupported-vm",
                    "a process has a second copy of LuaJIT, and only its first is recorded",
                );
                return Ok(());
            }
            // Tracing will fail, and the recording must not have the process then.
            None if Status::of(pid).is_ok_and(|it| it.number("TracerPid") != Some(0)) => {
                return Err(problem::of_access(pid, &std::io::ErrorKind::PermissionDenied.into()));
            }
            None => {
                let survey = Survey::new(pid, space, &build, settings)
                    .map_err(|cause| problem::of_access(pid, &cause))?;
                self.survey.insert(survey)
            }
        };
        survey.add_state(found.global, build.registry);
        self.found.push(found);
        Ok(())
    }
}
