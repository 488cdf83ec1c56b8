//! What a fact defines, and what it refers to.

use vmscope_model::*;

macro_rules! definitions {
    ($($kind:ident($id:ident)),*) => {
        /// An id of any kind.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Definition {
            $($kind($id)),*
        }

        $(impl From<$id> for Definition {
            fn from(id: $id) -> Self {
                Self::$kind(id)
            }
        })*

        pub(crate) fn defined_by(fact: &Fact) -> Option<Definition> {
            match fact {
                $(Fact::$kind(id, _) => Some(Definition::$kind(*id)),)*
                _ => None,
            }
        }
    };
}

definitions!(
    Metric(MetricId),
    Process(ProcessId),
    Thread(ThreadId),
    Source(SourceId),
    Function(FunctionId),
    Stack(StackId),
    Trace(TraceId),
    Abort(AbortId)
);

pub(crate) fn references(fact: &Fact) -> Vec<Definition> {
    let mut found = Found(Vec::new());
    match fact {
        Fact::Run(_) | Fact::Progress { .. } | Fact::Warning(_) | Fact::LostSamples(_) => &found,
        Fact::Metric(..) | Fact::Process(..) | Fact::Source(..) | Fact::End => &found,
        Fact::Setting { process, .. } | Fact::Ended(process, _) => found.add([*process]),
        Fact::Thread(_, thread) => found.add([thread.process]),
        Fact::Function(_, function) => found.add(function.source),
        Fact::Rename(id, _) | Fact::Mark(id, _) => found.add([*id]),
        Fact::Stack(_, stack) => found.add(stack.caller).add([stack.frame.function]),
        Fact::Sample(sample) => found.add_samples(&[*sample]),
        Fact::Trace(_, trace) => (found.add([trace.thread]))
            .add(trace.origin.parent())
            .add(trace.link.trace)
            .add([trace.start.function])
            .add(trace.link.callee)
            .add_body(trace.body.as_deref()),
        Fact::TraceBody(id, body) => found.add([*id]).add_body(Some(body)),
        Fact::Exit(id, exit) => found.add([*id]).add(exit.to),
        Fact::Abort(_, abort) => (found.add([abort.thread]))
            .add(abort.origin.parent())
            .add([abort.start.function, abort.place.function])
            .add_steps(&abort.steps),
        Fact::Attempt(id, _) => found.add([*id]),
        Fact::Blacklisting(Blacklisting { place, abort, .. }) => {
            found.add([place.function]).add([*abort])
        }
        Fact::Flush(flush) => found.add([flush.thread]),
        Fact::Execution(execution) => found.add_execution(execution),
        Fact::SpanTally(tally) => found.add([tally.process]),
        Fact::KeptSpan(span) => found.add([span.thread]).add_samples(&span.samples),
        Fact::Gauge(gauge) => found.add([gauge.process]).add(gauge.thread),
        Fact::Inventory(Inventory { process, metric, samples, .. }) => {
            found.add([*process]).add([*metric]).add_samples(samples)
        }
    };
    found.0.dedup();
    found.0
}

/// What a decoder must hold on to while it keeps a sample back.
pub fn needed_by(
    Sample { metric, context, .. }: &Sample,
) -> impl Iterator<Item = Definition> + use<> {
    let (stack, trace) =
        (context.stack.map(Into::into), context.site.map(|site| site.trace.into()));
    [Some((*metric).into()), Some(context.thread.into()), stack, trace].into_iter().flatten()
}

struct Found(Vec<Definition>);

impl Found {
    fn add<I: Into<Definition>>(&mut self, ids: impl IntoIterator<Item = I>) -> &mut Self {
        self.0.extend(ids.into_iter().map(Into::into));
        self
    }

    fn add_samples(&mut self, samples: &[Sample]) -> &mut Self {
        self.add(samples.iter().flat_map(needed_by))
    }

    fn add_steps(&mut self, steps: &[Step]) -> &mut Self {
        self.add(steps.iter().map(|step| step.place.function))
    }

    fn add_body(&mut self, body: Option<&TraceBody>) -> &mut Self {
        let Some(body) = body else { return self };
        self.add_steps(&body.steps)
            .add(body.snapshots.iter().filter_map(|snapshot| Some(snapshot.resume?.function)))
            .add(body.constants.iter().filter_map(|constant| match constant {
                Constant::Function(function) => Some(*function),
                _ => None,
            }))
            .add(body.machine.symbols.iter().filter_map(|(_, symbol)| match symbol {
                Symbol::Trace(trace) => Some(*trace),
                _ => None,
            }))
    }

    fn add_execution(&mut self, execution: &Execution) -> &mut Self {
        let instructions = execution.instructions.iter();
        self.add([execution.process])
            .add(instructions.clone().map(|stats| stats.function))
            .add(instructions.flat_map(|stats| &stats.costs).map(|(metric, _)| *metric))
            .add(execution.jumps.iter().map(|jump| jump.function))
            .add(execution.loops.iter().map(|(function, _)| *function))
    }
}
