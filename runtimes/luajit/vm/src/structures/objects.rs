//! Values, and the collectable objects other than threads.

use std::ops::Range;

use super::heap::{Heap, Ref};
use crate::protocol::{Callable, NATIVE_OBJECT};
use crate::raw::{Bytecode, Ir, Snapshot, prototype_header_bytes};

view!(
    /// `GCfunc`
    Function {
        builtin_id "ffid": u8 = [10, 6];
        upvalue_count "nupvalues": u8 = [11, 7];
        environment "env": Ref = [16, 8];
        first_bytecode "pc": Ref = [32, 16];
        native_address "f": usize = [40, 24];
        first_upvalue "upvalue[0]": u64 = [48, 32];
    }
);
view!(
    /// `GCproto`
    Prototype {
        parameters "numparams": u8 = [10, 6];
        frame_slots "framesize": u8 = [11, 7];
        instructions "sizebc": u32 = [12, 8];
        constants "k": Ref = [32, 16];
        object_count "sizekgc": u32 = [48, 24];
        number_count "sizekn": u32 = [52, 28];
        bytes "sizept": u32 = [56, 32];
        flags "flags": u8 = [61, 37];
        first_trace "trace": u16 = [62, 38];
        chunk_name "chunkname": Ref = [64, 40];
        first_line "firstline": u32 = [72, 44];
        lines "numline": u32 = [76, 48];
        line_table "lineinfo": Ref = [80, 52];
        upvalue_names "uvinfo": Ref = [88, 56];
        variables "varinfo": Ref = [96, 60];
    }
);
view!(CData { type_id "ctypeid": u16 = [10, 6]; payload "what follows GCcdata": u64 = [16, 8]; });
view!(CType { info "info": u32 = [0, 0]; bytes "size": u32 = [4, 4]; name "name": Ref = [16, 12]; });
view!(Text { old_length "GCstr.len": u32 = [16, 12]; new_length "GCstr.len": u32 = [20, 16]; });
view!(
    /// `GCtab`
    Table {
        colocated "colo": u8 = [11, 7];
        array "array": Ref = [16, 8];
        metatable "metatable": Ref = [32, 16];
        nodes "node": Ref = [40, 20];
        array_slots "asize": u32 = [48, 24];
        node_mask "hmask": u32 = [52, 28];
    }
);
view!(
    /// `GCtrace`
    Trace {
        new_snapshot_count "nsnap": u16 = [10, 6];
        next_reference "nins": u32 = [12, 8];
        ir "ir": usize = [32, 16];
        lowest_constant "nk": u32 = [40, 24];
        new_map_entries "nsnapmap": u32 = [44, 28];
        snapshots "snap": usize = [48, 32];
        map "snapmap": usize = [56, 40];
        start_prototype "startpt": Ref = [64, 48];
        start_address "startpc": Ref = [72, 52];
        start_instruction "startins": u32 = [80, 56];
        machine_bytes "szmcode": u32 = [84, 60];
        machine_address "mcode": usize = [88, 64];
        loop_offset "mcloop": u32 = [96, 72];
        stack_adjustment "spadjust": u16 = [102, 78];
        number "traceno": u16 = [104, 80];
        link "link": u16 = [106, 82];
        next_root "nextroot": u16 = [110, 86];
        next_side "nextside": u16 = [112, 88];
        new_link_type "linktype": u8 = [116, 92];
        old_link_type "linktype, before 2019": u8 = [11, 7];
        old_snapshot_count "nsnap, before 2019": u16 = [44, 28];
        old_map_entries "nsnapmap, before 2019": u16 = [46, 30];
    }
);

/// The type byte of collectable objects, which is also the complement of their values' tag.
pub mod object {
    pub const STRING: u8 = 4;
    pub const UPVALUE: u8 = 5;
    pub const THREAD: u8 = 6;
    pub const PROTOTYPE: u8 = 7;
    pub const FUNCTION: u8 = 8;
    pub const TRACE: u8 = 9;
    pub const CDATA: u8 = 10;
    pub const TABLE: u8 = 11;
    pub const USERDATA: u8 = 12;
}

/// `sizeof(Node)`
pub const NODE_BYTES: usize = 24;

/// `gct`
#[inline(always)]
pub fn object_type(memory: Heap<'_>, address: usize) -> Option<u8> {
    address
        .is_multiple_of(memory.shape.reference_bytes())
        .then(|| memory.read(address.wrapping_add(memory.shape.pick([9, 5]))))?
}

/// The contents of a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value(pub u64);

impl Value {
    const INTEGER: u32 = 13;
    pub const FALSE: Self = Self(!(1 << 47));

    pub fn of(kind: u8, address: usize) -> Self {
        Self(!u64::from(kind) << 47 | address as u64)
    }

    /// From a slot's bits. Without GC64 the tag is the upper half.
    #[inline(always)]
    pub fn new(memory: Heap<'_>, bits: u64) -> Self {
        const LIGHT_USERDATA: u8 = 3;
        match !(bits >> 32) as u32 {
            _ if memory.shape.is_gc64 => Self(bits),
            tag @ ..Self::INTEGER => Self::of(tag as u8, bits as u32 as usize),
            0x8000..0x10000 => Self::of(LIGHT_USERDATA, 0),
            _ => Self(bits),
        }
    }

    pub fn at(memory: Heap<'_>, address: usize) -> Option<Self> {
        Some(Self::new(memory, memory.read(address)?))
    }

    fn tag(self) -> u32 {
        !(self.0 as i64 >> 47) as u32
    }

    pub fn address(self) -> usize {
        self.0 as usize & ((1 << 47) - 1)
    }

    pub fn object(self, kind: u8) -> Option<usize> {
        (self.tag() == u32::from(kind)).then(|| self.address())
    }

    /// The address of an object of any type.
    #[inline(always)]
    pub fn collectable(self) -> Option<usize> {
        (object::STRING.into()..=object::USERDATA.into())
            .contains(&self.tag())
            .then(|| self.address())
    }

    #[inline(always)]
    pub fn is_nil(self) -> bool {
        self.tag() == 0
    }

    #[inline(always)]
    pub fn number(self) -> Option<f64> {
        match self.tag() {
            Self::INTEGER => Some(f64::from(self.0 as i32)),
            tag => (tag > Self::INTEGER).then(|| f64::from_bits(self.0)),
        }
    }

    #[inline(always)]
    pub fn integer(self) -> Option<i32> {
        self.number().map(|number| number as i32)
    }
}

impl<'a> Function<'a> {
    /// The two values of `builtin_id` that stand for no built-in.
    pub const LUA: u8 = 0;
    pub const C: u8 = 1;

    pub fn at(memory: Heap<'a>, address: usize) -> Option<Self> {
        (object_type(memory, address)? == object::FUNCTION).then_some(Self { address, memory })
    }

    /// For a C function or a built-in.
    pub fn c_upvalue(self, index: u8) -> Option<Value> {
        let first = self.address + self.memory.shape.pick([48, 32]);
        (index < self.upvalue_count()?)
            .then(|| Value::at(self.memory, first + 8 * usize::from(index)))?
    }

    #[inline(always)]
    pub fn callable(self) -> Option<Callable> {
        Some(match self.builtin_id()? {
            Self::LUA => Callable::Lua(
                (self.first_bytecode()? as u64)
                    .checked_sub(prototype_header_bytes(self.memory.shape.is_gc64))?,
            ),
            Self::C if self.upvalue_count()? == 0 => {
                Callable::Native(self.native_address()? as u64)
            }
            Self::C => Callable::Native(NATIVE_OBJECT | self.address as u64),
            id => Callable::Builtin(id),
        })
    }
}

impl<'a> Prototype<'a> {
    #[inline(always)]
    pub fn at(memory: Heap<'a>, address: usize) -> Option<Self> {
        (object_type(memory, address)? == object::PROTOTYPE).then_some(Self { address, memory })
    }

    pub fn code(self) -> usize {
        self.address + prototype_header_bytes(self.memory.shape.is_gc64) as usize
    }

    /// The one whose bytecode holds an address. Only its first instruction is a function's header.
    pub fn around(memory: Heap<'a>, address: usize, funcf: u8) -> Option<Self> {
        const LONGEST_FUNCTION: usize = 1 << 16;
        let backwards = (0..LONGEST_FUNCTION).map(|back| address.wrapping_sub(4 * back));
        let mut opcodes =
            backwards.map_while(|address| Some((address, memory.read::<u8>(address)?)));
        let (header, _) = opcodes.find(|(_, opcode)| *opcode >= funcf)?;
        Self::at(memory, header.checked_sub(prototype_header_bytes(memory.shape.is_gc64) as usize)?)
    }

    #[inline(always)]
    pub fn instruction(self, pc: u32) -> Option<Bytecode> {
        (pc < self.instructions()?)
            .then(|| self.memory.read(self.code() + 4 * pc as usize).map(Bytecode))?
    }

    /// The instruction before `next`, which is what the interpreter's PC and a return address mean.
    pub fn pc_before(self, next: usize) -> Option<u32> {
        let pc = next.checked_sub(self.code() + 4).filter(|offset| offset.is_multiple_of(4))? / 4;
        (pc < self.instructions()? as usize).then_some(pc as u32)
    }

    /// The address of a collectable constant.
    pub fn object(self, index: u32) -> Option<usize> {
        let distance = self.memory.shape.reference_bytes() * (index as usize + 1);
        self.memory.reference(self.constants()?.wrapping_sub(distance))
    }

    pub fn is_jit_off(self) -> bool {
        self.flags().is_some_and(|flags| flags & 0x08 != 0)
    }

    /// `PROTO_ILOOP`
    pub fn has_blacklisted_loop(self) -> bool {
        self.flags().is_some_and(|flags| flags & 0x10 != 0)
    }
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn at(memory: Heap<'a>, address: usize) -> Option<Self> {
        (object_type(memory, address)? == object::STRING).then_some(Self { address, memory })
    }

    #[inline(always)]
    pub fn length(self) -> Option<u32> {
        if self.memory.shape.has_string_ids { self.new_length() } else { self.old_length() }
    }

    /// Where its first bytes are, up to a limit.
    #[inline(always)]
    pub fn start(self, most: usize) -> Option<Range<usize>> {
        let first = self.address + self.memory.shape.text_header_bytes();
        Some(first..first + most.min(self.length()? as usize))
    }

    pub fn read(self, buffer: &mut [u8]) -> Option<&[u8]> {
        let bytes = self.start(buffer.len())?;
        let buffer = &mut buffer[..bytes.len()];
        self.memory.copy(bytes.start, buffer)?;
        Some(buffer)
    }
}

impl<'a> Table<'a> {
    pub fn capacity(self) -> Option<u32> {
        self.array_slots()?.checked_add(self.node_mask()?.checked_add(1)?)
    }

    /// As `#` gives it, as far as the array part goes.
    pub fn length(self) -> Option<u32> {
        let (array, mut filled, mut empty) = (self.array()?, 0, self.array_slots()?);
        while filled + 1 < empty {
            let middle = filled.midpoint(empty);
            let is_nil = Value::at(self.memory, array.wrapping_add(8 * middle as usize))?.is_nil();
            *(if is_nil { &mut empty } else { &mut filled }) = middle;
        }
        Some(filled)
    }

    /// The address of each entry's value in the hash part, its key and that value.
    pub fn entries(self, most: u32) -> impl Iterator<Item = (usize, Value, Value)> {
        let nodes = self.nodes().unwrap_or(0);
        let count = self.node_mask().map_or(0, |mask| mask.saturating_add(1).min(most));
        (0..count as usize).filter_map(move |index| {
            let address = nodes.wrapping_add(index * NODE_BYTES);
            let [value, key] = self.memory.read(address)?;
            Some((address, Value::new(self.memory, key), Value::new(self.memory, value)))
        })
    }

    /// The entries with a string as their key, but for nils, whose key may have been collected.
    pub fn fields(self, most: u32) -> impl Iterator<Item = (Text<'a>, Value)> {
        self.entries(most).filter(|(.., value)| !value.is_nil()).filter_map(
            move |(_, key, value)| {
                Some((Text { address: key.object(object::STRING)?, memory: self.memory }, value))
            },
        )
    }

    pub fn field(self, name: &str) -> Option<Value> {
        let is_named = |key: &Text<'_>| key.read(&mut [0; 32]) == Some(name.as_bytes());
        self.fields(1 << 16).find(|(key, _)| is_named(key)).map(|(_, value)| value)
    }

    pub fn table(self, name: &str) -> Option<Self> {
        Some(Self { address: self.field(name)?.object(object::TABLE)?, ..self })
    }

    /// `package.loaded`, in the registry. It is looked up each time, as the program may replace it.
    pub fn loaded_modules(self) -> Option<Self> {
        self.table("_LOADED")
    }

    /// The value under a number in a small table's hash part, after its address.
    pub fn entry(self, number: i32) -> Option<(usize, Value)> {
        let mut entries = self.entries(64);
        let (address, _, value) =
            entries.find(|(_, key, _)| key.number() == Some(number.into()))?;
        Some((address, value))
    }
}

impl CData<'_> {
    pub fn payload_address(self) -> u64 {
        (self.address + self.memory.shape.pick([16, 8])) as u64
    }
}

impl Trace<'_> {
    /// Whether it has the layout from before 2019, with 8 bytes to a snapshot. Its map follows those.
    fn is_old(self) -> Option<bool> {
        let bytes = self.map()?.wrapping_sub(self.snapshots()?);
        Some(
            !self.memory.shape.is_modern
                && bytes != Snapshot::BYTES * usize::from(self.new_snapshot_count()?),
        )
    }

    pub fn link_type(self) -> Option<u8> {
        if self.is_old()? { self.old_link_type() } else { self.new_link_type() }
    }

    pub fn snapshot_count(self) -> Option<u16> {
        if self.is_old()? { self.old_snapshot_count() } else { self.new_snapshot_count() }
    }

    pub fn map_entries(self) -> Option<u32> {
        if self.is_old()? { self.old_map_entries().map(u32::from) } else { self.new_map_entries() }
    }

    /// In today's layout.
    pub fn snapshot(self, index: usize) -> Option<[u8; Snapshot::BYTES]> {
        let [no, offset] = Snapshot::NO_OFFSET.to_le_bytes();
        if self.is_old()? {
            let [a, b, c, d, e, f, g, h] =
                self.memory.read(self.snapshots()?.wrapping_add(8 * index))?;
            return Some([a, b, 0, 0, c, d, no, offset, e, f, g, h]);
        }
        let bytes = self.memory.read(self.snapshots()?.wrapping_add(Snapshot::BYTES * index))?;
        let [a, b, c, d, e, f, g, h, i, j, _, _] = bytes;
        Some(if self.memory.shape.is_modern {
            bytes
        } else {
            [a, b, c, d, e, f, no, offset, g, h, i, j]
        })
    }

    #[inline(always)]
    pub fn instruction(self, reference: u32) -> Option<Ir> {
        self.memory.read(self.ir()?.wrapping_add(8 * reference as usize)).map(Ir)
    }

    pub fn machine_code(self) -> Option<Range<usize>> {
        let start = self.machine_address()?;
        Some(start..start.checked_add(self.machine_bytes()? as usize)?)
    }
}
