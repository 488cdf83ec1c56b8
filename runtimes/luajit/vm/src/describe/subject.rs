//! What a sample works on: the size of its table, string or loop, and a pattern with its text.

use std::ops::Range;

use vmscope_target::arch::Registers;

use crate::raw::{Bytecode, opcode};
use crate::structures::*;

/// The iterations that the running loop had left when its trace was entered. For a generic `for`,
/// the size of its table.
pub fn loop_length(global: Global<'_>, layout: &Layout, trace: u16) -> Option<u32> {
    let start = Bytecode(global.trace(layout.jit.as_ref()?, trace)?.start_instruction()?);
    let first = global.trace_base(layout)? + usize::from(start.a()) * SLOT_BYTES;
    let slot = |distance: isize| {
        Value::at(global.memory, first.wrapping_add_signed(distance * SLOT_BYTES as isize))
    };
    match start.opcode() {
        opcode::FORL => {
            let [index, limit, step] = [0, 1, 2].map(|distance| slot(distance)?.number());
            Some(((limit? - index?) / step?) as u32)
        }
        opcode::ITERL | opcode::ITERN => table(global.memory, slot(-2)?)?.capacity(),
        _ => None,
    }
}

fn table(memory: Heap<'_>, value: Value) -> Option<Table<'_>> {
    Some(Table { address: value.object(object::TABLE)?, memory })
}

fn text(memory: Heap<'_>, value: Value) -> Option<Range<usize>> {
    Text::at(memory, value.object(object::STRING)?)?.start(usize::MAX)
}

fn argument(thread: Thread<'_>, index: usize) -> Option<Value> {
    Some(Value::new(thread.memory, thread.argument(index)?.0))
}

/// The length of a built-in's first argument. An array counts from the position that follows it,
/// if more arguments do.
pub fn argument_length(thread: Thread<'_>) -> Option<u32> {
    let first = argument(thread, 0)?;
    let Some(array) = table(thread.memory, first) else {
        return Some(text(thread.memory, first)?.len() as u32);
    };
    let position = argument(thread, 2).and_then(|_| argument(thread, 1)?.number());
    Some(array.length()?.saturating_sub(position.unwrap_or(0.0) as u32))
}

/// The size of the table or string that one register points to, and another into.
pub fn size_in_registers(memory: Heap<'_>, registers: &Registers) -> Option<u32> {
    let is_worked_on = |body: Range<usize>| registers.general.iter().any(|it| body.contains(it));
    let size = |address: usize| match object_type(memory, address)? {
        object::TABLE => {
            let table = Table { address, memory };
            table.parts()?.into_iter().any(is_worked_on).then(|| table.capacity())?
        }
        object::STRING => {
            let bytes = Text { address, memory }.start(usize::MAX)?;
            // Any word may look like a string's header, but few are followed by its end.
            let is_string = is_worked_on(bytes.clone()) && memory.read::<u8>(bytes.end) == Some(0);
            is_string.then_some(bytes.len() as u32)
        }
        _ => None,
    };
    // What a routine keeps across its calls is in one of these.
    registers.to_words()[2..].iter().filter_map(|word| size(*word as usize)).max()
}

/// The two strings of a built-in that may be matching a pattern, the first from where it starts.
/// An iterator has them as upvalues.
pub fn text_and_pattern(thread: Thread<'_>) -> Option<[Range<usize>; 2]> {
    let memory = thread.memory;
    let as_arguments = || {
        let (subject, pattern) =
            (text(memory, argument(thread, 0)?)?, text(memory, argument(thread, 1)?)?);
        let position = argument(thread, 2).and_then(Value::number).unwrap_or(1.0);
        let skipped = ((position - 1.0) as usize).min(subject.len());
        Some([subject.start + skipped..subject.end, pattern])
    };
    as_arguments().or_else(|| {
        let function = Function::at(memory, thread.frame(thread.base()?)?.0)?;
        Some([text(memory, function.c_upvalue(0)?)?, text(memory, function.c_upvalue(1)?)?])
    })
}
