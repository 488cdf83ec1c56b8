//! What the stack of a coroutine or of the main thread holds, by variable.

use std::ops::Range;

use vmscope_luajit_vm::arch::{BASE, PC, SPARE_BASE, running_trace};
use vmscope_luajit_vm::raw::FrameLink;
use vmscope_luajit_vm::structures::*;
use vmscope_luajit_vm::walk::{Position, c_frames, follow};
use vmscope_target::arch::Registers;

use crate::code::prototype_of;
use crate::paths::{Label, Path};
use crate::vm::Vm;
use crate::walk::Walk;

struct Frame {
    function: usize,
    slots: Range<usize>,
    position: Position,
    /// It has only the arguments of the vararg function above it.
    has_varargs: bool,
}

/// Innermost first. `None` unless they lead to the bottom of the stack.
fn frames(thread: Thread<'_>, mut base: usize, mut position: Position) -> Option<Vec<Frame>> {
    let (bases, memory) = (thread.bases()?, thread.memory);
    bases.contains(&base).then_some(())?;
    // The interpreter keeps no top for a Lua function.
    let mut end = match prototype_of(memory, thread.frame(base)?.0) {
        Some(prototype) => base + SLOT_BYTES * usize::from(prototype.frame_slots()?),
        None => thread.top()?.min(bases.end),
    };
    let (mut frames, mut has_varargs) = (Vec::new(), false);
    while base != bases.start {
        let (function, link) = thread.frame(base).filter(|_| bases.contains(&base))?;
        (function == thread.address || Function::at(memory, function).is_some()).then_some(())?;
        frames.push(Frame { function, slots: base..end, position, has_varargs });
        let link = FrameLink::new(link as u64);
        (end, has_varargs) =
            (base - memory.shape.frame_bytes(), matches!(link, FrameLink::Vararg(_)));
        (base, position) = follow(thread, base, link, position)?;
    }
    frames.push(Frame { function: thread.address, slots: base..end, position, has_varargs });
    Some(frames)
}

impl<'a> Vm<'a> {
    /// The thread that was stopped in Lua code, which does not save its state. With it come the
    /// machine's registers, and the part of the machine's stack that the code was using.
    fn running(self) -> Option<(Thread<'a>, &'a Registers, Range<usize>)> {
        const MOST_STACK_BYTES: usize = 64 << 10;
        let global = self.global();
        let thread = global.current_thread(self.layout)?;
        let entry = thread.c_frame()?.0.address;
        let registers =
            self.registers.iter().find(|it| entry.wrapping_sub(it.sp()) < MOST_STACK_BYTES)?;
        (global.vm_state()? != vm_state::C).then_some((thread, registers, registers.sp()..entry))
    }

    fn frames(self, thread: Thread<'_>) -> Option<Vec<Frame>> {
        let unsaved = || {
            let (running, registers, _) =
                self.running().filter(|it| it.0.address == thread.address)?;
            if let Some(base) = self.global().trace_base(self.layout) {
                return frames(
                    running,
                    base,
                    self.start_of_trace(registers).unwrap_or(Position::Saved),
                );
            }
            let is_in_helper = !self.layout.interpreter.contains(&registers.pc);
            let base = registers.general[if is_in_helper { SPARE_BASE } else { BASE }];
            frames(running, base, Position::Before(registers.general[PC]))
        };
        let unsaved = thread.c_frame().and_then(|_| unsaved());
        unsaved.or_else(|| frames(thread, thread.base()?, Position::Saved))
    }

    fn start_of_trace(self, registers: &Registers) -> Option<Position> {
        let trace = running_trace(self.global(), self.layout.jit.as_ref()?, registers.pc)?;
        Some(Position::Before(trace.start_address()?.wrapping_add(4)))
    }
}

impl Walk<'_> {
    pub fn follow_stack(&mut self, address: usize, path: Path) -> Option<()> {
        let (vm, memory) = (self.vm, self.vm.memory());
        let thread = Thread { address, memory };
        self.reach_by(path, Label::ENVIRONMENT, thread.globals());
        let Some(frames) = vm.frames(thread) else {
            // A call or a return was under way.
            for value in vm.values(thread.bases()?) {
                self.reach_by(path, Label::TEMPORARY, value.collectable());
            }
            return Some(());
        };
        for frame in frames.iter().rev().filter(|frame| !frame.has_varargs) {
            let Some(prototype) = prototype_of(memory, frame.function) else { continue };
            let saved = || c_frames(thread).find_map(|(it, _)| prototype.pc_before(it.saved_pc()?));
            let pc = match frame.position {
                Position::Before(next) => prototype.pc_before(next).or_else(saved),
                _ => saved(),
            };
            let locals = self.names.locals(prototype, pc, &mut self.paths);
            for (label, value) in locals.iter().zip(vm.values(frame.slots.clone())) {
                self.reach_by(
                    path,
                    *label,
                    value.collectable().filter(|_| *label != Label::TEMPORARY),
                );
            }
        }
        // A temporary is often a copy of something that a variable leads to.
        self.follow_data();
        for frame in frames.iter().rev() {
            self.reach_by(path, Label::RUNNING_FUNCTION, Some(frame.function));
        }
        self.follow_data();
        for frame in frames {
            let label = if frame.has_varargs { Label::VARARGS } else { Label::TEMPORARY };
            for value in vm.values(frame.slots) {
                self.reach_by(path, label, value.collectable());
            }
        }
        Some(())
    }

    /// A trace keeps its variables in registers and on the machine's stack.
    pub fn follow_registers(&mut self) -> Option<()> {
        let (_, registers, stack) = self.vm.running()?;
        self.vm.global().trace_base(self.vm.layout)?;
        let memory = self.vm.memory();
        let spilled =
            stack.step_by(memory.shape.reference_bytes()).filter_map(|at| memory.reference(at));
        let path = self.paths.named(Path::ROOT, "running trace");
        for word in registers.general.into_iter().chain(spilled) {
            self.reach(path, Value(word as u64).address());
        }
        Some(())
    }
}
