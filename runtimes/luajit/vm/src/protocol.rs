//! The journal's records, as the agent writes and the decoder reads them.
//!
//! Numbers are little-endian, and `bytes` follow their `u32` length. `state` is a `u32` that names
//! a Lua state. Code is known by its address, and is sent before whatever refers to it.

/// The runtime's name in journals and recordings.
pub const RUNTIME: &str = "luajit";
/// Has the Lua code that `vmscope tune` wants each new state to run.
pub const TUNING_VARIABLE: &str = "VMSCOPE_LUAJIT_TUNING";

pub mod kind {
    /// version bytes, architecture bytes, folder bytes, the interpreter's start u64 and end u64,
    /// has GC64 u8, opcode of `FUNCF` u8, last IR opcode u8,
    /// helper addresses bytes, built-ins bytes (lines of `id name`)
    pub const HELLO: u16 = 1;
    /// state, time u64, inherited through a fork u8
    pub const OPEN: u16 = 4;
    /// state
    pub const CLOSE: u16 = 5;
    /// state, flags u32, parameters u32 each
    pub const PARAMETERS: u16 = 6;
    /// chunk name bytes, text bytes, then prototypes, each parent before its children:
    /// address u64, parameters u8, first line u32, lines u32, code bytes, numbers bytes,
    /// line table bytes, upvalue names bytes, variables bytes, count u32, [`super::constant`]s
    pub const CODE: u16 = 7;
    /// identity u64, code address u64, its offset u64 in a library, that one's path bytes,
    /// then the keys that lead to the function, as bytes each (none if it was not found)
    pub const NATIVE: u16 = 8;
    /// state, time u64, number u16, [`super::Start`], fresh u8, counted u8, link u16, link type u8,
    /// last function u64, the machine code's length u32, the IR's u32,
    /// machine address u64, loop offset u32, machine code bytes,
    /// constants bytes, IR bytes, snapshots bytes, snapshot map bytes, exit stub groups bytes,
    /// steps bytes, loop substitutions bytes, count u32 of (reference u16, value u64, text bytes)
    /// for string and function constants, then (address u64, name bytes) for foreign calls and data.
    /// An outline leaves out the machine code, the five arrays after it, and the constants.
    pub const TRACE: u16 = 9;
    /// state, time u64, number u16, [`super::Start`], blacklisted u8, function u64, pc u32,
    /// error u32, its number u32, its function u64, its text bytes, steps bytes
    pub const ABORT: u16 = 10;
    /// state, time u64. From outside, then: the most traces u32 that it was seen to hold.
    pub const FLUSH: u16 = 11;
    /// state, trace u16, exit u16, count u32
    pub const EXIT: u16 = 12;
    /// state, the trace's machine address u64, exit u16, count u64
    pub const COUNTED_EXIT: u16 = 13;
    /// state, `Measure` u8, time u64, weight u64, [`super::Phase`] u8, [`super::flag`]s u8,
    /// [`super::Failure`] u8 or 255, trace u16, return address u64, the helper u64 that it has called,
    /// the registers that unwinding needs u64 each, the innermost C frame u64, its request's
    /// [`super::SpanTag`] u64, the size u32 of what it works on, the name bytes of
    /// the chunk that is being loaded, bytes from the stack pointer up, then [`super::Frame`]s, innermost first
    pub const SAMPLE: u16 = 14;
    /// state, time u64, then the previous PC u64, the PC u64 and a count u64 for each step
    pub const EDGES: u16 = 15;
    /// state. Its traces were flushed at some time when the agent was not listening.
    pub const FORGET_TRACES: u16 = 16;
    /// folder bytes. The process has changed to it.
    pub const FOLDER: u16 = 17;
    /// chunk name bytes, text bytes: the file of that name, where the decoder cannot look itself.
    pub const SOURCE: u16 = 18;
    /// address u64, path bytes, its first bytes. It replaces those that lay there before.
    pub const LIBRARY: u16 = 19;
    /// number u16, text bytes
    pub const SPAN_NAME: u16 = 20;
    /// state, and for each: the time u64 of its end, its length u64, [`super::SpanTag`] u64
    pub const SPANS: u16 = 21;
    /// state, time u64, how long u64 its thread has been ready to run since the last such record
    pub const RUNNABLE: u16 = 22;
    /// text bytes, pattern bytes: the arguments of the built-in that the next sample is in
    pub const PATTERN: u16 = 23;
    /// state, number u64, the collections u32 that have marked. The state's last `SAMPLE` of live
    /// bytes was of this block.
    pub const BLOCK: u16 = 30;
    /// state, a block's number u64, by the collector u8, the number u64 of its successor or zero
    pub const FREED: u16 = 31;
    /// state, time u64, the collections u32 that have swept, the heap's bytes u64, and all that it
    /// has allocated u64
    pub const HEAP: u16 = 32;
}

/// About a sample.
pub mod flag {
    /// Its stack is too deep.
    pub const CUT: u8 = 1;
    pub const IN_KERNEL: u8 = 2;
    pub const LEAVING_TRACE: u8 = 4;
    /// Its native frames are wanted.
    pub const NATIVE: u8 = 8;
    /// They are those of the state's last sample of waiting.
    pub const STILL_ASLEEP: u8 = 16;
}

/// Tells Lua threads apart, nearly always. Never zero.
pub fn thread_mark(address: usize) -> u16 {
    (address >> 2) as u16 | 1
}

/// How the chunks of zones and of a captured function's wrapper are named, before the span's name.
pub const ZONE_CHUNK: &str = "vmscope zone: ";
pub const CAPTURE_CHUNK: &str = "vmscope capture: ";

/// In a `TRACE` record: those from the machine code to the exit stub groups.
pub const TRACE_ARRAYS: usize = 6;

/// Tells which span a record is about.
#[derive(Clone, Copy)]
pub struct SpanTag {
    /// As a `SPAN_NAME` has it.
    pub name: u16,
    /// The [`thread_mark`] of a call's coroutine, or a request's number with [`SpanTag::REQUEST`].
    pub owner: u32,
}

impl SpanTag {
    pub const REQUEST: u32 = 1 << 31;

    /// Zero stands for none.
    pub fn pack(self) -> u64 {
        u64::from(self.name) << 32 | u64::from(self.owner)
    }

    pub fn unpack(word: u64) -> Option<Self> {
        (word != 0).then_some(Self { name: (word >> 32) as u16, owner: word as u32 })
    }
}

/// The tag of a prototype's collectable constant.
pub mod constant {
    pub const OTHER: u8 = 0;
    /// whole length u32, its start bytes
    pub const STRING: u8 = 1;
    /// address u64, first line u32
    pub const PROTOTYPE: u8 = 2;
}

/// Stands for a `u32` that is absent.
pub const NONE: u32 = u32::MAX;

/// More of a chunk's text than this is not kept.
pub const MOST_SOURCE_BYTES: usize = 4 << 20;

/// Marks a C function that is known by an object of the VM, because others share its code.
pub const NATIVE_OBJECT: u64 = 1 << 56;

/// A function, packed into a word. Zero is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionWord(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callable {
    /// The address of its prototype.
    Lua(u64),
    Builtin(u8),
    /// The address of its machine code, or [`NATIVE_OBJECT`] and that of its closure.
    Native(u64),
}

impl FunctionWord {
    const BUILTIN: u64 = 1 << 62;
    const NATIVE: u64 = 1 << 63;

    pub fn pack(callable: Callable) -> Self {
        Self(match callable {
            Callable::Lua(address) => address,
            Callable::Builtin(id) => Self::BUILTIN | u64::from(id),
            Callable::Native(address) => Self::NATIVE | address,
        })
    }

    pub fn unpack(self) -> Option<Callable> {
        match self.0 {
            0 => None,
            word if word & Self::NATIVE != 0 => Some(Callable::Native(word & !Self::NATIVE)),
            word if word & Self::BUILTIN != 0 => Some(Callable::Builtin(word as u8)),
            word => Some(Callable::Lua(word)),
        }
    }
}

/// Where an attempt to compile began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Start {
    pub function: FunctionWord,
    pub pc: u32,
    /// Zero for a root trace.
    pub parent: u16,
    /// [`Start::STITCH`] after a stitch.
    pub exit: u16,
}

/// One recorded bytecode instruction or built-in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    pub function: FunctionWord,
    pub pc: u32,
    /// As it stood in memory, patches included.
    pub instruction: u32,
    /// The first IR reference that it may emit.
    pub next_ir: u16,
    pub depth: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub function: FunctionWord,
    pub pc: u32,
    /// Non-zero if the JIT is off for this function.
    pub jit_off: u16,
    /// The [`thread_mark`] of its thread if C code has called it, or else zero.
    pub entered: u16,
}

/// Gives a struct of words its place in a record.
macro_rules! fixed_size {
    ($name:ident, $bytes:literal, $($field:ident: $word:ident),*) => {
        impl $name {
            pub const BYTES: usize = $bytes;

            #[inline]
            pub fn to_bytes(self) -> [u8; $bytes] {
                let mut bytes = [0; $bytes];
                bytes[..8].copy_from_slice(&self.function.0.to_le_bytes());
                let mut at = 8;
                $(
                    at += size_of::<$word>();
                    bytes[at - size_of::<$word>()..at].copy_from_slice(&self.$field.to_le_bytes());
                )*
                bytes
            }

            #[inline]
            pub fn read(cursor: &mut vmscope_journal::Cursor<'_>) -> Option<Self> {
                Some(Self { function: FunctionWord(cursor.u64()?), $($field: cursor.$word()?),* })
            }
        }
    };
}

fixed_size!(Start, 16, pc: u32, parent: u16, exit: u16);
fixed_size!(Frame, 16, pc: u32, jit_off: u16, entered: u16);

/// A step is one word, of its instruction, its `next_ir` and the low half of its `pc`. Two more
/// stand before it where the rest is not as in the step before.
impl Step {
    /// In the place of an instruction, which never has this opcode.
    const HEADING: u32 = u32::MAX;

    #[inline(always)]
    fn word(instruction: u32, first: u16, second: u16) -> [u8; 8] {
        (u64::from(instruction) | u64::from(first) << 32 | u64::from(second) << 48).to_le_bytes()
    }

    #[inline(always)]
    pub fn shares_heading_with(self, other: Self) -> bool {
        (self.function, self.depth, self.pc >> 16) == (other.function, other.depth, other.pc >> 16)
    }

    #[inline(always)]
    pub fn heading(self) -> [[u8; 8]; 2] {
        [
            Self::word(Self::HEADING, self.depth, (self.pc >> 16) as u16),
            self.function.0.to_le_bytes(),
        ]
    }

    #[inline(always)]
    pub fn to_bytes(self) -> [u8; 8] {
        Self::word(self.instruction, self.next_ir, self.pc as u16)
    }

    pub fn read_all(bytes: &[u8]) -> Vec<Self> {
        let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let (mut steps, mut heading) = (Vec::with_capacity(words.len()), Self::default());
        while let Some(word) = words.next() {
            let (instruction, first, second) =
                (word as u32, (word >> 32) as u16, (word >> 48) as u32);
            if instruction == Self::HEADING {
                let function = FunctionWord(words.next().unwrap_or(0));
                heading = Self { function, depth: first, pc: second << 16, ..heading };
            } else {
                steps.push(Self {
                    instruction,
                    next_ir: first,
                    pc: heading.pc | second,
                    ..heading
                });
            }
        }
        steps
    }
}

impl Start {
    pub const STITCH: u16 = u16::MAX;

    /// The exit that a side trace takes if the stack is too small for it. Zero for other traces.
    pub fn parent_exit(self) -> usize {
        if self.exit == Self::STITCH { 0 } else { self.exit.into() }
    }
}

macro_rules! byte_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$note])* $variant),* }

        impl $name {
            pub fn from_byte(byte: u8) -> Option<Self> {
                [$(Self::$variant),*].get(usize::from(byte)).copied()
            }
        }
    };
}

byte_enum!(Phase {
    /// The host runs, and no Lua code has called it.
    Host,
    Interpreting,
    /// In a trace or its helper. The innermost frame is the one that the trace started in.
    Trace,
    Collecting,
    CollectingForTrace,
    Compiling,
});
byte_enum!(
    /// Why a sample has no stack.
    Failure {
        Unreadable,
        BaseOutsideStack,
        NoFunction,
        PcOutsideFunction,
        BadLink,
        Undescribed,
    }
);

impl Failure {
    /// As a report has it.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Unreadable | Self::BaseOutsideStack => "a Lua stack was being moved",
            Self::NoFunction | Self::BadLink => "a frame was half built",
            Self::PcOutsideFunction => "a call or a return was under way",
            Self::Undescribed => "a function could not be sent",
        }
    }
}

#[test]
fn steps_come_back_with_what_their_heading_holds() {
    let function = FunctionWord::pack(Callable::Native(u64::from(u32::MAX)));
    let first = Step { function, pc: 0x1_0002, instruction: 3, next_ir: 0x8004, depth: 5 };
    let (second, third) = (Step { pc: 0x1_0003, ..first }, Step { pc: NONE, ..first });
    assert!(second.shares_heading_with(first) && !third.shares_heading_with(second));
    let words = [
        &first.heading()[..],
        &[first, second].map(Step::to_bytes),
        &third.heading(),
        &[third.to_bytes()],
    ];
    assert_eq!(Step::read_all(words.concat().as_flattened()), [first, second, third]);
}
