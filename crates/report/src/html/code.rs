//! For each source: a block with its text and bytecode, and one that links those to traces.

use std::collections::BTreeMap;
use std::io;

use vmscope_model::{Function, Order, SourceId};

use super::Subject;
use super::page::{Block, Page};
use super::shape::index;

/// What one block covers. Functions that have no source share the last one.
struct Unit<'a> {
    name: String,
    text: Option<&'a str>,
    functions: Vec<(usize, &'a Function)>,
}

/// Hottest first.
fn units<'a>(subject: &Subject<'a>) -> Vec<Unit<'a>> {
    let profile = subject.profile;
    let mut functions: BTreeMap<Option<SourceId>, Vec<_>> = BTreeMap::new();
    for (position, function) in profile.functions.values().enumerate() {
        if !function.code.is_empty() {
            functions.entry(function.source).or_default().push((position, function));
        }
    }
    let unit = |source: Option<SourceId>| Unit {
        name: source.map_or("none".into(), |source| index(&profile.sources, source).to_string()),
        text: source.and_then(|source| profile.sources[source].text.as_deref()),
        functions: functions.remove(&source).unwrap_or_default(),
    };
    subject.ranking.sources.iter().copied().map(Some).chain([None]).map(unit).collect()
}

pub fn write_listings(page: &mut Page<'_>, subject: &Subject<'_>) -> io::Result<()> {
    let mut omitted = 0;
    for unit in units(subject) {
        let code = |function: &'_ Function| {
            columns!(for instruction in &function.code => {
                pc: instruction.pc,
                opcode: instruction.opcode.as_str(),
                operands: instruction.operands.clone(),
                comment: instruction.comment.clone(),
                line: instruction.line,
                target: instruction.target,
            })
        };
        let functions: Vec<_> =
            unit.functions.iter().map(|(position, function)| (position, code(function))).collect();
        let listing = object! { text: unit.text, functions: functions };
        let block = Block::new(&format!("code-{}", unit.name), &listing)?;
        if !page.add_within(subject.limits.code_until, block)? {
            omitted += 1;
        }
    }
    if omitted > 0 {
        page.omit(format!("{omitted} cold or very large sources have no text or bytecode."));
    }
    Ok(())
}

/// Links each instruction to where the first `detailed` traces recorded it.
pub fn write_links(page: &mut Page<'_>, subject: &Subject<'_>, detailed: usize) -> io::Result<()> {
    let profile = subject.profile;
    let mut recorded = vec![Vec::new(); profile.functions.len()];
    for (rank, id) in subject.ranking.traces.iter().take(detailed).enumerate() {
        let steps = profile.traces[*id].body.iter().flat_map(|body| &body.steps);
        for (number, step) in steps.enumerate() {
            if let Some(pc) = step.place.pc {
                let function = index(&profile.functions, step.place.function) as usize;
                recorded[function].push((pc, rank as u32, number as u32));
            }
        }
    }
    let mut omitted = 0;
    for unit in units(subject) {
        let mut functions = Vec::new();
        for (position, _) in unit.functions {
            let mut links = std::mem::take(&mut recorded[position]);
            // In this order, neighbouring instructions repeat each other, which compresses well.
            links.order();
            if !links.is_empty() {
                let links = columns!(for (pc, trace, step) in links => {
                    pc: pc,
                    trace: trace,
                    step_less_pc: i64::from(step) - i64::from(pc),
                });
                functions.push((position, links));
            }
        }
        let block = || Block::new(&format!("links-{}", unit.name), &functions);
        if !functions.is_empty() && !page.add_within(subject.limits.links_until, block()?)? {
            omitted += 1;
        }
    }
    if omitted > 0 {
        page.omit(format!("In {omitted} sources, bytecode has no links to traces."));
    }
    Ok(())
}
