//! The listings of traces and aborted attempts, a few dozen to a block.

use std::{io, thread};

use serde::Serialize;
use vmscope_model::{IrRow, MachineRow, Numbering, Profile, Step, TraceBody, TraceId};

use super::Subject;
use super::page::{Block, Page};
use super::shape::index;

/// The viewer finds a trace's block by this number.
const PER_BLOCK: usize = 64;
const MOST_THREADS: usize = 4;
/// Stands for a reference in an IR instruction's operands, so that more of them are equal.
const REFERENCE: char = '\u{fffc}';

type Words = Numbering<String>;

/// Returns how many of the hottest traces are in the page.
pub fn write_traces(page: &mut Page<'_>, subject: &Subject<'_>) -> io::Result<usize> {
    let (traces, limits) = (&subject.ranking.traces, subject.limits);
    let cold_until = limits.traces_until.min(page.bytes() + limits.cold_trace_bytes);
    let limit = |first| match first < subject.ranking.warm_traces {
        true => limits.traces_until,
        false => cold_until,
    };
    let written =
        write_blocks(page, "traces", limit, traces, |id, words| trace(subject, id, words))?;
    let omitted = traces[written..].iter().filter(|id| subject.profile.traces[**id].body.is_some());
    match omitted.count() {
        0 => {}
        count => page.omit(format!(
            "The {count} coldest traces, of {}, have a summary but no listing, and bytecode does \
             not link to them. Filters such as --focus and --from choose others.",
            traces.len()
        )),
    }
    Ok(written)
}

pub fn write_aborts(page: &mut Page<'_>, subject: &Subject<'_>) -> io::Result<()> {
    let Subject { profile, ranking, limits, .. } = subject;
    let written = write_blocks(
        page,
        "aborts",
        |_| limits.aborts_until,
        &ranking.aborts,
        |id, words| steps(profile, &profile.aborts[id].steps, words),
    )?;
    if written < ranking.aborts.len() {
        let count = ranking.aborts.len() - written;
        page.omit(format!("The {count} rarest aborts do not show the bytecode they recorded."));
    }
    Ok(())
}

/// Returns how many items fitted. `limit` goes by the position of a block's first item. Listing and
/// compressing is most of a large page's work, so a few blocks are made at a time, each on a thread.
fn write_blocks<I: Copy + Sync, T: Serialize>(
    page: &mut Page<'_>,
    name: &str,
    limit: impl Fn(usize) -> u64,
    ids: &[I],
    list: impl Fn(I, &mut Words) -> T + Sync,
) -> io::Result<usize> {
    let block = |&(number, ids): &(usize, &[I])| {
        let mut words = Words::default();
        let items: Vec<T> = ids.iter().map(|id| list(*id, &mut words)).collect();
        Block::new(&format!("{name}-{number}"), &object! { words: words.values(), items: items })
    };
    let chunks: Vec<_> = ids.chunks(PER_BLOCK).enumerate().collect();
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    for batch in chunks.chunks(threads) {
        for ((number, _), block) in batch.iter().zip(side_by_side(batch, &block)) {
            if !page.add_within(limit(number * PER_BLOCK), block?)? {
                return Ok(number * PER_BLOCK);
            }
        }
    }
    Ok(ids.len())
}

/// The calling thread does the first job, and any for which it can start no thread.
fn side_by_side<J: Sync, T: Send>(jobs: &[J], work: &(impl Fn(&J) -> T + Sync)) -> Vec<T> {
    thread::scope(|scope| {
        let start = |job| thread::Builder::new().spawn_scoped(scope, move || work(job)).ok();
        let threads: Vec<_> = [None].into_iter().chain(jobs.iter().skip(1).map(start)).collect();
        let result = |(job, thread): (&J, Option<thread::ScopedJoinHandle<'_, T>>)| match thread {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => work(job),
        };
        jobs.iter().zip(threads).map(result).collect()
    })
}

fn steps(profile: &Profile, steps: &[Step], words: &mut Words) -> impl Serialize + use<> {
    columns!(for step in steps => {
        function: index(&profile.functions, step.place.function),
        pc: step.place.pc,
        depth: step.depth,
        patch: step.patch.map(|(opcode, [_, number])| (words.number(opcode.as_str()), number)),
    })
}

fn trace(subject: &Subject<'_>, id: TraceId, words: &mut Words) -> Option<impl Serialize + use<>> {
    let profile = subject.profile;
    let trace = &profile.traces[id];
    let body = trace.body.as_deref()?;
    let dialect = subject.dialect(profile.process_of(trace.thread));
    let listing = dialect.map(|dialect| dialect.list_trace(profile, id)).unwrap_or_default();
    let mut template = String::new();
    let mut last_step = 0;
    let mut last_end = 0;
    let mut last_ir = 0;
    let rows = (1..).zip(body.ir.iter().zip(&listing.ir));
    Some(object! {
        steps: steps(profile, &body.steps, words),
        ir: columns!(for (number, (instruction, row)) in rows => {
            opcode: words.number(instruction.opcode.as_str()),
            kind: words.number(instruction.kind.as_str()),
            flags: u8::from(instruction.guard) | u8::from(instruction.phi) << 1 | u8::from(row.hidden) << 2,
            location: words.number(row.location.as_str()),
            operands: words.number(without_references(row, &mut template)),
            uses_back: row.uses.iter().map(|used| number - i64::from(*used)).collect::<Vec<_>>(),
            step_change: instruction.step.map(|step| advance(&mut last_step, step, 0)),
        }),
        snapshots: columns!(for (snapshot, text) in body.snapshots.iter().zip(&listing.snapshots) => {
            ir: snapshot.ir,
            text: words.number(text.as_str()),
            resume: snapshot.resume.map(|place| {
                (index(&profile.functions, place.function), place.pc, profile.line(place))
            }),
        }),
        machine: columns!(for (row, ir) in listing.machine.iter().map(|row| (row, ir_range(body, row))) => {
            gap: advance(&mut last_end, row.offset, row.length),
            length: row.length,
            text: words.number(row.text.as_str()),
            exit: row.exit,
            trace: subject.ranking.trace(profile, row.trace),
            ir_change: ir.map(|(first, _)| advance(&mut last_ir, first, 0)),
            ir_more: ir.map_or(0, |(first, last)| last.saturating_sub(first)),
        }),
        address: format!("{:x}", body.machine.address),
        loop_offset: body.machine.loop_offset,
    })
}

/// The first and last IR instruction that it may have come from.
fn ir_range(body: &TraceBody, row: &MachineRow) -> Option<(u32, u32)> {
    row.ir.or_else(|| {
        let snapshot = usize::from(row.snapshot?);
        let end = body.snapshots.get(snapshot + 1).map_or(body.ir.len() as u32 + 1, |next| next.ir);
        Some((body.snapshots.get(snapshot)?.ir, end.checked_sub(1)?)).filter(|(a, b)| a <= b)
    })
}

/// How far `value` is from `last`, which then moves to `length` past it.
fn advance(last: &mut i64, value: u32, length: u8) -> i64 {
    i64::from(value) - std::mem::replace(last, i64::from(value) + i64::from(length))
}

/// The operands with [`REFERENCE`] for each of the row's uses, as far as they appear in order.
fn without_references<'a>(row: &IrRow, template: &'a mut String) -> &'a str {
    template.clear();
    let mut uses = row.uses.iter().peekable();
    for word in row.operands.split_inclusive([' ', '(', ')']) {
        let (digits, rest) = word.split_at(word.bytes().take_while(u8::is_ascii_digit).count());
        let stands_alone = digits.len() >= 4 && rest.trim_matches([' ', '(', ')']).is_empty();
        if stands_alone && uses.next_if(|used| digits.parse() == Ok(**used)).is_some() {
            template.push(REFERENCE);
            template.push_str(rest);
        } else {
            template.extend(word.chars().map(|c| if c == REFERENCE { '\u{fffd}' } else { c }));
        }
    }
    template
}
