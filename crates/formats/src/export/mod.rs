//! Writers, a file for each format.

mod callgrind;
mod collapsed;
mod flame;
mod numbers;
pub mod pprof;
mod speedscope;
mod svg;
mod trace;

use std::io::{self, Write};

use vmscope_model::{MetricId, Profile};

/// A format that any profile can be written in.
pub struct Format {
    /// The word after `export -f`.
    pub name: &'static str,
    pub about: &'static str,
    /// The endings of file names that stand for it.
    pub extensions: &'static [&'static str],
    pub needs: Needs,
    /// It must not be written to a terminal.
    pub is_binary: bool,
    /// Formats that hold several metrics show the given one first. `None` is for a profile that
    /// has no metric. Give it a buffered writer.
    pub write: fn(&Profile, Option<MetricId>, &mut dyn Write) -> io::Result<()>,
}

/// What a format has no way to show a profile without.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    Samples,
    /// Kept spans, gauges or inventories.
    Events,
}

pub const FORMATS: &[Format] = &[
    Format {
        name: "collapsed",
        about: "A line of text for each stack, which flame graph tools read",
        extensions: &[".collapsed", ".folded"],
        needs: Needs::Nothing,
        is_binary: false,
        write: collapsed::write,
    },
    Format {
        name: "svg",
        about: "An interactive flame graph",
        extensions: &[".svg"],
        needs: Needs::Samples,
        is_binary: false,
        write: svg::write,
    },
    Format {
        name: "pprof",
        about: "For Go's pprof, Pyroscope and Parca",
        extensions: &[".pprof", ".pb.gz"],
        needs: Needs::Nothing,
        is_binary: true,
        write: pprof::write,
    },
    Format {
        name: "speedscope",
        about: "For speedscope, in time order",
        extensions: &[".speedscope.json"],
        needs: Needs::Nothing,
        is_binary: false,
        write: speedscope::write,
    },
    Format {
        name: "callgrind",
        about: "For KCachegrind and callgrind_annotate, with lines, instructions and jumps",
        extensions: &[".callgrind"],
        needs: Needs::Nothing,
        is_binary: false,
        write: callgrind::write,
    },
    Format {
        name: "trace",
        about: "Chrome's trace events, for Perfetto: kept spans, and memory and mailboxes as counters",
        extensions: &[".trace.json", ".trace"],
        needs: Needs::Events,
        is_binary: false,
        write: trace::write,
    },
];

/// The frame of a sample that has none.
const NO_STACK: &str = "[no stack]";

/// On one line, and without characters that drive a terminal or that XML forbids.
fn printable(text: &str) -> String {
    let replace = |character: char| match character {
        '\t' | '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' => ' ',
        '\u{feff}' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    let text: String = text.chars().map(replace).collect();
    if text.trim().is_empty() { "?".into() } else { text.trim().into() }
}

fn title(profile: &Profile) -> String {
    match profile.run.command.as_slice() {
        [] => "vmscope".into(),
        command => printable(&command.join(" ")),
    }
}

/// Every metric, the chosen one first.
fn metrics_from(profile: &Profile, first: Option<MetricId>) -> Vec<MetricId> {
    let others = profile.metrics.iter().map(|(id, _)| id).filter(|id| Some(*id) != first);
    first.into_iter().chain(others).collect()
}
