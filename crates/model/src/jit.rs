//! The log of a tracing JIT compiler.

use crate::{AbortId, FunctionId, Name, Place, ThreadId, TraceId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Root,
    /// Starts where a guard of its parent fails.
    Side {
        parent: TraceId,
        exit: u16,
    },
    /// Goes on after the call that ended its parent.
    Stitch {
        parent: TraceId,
    },
}

impl Origin {
    pub fn parent(self) -> Option<TraceId> {
        match self {
            Self::Root => None,
            Self::Side { parent, .. } | Self::Stitch { parent } => Some(parent),
        }
    }

    /// The parent's exit from which a side trace starts.
    pub fn exit(self) -> Option<u16> {
        match self {
            Self::Side { exit, .. } => Some(exit),
            Self::Root | Self::Stitch { .. } => None,
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Side { .. } => "side",
            Self::Stitch { .. } => "stitch",
        }
    }
}

/// How a trace ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// The VM's word: `loop`, `root`, `return`, `interpreter`, `stitch`, `up-recursion`.
    pub kind: Name,
    /// The trace that runs next, which may be this one.
    pub trace: Option<TraceId>,
    /// For a stitch, the function that could not be compiled.
    pub callee: Option<FunctionId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub thread: ThreadId,
    /// The VM's number, which it reuses.
    pub number: u32,
    pub at_ns: u64,
    pub origin: Origin,
    pub start: Place,
    pub link: Link,
    pub ir_count: u32,
    pub machine_bytes: u32,
    /// The exits that were taken or have a side trace, sorted by number.
    pub exits: Vec<Exit>,
    /// `None` for a cold trace past the recording's cap on detail.
    pub body: Option<Box<TraceBody>>,
}

/// An exit has the number of its snapshot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit {
    pub number: u16,
    pub count: u64,
    /// False where the VM stopped reporting it, so that `count` is a lower bound.
    pub exact: bool,
    pub to: Option<TraceId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceBody {
    pub steps: Vec<Step>,
    /// Instruction `n`, as listings and [`Operand::Result`] number them, is `ir[n - 1]`.
    pub ir: Vec<IrInstruction>,
    pub constants: Vec<Constant>,
    pub snapshots: Vec<Snapshot>,
    pub machine: MachineCode,
}

/// One bytecode instruction, or one built-in, in the order that the JIT recorded them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub place: Place,
    /// Calls inlined at this point.
    pub depth: u16,
    /// What stood there at the time, if the VM had patched it: `JLOOP`, and its first and last
    /// operand, which is its trace's number.
    pub patch: Option<(Name, [u16; 2])>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IrInstruction {
    pub opcode: Name,
    /// The type of its result.
    pub kind: Name,
    pub operands: [Operand; 2],
    pub guard: bool,
    /// Its value is carried round the loop.
    pub phi: bool,
    pub location: Location,
    /// The index in `steps` of the bytecode that it came from.
    pub step: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    None,
    /// The number of an IR instruction.
    Result(u32),
    /// An index in `constants`.
    Constant(u32),
    Literal(i32),
    /// A field, a helper function, a conversion, or flags.
    Word(Name),
}

/// Where the compiler keeps an IR instruction's result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location {
    None,
    Register(Name),
    /// A byte offset in the C stack frame.
    Spill(u16),
    /// An allocation or store that was optimised away. A store may know its allocation's number.
    Sunk(Option<u32>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Integer(i64),
    Integer64(i64),
    Number(f64),
    /// `text` may be cut; `length` is that of the whole string.
    String {
        text: Vec<u8>,
        length: u32,
    },
    Function(FunctionId),
    /// An object or raw memory: `table`, `userdata`, `cdata`, `pointer`.
    Address {
        kind: Name,
        address: u64,
    },
    /// Foreign data, as the VM prints it: `ctype<struct point>`.
    Object(String),
    /// `nil`, `true`, `false`.
    Word(Name),
    /// A key, as an index in `constants`, and the hash slot where it is expected.
    Slot {
        key: u32,
        slot: u32,
    },
}

/// What an exit must restore. It is in force from its IR instruction to the next snapshot's.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// The number of the first IR instruction that it covers.
    pub ir: u32,
    /// Where its machine code starts.
    pub offset: u32,
    /// Where the interpreter goes on.
    pub resume: Option<Place>,
    pub slot_count: u16,
    /// The slots that the trace has changed, in order.
    pub slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub number: u16,
    pub value: Operand,
    /// The slot holds the link of an inlined frame.
    pub frame: bool,
    /// The slot holds a metamethod's continuation.
    pub continuation: bool,
}

/// As it was when the trace was finished: exits that got a side trace later are in `Trace::exits`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineCode {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// Where the loop's body starts.
    pub loop_offset: Option<u32>,
    /// What the addresses that the code refers to stand for.
    pub symbols: Vec<(u64, Symbol)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symbol {
    Exit(u16),
    Trace(TraceId),
    Function(Name),
}

/// Attempts to compile that failed alike: same origin, start, place and reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Abort {
    pub thread: ThreadId,
    /// Stable across versions of the VM: `NYIBC`.
    pub code: Name,
    /// In words, with its subject filled in.
    pub reason: String,
    /// What the reason is about: an opcode, a built-in.
    pub subject: Option<String>,
    pub origin: Origin,
    pub start: Place,
    /// The innermost place that has bytecode.
    pub place: Place,
    pub attempts: Vec<Attempt>,
    /// What the first attempt had recorded. Empty past the recording's cap on detail.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attempt {
    pub at_ns: u64,
    /// The number that the trace would have had.
    pub number: u32,
}

/// A loop or function that the VM will not try to compile again. Inferred from its bytecode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blacklisting {
    pub at_ns: u64,
    pub place: Place,
    /// The abort that was one too many.
    pub abort: AbortId,
}

/// The VM threw away every trace of a thread.
#[derive(Clone, Debug, PartialEq)]
pub struct Flush {
    pub thread: ThreadId,
    pub at_ns: u64,
    /// The inferred cause: `maxtrace`, `maxmcode`, `mcode-allocation`, `requested`.
    pub code: Name,
    pub reason: String,
    pub traces: u32,
    pub machine_bytes: u64,
}
