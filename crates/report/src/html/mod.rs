//! The HTML report: one self-contained page, made of the viewer and blocks of data.
//!
//! The blocks' shapes are declared in `viewer/src/data/wire.ts`. They are private to one build.

#[macro_use]
mod shape;

mod code;
mod contexts;
mod diff;
mod groups;
mod instructions;
mod levels;
mod overview;
mod page;
mod ranking;
mod samples;
mod spans;
mod stacks;
#[cfg(test)]
mod tests;
mod traces;

use std::io::{self, Write};

use vmscope_analysis::Diff;
use vmscope_model::{Dialect, Finding, Process, Profile};

use self::page::Page;
use self::ranking::Ranking;
use crate::Report;

/// Each kind of detail is written hottest first, until the page has grown to its size in bytes.
struct Limits {
    code_until: u64,
    aborts_until: u64,
    traces_until: u64,
    /// Traces without a sample get listings only while all listings have fewer bytes than this.
    cold_trace_bytes: u64,
    links_until: u64,
    trace_rows: usize,
    abort_rows: usize,
    stack_rows: usize,
    sample_rows: usize,
    instruction_rows: usize,
}

const LIMITS: Limits = Limits {
    code_until: 10_000_000,
    aborts_until: 11_000_000,
    traces_until: 17_000_000,
    cold_trace_bytes: 2_500_000,
    links_until: 19_000_000,
    trace_rows: 100_000,
    abort_rows: 50_000,
    stack_rows: 300_000,
    sample_rows: 400_000,
    instruction_rows: 100_000,
};

/// Writes the report. It opens on the report's metric, and has every row whatever `top` says.
pub fn write(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    write_within(out, report, &LIMITS)
}

/// Writes what changed between two profiles, which were read from `files`.
pub fn write_diff(out: &mut dyn Write, diff: &Diff<'_>, files: [&str; 2]) -> io::Result<()> {
    let mut page = Page::start(out)?;
    diff::write(&mut page, diff, files, &LIMITS)?;
    page.finish()
}

fn write_within(out: &mut dyn Write, report: &Report<'_>, limits: &Limits) -> io::Result<()> {
    let Report { profile, findings, dialects, .. } = *report;
    let ranking = Ranking::new(profile, findings, limits);
    let subject = Subject { profile, findings, dialects, ranking, limits };
    let mut page = Page::start(out)?;
    overview::write(&mut page, &subject, report)?;
    instructions::write(&mut page, profile, limits)?;
    code::write_listings(&mut page, &subject)?;
    traces::write_aborts(&mut page, &subject)?;
    let detailed = traces::write_traces(&mut page, &subject)?;
    code::write_links(&mut page, &subject, detailed)?;
    page.finish()
}

/// What the page is about, and the numbers by which its blocks refer to each other.
struct Subject<'a> {
    profile: &'a Profile,
    findings: &'a [Finding],
    dialects: &'a [&'a dyn Dialect],
    ranking: Ranking,
    limits: &'a Limits,
}

impl<'a> Subject<'a> {
    fn dialect(&self, process: &Process) -> Option<&'a dyn Dialect> {
        self.dialects.iter().copied().find(|dialect| process.runtime == dialect.runtime())
    }
}
