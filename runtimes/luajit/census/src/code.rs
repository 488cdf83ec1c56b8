//! What closures, prototypes and traces hold.

use vmscope_luajit_vm::protocol::Callable;
use vmscope_luajit_vm::raw::{IR_BIAS, ir_opcode};
use vmscope_luajit_vm::structures::*;

use crate::paths::{Label, Path};
use crate::walk::Walk;

/// `None` unless it is a function that is written in Lua.
pub fn prototype_of(memory: Heap<'_>, function: usize) -> Option<Prototype<'_>> {
    let Callable::Lua(address) = Function::at(memory, function)?.callable()? else { return None };
    Prototype::at(memory, address as usize)
}

impl Walk<'_> {
    pub fn follow_function(&mut self, address: usize, path: Path) -> Option<()> {
        let (vm, memory) = (self.vm, self.vm.memory());
        let function = Function { address, memory };
        self.reach_by(path, Label::ENVIRONMENT, function.environment());
        let Some(prototype) = prototype_of(memory, address) else {
            for (index, value) in vm.values(function.upvalues()?).enumerate() {
                let Some(held) = value.collectable().filter(|it| self.unreached.has(*it)) else {
                    continue;
                };
                // A built-in's upvalue is no word of the program's: `coroutine.wrap` has its coroutine.
                let path = match function.builtin_id()? {
                    Function::C => self.paths.named(path, format!("upvalue {}", index + 1)),
                    _ => path,
                };
                self.reach(path, held);
            }
            return Some(());
        };
        self.reach(path, prototype.address);
        for (index, at) in function.upvalues()?.step_by(vm.shape.reference_bytes()).enumerate() {
            let upvalue = Upvalue { address: memory.reference(at)?, memory };
            if self.unreached.take(upvalue.address).is_some() {
                let label = self.names.upvalue(prototype, index, &mut self.paths);
                let own = self.paths.after(path, label);
                self.paths.charge(own, upvalue.bytes(), 1);
                let held = upvalue.slot().and_then(|slot| Value::at(memory, slot)?.collectable());
                // The upvalues of a module's local functions are the module's variables too.
                let is_helper = self.paths.node(path).is_module
                    && held
                        .and_then(|it| prototype_of(memory, it))
                        .is_some_and(|it| self.unreached.has(it.address));
                held.and_then(|held| self.reach(if is_helper { path } else { own }, held));
            }
        }
        Some(())
    }

    /// Nested prototypes and linked traces stay beside this one, and constants go below it.
    pub fn follow_code(&mut self, address: usize, path: Path) -> Option<()> {
        let memory = self.vm.memory();
        let Some(prototype) = Prototype::at(memory, address) else {
            return self.follow_trace(Trace { address, memory }, path);
        };
        self.reach_by(path, Label::PROTOTYPE, prototype.chunk_name());
        for constant in (0..prototype.object_count()?).map_while(|index| prototype.object(index)) {
            match Prototype::at(memory, constant) {
                Some(_) => self.reach(path, constant),
                None => self.reach_by(path, Label::PROTOTYPE, Some(constant)),
            };
        }
        self.reach_trace(path, prototype.first_trace())
    }

    fn reach_trace(&mut self, path: Path, number: Option<u16>) -> Option<()> {
        let trace = self.vm.global().trace(self.vm.layout.jit.as_ref()?, number?)?;
        self.reach(path, trace.address)
    }

    fn follow_trace(&mut self, trace: Trace<'_>, path: Path) -> Option<()> {
        for number in [trace.link(), trace.next_root(), trace.next_side()] {
            self.reach_trace(path, number);
        }
        self.reach(path, trace.start_prototype()?);
        let (mut reference, is_gc64) = (trace.lowest_constant()?, self.vm.shape.is_gc64);
        while reference < IR_BIAS.into() {
            let constant = trace.instruction(reference)?;
            if constant.opcode() == ir_opcode::KGC {
                let address = constant.value(is_gc64, || trace.instruction(reference + 1));
                self.reach_by(path, Label::TRACE, address.map(|it| it as usize));
            }
            reference += 1 + u32::from(constant.is_wide(is_gc64));
        }
        Some(())
    }
}
