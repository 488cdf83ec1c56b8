//! The bit formats of LuaJIT that both the agent and the decoder read.

/// Opcodes that have the same number in every build. Function headers come after them,
/// at a number that depends on the build.
pub mod opcode {
    pub const ITERC: u8 = 69;
    pub const ITERN: u8 = 70;
    pub const ISNEXT: u8 = 72;
    pub const RET: u8 = 74;
    pub const RET1: u8 = 76;
    pub const FORI: u8 = 77;
    pub const JFORI: u8 = 78;
    pub const FORL: u8 = 79;
    pub const JFORL: u8 = 81;
    pub const ITERL: u8 = 82;
    pub const JITERL: u8 = 84;
    pub const LOOP: u8 = 85;
    pub const JLOOP: u8 = 87;
    pub const JMP: u8 = 88;
}

/// One bytecode instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytecode(pub u32);

impl Bytecode {
    pub fn opcode(self) -> u8 {
        self.0 as u8
    }

    pub fn a(self) -> u8 {
        (self.0 >> 8) as u8
    }

    pub fn b(self) -> u8 {
        (self.0 >> 24) as u8
    }

    pub fn c(self) -> u8 {
        (self.0 >> 16) as u8
    }

    pub fn d(self) -> u16 {
        (self.0 >> 16) as u16
    }

    pub fn with_opcode(self, opcode: u8) -> Self {
        Self(self.0 & !0xff | u32::from(opcode))
    }

    /// Where a jump at `pc` goes.
    pub fn target(self, pc: u32) -> u32 {
        pc.wrapping_add(u32::from(self.d())).wrapping_sub(0x7fff)
    }
}

/// References below this are constants; this one is the trace's `BASE`.
pub const IR_BIAS: u16 = 0x8000;

pub mod ir_opcode {
    pub const LOOP: u8 = 17;
    pub const PHI: u8 = 19;
    pub const RENAME: u8 = 20;
    pub const KPRI: u8 = 22;
    pub const KINT: u8 = 23;
    pub const KGC: u8 = 24;
    pub const KPTR: u8 = 25;
    pub const KKPTR: u8 = 26;
    pub const KNULL: u8 = 27;
    pub const KNUM: u8 = 28;
    pub const KINT64: u8 = 29;
    pub const KSLOT: u8 = 30;
    pub const CALLXS: u8 = 99;
    /// The last one, which tells whether a build numbers them as we do.
    pub const CARG: u8 = 100;
    /// The same, until May 2020.
    pub const OLD_CARG: u8 = 99;
}

pub mod ir_type {
    pub const STRING: u8 = 4;
    pub const FUNCTION: u8 = 8;
    pub const CDATA: u8 = 10;
}

/// One IR instruction or constant.
#[derive(Clone, Copy, Debug)]
pub struct Ir(pub u64);

impl Ir {
    pub fn operands(self) -> [u16; 2] {
        [self.0 as u16, (self.0 >> 16) as u16]
    }

    pub fn integer(self) -> i32 {
        self.0 as i32
    }

    pub fn kind(self) -> u8 {
        (self.0 >> 32) as u8 & 0x1f
    }

    pub fn is_phi(self) -> bool {
        self.0 >> 32 & 0x40 != 0
    }

    pub fn is_guard(self) -> bool {
        self.0 >> 32 & 0x80 != 0
    }

    pub fn opcode(self) -> u8 {
        (self.0 >> 40) as u8
    }

    pub fn register(self) -> u8 {
        (self.0 >> 48) as u8
    }

    pub fn spill_slot(self) -> u8 {
        (self.0 >> 56) as u8
    }

    /// The constant's value is the next word.
    pub fn is_wide(self, is_gc64: bool) -> bool {
        use ir_opcode::*;
        matches!((self.opcode(), is_gc64), (KNUM | KINT64, _) | (KGC | KPTR | KKPTR, true))
    }

    /// A constant's number or address.
    pub fn value(self, is_gc64: bool, next: impl FnOnce() -> Option<Self>) -> Option<u64> {
        Some(if self.is_wide(is_gc64) { next()?.0 } else { (self.0 as u32).into() })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    /// Where its entries start in the map. Its PC follows them.
    pub first_entry: u32,
    pub reference: u16,
    pub machine_offset: u16,
    pub slots: u8,
    pub entries: u8,
}

impl Snapshot {
    pub const BYTES: usize = 12;
    /// In the place of the `machine_offset` that older builds do not keep.
    pub const NO_OFFSET: u16 = u16::MAX;

    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let [a, b, c, d, e, f, g, h, slots, _, entries, _] = bytes;
        Self {
            first_entry: u32::from_le_bytes([a, b, c, d]),
            reference: u16::from_le_bytes([e, f]),
            machine_offset: u16::from_le_bytes([g, h]),
            slots,
            entries,
        }
    }

    /// The address of the bytecode where the interpreter goes on, and the links of the inlined
    /// frames, outermost first. `words` is the map from its first entry to the next snapshot's.
    pub fn frames<'a>(
        self,
        is_gc64: bool,
        words: impl DoubleEndedIterator<Item = u32> + ExactSizeIterator + Clone + 'a,
        constant: impl Fn(u16) -> Option<Ir> + 'a,
    ) -> (u64, impl Iterator<Item = FrameLink> + 'a) {
        let mut after = words.clone().skip(self.entries.into());
        let mut word = || u64::from(after.next().unwrap_or(0));
        let resume = if is_gc64 { (word() | word() << 32) >> 8 } else { word() };
        // With GC64 each link is a constant in its slot. Otherwise they follow, innermost first.
        let entries = words.take(if is_gc64 { self.entries.into() } else { 0 }).map(SnapshotEntry);
        let in_slots = entries
            .filter(|entry| entry.slot() > 1 && (entry.is_frame() || entry.is_continuation()))
            .map(move |entry| constant(entry.reference().wrapping_add(1)).map_or(0, |word| word.0));
        let following = after.rev().filter(move |_| !is_gc64).map(u64::from);
        (resume, in_slots.chain(following).map(FrameLink::new))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SnapshotEntry(pub u32);

impl SnapshotEntry {
    pub fn slot(self) -> u8 {
        (self.0 >> 24) as u8
    }

    pub fn reference(self) -> u16 {
        self.0 as u16
    }

    pub fn is_frame(self) -> bool {
        self.0 & 0x1_0000 != 0
    }

    pub fn is_continuation(self) -> bool {
        self.0 & 0x2_0000 != 0
    }
}

/// The word below a frame's slots, which leads to its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameLink {
    /// The address of the bytecode after the call.
    Lua(u64),
    /// The others hold the distance to the frame below, in bytes.
    C(u64),
    Continuation(u64),
    Vararg(u64),
    ProtectedCall(u64),
}

impl FrameLink {
    pub fn new(word: u64) -> Self {
        let distance = word & !7;
        match word & 7 {
            0 | 4 => Self::Lua(word),
            1 | 5 => Self::C(distance),
            2 => Self::Continuation(distance),
            3 => Self::Vararg(distance),
            _ => Self::ProtectedCall(distance),
        }
    }
}

/// A prototype's bytecode follows its header.
#[inline(always)]
pub fn prototype_header_bytes(is_gc64: bool) -> u64 {
    if is_gc64 { 104 } else { 64 }
}

/// The JIT's parameters, in the order of its array.
pub const PARAMETERS: [&str; 15] = [
    "maxtrace",
    "maxrecord",
    "maxirconst",
    "maxside",
    "maxsnap",
    "minstitch",
    "hotloop",
    "hotexit",
    "tryside",
    "instunroll",
    "loopunroll",
    "callunroll",
    "recunroll",
    "sizemcode",
    "maxmcode",
];

pub const EXITS_PER_GROUP: usize = 32;
pub const EXIT_STUB_BYTES: u64 = 4;

/// An address as the VM prints it: whole bytes, and at least four.
pub fn pointer_text(address: u64) -> String {
    let digits = (64 - address.leading_zeros() as usize).div_ceil(8).max(4) * 2;
    if address == 0 { "NULL".into() } else { format!("0x{address:0digits$x}") }
}
