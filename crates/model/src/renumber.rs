use crate::*;

/// What one profile's ids and times become in a merged one.
#[derive(Default)]
pub(crate) struct NewIds {
    pub delay_ns: u64,
    pub metrics: Table<MetricId, MetricId>,
    pub processes: Table<ProcessId, ProcessId>,
    pub threads: Table<ThreadId, ThreadId>,
    pub sources: Table<SourceId, SourceId>,
    pub functions: Table<FunctionId, FunctionId>,
    pub stacks: Table<StackId, StackId>,
    pub traces: Table<TraceId, TraceId>,
    pub aborts: Table<AbortId, AbortId>,
}

fn renumber<'a, I: Id + 'a>(new: &Table<I, I>, ids: impl IntoIterator<Item = &'a mut I>) {
    ids.into_iter().for_each(|id| *id = new[*id]);
}

impl NewIds {
    /// Rewrites what a fact refers to, but not the id that it defines.
    pub fn rewrite(&mut self, fact: &mut Fact, next_trace: TraceId) {
        match fact {
            Fact::Run(_) | Fact::Warning(_) | Fact::Metric(..) | Fact::Process(..) => {}
            Fact::Source(..) | Fact::LostSamples(_) | Fact::End => {}
            Fact::Progress { duration_ns, .. } => self.delay(duration_ns),
            Fact::Setting { process, .. } | Fact::Ended(process, _) => {
                renumber(&self.processes, [process])
            }
            Fact::Thread(_, thread) => renumber(&self.processes, [&mut thread.process]),
            Fact::Function(_, function) => renumber(&self.sources, &mut function.source),
            Fact::Rename(id, _) | Fact::Mark(id, _) => renumber(&self.functions, [id]),
            Fact::Stack(_, stack) => {
                renumber(&self.stacks, &mut stack.caller);
                renumber(&self.functions, [&mut stack.frame.function]);
            }
            Fact::Sample(sample) => self.rewrite_sample(sample),
            Fact::Trace(id, trace) => {
                self.traces.insert(*id, next_trace);
                self.rewrite_trace(trace);
            }
            Fact::TraceBody(id, body) => {
                renumber(&self.traces, [id]);
                self.rewrite_body(body);
            }
            Fact::Exit(id, exit) => renumber(&self.traces, [id].into_iter().chain(&mut exit.to)),
            Fact::Abort(_, abort) => self.rewrite_abort(abort),
            Fact::Attempt(id, attempt) => {
                renumber(&self.aborts, [id]);
                self.delay(&mut attempt.at_ns);
            }
            Fact::Blacklisting(Blacklisting { at_ns, place, abort }) => {
                self.delay(at_ns);
                renumber(&self.functions, [&mut place.function]);
                renumber(&self.aborts, [abort]);
            }
            Fact::Flush(flush) => {
                self.delay(&mut flush.at_ns);
                renumber(&self.threads, [&mut flush.thread]);
            }
            Fact::Execution(execution) => self.rewrite_execution(execution),
            Fact::SpanTally(tally) => {
                self.delay(&mut tally.at_ns);
                renumber(&self.processes, [&mut tally.process]);
            }
            Fact::KeptSpan(span) => {
                self.delay(&mut span.at_ns);
                renumber(&self.threads, [&mut span.thread]);
                span.samples.iter_mut().for_each(|sample| self.rewrite_sample(sample));
            }
            Fact::Gauge(gauge) => {
                self.delay(&mut gauge.at_ns);
                renumber(&self.processes, [&mut gauge.process]);
                renumber(&self.threads, &mut gauge.thread);
            }
            Fact::Inventory(inventory) => {
                self.delay(&mut inventory.at_ns);
                renumber(&self.processes, [&mut inventory.process]);
                renumber(&self.metrics, [&mut inventory.metric]);
                inventory.samples.iter_mut().for_each(|sample| self.rewrite_sample(sample));
            }
        }
    }

    fn rewrite_sample(&self, Sample { at_ns, context, metric, .. }: &mut Sample) {
        self.delay(at_ns);
        renumber(&self.metrics, [metric]);
        renumber(&self.threads, [&mut context.thread]);
        renumber(&self.stacks, &mut context.stack);
        renumber(&self.traces, context.site.as_mut().map(|site| &mut site.trace));
    }

    fn delay(&self, at_ns: &mut u64) {
        *at_ns = at_ns.saturating_add(self.delay_ns);
    }

    fn rewrite_origin(&self, origin: &mut Origin) {
        if let Origin::Side { parent, .. } | Origin::Stitch { parent } = origin {
            renumber(&self.traces, [parent]);
        }
    }

    fn rewrite_trace(&self, trace: &mut Trace) {
        self.delay(&mut trace.at_ns);
        self.rewrite_origin(&mut trace.origin);
        renumber(&self.threads, [&mut trace.thread]);
        renumber(&self.traces, &mut trace.link.trace);
        renumber(&self.functions, [&mut trace.start.function]);
        renumber(&self.functions, &mut trace.link.callee);
        trace.body.iter_mut().for_each(|body| self.rewrite_body(body));
    }

    fn rewrite_body(&self, body: &mut TraceBody) {
        let steps = body.steps.iter_mut().map(|step| &mut step.place);
        let resumes = body.snapshots.iter_mut().filter_map(|snapshot| snapshot.resume.as_mut());
        renumber(&self.functions, steps.chain(resumes).map(|place| &mut place.function));
        for constant in &mut body.constants {
            if let Constant::Function(function) = constant {
                renumber(&self.functions, [function]);
            }
        }
        // Code cannot jump to a later trace, so a symbol that names one is of no use.
        body.machine.symbols.retain_mut(|(_, symbol)| match symbol {
            Symbol::Trace(trace) => self.traces.get(*trace).map(|new| *trace = *new).is_some(),
            _ => true,
        });
    }

    fn rewrite_abort(&self, abort: &mut Abort) {
        self.rewrite_origin(&mut abort.origin);
        renumber(&self.threads, [&mut abort.thread]);
        let steps = abort.steps.iter_mut().map(|step| &mut step.place);
        let places = steps.chain([&mut abort.start, &mut abort.place]);
        renumber(&self.functions, places.map(|place| &mut place.function));
        abort.attempts.iter_mut().for_each(|attempt| self.delay(&mut attempt.at_ns));
    }

    fn rewrite_execution(&self, execution: &mut Execution) {
        renumber(&self.processes, [&mut execution.process]);
        renumber(&self.functions, execution.jumps.iter_mut().map(|jump| &mut jump.function));
        renumber(&self.functions, execution.loops.iter_mut().map(|(function, _)| function));
        for stats in &mut execution.instructions {
            renumber(&self.functions, [&mut stats.function]);
            renumber(&self.metrics, stats.costs.iter_mut().map(|(metric, _)| metric));
        }
    }
}
