//! The survey of a BEAM's samples, with the names and the words that its rules share.

use std::ops::Deref;

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_advice::{SLIGHT, Spot, Stake, Survey, is_script};
use vmscope_analysis::Tally;
use vmscope_beam_decode::SCHEDULER;
use vmscope_model::*;

/// A module and a function, as Erlang spells them.
pub type Call<'a> = (&'a str, &'a str);

pub struct Node<'a> {
    survey: Survey<'a>,
    users: FxHashSet<FunctionId>,
    calls: FxHashMap<FunctionId, Call<'a>>,
    /// Those that a frame has exactly, and not in a range.
    pub sampled_lines: FxHashSet<(SourceId, u32)>,
    /// With `--wall` the total also has the time of every process that was ready to run.
    cpu_share: f64,
}

/// The same advice in each language.
pub struct Cure {
    pub erlang: &'static str,
    pub elixir: &'static str,
}

impl<'a> Deref for Node<'a> {
    type Target = Survey<'a>;

    fn deref(&self) -> &Survey<'a> {
        &self.survey
    }
}

impl<'a> Node<'a> {
    pub fn new(profile: &'a Profile, dialect: &'a dyn Dialect) -> Self {
        let call =
            |function: &'a Function| function.label.as_deref()?.rsplit_once('/')?.0.split_once(':');
        let calls = profile.functions.iter().filter_map(|(id, it)| Some((id, call(it)?))).collect();
        let survey = Survey::new(profile, dialect);
        let cpu_share = survey.share(survey.all().map(|spot| spot.time).sum());
        let exact = |Stack { frame, .. }: &Stack| {
            let lines = frame.lines.filter(|lines| lines.first == lines.last)?;
            Some((profile.functions[frame.function].source?, lines.first))
        };
        let sampled_lines = profile.stacks.values().filter_map(exact).collect();
        let ids = profile.functions.iter().map(|(id, _)| id);
        let users = ids.filter(|id| is_script(profile, *id) && !dialect.is_library(profile, *id));
        Self { survey, users: users.collect(), calls, sampled_lines, cpu_share }
    }

    pub fn call(&self, function: FunctionId) -> Call<'a> {
        self.calls.get(&function).copied().unwrap_or_default()
    }

    /// Innermost first. A marker has empty names.
    pub fn calls(&self, spot: &Spot) -> impl Iterator<Item = Call<'a>> {
        self.frames(spot).map(|frame| self.call(frame.function))
    }

    pub fn innermost(&self, spot: &Spot) -> Option<FunctionId> {
        self.frames(spot).next().map(|frame| frame.function)
    }

    /// The calls above the user's innermost function.
    pub fn library_calls(&self, spot: &Spot) -> impl Iterator<Item = Call<'a>> {
        let frames = self.frames(spot).take_while(|frame| !self.is_users(frame.function));
        frames.map(|frame| self.call(frame.function))
    }

    pub fn is_users(&self, function: FunctionId) -> bool {
        self.users.contains(&function)
    }

    pub fn is_in_scheduler(&self, spot: &Spot) -> bool {
        self.frames(spot).take(2).any(|frame| self.name(frame.function) == SCHEDULER)
    }

    pub fn open_where(&self, counts: impl Fn(&Spot) -> bool) -> Stake<'_> {
        self.open().filter(|spot| counts(spot)).collect()
    }

    /// Whether some time is this much of the CPU time, and certain.
    pub fn weighs(&self, time: Tally, least_share: f64) -> bool {
        self.matters(time, least_share * self.cpu_share)
    }

    /// Adds the collections of these spots, if the stake is large enough to have caused them.
    /// Gives the sentence that says so.
    pub fn add_garbage<'s>(
        &'s self,
        stake: &mut Stake<'s>,
        pays: impl Fn(&Spot) -> bool,
    ) -> Option<String> {
        /// Collecting a copy costs up to a few times what making it did.
        const MOST_PER_COPYING: f64 = 5.0;
        let garbage = self.open_where(|spot| spot.state() == State::Gc && pays(spot));
        let time = garbage.time();
        (self.share(time) >= SLIGHT && time.amount <= MOST_PER_COPYING * stake.time().amount).then(
            || {
                stake.0.extend(garbage.0);
                format!(
                    "The copies become garbage, so {} in collections is counted here.",
                    self.percent(time)
                )
            },
        )
    }

    /// Claims the stake.
    pub fn finding(
        &self,
        stake: Stake<'_>,
        rule: &'static str,
        title: &str,
        evidence: Vec<String>,
        cure: &Cure,
        place: Option<SourcePlace>,
    ) -> Option<Finding> {
        let is_elixir = match place {
            Some(place) => self.is_elixir(place.function),
            None => self.all().filter_map(|spot| spot.line).any(|it| self.is_elixir(it.function)),
        };
        let advice = if is_elixir { cure.elixir } else { cure.erlang }.into();
        let (title, found) = (title.into(), self.explain(stake, 0.0)?);
        Some(Finding { rule, title, evidence, advice, place, related: Vec::new(), ..found })
    }

    fn is_elixir(&self, function: FunctionId) -> bool {
        self.call(function).0.starts_with("Elixir.")
            || self
                .profile
                .file(function)
                .is_some_and(|it| it.ends_with(".ex") || it.ends_with(".exs"))
    }
}

pub fn threads(stake: &Stake<'_>) -> FxHashSet<ThreadId> {
    stake.0.iter().map(|spot| spot.context.thread).collect()
}

pub fn has_size(spot: &Spot, least: u64) -> bool {
    spot.context.size.is_some_and(|size| size.least() >= least)
}
