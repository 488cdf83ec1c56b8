//! A trace's bytecode, IR, snapshots and machine code: most of a recording's bytes.

use prost::Message;
use vmscope_model::*;

use super::column::*;
use super::names::*;
use crate::frame::Damage;
use crate::stored;

/// An empty column with room for rows of up to two bytes, which nearly all are.
fn column(rows: usize) -> Vec<u8> {
    Vec::with_capacity(2 * rows)
}

pub fn store(trace: TraceId, body: &TraceBody, names: &mut NameIndex) -> stored::BodyEntry {
    let body = stored::Body {
        steps: Some(store_steps(&body.steps, names)),
        ir: Some(store_ir(&body.ir, names)),
        constants: Some(store_constants(&body.constants, names)),
        snapshots: Some(store_snapshots(&body.snapshots, names)),
        address: body.machine.address,
        machine_code: body.machine.bytes.clone(),
        loop_offset: body.machine.loop_offset,
        symbols: Some(store_symbols(&body.machine.symbols, names)),
    };
    stored::BodyEntry { trace: trace.0, body: body.encode_to_vec().into() }
}

pub fn load(body: stored::Body, names: &Names) -> Decoded<TraceBody> {
    Ok(TraceBody {
        steps: load_steps(body.steps.unwrap_or_default(), names)?,
        ir: load_ir(body.ir.unwrap_or_default(), names)?,
        constants: load_constants(body.constants.unwrap_or_default(), names)?,
        snapshots: load_snapshots(body.snapshots.unwrap_or_default(), names)?,
        machine: MachineCode {
            address: body.address,
            bytes: body.machine_code,
            loop_offset: body.loop_offset,
            symbols: load_symbols(body.symbols.unwrap_or_default(), names)?,
        },
    })
}

pub fn store_steps(steps: &[Step], names: &mut NameIndex) -> stored::Steps {
    let [mut function, mut pc, mut depth, mut patch] = [steps.len(); 4].map(column);
    let (mut last_function, mut last_pc) = (0, 0);
    for step in steps {
        function.put_delta(&mut last_function, step.place.function.0);
        pc.put_delta(&mut last_pc, from_option(step.place.pc));
        depth.put(step.depth);
        patch.put_option(step.patch.map(|(opcode, _)| names.index(opcode)));
        if let Some((_, [first, last])) = step.patch {
            patch.put(first);
            patch.put(last);
        }
    }
    stored::Steps { function, pc, depth, patch }
}

pub fn load_steps(steps: stored::Steps, names: &Names) -> Decoded<Vec<Step>> {
    columns!(steps => function, pc, depth, patch);
    function.rows(|function| {
        let place = Place { function: FunctionId(function.delta()?), pc: to_option(pc.delta()?)? };
        let patch = match patch.option::<u64>()? {
            Some(opcode) => Some((names.get(opcode)?, [patch.get()?, patch.get()?])),
            None => None,
        };
        Ok(Step { place, depth: depth.get()?, patch })
    })
}

#[inline]
fn store_operand(operand: Operand, names: &mut NameIndex) -> u64 {
    match operand {
        Operand::None => 0,
        Operand::Result(number) => u64::from(number) << 3 | 1,
        Operand::Constant(index) => u64::from(index) << 3 | 2,
        Operand::Literal(value) => zigzag(value.into()) << 3 | 3,
        Operand::Word(word) => u64::from(names.index(word)) << 3 | 4,
    }
}

#[inline]
fn load_operand(stored: u64, names: &Names) -> Decoded<Operand> {
    let value: u32 = narrow(stored >> 3)?;
    Ok(match stored & 7 {
        0 => Operand::None,
        1 => Operand::Result(value),
        2 => Operand::Constant(value),
        3 => Operand::Literal(unzigzag(value.into()) as i32),
        4 => Operand::Word(names.get(value)?),
        _ => return Err(Damage::Malformed),
    })
}

fn store_ir(ir: &[IrInstruction], names: &mut NameIndex) -> stored::Ir {
    let [mut opcode, mut kind, mut left, mut right, mut location, mut step] =
        [ir.len(); 6].map(column);
    let mut last_step = 0;
    for instruction in ir {
        let flags = u32::from(instruction.phi) << 1 | u32::from(instruction.guard);
        opcode.put(names.index(instruction.opcode));
        kind.put(names.index(instruction.kind) << 2 | flags);
        left.put(store_operand(instruction.operands[0], names));
        right.put(store_operand(instruction.operands[1], names));
        location.put(match instruction.location {
            Location::None => 0,
            Location::Register(register) => u64::from(names.index(register)) << 2 | 1,
            Location::Spill(offset) => u64::from(offset) << 2 | 2,
            Location::Sunk(allocation) => from_option(allocation) << 2 | 3,
        });
        step.put_delta(&mut last_step, from_option(instruction.step));
    }
    stored::Ir { opcode, kind, left, right, location, step }
}

fn load_ir(ir: stored::Ir, names: &Names) -> Decoded<Vec<IrInstruction>> {
    columns!(ir => opcode, kind, left, right, location, step);
    opcode.rows(|opcode| {
        let (kind, location) = (kind.raw()?, location.raw()?);
        Ok(IrInstruction {
            opcode: names.get(opcode.raw()?)?,
            kind: names.get(kind >> 2)?,
            operands: [load_operand(left.raw()?, names)?, load_operand(right.raw()?, names)?],
            guard: kind & 1 != 0,
            phi: kind & 2 != 0,
            location: match location & 3 {
                0 => Location::None,
                1 => Location::Register(names.get(location >> 2)?),
                2 => Location::Spill(narrow(location >> 2)?),
                _ => Location::Sunk(to_option(location >> 2)?),
            },
            step: to_option(step.delta()?)?,
        })
    })
}

fn store_constants(constants: &[Constant], names: &mut NameIndex) -> stored::Constants {
    let (mut tag, mut value) = (column(constants.len()), column(4 * constants.len()));
    for constant in constants {
        let (code, first): (u8, u64) = match *constant {
            Constant::Integer(integer) => (0, zigzag(integer)),
            Constant::Integer64(integer) => (1, zigzag(integer)),
            // Round numbers end in zero bytes, which a varint drops only from the front.
            Constant::Number(number) => (2, number.to_bits().swap_bytes()),
            Constant::String { length, .. } => (3, length.into()),
            Constant::Function(function) => (4, function.0.into()),
            Constant::Address { kind, .. } => (5, names.index(kind).into()),
            Constant::Word(word) => (6, names.index(word).into()),
            Constant::Slot { key, .. } => (7, key.into()),
            Constant::Object(_) => (8, 0),
        };
        tag.put(code);
        value.put(first);
        match constant {
            Constant::String { text, .. } => value.put_bytes(text),
            Constant::Address { address, .. } => value.put(*address),
            Constant::Slot { slot, .. } => value.put(*slot),
            Constant::Object(text) => value.put_bytes(text.as_bytes()),
            _ => {}
        }
    }
    stored::Constants { tag, value }
}

fn load_constants(constants: stored::Constants, names: &Names) -> Decoded<Vec<Constant>> {
    columns!(constants => tag, value);
    tag.rows(|tag| {
        let first = value.raw()?;
        Ok(match tag.raw()? {
            0 => Constant::Integer(unzigzag(first)),
            1 => Constant::Integer64(unzigzag(first)),
            2 => Constant::Number(f64::from_bits(first.swap_bytes())),
            3 => Constant::String { length: narrow(first)?, text: value.bytes()?.to_vec() },
            4 => Constant::Function(FunctionId(narrow(first)?)),
            5 => Constant::Address { kind: names.get(first)?, address: value.get()? },
            6 => Constant::Word(names.get(first)?),
            7 => Constant::Slot { key: narrow(first)?, slot: value.get()? },
            8 => Constant::Object(String::from_utf8_lossy(value.bytes()?).into_owned()),
            _ => return Err(Damage::Malformed),
        })
    })
}

fn store_snapshots(snapshots: &[Snapshot], names: &mut NameIndex) -> stored::Snapshots {
    let [mut ir, mut offset, mut slot_count, mut changed] = [snapshots.len(); 4].map(column);
    let mut resume = column(2 * snapshots.len());
    let slots = snapshots.iter().map(|snapshot| snapshot.slots.len()).sum();
    let [mut slot_number, mut slot_value] = [slots; 2].map(column);
    let (mut last_ir, mut last_offset) = (0, 0);
    for snapshot in snapshots {
        ir.put_delta(&mut last_ir, snapshot.ir);
        offset.put_delta(&mut last_offset, snapshot.offset);
        resume.put_option(snapshot.resume.map(|place| place.function.0));
        if let Some(place) = snapshot.resume {
            resume.put_option(place.pc);
        }
        slot_count.put(snapshot.slot_count);
        changed.put(snapshot.slots.len() as u64);
        for slot in &snapshot.slots {
            let flags = u32::from(slot.continuation) << 1 | u32::from(slot.frame);
            slot_number.put(u32::from(slot.number) << 2 | flags);
            slot_value.put(store_operand(slot.value, names));
        }
    }
    stored::Snapshots { ir, offset, resume, slot_count, changed, slot_number, slot_value }
}

fn load_snapshots(snapshots: stored::Snapshots, names: &Names) -> Decoded<Vec<Snapshot>> {
    columns!(snapshots => ir, offset, resume, slot_count, changed, slot_number, slot_value);
    ir.rows(|ir| {
        let resume = match resume.option()?.map(FunctionId) {
            Some(function) => Some(Place { function, pc: resume.option()? }),
            None => None,
        };
        let changed: u16 = changed.get()?;
        let mut slots = Vec::with_capacity(changed.into());
        for _ in 0..changed {
            let number = slot_number.raw()?;
            slots.push(Slot {
                number: narrow(number >> 2)?,
                value: load_operand(slot_value.raw()?, names)?,
                frame: number & 1 != 0,
                continuation: number & 2 != 0,
            });
        }
        let slot_count = slot_count.get()?;
        Ok(Snapshot { ir: ir.delta()?, offset: offset.delta()?, resume, slot_count, slots })
    })
}

fn store_symbols(symbols: &[(u64, Symbol)], names: &mut NameIndex) -> stored::Symbols {
    let [mut address, mut symbol] = [symbols.len(); 2].map(column);
    let mut last_address = 0;
    for (at, meaning) in symbols {
        address.put_delta(&mut last_address, *at);
        symbol.put(match *meaning {
            Symbol::Exit(exit) => u64::from(exit) << 2,
            Symbol::Trace(trace) => u64::from(trace.0) << 2 | 1,
            Symbol::Function(name) => u64::from(names.index(name)) << 2 | 2,
        });
    }
    stored::Symbols { address, symbol }
}

fn load_symbols(symbols: stored::Symbols, names: &Names) -> Decoded<Vec<(u64, Symbol)>> {
    columns!(symbols => address, symbol);
    address.rows(|address| {
        let symbol = symbol.raw()?;
        let meaning = match symbol & 3 {
            0 => Symbol::Exit(narrow(symbol >> 2)?),
            1 => Symbol::Trace(TraceId(narrow(symbol >> 2)?)),
            2 => Symbol::Function(names.get(symbol >> 2)?),
            _ => return Err(Damage::Malformed),
        };
        Ok((address.delta()?, meaning))
    })
}
