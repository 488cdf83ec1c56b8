//! Charges each object to the first path that reaches it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use vmscope_luajit_vm::structures::*;

use crate::listing::Unreached;
use crate::names::Names;
use crate::paths::{Label, Path, Paths};
use crate::vm::Vm;

/// The objects whose references are still to be followed. Data comes first: a stack or a trace
/// often has what a variable holds for longer, and under a better name.
#[derive(Clone, Default)]
pub struct Waiting {
    pub data: VecDeque<(usize, Path)>,
    pub stacks: VecDeque<(usize, Path)>,
    pub code: VecDeque<(usize, Path)>,
    pub weak_tables: Vec<(usize, Path)>,
}

#[derive(Clone)]
pub struct Walk<'a> {
    pub vm: Vm<'a>,
    pub unreached: Unreached<'a>,
    pub paths: Paths,
    pub names: Names<'a>,
    pub waiting: Waiting,
    /// Where a path leads with the string at an address as a key.
    pub keys: FxHashMap<(Path, usize), Path>,
    /// By the address of a metatable: whether keys are weak, and whether values are.
    pub modes: FxHashMap<usize, [bool; 2]>,
}

impl Walk<'_> {
    /// If nothing has reached this object yet, the path with that step does.
    #[inline]
    pub fn reach_by(&mut self, path: Path, step: Label, address: Option<usize>) -> Option<()> {
        let address = address.filter(|address| self.unreached.has(*address))?;
        let path = self.paths.after(path, step);
        self.reach(path, address)
    }

    #[inline]
    pub fn reach(&mut self, path: Path, address: usize) -> Option<()> {
        self.unreached.take(address)?;
        let kind = object_type(self.vm.memory(), address)?;
        if kind == object::TABLE {
            // It is charged once its keys have been counted.
            self.waiting.data.push_back((address, path));
            return Some(());
        }
        let own = self.charge(path, address, kind)?;
        match kind {
            object::FUNCTION | object::USERDATA => self.waiting.data.push_back((address, path)),
            object::THREAD => self.waiting.stacks.push_back((address, own)),
            object::PROTOTYPE | object::TRACE => self.waiting.code.push_back((address, path)),
            _ => {}
        }
        Some(())
    }

    /// Gives the path with the object's type at its end.
    #[inline]
    pub fn charge(&mut self, path: Path, address: usize, kind: u8) -> Option<Path> {
        let (label, bytes) = self.measure(address, kind)?;
        let own = self.paths.after(path, label);
        self.paths.charge(own, bytes, 1);
        Some(own)
    }

    #[inline]
    pub fn measure(&mut self, address: usize, kind: u8) -> Option<(Label, usize)> {
        let memory = self.vm.memory();
        Some(match kind {
            object::STRING => (Label::STRING, Text { address, memory }.bytes()?),
            object::UPVALUE => (Label::UPVALUE, Upvalue { address, memory }.bytes()),
            object::PROTOTYPE => {
                (Label::PROTOTYPE, Prototype { address, memory }.bytes()? as usize)
            }
            object::FUNCTION => {
                (Label::FUNCTION, Function { address, memory }.upvalues()?.end - address)
            }
            object::TRACE => (Label::TRACE, Trace { address, memory }.bytes()?),
            object::THREAD => {
                // The global state follows the main thread.
                let header = self.vm.global.checked_sub(self.vm.global().main_address()?)?;
                (
                    Label::COROUTINE,
                    header + SLOT_BYTES * Thread { address, memory }.slots()? as usize,
                )
            }
            object::CDATA => {
                let data = CData { address, memory };
                let (label, type_bytes) = self.names.c_type(data.type_id()?, &mut self.paths);
                (label, data.bytes(type_bytes)?)
            }
            object::TABLE => {
                let table = Table { address, memory };
                let [array, nodes] = table.parts()?;
                (Label::TABLE, table.header_bytes()? + array.len() + nodes.len())
            }
            object::USERDATA => {
                let data = Userdata { address, memory };
                (self.names.userdata(data.metatable()?), data.bytes()?)
            }
            _ => return None,
        })
    }

    pub fn follow_data(&mut self) {
        while let Some((address, path)) = self.waiting.data.pop_front() {
            match object_type(self.vm.memory(), address) {
                Some(object::TABLE) => self.follow_table(address, path),
                Some(object::FUNCTION) => self.follow_function(address, path),
                _ => self.follow_userdata(address, path),
            };
        }
    }

    /// All but the entries of weak tables.
    pub fn follow_all(&mut self) {
        loop {
            self.follow_data();
            if let Some((address, path)) = self.waiting.stacks.pop_front() {
                self.follow_stack(address, path);
            } else if let Some((address, path)) = self.waiting.code.pop_front() {
                self.follow_code(address, path);
            } else {
                return;
            }
        }
    }

    fn follow_userdata(&mut self, address: usize, path: Path) -> Option<()> {
        let data = Userdata { address, memory: self.vm.memory() };
        self.reach_by(path, Label::METATABLE, data.metatable());
        self.reach_by(path, Label::ENVIRONMENT, data.environment());
        let buffer = data.buffer()?;
        let lender = buffer.lender().filter(|_| buffer.is_borrowed());
        for held in [lender, buffer.strings(), buffer.metatables()] {
            self.reach_by(path, self.names.userdata(data.metatable()?), held);
        }
        Some(())
    }
}
