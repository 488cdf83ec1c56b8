//! Where coroutines, processes and threads stood still, and for whom.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::*;

use crate::contexts::{rewrite_contexts, set_apart};
use crate::hot::nanoseconds;
use crate::{Grouping, OwnLines, Position, Tally, costliest_first, time_metric};

/// The metric that [`set_idle_apart`] makes.
pub const IDLE: &str = Context::IDLE;

/// Moves the waiting of idle servers to a metric of its own, so that it drowns `waited` in no view.
pub fn set_idle_apart(profile: &mut Profile) {
    let Some(waited) = nanoseconds(profile, Metric::WAITED) else { return };
    if !profile.is_level(waited) {
        set_apart(profile, waited, IDLE, |_, context| is_idle(context));
    }
}

fn is_idle(context: &Context) -> bool {
    context.awaited().is_some_and(|it| it == Context::IDLE)
}

/// Makes the activity of each wait say what it is for, before grouping takes that frame away.
pub fn name_waits(profile: &mut Profile, dialects: &[&dyn Dialect]) {
    let lines = OwnLines::new(profile, dialects);
    let waits = Waits::new(&lines);
    let names: FxHashMap<Context, Name> = (profile.every_sample())
        .filter(|sample| sample.context.activity.is_none() && waits.includes(sample))
        .map(|Sample { context, .. }| (*context, awaited(profile, context).into()))
        .collect();
    rewrite_contexts(profile, |_, it| it.activity = names.get(it).copied().or(it.activity));
}

/// The activity, or else the innermost of the VM's own frames.
pub fn awaited<'a>(profile: &'a Profile, context: &Context) -> &'a str {
    let mut functions = profile.frames(context.stack).map(|it| &profile.functions[it.function]);
    let innermost = || functions.find(|it| !it.is_native_frame()).map(|it| it.name.as_str());
    context.activity.map(Name::as_str).or_else(innermost).unwrap_or("(unknown)")
}

/// All the waiting at one line for one thing.
#[derive(Clone, Copy, Debug)]
pub struct Wait<'a> {
    /// `None` where none of the user's code is on the stack.
    pub place: Option<SourcePlace>,
    pub position: Position<'a>,
    pub on: &'a str,
    pub tally: Tally,
}

/// The threads that others waited for under one name, and what they did over the whole run.
#[derive(Clone, Debug, Default)]
pub struct Server<'a> {
    pub threads: Vec<ThreadId>,
    pub running: Tally,
    pub runnable: Tally,
    pub idle: Tally,
    /// Their running, by the nearest of the user's functions or else the innermost.
    pub functions: Vec<(FunctionId, Tally)>,
    pub waits: Vec<Wait<'a>>,
}

#[derive(Clone, Copy)]
pub struct Waits<'a, 'l> {
    lines: &'l OwnLines<'a>,
    waited: Option<MetricId>,
    time: Option<MetricId>,
    /// The metric whose waiting is the other's over again, as in exact mode.
    echo: Option<MetricId>,
    is_grouped: bool,
}

impl<'a, 'l> Waits<'a, 'l> {
    pub fn new(lines: &'l OwnLines<'a>) -> Self {
        let profile = lines.profile;
        let (waited, time) = (nanoseconds(profile, Metric::WAITED), time_metric(profile));
        // Only `time` knows the spans, and only `waited` the idle servers outside of them.
        let has_spans = || profile.samples.iter().any(|sample| sample.context.span.is_some());
        let has_both = profile.run.mode == Mode::Exact && waited.is_some();
        let echo = has_both.then(|| if has_spans() { waited } else { time }).flatten();
        Self { lines, waited, time, echo, is_grouped: Grouping::of(profile) != Grouping::Function }
    }

    pub fn is_echo(self, sample: &Sample) -> bool {
        Some(sample.metric) == self.echo && sample.context.state == State::Waiting
    }

    /// A thread that blocks outside of spans and of the user's code is a host with nothing to do.
    pub fn includes(self, sample @ Sample { context, metric, .. }: &Sample) -> bool {
        let is_for_user = || match self.is_grouped {
            true => context.activity.is_some(),
            false => context.span.is_some() || self.lines.of(context.stack).is_some(),
        };
        let blocks =
            || Some(*metric) == self.time && context.state == State::Waiting && is_for_user();
        !is_idle(context) && !self.is_echo(sample) && (Some(*metric) == self.waited || blocks())
    }

    pub fn all(self) -> Vec<Wait<'a>> {
        self.among(&self.lines.profile.samples)
    }

    /// Longest first.
    pub fn among<'s>(self, samples: impl IntoIterator<Item = &'s Sample>) -> Vec<Wait<'a>> {
        let profile = self.lines.profile;
        let (mut sums, mut places) = (FxHashMap::<_, Tally>::default(), FxHashMap::default());
        for sample in samples.into_iter().filter(|it| it.amount > 0.0 && self.includes(it)) {
            let place = self.lines.of(sample.context.stack);
            let position = place.map(|it| Position::of_source(profile, it)).unwrap_or_default();
            // Without a file, only the function tells two places apart.
            let function = place.filter(|_| position.file.is_none()).map(|it| it.function);
            let key = (position, function, awaited(profile, &sample.context));
            *sums.entry(key).or_default() += Tally::of(sample);
            places.entry(key).or_insert(place);
        }
        let row =
            |(key @ (position, _, on), tally)| Wait { place: places[&key], position, on, tally };
        costliest_first(sums).into_iter().map(row).collect()
    }

    /// What idle servers waited.
    pub fn idle(self) -> Tally {
        self.lines.profile.samples.iter().filter(|it| is_idle(&it.context)).map(Tally::of).sum()
    }

    /// By the `on` of a wait. That is a thread's name, or else a label, or else a kind.
    pub fn servers(self) -> BTreeMap<&'a str, Server<'a>> {
        let profile = self.lines.profile;
        let called: FxHashSet<_> =
            profile.samples.iter().filter_map(|it| it.context.awaited()).collect();
        let mut unknown: FxHashSet<&str> = called.into_iter().map(Name::as_str).collect();
        unknown.remove(Context::IDLE);
        let mut servers = BTreeMap::<&str, Server<'_>>::new();
        let words: [fn(&Thread) -> Option<&str>; 3] =
            [|it| Some(&it.name), |it| it.label.as_deref(), |it| it.kind.as_deref()];
        for word in words {
            for (id, thread) in profile.threads.iter() {
                if let Some(name) = word(thread).filter(|name| unknown.contains(name)) {
                    servers.entry(name).or_default().threads.push(id);
                }
            }
            unknown.retain(|name| !servers.contains_key(name));
        }
        let threads = servers.values().flat_map(|server| &server.threads);
        let mut samples: FxHashMap<_, Vec<&Sample>> = threads.map(|id| (*id, Vec::new())).collect();
        for sample in &profile.samples {
            samples.entry(sample.context.thread).and_modify(|known| known.push(sample));
        }
        for server in servers.values_mut() {
            let own: Vec<_> = server.threads.iter().flat_map(|id| &samples[id]).copied().collect();
            self.describe(server, &own);
        }
        servers
    }

    fn describe(self, server: &mut Server<'a>, samples: &[&Sample]) {
        let profile = self.lines.profile;
        let mut functions = FxHashMap::<_, Tally>::default();
        for sample @ Sample { context, metric, .. } in samples {
            let tally = Tally::of(sample);
            if is_idle(context) {
                server.idle += tally;
            } else if Some(*metric) == self.time && context.state == State::Runnable {
                server.runnable += tally;
            } else if Some(*metric) == self.time && context.state.is_on_cpu() {
                server.running += tally;
                let innermost = || profile.frames(context.stack).next().map(|it| it.function);
                if let Some(id) =
                    self.lines.of_time(context).map(|it| it.function).or_else(innermost)
                {
                    *functions.entry(id).or_default() += tally;
                }
            }
        }
        server.functions = costliest_first(functions);
        server.waits = self.among(samples.iter().copied());
    }
}

impl Server<'_> {
    /// All the time that is known of its threads.
    pub fn whole(&self) -> Tally {
        let waits = self.waits.iter().map(|wait| wait.tally);
        waits.chain([self.running, self.runnable, self.idle]).sum()
    }
}
