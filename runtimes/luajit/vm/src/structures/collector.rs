//! The collector's state, and what only it looks at: the lists of objects, and their sizes.

use std::ops::Range;

use super::heap::{Heap, Ref};
use super::objects::*;
use super::state::{Global, SLOT_BYTES, vm_state};

view!(
    /// `GCState`
    Collector {
        total "total": Ref = [0, 0];
        white "currentwhite": u8 = [16, 8];
        phase "state": u8 = [17, 9];
        first_object "root": Ref = [24, 16];
        last_to_finalise "mmudata": Ref = [64, 36];
    }
);
view!(
    /// `GCHeader`
    Object { next "nextgc": Ref = [0, 0]; marks "marked": u8 = [8, 4]; }
);
view!(Upvalue { slot "GCupval.v": Ref = [32, 16]; });
view!(
    /// `GCudata`
    Userdata {
        variety "udtype": u8 = [10, 6];
        environment "env": Ref = [16, 8];
        length "len": u32 = [24, 12];
        metatable "metatable": Ref = [32, 16];
    }
);
view!(
    /// `SBuf` from 2021 on, and the rest of an `SBufExt`
    Buffer {
        end "e": usize = [8, 8];
        start "b": usize = [16, 16];
        flagged_thread "L": Ref = [24, 24];
        lender "cowref": Ref = [32, 28];
        strings "dict_str": Ref = [48, 40];
        metatables "dict_mt": Ref = [56, 44];
    }
);

/// `LJ_GC_FIXED`
const FIXED: u8 = 0x20;

impl<'a> Collector<'a> {
    /// From the `global_State`, in builds from June 2020 on.
    pub const OFFSET: usize = 16;

    /// Older builds and their forks have the table of strings and more in front of it.
    pub fn find(global: Global<'a>) -> Option<Self> {
        const LAST_PHASE: u8 = 5;
        let memory = global.memory;
        let offsets = (Self::OFFSET..usize::from(memory.shape.hook_mask)).step_by(8);
        offsets.map(|offset| Self { address: global.address + offset, memory }).find(|it| {
            it.white().is_some_and(|white| [FIXED | 1, FIXED | 2].contains(&white))
                && it.phase().is_some_and(|phase| phase <= LAST_PHASE)
                && it.first_object().and_then(|first| object_type(memory, first)).is_some()
        })
    }

    /// `GCSsweepstring` or `GCSsweep`: what it has found dead has not all been freed.
    pub fn is_sweeping(self) -> Option<bool> {
        Some(matches!(self.phase()?, 3 | 4))
    }
}

impl Global<'_> {
    /// The address of `str.tab`, which `str.mask` and `str.num` follow.
    fn strings(self) -> usize {
        let shape = self.memory.shape;
        let behind_masks = (usize::from(shape.hook_mask) + 3).next_multiple_of(8);
        self.address + if shape.has_string_ids { behind_masks } else { 0 }
    }

    /// The table of strings, and how many chains it has.
    pub fn string_chains(self) -> Option<(usize, usize)> {
        let mask: u32 = self.memory.read(self.strings() + 8)?;
        Some((self.memory.read(self.strings())?, mask as usize + 1))
    }

    /// Whether a block of this size is being allocated for a new table of strings. That doubles
    /// when it is full, and the collector halves it.
    pub fn is_resizing_strings(self, bytes: usize) -> Option<bool> {
        let [mask, count] = self.memory.read::<[u32; 2]>(self.strings() + 8)?;
        let old = (mask as usize + 1) * self.memory.shape.reference_bytes();
        let is_halving = 2 * bytes == old && self.vm_state()? == vm_state::COLLECTOR;
        Some(is_halving || (bytes == 2 * old && count > mask))
    }

    /// The size of `tmpbuf`.
    pub fn buffer_bytes(self) -> Option<usize> {
        let (memory, shape) = (self.memory, self.memory.shape);
        let width = shape.reference_bytes();
        let behind_main_thread = self.address + usize::from(shape.main_thread) + width;
        let address = match (shape.is_modern, shape.has_string_ids) {
            (true, _) => {
                return Buffer { address: behind_main_thread.next_multiple_of(8), memory }.bytes();
            }
            (_, true) => behind_main_thread,
            // In front of `strempty`, which its zero and `hookmask` follow.
            _ => (self.address + usize::from(shape.hook_mask))
                .checked_sub(1 + shape.text_header_bytes() + 4 * width)?,
        };
        memory.reference(address + width)?.checked_sub(memory.reference(address + 2 * width)?)
    }
}

impl Object<'_> {
    /// The VM keeps it for good, as it does the reserved words.
    pub fn is_fixed(self) -> bool {
        self.marks().is_some_and(|marks| marks & FIXED != 0)
    }
}

impl Text<'_> {
    #[inline]
    pub fn bytes(self) -> Option<usize> {
        let shape = self.memory.shape;
        let unit = if shape.has_string_ids { 4 } else { 1 };
        Some(shape.text_header_bytes() + (self.length()? as usize + 1).next_multiple_of(unit))
    }
}

impl Upvalue<'_> {
    pub fn bytes(self) -> usize {
        self.memory.shape.pick([48, 24])
    }
}

impl Function<'_> {
    /// Where it has the references to its upvalues or, unless it is written in Lua, their values.
    #[inline]
    pub fn upvalues(self) -> Option<Range<usize>> {
        let shape = self.memory.shape;
        let (offset, width) = match self.builtin_id()? {
            Self::LUA => (shape.pick([40, 20]), shape.reference_bytes()),
            _ => (shape.pick([48, 32]), SLOT_BYTES),
        };
        let start = self.address + offset;
        Some(start..start + width * usize::from(self.upvalue_count()?))
    }
}

impl Table<'_> {
    /// Its array part and its hash part.
    #[inline]
    pub fn parts(self) -> Option<[Range<usize>; 2]> {
        let (array, nodes) = (self.array()?, self.nodes()?);
        let count =
            Some(self.node_mask()? as usize).filter(|mask| *mask > 0).map_or(0, |it| it + 1);
        Some([
            array..array.checked_add(SLOT_BYTES * self.array_slots()? as usize)?,
            nodes..nodes.checked_add(NODE_BYTES * count)?,
        ])
    }

    /// Without its parts. An array that has outgrown its place in the table leaves that unused.
    #[inline]
    pub fn header_bytes(self) -> Option<usize> {
        const OUTGROWN: u8 = 0x80;
        let unused = self.colocated()?.saturating_sub(OUTGROWN);
        Some(self.memory.shape.pick([64, 32]) + SLOT_BYTES * usize::from(unused))
    }
}

impl<'a> Userdata<'a> {
    fn header_bytes(self) -> usize {
        self.memory.shape.pick([48, 24])
    }

    pub fn bytes(self) -> Option<usize> {
        let content = self.buffer().filter(|it| !it.is_borrowed()).and_then(Buffer::bytes);
        Some(self.header_bytes() + self.length()? as usize + content.unwrap_or(0))
    }

    /// If it is one of `string.buffer`.
    pub fn buffer(self) -> Option<Buffer<'a>> {
        const BUFFER: u8 = 3;
        let address = self.address + self.header_bytes();
        (self.variety()? == BUFFER).then_some(Buffer { address, memory: self.memory })
    }
}

impl Buffer<'_> {
    fn bytes(self) -> Option<usize> {
        self.end()?.checked_sub(self.start()?).filter(|bytes| *bytes <= u32::MAX as usize)
    }

    /// `SBUF_FLAG_COW`: its bytes are those of its lender.
    pub fn is_borrowed(self) -> bool {
        self.flagged_thread().is_some_and(|word| word & 2 != 0)
    }
}

impl CData<'_> {
    /// `type_bytes` is the size of its type. One with a length of its own has that in front of it,
    /// in a `GCcdataVar`.
    pub fn bytes(self, type_bytes: usize) -> Option<usize> {
        const VARIABLE: u8 = 0x80;
        let Self { address, memory } = self;
        if (Object { address, memory }).marks()? & VARIABLE == 0 {
            return Some(memory.shape.pick([16, 8]) + type_bytes);
        }
        let [offset_and_extra, length] = memory.read::<[u32; 2]>(address.checked_sub(8)?)?;
        Some((offset_and_extra >> 16) as usize + length as usize)
    }
}

impl Trace<'_> {
    /// Its IR, its snapshots and their map follow it. Its machine code is not in the heap.
    pub fn bytes(self) -> Option<usize> {
        self.map()?.checked_add(4 * self.map_entries()? as usize)?.checked_sub(self.address)
    }
}
