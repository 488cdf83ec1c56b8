//! The program: source text, functions and their bytecode.

use crate::{FunctionId, Name, SourceId};

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// A path, a chunk's name, or a short stable label for a chunk made from a string.
    pub name: String,
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum FunctionKind {
    /// Written in the VM's language.
    #[default]
    Script,
    /// Part of the VM: a built-in, a BIF.
    Builtin,
    /// Foreign code: a C function, a NIF.
    Native,
    /// A frame that is no function: a zone, `sleep`, a garbage collection, a cut stack.
    Marker,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    /// As people know it: `json.encode`, `Enum.map/2`.
    pub name: String,
    /// Its whole frame in collapsed stacks, where that is not `name (file:line)`:
    /// `Elixir.Enum:map/2`. Without a source or a label, the frame is the name.
    pub label: Option<String>,
    /// What the VM's own listings call it, or its chunk, where that differs: `ipairs_aux`.
    pub vm_name: Option<String>,
    pub kind: FunctionKind,
    /// As people know it: `lists`, `Enum`. Without one, readers go by the name and the file.
    pub module: Option<String>,
    /// The application or package that its module belongs to: `stdlib`.
    pub application: Option<String>,
    /// For a frame of the native stack: the file name of its executable or shared library, such
    /// as `libc.so.6`, or `kernel`. A C function that the VM's own stack shows has none.
    pub library: Option<String>,
    pub source: Option<SourceId>,
    /// The lines of its definition.
    pub lines: Option<Lines>,
    /// Sorted by `pc`, as compiled: without the VM's later patches.
    pub code: Vec<Instruction>,
    /// What the runtime noticed about it, such as `jit-off`; or what a group stands for.
    pub marks: Vec<Name>,
}

impl Function {
    /// The mark of one that is in a trace whose bytecode was not kept.
    pub const TRACED: &str = "traced";

    pub fn named(name: impl Into<String>, kind: FunctionKind) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }

    /// Whether it comes from unwinding the native stack, and not from the VM's own.
    pub fn is_native_frame(&self) -> bool {
        self.library.is_some() && self.kind != FunctionKind::Script
    }

    /// A native frame's library, unless its name tells that, as `libc.so.6+0x1a2b0` does.
    pub fn unnamed_library(&self) -> Option<&str> {
        let named = self.name.split_once("+0x").map_or(&*self.name, |(library, _)| library);
        let library = self.library.as_deref().filter(|_| self.is_native_frame())?;
        (named.trim_matches(['[', ']']) != library).then_some(library)
    }

    pub fn instruction(&self, pc: u32) -> Option<&Instruction> {
        // Most VMs number their instructions from zero.
        self.code
            .get(pc as usize)
            .filter(|guess| guess.pc == pc)
            .or_else(|| self.code.get(self.code.binary_search_by_key(&pc, |it| it.pc).ok()?))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub pc: u32,
    pub opcode: Name,
    pub operands: String,
    /// The constants and variables that the operands stand for.
    pub comment: String,
    pub line: Option<u32>,
    /// Where it may jump to.
    pub target: Option<u32>,
}

/// Source lines from `first` to `last`, both included, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lines {
    pub first: u32,
    pub last: u32,
}

impl Lines {
    pub fn single(line: u32) -> Self {
        Self { first: line, last: line }
    }

    /// The smallest range that holds both.
    pub fn span(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn contains(self, line: u32) -> bool {
        (self.first..=self.last).contains(&line)
    }
}

/// An instruction, or a function that has none, such as a built-in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub function: FunctionId,
    pub pc: Option<u32>,
}
