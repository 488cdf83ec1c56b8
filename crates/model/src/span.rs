//! Requests, frames, zones and captured calls.

use crate::{Name, ProcessId, Sample, ThreadId, Timing};

/// The names of the spans that a sample was in. A producer bounds how many paths it makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanPath(pub Name);

impl SpanPath {
    const SEPARATOR: char = '\n';

    /// Gives a span's name as paths, tallies and kept spans must have it.
    pub fn name(text: &str) -> Name {
        Name::new(&text.replace(Self::SEPARATOR, " "))
    }

    /// A span that is inside another of its name counts once.
    pub fn within(outer: Option<Self>, name: Name) -> Self {
        match outer {
            None => Self(name),
            Some(outer) if outer.has(name) => outer,
            Some(outer) => Self(Name::new(&format!("{}{}{name}", outer.0, Self::SEPARATOR))),
        }
    }

    /// Outermost first.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.as_str().split(Self::SEPARATOR)
    }

    pub fn has(self, name: Name) -> bool {
        self.0 == name || self.names().any(|it| name == it)
    }
}

/// How long all the spans of one name took that ended in one interval. Their CPU and waiting time
/// is that of the samples whose path has the name.
#[derive(Clone, Debug, PartialEq)]
pub struct SpanTally {
    /// The start of the interval, which is at most [`SpanTally::interval_ns`] long.
    pub at_ns: u64,
    pub process: ProcessId,
    pub name: Name,
    pub timing: Timing,
}

impl SpanTally {
    /// For a run whose samples have this resolution.
    pub fn interval_ns(resolution_ns: u64) -> u64 {
        (resolution_ns.saturating_mul(16)).min(1_280_000_000).max(resolution_ns)
    }
}

/// One span that has kept its own stacks: an early one, or one of the slowest of its second.
/// It is also in a tally, and its samples are copies of some of the profile's.
#[derive(Clone, Debug, PartialEq)]
pub struct KeptSpan {
    pub name: Name,
    pub thread: ThreadId,
    /// Its start.
    pub at_ns: u64,
    pub total_ns: u64,
    pub samples: Vec<Sample>,
}
