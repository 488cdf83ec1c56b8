//! Many profiles as one.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::renumber::NewIds;
use crate::*;

impl Profile {
    /// The message of the warning `mixed-clocks`.
    pub const MIXED_CLOCKS: &str = "CPU time and wall-clock time have been added together.";

    /// The sum of the profiles, on a timeline that begins with the earliest.
    pub fn merge(profiles: Vec<Profile>) -> Profile {
        let runs: Vec<Run> = profiles.iter().map(|profile| profile.run.clone()).collect();
        let run = common_run(&runs);
        let mut merger = Merger::new(run.started_unix_ns);
        let mut builder = Builder::new(run);
        if runs.iter().any(|run| run.clock != runs[0].clock) {
            builder.warn("mixed-clocks", Self::MIXED_CLOCKS);
        }
        let complete = profiles.iter().all(|profile| profile.complete);
        profiles.into_iter().for_each(|profile| merger.add(&mut builder, profile));
        Profile { complete, ..builder.finish() }
    }
}

fn common_run(runs: &[Run]) -> Run {
    let mut common = runs.first().cloned().unwrap_or_default();
    let starts = runs.iter().map(|run| run.started_unix_ns);
    common.started_unix_ns = starts.filter(|start| *start > 0).min().unwrap_or(0);
    for run in runs {
        common.labels.retain(|label| run.labels.contains(label));
        common.rate_hz = common.rate_hz.filter(|rate| run.rate_hz == Some(*rate));
        if run.command != common.command {
            common.command.clear();
        }
        if run.mode != common.mode {
            common.mode = Mode::Sample;
        }
        if run.clock != common.clock {
            common.clock = Clock::Wall;
        }
    }
    common
}

/// Feeds whole profiles to one [`Builder`]. What several of them define alike is defined once.
#[derive(Default)]
pub struct Merger {
    started_unix_ns: u64,
    units: FxHashMap<String, String>,
    processes: Shared<(String, u32, Name, Vec<String>), ProcessId>,
    threads: Shared<(ProcessId, String), ThreadId>,
    described_threads: Table<ThreadId, Thread>,
    sources: Shared<(String, u64), SourceId>,
    functions: Shared<(Option<SourceId>, String, u64), FunctionId>,
    profiles: usize,
}

/// Rows that look alike within one profile stay apart: the nth is the nth of the other profiles.
struct Shared<K, I>(FxHashMap<K, Alike<I>>);

struct Alike<I> {
    ids: Vec<I>,
    /// The profile that last asked, and how often it did.
    asked: (usize, usize),
}

impl<K, I> Default for Shared<K, I> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Hash + Eq, I: Copy> Shared<K, I> {
    fn id(&mut self, profile: usize, key: K, define: impl FnOnce() -> I) -> I {
        let alike = self.0.entry(key).or_insert(Alike { ids: Vec::new(), asked: (profile, 0) });
        let nth = if alike.asked.0 == profile { alike.asked.1 } else { 0 };
        alike.asked = (profile, nth + 1);
        if nth == alike.ids.len() {
            alike.ids.push(define());
        }
        alike.ids[nth]
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn function_digest(function: &Function) -> u64 {
    let code =
        function.code.iter().map(|Instruction { pc, opcode, operands, comment, line, .. }| {
            digest((pc, opcode, operands, comment, line))
        });
    let Function { label, kind, library, lines, .. } = function;
    digest((label, kind, library, lines, code.collect::<Vec<_>>()))
}

impl Merger {
    /// For a builder whose run started at this time.
    pub fn new(started_unix_ns: u64) -> Self {
        Self { started_unix_ns, ..Self::default() }
    }

    /// Adds all of the profile but its [`Run`] and whether it is complete.
    pub fn add(&mut self, out: &mut Builder, profile: Profile) {
        self.profiles += 1;
        let delay_ns = match self.started_unix_ns {
            0 => 0,
            start => profile.run.started_unix_ns.saturating_sub(start),
        };
        let mut ids = NewIds { delay_ns, ..NewIds::default() };
        for fact in profile.into_facts() {
            if let Some(fact) = self.define(out, &mut ids, fact) {
                out.push(fact);
            }
        }
    }

    /// Passes a definition to the builder. Returns any other fact, with its new ids and times.
    fn define(&mut self, out: &mut Builder, ids: &mut NewIds, mut fact: Fact) -> Option<Fact> {
        ids.rewrite(&mut fact, out.next_trace());
        let profile = self.profiles;
        match fact {
            Fact::Run(_) | Fact::End => {}
            Fact::Warning(warning) => out.warn(&warning.code, warning.message),
            Fact::Metric(id, mut metric) => {
                let unit = self.units.entry(metric.name.clone()).or_insert(metric.unit.clone());
                if *unit != metric.unit {
                    metric.name = format!("{} ({})", metric.name, metric.unit);
                }
                ids.metrics.insert(id, out.metric(metric));
            }
            Fact::Process(id, process) => {
                let Process { host, pid, runtime, command, ended, settings, .. } = process.clone();
                let mut amendments = settings;
                let mut define = || {
                    amendments.clear();
                    out.process(process.clone())
                };
                let new = match pid.map(|pid| (host, pid, runtime, command)) {
                    Some(key) => self.processes.id(profile, key, define),
                    None => define(),
                };
                for (key, value) in amendments {
                    out.push(Fact::Setting { process: new, key, value });
                }
                ids.processes.insert(id, new);
                // Of a process's periods, only the last knows how it ended.
                return ended.map(|ending| Fact::Ended(new, ending));
            }
            Fact::Thread(id, thread) => {
                let key = (thread.process, thread.name.clone());
                let new = self.threads.id(profile, key, || out.thread(thread.clone()));
                ids.threads.insert(id, new);
                return self.complete_thread(new, thread);
            }
            Fact::Source(id, source) => {
                let key = (source.name.clone(), digest(&source.text));
                ids.sources.insert(id, self.sources.id(profile, key, || out.source(source)));
            }
            Fact::Function(id, mut function) => {
                let key = (function.source, function.name.clone(), function_digest(&function));
                let marks = std::mem::take(&mut function.marks);
                let new = self.functions.id(profile, key, || out.function(function));
                marks.into_iter().for_each(|mark| out.push(Fact::Mark(new, mark)));
                ids.functions.insert(id, new);
            }
            Fact::Stack(id, stack) => ids.stacks.insert(id, out.stack(stack.caller, stack.frame)),
            Fact::Trace(_, trace) => _ = out.trace(trace),
            Fact::Abort(id, abort) => ids.aborts.insert(id, out.abort(abort)),
            other => return Some(other),
        }
        None
    }

    /// One period may know a thread's kind, label or application where another does not.
    fn complete_thread(&mut self, id: ThreadId, thread: Thread) -> Option<Fact> {
        let Some(known) = self.described_threads.get_mut(id) else {
            self.described_threads.insert(id, thread);
            return None;
        };
        let before = known.clone();
        known.kind = known.kind.take().or(thread.kind);
        known.label = known.label.take().or(thread.label);
        known.application = known.application.take().or(thread.application);
        (*known != before).then(|| Fact::Thread(id, known.clone()))
    }
}
