//! Sends prototypes: whole chunks as they are loaded, and single ones that the decoder may lack.

use vmscope_journal::Record;

use super::describer::Describer;
use super::sent::key_in_bucket;
use crate::protocol::{Callable, FunctionWord, constant, kind};
use crate::raw::{Bytecode, opcode};
use crate::structures::*;

/// A chunk made from a string has that string as its name.
const MOST_NAME_BYTES: usize = 64 << 10;
pub const MOST_CONSTANT_BYTES: usize = 80;
/// At most three prototypes start in so many bytes, and a bucket has four keys.
const BYTES_PER_BUCKET: usize = 256;

/// A prototype and all that is nested in it, each parent before its children.
fn family(eldest: Prototype<'_>) -> Option<Vec<Prototype<'_>>> {
    let mut family = vec![eldest];
    for next in 0.. {
        let Some(&parent) = family.get(next) else { break };
        let objects = (0..parent.object_count()?).filter_map(|index| parent.object(index));
        family.extend(objects.filter_map(|address| Prototype::at(eldest.memory, address)));
    }
    Some(family)
}

impl<'a> Describer<'a> {
    /// Tells apart the prototypes that one address holds over time, if a load went unseen.
    #[inline(always)]
    fn prototype_key(&self, prototype: Prototype<'_>) -> Option<u64> {
        let shape = u64::from(prototype.bytes()?) << 32 | u64::from(prototype.first_line()?);
        let key = self.key(&[prototype.address as u64, prototype.chunk_name()? as u64, shape]);
        // Those of a chunk are neighbours in memory, and stay so in the table.
        Some(key_in_bucket(prototype.address / BYTES_PER_BUCKET, key))
    }

    fn prototype_of(&self, function: usize) -> Option<Prototype<'a>> {
        let Callable::Lua(address) = Function::at(self.memory, function)?.callable()? else {
            return None;
        };
        Prototype::at(self.memory, address as usize)
    }

    /// Sends the function that a load has just returned, with all that is nested in it.
    pub fn chunk(&self, function: usize, text: &[u8]) -> Option<()> {
        self.prototypes(&family(self.prototype_of(function)?)?, text)
    }

    /// Sends the chunks on a thread's stack, which were loaded before the recording began.
    /// Only with its parent does a function get the name that it would have had.
    pub fn running_chunks(&self, thread: Thread<'_>) -> Option<()> {
        let main_chunk = |slot| {
            let main =
                self.prototype_of(Value(self.memory.read(slot)?).object(object::FUNCTION)?)?;
            let is_new = !self.sent.prototypes.contains(self.prototype_key(main)?);
            (main.first_line()? == 0 && is_new).then_some(main)
        };
        for main in (thread.stack()?..thread.top()?).step_by(SLOT_BYTES).filter_map(main_chunk) {
            self.prototypes(&family(main)?, &[]);
        }
        Some(())
    }

    /// Makes sure that the decoder knows a function.
    #[inline(always)]
    pub fn function(&self, callable: Callable) -> Option<FunctionWord> {
        match callable {
            Callable::Lua(address) => {
                let prototype = Prototype::at(self.memory, address as usize)?;
                if !self.sent.prototypes.contains(self.prototype_key(prototype)?) {
                    self.prototypes(&[prototype], &[])?;
                }
            }
            Callable::Native(identity) => _ = self.native(identity),
            Callable::Builtin(_) => {}
        }
        Some(FunctionWord::pack(callable))
    }

    #[cold]
    fn prototypes(&self, family: &[Prototype<'_>], text: &[u8]) -> Option<()> {
        let name = Text::at(self.memory, family.first()?.chunk_name()?)?;
        self.outlet.emit_source(name);
        let name = name.start(MOST_NAME_BYTES)?;
        self.outlet.emit(kind::CODE, &|out| {
            out.copy(&self.memory, name.clone())?.bytes(text);
            family.iter().try_for_each(|prototype| self.write(*prototype, out))
        })?;
        let keys = family.iter().filter_map(|prototype| self.prototype_key(*prototype));
        keys.for_each(|key| self.sent.prototypes.insert(key));
        Some(())
    }

    fn write(&self, prototype: Prototype<'_>, out: &mut Record<'_>) -> Option<()> {
        let memory = prototype.memory;
        let (instructions, objects) = (prototype.instructions()?, prototype.object_count()?);
        let end = prototype.address + prototype.bytes()? as usize;
        const LARGEST_BYTES: usize = 32 << 20;
        (end - prototype.address <= LARGEST_BYTES).then_some(())?;
        let inside = |from: usize, to: usize| {
            (from == 0 || (prototype.address < from && from <= to && to <= end))
                .then_some(if from == 0 { 0..0 } else { from..to })
        };
        let numbers = prototype.constants()?;
        inside(
            prototype.code(),
            numbers.checked_sub(
                memory.shape.reference_bytes() * objects as usize + 4 * instructions as usize,
            )?,
        )?;

        out.u64(prototype.address as u64).u8(prototype.parameters()?);
        out.u32(prototype.first_line()?).u32(prototype.lines()?).u32(4 * instructions);
        for pc in 0..instructions {
            let instruction = prototype.instruction(pc)?;
            let original = self.replaced_by(instruction);
            out.u32(original.map_or(Some(instruction.0), Trace::start_instruction)?);
        }
        out.copy(
            &memory,
            inside(numbers, numbers.wrapping_add(8 * prototype.number_count()? as usize))?,
        )?;
        out.copy(&memory, inside(prototype.line_table()?, prototype.upvalue_names()?)?)?;
        out.copy(&memory, inside(prototype.upvalue_names()?, prototype.variables()?)?)?;
        out.copy(&memory, inside(prototype.variables()?, end)?)?.u32(objects);
        for index in 0..objects {
            let address = prototype.object(index)?;
            match object_type(memory, address) {
                Some(object::STRING) => {
                    let text = Text { address, memory };
                    out.u8(constant::STRING)
                        .u32(text.length()?)
                        .copy(&memory, text.start(MOST_CONSTANT_BYTES)?)?
                }
                Some(object::PROTOTYPE) => out
                    .u8(constant::PROTOTYPE)
                    .u64(address as u64)
                    .u32(Prototype { address, memory }.first_line()?),
                _ => out.u8(constant::OTHER),
            };
        }
        Some(())
    }

    /// The trace that has put itself in an instruction's place, and keeps the original.
    fn replaced_by(&self, instruction: Bytecode) -> Option<Trace<'a>> {
        let entering = [opcode::JFORL, opcode::JITERL, opcode::JLOOP, self.layout.funcf + 2];
        entering.contains(&instruction.opcode()).then_some(())?;
        self.global().trace(self.layout.jit.as_ref()?, instruction.d())
    }
}
