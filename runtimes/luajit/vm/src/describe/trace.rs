//! Sends a trace as it is finished, or an older one that the decoder may lack. In a storm of
//! traces few get a sample, so each has only an outline until it does.

use std::sync::atomic::Ordering::Relaxed;

use vmscope_journal::Record;
use vmscope_target::clock::{now_ns, process_cpu_ns};

use super::code::MOST_CONSTANT_BYTES;
use super::ctype;
use super::describer::Describer;
use super::sent::key_in_bucket;
use crate::protocol::{Callable, FunctionWord, Start, TRACE_ARRAYS, kind};
use crate::raw::*;
use crate::structures::{Function, Prototype, Shape, Text, Trace};

/// What is only known at the moment that a trace is finished.
#[derive(Default)]
pub struct Fresh<'a> {
    pub start: Start,
    pub steps: &'a [u8],
    /// Even with none, as where an exit only leads back to the interpreter.
    pub has_all_steps: bool,
    pub last_function: FunctionWord,
    pub substitutions: &'a [u8],
    /// The jumps that lead to it are counted.
    pub is_counted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Fresh,
    Outline,
    Older,
}

/// Turns a trace's key into that of its outline.
const OUTLINE: u64 = 1;

fn start_of(trace: Trace<'_>) -> Option<Start> {
    let prototype = Prototype::at(trace.memory, trace.start_prototype()?)?;
    let (parent, exit) = match trace.instruction(IR_BIAS.into())?.operands() {
        [0, 0] => (0, 0),
        [0, stitched_from] => (stitched_from, Start::STITCH),
        [parent, exit] => (parent, exit),
    };
    let function = FunctionWord::pack(Callable::Lua(prototype.address as u64));
    Some(Start {
        function,
        pc: prototype.pc_before(trace.start_address()?.wrapping_add(4)).unwrap_or(0),
        parent,
        exit,
    })
}

fn objects(trace: Trace<'_>) -> impl Iterator<Item = (u16, u8, usize)> {
    collectable(trace).filter(|(_, kind, _)| matches!(*kind, ir_type::STRING | ir_type::FUNCTION))
}

/// A trace's collectable constants: reference, type and address.
fn collectable(trace: Trace<'_>) -> impl Iterator<Item = (u16, u8, usize)> {
    let is_gc64 = trace.memory.shape.is_gc64;
    let mut next = trace.lowest_constant().unwrap_or(IR_BIAS.into());
    std::iter::from_fn(move || {
        while next < IR_BIAS.into() {
            let (reference, constant) = (next, trace.instruction(next)?);
            next += 1 + u32::from(constant.is_wide(is_gc64));
            if constant.opcode() == ir_opcode::KGC {
                let address =
                    constant.value(is_gc64, || trace.instruction(reference + 1))? as usize;
                return Some((reference as u16, constant.kind(), address));
            }
        }
        None
    })
}

impl<'a> Describer<'a> {
    fn trace_key(&self, trace: Trace<'_>) -> Option<u64> {
        let generation =
            u64::from(self.state.id) << 32 | u64::from(self.state.flushes.load(Relaxed));
        // Every event asks for a trace, and neighbouring numbers keep that in the cache.
        let place = (self.state.id as usize * 1021 + usize::from(trace.number()?)) / 2;
        Some(key_in_bucket(place, self.key(&[generation, trace.machine_address()? as u64])))
    }

    pub fn find_trace(&self, number: u16) -> Option<Trace<'a>> {
        self.global().trace(self.layout.jit.as_ref()?, number)
    }

    fn key_of(&self, number: u16) -> Option<u64> {
        self.trace_key(self.find_trace(number)?)
    }

    /// Also true if there is no such trace.
    pub fn has_sent(&self, number: u16) -> bool {
        self.key_of(number).is_none_or(|key| self.sent.traces.contains(key))
    }

    pub(super) fn has_outline(&self, number: u16) -> bool {
        self.key_of(number).is_some_and(|key| self.sent.traces.contains(key ^ OUTLINE))
    }

    pub fn fresh_trace(&self, trace: Trace<'_>, fresh: &Fresh<'_>) -> Option<()> {
        if trace.link()? != trace.number()? {
            self.trace(trace.link()?);
        }
        let at = now_ns();
        let may_wait = fresh.has_all_steps
            && self.outlet.may_outline()
            && self.state.storm.admits(at, process_cpu_ns);
        let form = if may_wait { Form::Outline } else { Form::Fresh };
        if may_wait {
            self.state.storm.note_outline(trace.number()?, trace.machine_code()?);
        }
        // A side trace is read beside its parent, and its samples will not ask for that.
        if form == Form::Fresh && self.has_outline(fresh.start.parent) {
            self.with_checks().older_trace(fresh.start.parent);
        }
        self.send_trace(trace, fresh, form, at, &self.foreign_names(trace)?)
    }

    /// Makes sure that the decoder knows a trace that an event has named.
    #[inline]
    pub fn trace(&self, number: u16) -> Option<()> {
        let has = |key| self.sent.traces.contains(key);
        match self.state.is_complete(self.epoch)
            || self.key_of(number).is_none_or(|key| has(key ^ OUTLINE) || has(key))
        {
            true => Some(()),
            false => self.with_checks().older_trace(number),
        }
    }

    /// Sends a trace from before a fork or a full journal, or the rest of one, after its ancestors.
    pub fn older_trace(&self, number: u16) -> Option<()> {
        const MOST_ANCESTORS: usize = 256;
        if number != 0 {
            self.check_for_missed_flush();
        }
        for _ in (0..MOST_ANCESTORS).take_while(|_| !self.has_sent(number)) {
            let parent = |child: &u16| {
                Some(start_of(self.find_trace(*child)?)?.parent).filter(|it| !self.has_sent(*it))
            };
            let oldest = std::iter::successors(Some(number), parent).take(MOST_ANCESTORS).last()?;
            let trace = self.find_trace(oldest)?;
            let start = start_of(trace)?;
            self.function(start.function.unpack()?)?;
            if !self.has_outline(oldest) {
                self.snapshot_functions(trace)?;
            }
            let foreign = self.outlet.may_allocate().then(|| self.foreign_names(trace)).flatten();
            let unseen = Fresh { start, ..Fresh::default() };
            self.send_trace(trace, &unseen, Form::Older, now_ns(), &foreign.unwrap_or_default())?;
        }
        Some(())
    }

    /// Without the recorded steps, only the snapshots tell which functions a trace runs.
    pub fn snapshot_functions(&self, trace: Trace<'_>) -> Option<()> {
        let trace = Trace { memory: self.checked, ..trace };
        let describe_around = |address: u64| {
            let prototype = Prototype::around(self.checked, address as usize, self.layout.funcf)?;
            self.with_checks().function(Callable::Lua(prototype.address as u64))
        };
        let (map, mut end) = (trace.map()?, trace.map_entries()?);
        for index in (0..usize::from(trace.snapshot_count()?)).rev() {
            let snapshot = Snapshot::from_bytes(trace.snapshot(index)?);
            let word = |index| self.checked.read(map.wrapping_add(4 * index as usize)).unwrap_or(0);
            let start = snapshot.first_entry;
            let words = (start..std::mem::replace(&mut end, start).min(start.saturating_add(1024)))
                .map(word);
            let (resume, links) = snapshot
                .frames(self.checked.shape.is_gc64, words, |it| trace.instruction(it.into()));
            describe_around(resume);
            for link in links {
                if let FrameLink::Lua(return_address) = link {
                    describe_around(return_address.wrapping_sub(4));
                }
            }
        }
        Some(())
    }

    /// What the addresses of a trace's foreign calls and data stand for.
    fn foreign_names(&self, trace: Trace<'_>) -> Option<Vec<(u64, String)>> {
        let (mut names, Shape { is_gc64, is_modern, .. }) = (Vec::new(), self.memory.shape);
        if self.global().c_type(self.layout, 0).is_none() {
            return Some(names);
        }
        let [call_opcode, argument_opcode] =
            [ir_opcode::CALLXS, ir_opcode::CARG].map(|it| it - u8::from(!is_modern));
        for reference in u32::from(IR_BIAS) + 1..trace.next_reference()?.min(u16::MAX.into()) {
            let call = trace.instruction(reference)?;
            if call.opcode() != call_opcode {
                continue;
            }
            let mut callee = call.operands()[1];
            if callee >= IR_BIAS && trace.instruction(callee.into())?.opcode() == argument_opcode {
                callee = trace.instruction(callee.into())?.operands()[0];
            }
            if callee < IR_BIAS {
                let next = || trace.instruction(u32::from(callee) + 1);
                let address = trace.instruction(callee.into())?.value(is_gc64, next)?;
                names.extend(self.outlet.symbol_at(address as usize).map(|name| (address, name)));
            }
        }
        for (.., address) in collectable(trace).filter(|(_, kind, _)| *kind == ir_type::CDATA) {
            let text = ctype::describe(self.layout, self.with_checks().global(), address);
            names.extend(text.map(|text| (address as u64, text)));
        }
        Some(names)
    }

    fn send_trace(
        &self,
        trace: Trace<'_>,
        fresh: &Fresh<'_>,
        form: Form,
        at: u64,
        foreign: &[(u64, String)],
    ) -> Option<()> {
        let (memory, is_whole) = (trace.memory, form != Form::Outline);
        let function = |address| Function::at(memory, address)?.callable();
        // The search for constants is slow, so its first results serve the two passes below.
        let (mut first, mut object_count) = ([(0, 0, 0); 48], 0);
        for object @ (_, kind, address) in
            objects(trace).take(if is_whole { usize::MAX } else { 0 })
        {
            if let Some(place) = first.get_mut(object_count) {
                *place = object;
            }
            object_count += 1;
            if kind == ir_type::FUNCTION {
                self.function(function(address)?);
            }
        }
        let objects = || {
            let rest = (object_count > first.len()).then(|| objects(trace).skip(first.len()));
            first.iter().take(object_count).copied().chain(rest.into_iter().flatten())
        };
        self.outlet.emit(kind::TRACE, &|out| {
            out.u32(self.state.id).u64(at).u16(trace.number()?).put(&fresh.start.to_bytes());
            out.u8((form != Form::Older).into()).u8(fresh.is_counted.into());
            out.u16(trace.link()?).u8(trace.link_type()?).u64(fresh.last_function.0);
            out.u32(trace.machine_code()?.len() as u32);
            out.u32(trace.next_reference()?.checked_sub(u32::from(IR_BIAS) + 1)?);
            out.u64(trace.machine_address()? as u64).u32(trace.loop_offset()?);
            match is_whole {
                true => self.write_arrays(trace, fresh.start, out)?,
                false => _ = out.put([0u32.to_le_bytes(); TRACE_ARRAYS].as_flattened()),
            }
            out.bytes(fresh.steps).bytes(fresh.substitutions).u32(object_count as u32);
            for (reference, kind, address) in objects() {
                if kind == ir_type::FUNCTION {
                    out.u16(reference).u64(FunctionWord::pack(function(address)?).0).bytes(&[]);
                } else {
                    let text = Text::at(memory, address)?;
                    out.u16(reference)
                        .u64(text.length()?.into())
                        .copy(&memory, text.start(MOST_CONSTANT_BYTES)?)?;
                }
            }
            foreign
                .iter()
                .fold(out, |out, (address, name)| out.u64(*address).bytes(name.as_bytes()))
                .end()
        })?;
        self.sent.traces.insert(self.trace_key(trace)? ^ if is_whole { 0 } else { OUTLINE });
        self.state.note_sent(trace);
        Some(())
    }

    fn write_arrays(&self, trace: Trace<'_>, start: Start, out: &mut Record<'_>) -> Option<()> {
        let memory = trace.memory;
        let array =
            |start: usize, count: usize, bytes: usize| start..start.wrapping_add(count * bytes);
        let ir = |reference: u32| Some(trace.ir()?.wrapping_add(8 * reference as usize));
        let snapshots = usize::from(trace.snapshot_count()?);
        let jit = self.layout.jit.as_ref()?;
        out.copy(&memory, trace.machine_code()?)?;
        out.copy(&memory, ir(trace.lowest_constant()?)?..ir(IR_BIAS.into())?)?;
        out.copy(&memory, ir(u32::from(IR_BIAS) + 1)?..ir(trace.next_reference()?)?)?;
        if !memory.shape.is_modern {
            out.u32((snapshots * Snapshot::BYTES) as u32);
            (0..snapshots).try_for_each(|index| out.put(&trace.snapshot(index)?).end())?;
        } else {
            out.copy(&memory, array(trace.snapshots()?, snapshots, Snapshot::BYTES))?;
        }
        out.copy(&memory, array(trace.map()?, trace.map_entries()? as usize, 4))?;
        // One more stub may be that of a side trace's check of the stack.
        let groups = (snapshots.max(start.parent_exit()) + 1).div_ceil(EXITS_PER_GROUP);
        out.u32(8 * groups as u32);
        (0..groups).try_for_each(|group| {
            let first = crate::arch::exit_stub_group(self.global(), jit, trace, group);
            out.u64(first.unwrap_or(0) as u64).end()
        })
    }
}
