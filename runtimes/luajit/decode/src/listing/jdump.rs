//! The JIT's log in the layout of `luajit -jdump=tbirsm`.

use std::io::{self, Write};

use vmscope_luajit_vm::protocol::RUNTIME;
use vmscope_luajit_vm::raw::Bytecode;
use vmscope_model::*;

use super::Processor;
pub use super::ir::location;
use super::ir::{IrText, MOST_SLOTS};
use super::machine::{Disassembly, MachineText};
use crate::code::operand_text;
pub use crate::vocabulary::bytecode::opcode_number;
use crate::vocabulary::bytecode::{is_test, operands_of};

enum Event<'a> {
    Trace(&'a Trace),
    /// Only the first attempt has its steps.
    Abort(&'a Abort, usize),
    Flush,
}

/// Writes each Lua state's log, in the order of events.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut events: Vec<_> = profile
        .traces
        .values()
        .map(|trace| (trace.thread, trace.at_ns, Event::Trace(trace)))
        .collect();
    for abort in profile.aborts.values() {
        let attempts = abort.attempts.iter().enumerate();
        events.extend(
            attempts
                .map(|(index, attempt)| (abort.thread, attempt.at_ns, Event::Abort(abort, index))),
        );
    }
    events.extend(profile.flushes.iter().map(|flush| (flush.thread, flush.at_ns, Event::Flush)));
    events.retain(|(thread, ..)| profile.process_of(*thread).runtime == RUNTIME);
    events.order_by_key(|(thread, at_ns, _)| (*thread, *at_ns));
    let states: Vec<_> = events.chunk_by(|one, next| one.0 == next.0).collect();
    for events in &states {
        let mut lines = Vec::new();
        if states.len() > 1 {
            let (thread, pid) =
                (&profile.threads[events[0].0], profile.process_of(events[0].0).pid);
            lines.push(format!("==== process {}, {}", pid.unwrap_or(0), thread.name));
        }
        for (.., event) in *events {
            lines.extend(event_lines(profile, event));
            lines
                .drain(..)
                .chain([String::new()])
                .try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        }
    }
    Ok(())
}

/// Chunk names and descriptions are the program's text, and must not reach a terminal as commands.
fn printable(line: String) -> String {
    let is_command = |letter: char| letter.is_control() && letter != '\t';
    if !line.contains(is_command) {
        return line;
    }
    line.chars()
        .map(
            |letter| {
                if is_command(letter) { format!("\\{:03}", letter as u32) } else { letter.into() }
            },
        )
        .collect()
}

fn event_lines(profile: &Profile, event: &Event<'_>) -> Vec<String> {
    let start = |number: u32, origin: Origin, place: Place| {
        let parent = match origin {
            Origin::Root => String::new(),
            Origin::Side { parent, exit } => format!(" {}/{exit}", profile.traces[parent].number),
            Origin::Stitch { parent } => format!(" {}/stitch", profile.traces[parent].number),
        };
        vec![format!("---- TRACE {number} start{parent} {}", location(profile, place))]
    };
    let step = |step: &Step| {
        let mut lines = step_lines(profile, step);
        if step.place.pc.unwrap_or(0) == 0 {
            lines[0] +=
                &format!("         ; {}", location(profile, Place { pc: None, ..step.place }));
        }
        lines
    };
    let steps = |steps: &[Step]| steps.iter().flat_map(step).collect::<Vec<_>>();
    match *event {
        Event::Flush => vec!["---- TRACE flush".into()],
        Event::Abort(abort, attempt) => {
            let number = abort.attempts[attempt].number;
            let mut lines = start(number, abort.origin, abort.start);
            lines.extend(steps(if attempt == 0 { &abort.steps } else { &[] }));
            lines.push(format!(
                "---- TRACE {number} abort {} -- {}",
                location(profile, abort.place),
                abort.reason
            ));
            lines
        }
        Event::Trace(trace) => {
            let number = trace.number;
            let mut lines = start(number, trace.origin, trace.start);
            if let Some(body) = &trace.body {
                lines.extend(steps(&body.steps));
                lines.push(format!("---- TRACE {number} IR"));
                lines.extend(ir_lines(profile, body));
                lines.push(format!("---- TRACE {number} mcode {}", body.machine.bytes.len()));
                lines.extend(machine_lines(profile, body, Processor::of(profile, trace)));
            }
            let (kind, next) =
                (trace.link.kind, trace.link.trace.map(|next| profile.traces[next].number));
            lines.push(match next.filter(|next| *next != number) {
                Some(next) if kind == "root" => format!("---- TRACE {number} stop -> {next}"),
                Some(next) => format!("---- TRACE {number} stop -> {next} {kind}"),
                None => format!("---- TRACE {number} stop -> {kind}"),
            });
            lines
        }
    }
}

/// One instruction in the columns of `luajit -bl`, with `prefix` between its pc and its opcode.
pub fn bytecode_line(instruction: &Instruction, prefix: &str) -> String {
    let Instruction { pc, opcode, operands, comment, .. } = instruction;
    let lacks_a = operands_of(*opcode).is_some_and(|kinds| kinds[0] == b'-');
    let mut words = lacks_a.then_some("").into_iter().chain(operands.split(' '));
    let a = words.next().unwrap_or_default();
    let rest = match (words.next(), words.next()) {
        (Some("=>"), Some(target)) => format!("=> {target}"),
        (Some(b), Some(c)) => format!("{b:>3} {c:>3}"),
        (d, _) => d.map(|d| format!("{d:>3}")).unwrap_or_default(),
    };
    match comment.as_str() {
        "" => format!("{pc:04} {prefix} {opcode:6} {a:>3} {rest}"),
        _ => format!("{pc:04} {prefix} {opcode:6} {a:>3} {rest:7}  ; {comment}"),
    }
}

/// A comparison is followed by its jump.
pub fn step_lines(profile: &Profile, step: &Step) -> Vec<String> {
    let function = &profile.functions[step.place.function];
    // Each inlined call takes a slot.
    let prefix = " .".repeat(step.depth.min(MOST_SLOTS).into());

    let Some(instruction) = step.place.pc.and_then(|pc| function.instruction(pc)) else {
        return vec![format!("0000 {prefix} FUNCC      ")];
    };
    let line = match step
        .patch
        .and_then(|(opcode, operands)| Some((opcode, operands, operands_of(opcode)?)))
    {
        Some((opcode, [a, d], kinds)) => {
            let operands = operand_text(
                kinds,
                Bytecode(u32::from(d) << 16 | u32::from(a) << 8),
                instruction.pc,
            );
            bytecode_line(&Instruction { opcode, operands, ..instruction.clone() }, &prefix)
        }
        None => bytecode_line(instruction, &prefix),
    };

    let jump = function
        .instruction(instruction.pc.wrapping_add(1))
        .filter(|_| is_test(instruction.opcode));
    [line].into_iter().chain(jump.map(|jump| bytecode_line(jump, &prefix))).collect()
}

/// With registers, and the snapshots in between.
pub fn ir_lines(profile: &Profile, body: &TraceBody) -> Vec<String> {
    let text = IrText { profile, body };
    let snapshot_line = |(number, snapshot)| {
        format!("....              SNAP   #{number:<3} {}", text.snapshot(snapshot))
    };
    let mut snapshots = body.snapshots.iter().enumerate().peekable();
    let mut lines = Vec::new();
    for (instruction, number) in body.ir.iter().zip(1..) {
        lines.extend(snapshots.next_if(|(_, snapshot)| snapshot.ir <= number).map(snapshot_line));
        let IrRow { location, operands, hidden, .. } = text.row(instruction);
        let IrInstruction { opcode, kind, .. } = instruction;
        let (location, mark) = match location.strip_suffix('}') {
            Some(sunk) => (format!(" {sunk}"), '}'),
            None => (location, if instruction.guard { '>' } else { ' ' }),
        };
        let phi = if instruction.phi { '+' } else { ' ' };
        if *opcode == "LOOP" {
            lines.push(format!("{number:04} ------------ LOOP ------------"));
        } else if !hidden {
            lines.push(format!(
                "{number:04} {location:6}{mark}{phi} {kind:3} {opcode:6} {operands}"
            ));
        }
    }
    lines.extend(snapshots.map(snapshot_line));
    lines
}

pub fn machine_lines(profile: &Profile, body: &TraceBody, processor: Processor) -> Vec<String> {
    let mut text = MachineText::new(profile, body);
    let mut lines = Vec::new();
    for row in &Disassembly::new(body, processor).rows {
        if body.machine.loop_offset == Some(row.offset) {
            lines.push("->LOOP:".into());
        }
        let target = text.target_name(row).map(|name| format!("\t->{name}")).unwrap_or_default();
        lines.push(format!("{:08x}  {}{target}", text.address(row), text.plain(row)));
    }
    lines
}

pub fn snapshot_lines(profile: &Profile, body: &TraceBody) -> Vec<String> {
    let text = IrText { profile, body };
    let line = |(number, snapshot): (usize, &Snapshot)| {
        format!("#{number:<3} {:04} {}", snapshot.ir, text.snapshot(snapshot))
    };
    body.snapshots.iter().enumerate().map(line).collect()
}
