//! The part of a profile that the user asked for.

use std::mem::take;

pub use regex_lite::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::*;

use crate::{Hot, default_metric, span_names};

/// A pattern is looked for in each function's name, label and file.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Keeps the stacks that have a matching frame.
    pub focus: Option<Regex>,
    /// Drops the stacks that have a matching frame.
    pub ignore: Option<Regex>,
    /// Keeps the threads whose name, label, kind or application matches.
    pub thread: Option<Regex>,
    /// Keeps what was done inside a span whose name matches.
    pub span: Option<Regex>,
    /// Empty for all processes.
    pub pids: Vec<u32>,
    pub from_ns: Option<u64>,
    pub to_ns: Option<u64>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FilterError {
    #[error("it has no process with pid {pid}")]
    NoSuchProcess { pid: u32, known: Vec<u32> },
    #[error("it does not say when its samples were taken")]
    NoTimes,
    #[error("the range of time is empty, or starts after the end of the run")]
    EmptyRange { duration_ns: u64 },
    #[error("it does not say {0}")]
    Lacks(&'static str),
    #[error("it has no span whose name matches {pattern}")]
    NoSuchSpan { pattern: String, known: Vec<Name> },
}

impl Filter {
    /// Ids, times and definitions stay as they are. A warning says how much is left.
    pub fn apply(&self, mut profile: Profile) -> Result<Profile, FilterError> {
        let by_name = self.focus.is_some() || self.ignore.is_some();
        let by_time = self.from_ns.is_some() || self.to_ns.is_some();
        let by_owner = !self.pids.is_empty() || self.thread.is_some() || self.span.is_some();
        if !by_name && !by_time && !by_owner {
            return Ok(profile);
        }
        self.check(&profile, by_time)?;
        let metric = default_metric(&profile);
        let whole = Hot::new(&profile, metric).total();

        self.keep_processes(&mut profile);
        self.keep_threads(&mut profile);
        let scope = self.scope(&profile);
        self.keep_samples(&mut profile, &scope);
        self.keep_series(&mut profile);
        self.keep_aborts(&mut profile, &scope);
        self.keep_traces(&mut profile, &scope);
        profile.flushes.retain(|at| self.covers(at.at_ns) && profile.threads.contains(at.thread));
        if by_name {
            profile.executions.iter_mut().for_each(|execution| scope.keep_code(execution));
        }

        let left = Hot::new(&profile, metric).total().share_of(whole) * 100.0;
        let name = metric.map_or("", |metric| &profile.metrics[metric].name);
        let mut message = match profile.samples.is_empty() {
            true => "The filters leave no sample.".into(),
            false => {
                format!("The filters leave {left:.1}% of the {name}. Shares are of that part.")
            }
        };
        if by_time && !(profile.executions.is_empty() && profile.traces.is_empty()) {
            message += " Counts of exits and instructions are those of the whole run.";
        }
        if self.thread.is_some() && !profile.executions.is_empty() {
            message += " Counts of instructions are those of all threads.";
        }
        if (by_name || self.thread.is_some()) && !profile.span_tallies.is_empty() {
            message += " Counts and durations of spans are those of all threads and stacks.";
        }
        profile.warnings.push(Warning { code: "filtered".into(), message });
        Ok(profile)
    }

    fn check(&self, profile: &Profile, by_time: bool) -> Result<(), FilterError> {
        let known: Vec<u32> =
            profile.processes.values().filter_map(|process| process.pid).collect();
        if let Some(&pid) = self.pids.iter().find(|pid| !known.contains(pid)) {
            return Err(FilterError::NoSuchProcess { pid, known });
        }
        if let Some(pattern) = &self.span {
            let known = span_names(profile);
            if !known.iter().any(|name| pattern.is_match(name)) {
                return Err(FilterError::NoSuchSpan { pattern: pattern.to_string(), known });
            }
        }
        if by_time && profile.resolution_ns == 0 {
            return Err(FilterError::NoTimes);
        }
        let duration_ns = profile.duration_ns;
        let from_ns = self.from_ns.unwrap_or(0);
        if from_ns > duration_ns || self.to_ns.is_some_and(|to_ns| to_ns <= from_ns) {
            return Err(FilterError::EmptyRange { duration_ns });
        }
        Ok(())
    }

    fn covers(&self, at_ns: u64) -> bool {
        self.from_ns.is_none_or(|from_ns| from_ns <= at_ns) && self.is_before_end(at_ns)
    }

    fn is_before_end(&self, at_ns: u64) -> bool {
        self.to_ns.is_none_or(|to_ns| at_ns < to_ns)
    }

    fn keep_processes(&self, profile: &mut Profile) {
        if self.pids.is_empty() {
            return;
        }
        let chosen = |process: &Process| process.pid.is_some_and(|pid| self.pids.contains(&pid));
        retain(&mut profile.processes, |_, process| chosen(process));
        retain(&mut profile.threads, |_, thread| profile.processes.contains(thread.process));
        profile.executions.retain(|execution| profile.processes.contains(execution.process));
    }

    fn keep_threads(&self, profile: &mut Profile) {
        let Some(pattern) = &self.thread else { return };
        retain(&mut profile.threads, |_, Thread { name, kind, label, application, .. }| {
            let details = [kind, label, application].into_iter().flatten();
            details.chain([name]).any(|text| pattern.is_match(text))
        });
    }

    /// A kept span stays whole if it reaches into the range of time, and an inventory if it was
    /// taken there. One that is left empty still says that nothing was held.
    fn keep_samples(&self, profile: &mut Profile, scope: &Scope) {
        profile.drop_levels();
        let Profile { processes, threads, stacks, samples, kept_spans, inventories, .. } = profile;
        let mut paths = FxHashMap::default();
        let mut is_chosen = |Sample { context, .. }: &Sample| {
            let stack = context.stack.and_then(|stack| stacks.position(stack));
            let has_span = |path: SpanPath| path.names().any(|name| self.has_span(name));
            stack.map_or(self.focus.is_none(), |position| scope.stacks[position])
                && threads.contains(context.thread)
                && (context.span).map_or(self.span.is_none(), |path| {
                    *paths.entry(path).or_insert_with(|| has_span(path))
                })
        };
        samples.retain(|sample| self.covers(sample.at_ns) && is_chosen(sample));
        kept_spans.retain_mut(|span| {
            span.samples.retain(&mut is_chosen);
            threads.contains(span.thread)
                && self.has_span(&span.name)
                && self.is_before_end(span.at_ns)
                && self.from_ns.is_none_or(|from| from <= span.at_ns.saturating_add(span.total_ns))
        });
        inventories.retain_mut(|inventory| {
            inventory.samples.retain(&mut is_chosen);
            processes.contains(inventory.process) && self.covers(inventory.at_ns)
        });
        profile.settle_levels();
    }

    fn has_span(&self, name: &str) -> bool {
        self.span.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }

    fn keep_series(&self, profile: &mut Profile) {
        let Profile { processes, threads, span_tallies, gauges, .. } = profile;
        let with_threads: FxHashSet<_> = threads.values().map(|thread| thread.process).collect();
        let is_left = |process| {
            processes.contains(process)
                && (self.thread.is_none() || with_threads.contains(&process))
        };
        span_tallies
            .retain(|it| is_left(it.process) && self.covers(it.at_ns) && self.has_span(&it.name));
        gauges.retain(|Gauge { at_ns, process, thread, .. }| {
            is_left(*process) && self.covers(*at_ns) && thread.is_none_or(|it| threads.contains(it))
        });
    }

    fn scope(&self, profile: &Profile) -> Scope {
        let matching = |pattern: &Regex| -> FxHashSet<FunctionId> {
            let sources =
                profile.sources.iter().filter(|(_, source)| pattern.is_match(&source.name));
            let sources: FxHashSet<SourceId> = sources.map(|(id, _)| id).collect();
            let matches = |(id, function): &(FunctionId, &Function)| {
                function.source.is_some_and(|source| sources.contains(&source))
                    || pattern.is_match(&function.name)
                    || pattern.is_match(&profile.label(*id))
            };
            profile.functions.iter().filter(matches).map(|(id, _)| id).collect()
        };
        let focused = self.focus.as_ref().map(matching);
        let ignored = self.ignore.as_ref().map(matching).unwrap_or_default();

        // Whether each stack has a focused frame, and whether it has an ignored one.
        let mut marks: Vec<(bool, bool)> = Vec::with_capacity(profile.stacks.len());
        let mut reached = focused.clone();
        for Stack { caller, frame } in profile.stacks.values() {
            let caller = caller.and_then(|caller| profile.stacks.position(caller));
            let (mut inside, mut dropped) = caller.map_or((false, false), |caller| marks[caller]);
            inside |= focused.as_ref().is_none_or(|focused| focused.contains(&frame.function));
            dropped |= ignored.contains(&frame.function);
            if let Some(reached) = reached.as_mut().filter(|_| inside && !dropped) {
                reached.insert(frame.function);
            }
            marks.push((inside, dropped));
        }
        let stacks = marks.into_iter().map(|(inside, dropped)| inside && !dropped).collect();
        Scope { stacks, reached, ignored }
    }

    /// An earlier blacklisting stays, with its abort, since it may explain what runs slowly later.
    fn keep_aborts(&self, profile: &mut Profile, scope: &Scope) {
        profile.blacklistings.retain(|event| self.is_before_end(event.at_ns));
        let fatal: FxHashSet<_> = profile.blacklistings.iter().map(|event| event.abort).collect();
        retain(&mut profile.aborts, |id, abort| {
            abort.attempts.retain(|attempt| match fatal.contains(&id) {
                true => self.is_before_end(attempt.at_ns),
                false => self.covers(attempt.at_ns),
            });
            (fatal.contains(&id) || !abort.attempts.is_empty())
                && profile.threads.contains(abort.thread)
                && (scope.has(abort.start.function) || scope.has(abort.place.function))
        });
        profile.blacklistings.retain(|event| profile.aborts.contains(event.abort));
    }

    /// Keeps the traces that were compiled in the chosen part or ran there, and those they need.
    fn keep_traces(&self, profile: &mut Profile, scope: &Scope) {
        let is_ours = |id: &TraceId| profile.threads.contains(profile.traces[*id].thread);
        let compiled = (profile.traces.iter())
            .filter(|(_, trace)| self.covers(trace.at_ns) && scope.has(trace.start.function));
        let mut pending: Vec<TraceId> = (compiled.map(|(id, _)| id).filter(is_ours))
            .chain(profile.every_sample().filter_map(|sample| Some(sample.context.site?.trace)))
            .chain(profile.aborts.values().filter_map(|abort| abort.origin.parent()))
            .collect();
        let mut kept = FxHashSet::default();
        let mut strangers = Vec::new();
        while let Some(id) = pending.pop() {
            if kept.insert(id) {
                let trace = &profile.traces[id];
                pending.extend(trace.origin.parent().into_iter().chain(trace.link.trace));
                strangers.extend((!is_ours(&id)).then_some(id));
            }
        }
        // Nothing forbids running a trace of a process that is gone now. It needs some thread.
        let heir = profile.threads.iter().next().map(|(id, _)| id);
        for (id, heir) in strangers.into_iter().filter_map(|id| Some((id, heir?))) {
            profile.traces[id].thread = heir;
        }
        retain(&mut profile.traces, |id, trace| {
            for exit in &mut trace.exits {
                exit.to = exit.to.filter(|to| kept.contains(to));
            }
            if let Some(body) = &mut trace.body {
                let symbols = &mut body.machine.symbols;
                symbols.retain(|(_, to)| !matches!(to, Symbol::Trace(to) if !kept.contains(to)));
            }
            kept.contains(&id)
        });
    }
}

/// What `focus` and `ignore` leave.
struct Scope {
    /// By position.
    stacks: Vec<bool>,
    /// The focused functions and what they call; `None` for all.
    reached: Option<FxHashSet<FunctionId>>,
    ignored: FxHashSet<FunctionId>,
}

impl Scope {
    fn has(&self, function: FunctionId) -> bool {
        !self.ignored.contains(&function)
            && self.reached.as_ref().is_none_or(|reached| reached.contains(&function))
    }

    fn keep_code(&self, execution: &mut Execution) {
        execution.instructions.retain(|stats| self.has(stats.function));
        execution.jumps.retain(|jump| self.has(jump.function));
        execution.loops.retain(|(function, _)| self.has(*function));
        // Pairs of opcodes are not counted by function.
        execution.pairs.clear();
    }
}

fn retain<I: Id, T>(table: &mut Table<I, T>, mut keep: impl FnMut(I, &mut T) -> bool) {
    let rows = take(table).into_iter();
    *table = rows.filter_map(|(id, mut row)| keep(id, &mut row).then_some((id, row))).collect();
}
