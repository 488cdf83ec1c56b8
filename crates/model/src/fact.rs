use crate::*;

/// One definition, count or amendment. Whatever a fact refers to was defined by an earlier one.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Run(Run),
    /// How long the run has lasted so far, and the longest interval of a [`Sample`].
    Progress {
        duration_ns: u64,
        resolution_ns: u64,
    },
    Warning(Warning),
    Metric(MetricId, Metric),
    /// Defining a process again replaces it, with its settings.
    Process(ProcessId, Process),
    Setting {
        process: ProcessId,
        key: String,
        value: String,
    },
    Ended(ProcessId, Ending),
    /// Defining a thread again replaces all that was said of it.
    Thread(ThreadId, Thread),
    Source(SourceId, Source),
    Function(FunctionId, Function),
    Rename(FunctionId, String),
    Mark(FunctionId, Name),
    Stack(StackId, Stack),
    Sample(Sample),
    LostSamples(u64),
    /// Its exits come as facts of their own, since they point to later traces.
    Trace(TraceId, Trace),
    /// Detail for a trace that was defined without it, and has turned out to be hot.
    TraceBody(TraceId, Box<TraceBody>),
    /// Adds to the exit's count, and replaces the rest.
    Exit(TraceId, Exit),
    Abort(AbortId, Abort),
    Attempt(AbortId, Attempt),
    Blacklisting(Blacklisting),
    Flush(Flush),
    Execution(Execution),
    SpanTally(SpanTally),
    KeptSpan(KeptSpan),
    Gauge(Gauge),
    Inventory(Inventory),
    /// The run is whole.
    End,
}

/// A fact that does not fit those before it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FactError {
    #[error("{kind} {id} is used but not defined")]
    Undefined { kind: &'static str, id: u32 },
    #[error("{kind} {id} is defined twice")]
    Redefined { kind: &'static str, id: u32 },
    #[error("{0}")]
    Invalid(&'static str),
}
