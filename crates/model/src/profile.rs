use crate::*;

/// Everything known about a run. Every id inside it is defined.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub run: Run,
    /// False if the recording was cut, or could not be finished.
    pub complete: bool,
    pub duration_ns: u64,
    /// The longest interval of a sample. Zero where samples have no times.
    pub resolution_ns: u64,
    pub lost_samples: u64,
    pub warnings: Vec<Warning>,
    pub metrics: Table<MetricId, Metric>,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub sources: Table<SourceId, Source>,
    pub functions: Table<FunctionId, Function>,
    pub stacks: Table<StackId, Stack>,
    pub samples: Vec<Sample>,
    pub traces: Table<TraceId, Trace>,
    pub aborts: Table<AbortId, Abort>,
    pub blacklistings: Vec<Blacklisting>,
    pub flushes: Vec<Flush>,
    pub executions: Vec<Execution>,
    pub span_tallies: Vec<SpanTally>,
    pub kept_spans: Vec<KeptSpan>,
    pub gauges: Vec<Gauge>,
    pub inventories: Vec<Inventory>,
}

impl Profile {
    /// Takes a fact from a [`Builder`], or one that has been checked against this profile.
    pub fn apply(&mut self, fact: Fact) {
        match fact {
            Fact::Run(run) => self.run = run,
            Fact::Progress { duration_ns, resolution_ns } => {
                self.duration_ns = self.duration_ns.max(duration_ns);
                self.resolution_ns = self.resolution_ns.max(resolution_ns);
            }
            Fact::Warning(warning) => self.warnings.push(warning),
            Fact::Metric(id, metric) => self.metrics.insert(id, metric),
            Fact::Process(id, process) => self.processes.insert(id, process),
            Fact::Setting { process, key, value } => {
                let settings = &mut self.processes[process].settings;
                match settings.iter_mut().find(|(name, _)| *name == key) {
                    Some(setting) => setting.1 = value,
                    None => settings.push((key, value)),
                }
            }
            Fact::Ended(id, ending) => self.processes[id].ended = Some(ending),
            Fact::Thread(id, thread) => self.threads.insert(id, thread),
            Fact::Source(id, source) => self.sources.insert(id, source),
            Fact::Function(id, function) => self.functions.insert(id, function),
            Fact::Rename(id, name) => self.functions[id].name = name,
            Fact::Mark(id, mark) => {
                let marks = &mut self.functions[id].marks;
                if !marks.contains(&mark) {
                    marks.push(mark);
                }
            }
            Fact::Stack(id, stack) => self.stacks.insert(id, stack),
            Fact::Sample(sample) => self.samples.push(sample),
            Fact::LostSamples(count) => self.lost_samples = self.lost_samples.saturating_add(count),
            Fact::Trace(id, trace) => self.traces.insert(id, trace),
            Fact::TraceBody(id, body) => self.traces[id].body = Some(body),
            Fact::Exit(id, exit) => {
                let exits = &mut self.traces[id].exits;
                match exits.binary_search_by_key(&exit.number, |known| known.number) {
                    Ok(at) => {
                        exits[at] =
                            Exit { count: exits[at].count.saturating_add(exit.count), ..exit }
                    }
                    Err(at) => exits.insert(at, exit),
                }
            }
            Fact::Abort(id, abort) => self.aborts.insert(id, abort),
            Fact::Attempt(id, attempt) => self.aborts[id].attempts.push(attempt),
            Fact::Blacklisting(blacklisting) => self.blacklistings.push(blacklisting),
            Fact::Flush(flush) => self.flushes.push(flush),
            Fact::Execution(execution) => self.executions.push(execution),
            Fact::SpanTally(tally) => self.span_tallies.push(tally),
            Fact::KeptSpan(span) => self.kept_spans.push(span),
            Fact::Gauge(gauge) => self.gauges.push(gauge),
            Fact::Inventory(inventory) => self.inventories.push(inventory),
            Fact::End => self.complete = true,
        }
    }

    /// The facts that make this profile again.
    pub fn into_facts(mut self) -> impl Iterator<Item = Fact> {
        fn rows<I, T>(table: Table<I, T>, fact: fn(I, T) -> Fact) -> impl Iterator<Item = Fact> {
            table.into_iter().map(move |(id, row)| fact(id, row))
        }
        self.drop_levels();
        let exits: Vec<Fact> = (self.traces.iter())
            .flat_map(|(id, trace)| trace.exits.iter().map(move |exit| Fact::Exit(id, *exit)))
            .collect();
        self.traces.values_mut().for_each(|trace| trace.exits.clear());
        let progress =
            Fact::Progress { duration_ns: self.duration_ns, resolution_ns: self.resolution_ns };
        [Fact::Run(self.run), progress, Fact::LostSamples(self.lost_samples)]
            .into_iter()
            .chain(self.warnings.into_iter().map(Fact::Warning))
            .chain(rows(self.metrics, Fact::Metric))
            .chain(rows(self.processes, Fact::Process))
            .chain(rows(self.threads, Fact::Thread))
            .chain(rows(self.sources, Fact::Source))
            .chain(rows(self.functions, Fact::Function))
            .chain(rows(self.stacks, Fact::Stack))
            .chain(rows(self.traces, Fact::Trace))
            .chain(exits)
            .chain(rows(self.aborts, Fact::Abort))
            .chain(self.blacklistings.into_iter().map(Fact::Blacklisting))
            .chain(self.flushes.into_iter().map(Fact::Flush))
            .chain(self.samples.into_iter().map(Fact::Sample))
            .chain(self.executions.into_iter().map(Fact::Execution))
            .chain(self.span_tallies.into_iter().map(Fact::SpanTally))
            .chain(self.kept_spans.into_iter().map(Fact::KeptSpan))
            .chain(self.gauges.into_iter().map(Fact::Gauge))
            .chain(self.inventories.into_iter().map(Fact::Inventory))
            .chain(self.complete.then_some(Fact::End))
    }

    pub fn metric(&self, name: &str) -> Option<MetricId> {
        self.metrics.iter().find(|(_, metric)| metric.name == name).map(|(id, _)| id)
    }

    /// With those of kept spans and inventories, so not for adding up.
    pub fn every_sample(&self) -> impl Iterator<Item = &Sample> {
        (self.samples.iter())
            .chain(self.kept_spans.iter().flat_map(|span| &span.samples))
            .chain(self.inventories.iter().flat_map(|inventory| &inventory.samples))
    }

    /// A stack's frames, innermost first.
    pub fn frames(&self, stack: Option<StackId>) -> impl Iterator<Item = Frame> {
        let node = |id: Option<StackId>| id.map(|id| &self.stacks[id]);
        std::iter::successors(node(stack), move |stack| node(stack.caller)).map(|stack| stack.frame)
    }

    pub fn process_of(&self, thread: ThreadId) -> &Process {
        &self.processes[self.threads[thread].process]
    }

    pub fn file(&self, function: FunctionId) -> Option<&str> {
        self.functions[function].source.map(|source| self.sources[source].name.as_str())
    }

    pub fn line(&self, place: Place) -> Option<u32> {
        self.functions[place.function].instruction(place.pc?)?.line
    }

    /// As recorded, or else those of its instruction.
    pub fn lines(&self, Frame { function, pc, lines }: Frame) -> Option<Lines> {
        lines.or_else(|| self.line(Place { function, pc }).map(Lines::single))
    }

    /// A function's frame in collapsed stacks, before any escaping.
    pub fn label(&self, id: FunctionId) -> String {
        let function = &self.functions[id];
        let name = match function.unnamed_library() {
            Some(library) => format!("{} [{library}]", function.name),
            None => function.name.clone(),
        };
        match (&function.label, self.file(id), function.lines) {
            (Some(label), ..) => label.clone(),
            (None, Some(file), Some(lines)) => format!("{name} ({file}:{})", lines.first),
            (None, Some(file), None) => format!("{name} ({file})"),
            (None, None, _) => name,
        }
    }
}
