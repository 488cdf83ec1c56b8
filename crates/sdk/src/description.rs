//! What a VM says about itself and its program.

use std::env;

use vmscope_model::{self as model, LoopShape};

use crate::output::OUTPUT_VARIABLE;

/// Counters are kept in an array for each function, so a stray address must not size one.
pub(crate) const LARGEST_PC: u32 = (1 << 22) - 1;

/// How much is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// Nothing. A recorder's methods return at once.
    None,
    /// Exact counts of instructions, branches, loops, calls, memory accesses and costs.
    Counts,
    /// Those, and the times of a random few executions: more of rare and of slow instructions.
    Timing,
    /// Those, and the time of every execution.
    Full,
}

impl Level {
    /// The level that `VMSCOPE_LEVEL` names: `none`, `counts`, `timing` or `full`. Without that,
    /// it is `Timing` if `VMSCOPE_OUTPUT_DIR` is set, and else `None`. `vmscope record` sets both.
    pub fn from_env() -> Self {
        let named = env::var("VMSCOPE_LEVEL").unwrap_or_default();
        let recorded = env::var_os(OUTPUT_VARIABLE).is_some_and(|folder| !folder.is_empty());
        [Self::None, Self::Counts, Self::Timing, Self::Full]
            .into_iter()
            .find(|level| level.stored().name().eq_ignore_ascii_case(&named))
            .unwrap_or(if recorded { Self::Timing } else { Self::None })
    }

    pub(crate) fn stored(self) -> model::Level {
        match self {
            Self::None => model::Level::None,
            Self::Counts => model::Level::Counts,
            Self::Timing => model::Level::Timing,
            Self::Full => model::Level::Full,
        }
    }
}

/// A function of one [`Profiler`](crate::Profiler).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub(crate) u32);

/// A unit of cost of one [`Profiler`](crate::Profiler).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CostId(pub(crate) u32);

/// A kind of instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Opcode {
    pub(crate) name: String,
    pub(crate) is_branch: bool,
    pub(crate) size: u32,
    pub(crate) reads: u32,
    pub(crate) writes: u32,
}

impl Opcode {
    /// An opcode of size 1 that neither branches nor touches memory.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), is_branch: false, size: 1, reads: 0, writes: 0 }
    }

    /// It is a conditional jump. It counts as taken when the next instruction does not follow.
    pub fn branch(self) -> Self {
        Self { is_branch: true, ..self }
    }

    /// How far `pc` moves on after it. Needed only in functions without a listing.
    pub fn size(self, size: u32) -> Self {
        Self { size, ..self }
    }

    /// How often each execution reads memory.
    pub fn reads(self, reads: u32) -> Self {
        Self { reads, ..self }
    }

    /// How often each execution writes memory.
    pub fn writes(self, writes: u32) -> Self {
        Self { writes, ..self }
    }
}

/// A unit of code that is entered and left. Only its name is required.
#[derive(Clone, Debug)]
#[must_use]
pub struct Function {
    pub(crate) name: String,
    pub(crate) is_builtin: bool,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) listing: Vec<Instruction>,
    pub(crate) loops: Vec<LoopShape>,
}

impl Function {
    /// A function without a listing: reports show the opcodes that ran in it.
    pub fn new(name: impl Into<String>) -> Self {
        let (file, line, listing, loops) = Default::default();
        Self { name: name.into(), is_builtin: false, file, line, listing, loops }
    }

    /// It is part of the VM and has no instructions. Its time is also that of the call.
    pub fn builtin(self) -> Self {
        Self { is_builtin: true, ..self }
    }

    /// The file that defines it.
    pub fn file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// The line on which its definition starts, from 1.
    pub fn line(self, line: u32) -> Self {
        Self { line: Some(line).filter(|line| *line > 0), ..self }
    }

    /// Adds to its listing, which must come to hold all of its instructions.
    pub fn listing(mut self, instructions: impl IntoIterator<Item = Instruction>) -> Self {
        self.listing.extend(instructions);
        self
    }

    /// Declares a loop by the `pc` of its first instruction, of the first of its body, and of its
    /// last. Loops are also found without this, but jumps alone cannot always tell a loop's
    /// condition from a `break`, or two loops that start together from one.
    pub fn known_loop(mut self, start: u32, body: u32, end: u32) -> Self {
        self.loops.push(LoopShape { start, end, body });
        self
    }

    pub(crate) fn position(&self, pc: u32) -> Option<usize> {
        self.listing.binary_search_by_key(&pc, |instruction| instruction.pc).ok()
    }
}

/// A row of a [`Function`]'s listing.
#[derive(Clone, Debug)]
#[must_use]
pub struct Instruction {
    pub(crate) pc: u32,
    pub(crate) opcode: u32,
    pub(crate) operands: String,
    pub(crate) line: Option<u32>,
    pub(crate) target: Option<u32>,
}

impl Instruction {
    /// The instruction at `pc`, as [`Recorder::step`](crate::Recorder::step) will report it.
    pub fn new(pc: u32, opcode: u32) -> Self {
        Self { pc, opcode, operands: String::new(), line: None, target: None }
    }

    /// Its operands, as a disassembler would print them.
    pub fn operands(self, operands: impl Into<String>) -> Self {
        Self { operands: operands.into(), ..self }
    }

    /// The source line that it was compiled from, from 1.
    pub fn line(self, line: u32) -> Self {
        Self { line: Some(line).filter(|line| *line > 0), ..self }
    }

    /// The `pc` that it may jump to.
    pub fn target(self, pc: u32) -> Self {
        Self { target: Some(pc), ..self }
    }
}
