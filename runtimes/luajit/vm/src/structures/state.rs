//! The VM's global state, its threads, and their frames on the machine's stack.

use std::ops::Range;

use super::heap::{Heap, Ref, Shape};
use super::layout::{JitLayout, Layout};
use super::objects::{CType, Prototype, Text, Trace, Value, object, object_type};
use crate::arch::{CFRAME_OFS_L, CFRAME_OFS_NRES, CFRAME_OFS_PC, CFRAME_OFS_PREV};
use crate::raw::PARAMETERS;

pub const THREAD_GLOBAL: usize = 16;

view!(
    /// `global_State`. Its other offsets vary, and are in the `Shape` and the [`Layout`].
    Global { allocator "allocf": usize = [0, 0]; allocator_data "allocd": usize = [8, 8]; }
);
view!(
    /// `lua_State`: the main thread or a coroutine.
    Thread {
        status "status": u8 = [11, 7];
        global "glref": Ref = [THREAD_GLOBAL, 8];
        base "base": usize = [32, 16];
        top "top": usize = [40, 24];
        stack "stack": Ref = [56, 36];
        open_upvalues "openupval": Ref = [64, 40];
        globals "env": Ref = [72, 44];
        tagged_c_frame "cframe": usize = [80, 48];
        slots "stacksize": u32 = [88, 56];
    }
);
view!(
    /// What the interpreter keeps on the machine's stack each time it is entered.
    CFrame {
        thread_address "SAVE_L": Ref = CFRAME_OFS_L;
        results "SAVE_NRES": i32 = CFRAME_OFS_NRES;
        saved_pc "SAVE_PC": Ref = CFRAME_OFS_PC;
        tagged_previous "SAVE_CFRAME": usize = [CFRAME_OFS_PREV; 2];
    }
);

pub mod vm_state {
    pub const INTERPRETER: i32 = -1;
    pub const C: i32 = -2;
    pub const COLLECTOR: i32 = -3;
    pub const EXIT: i32 = -4;
    pub const OPTIMISER: i32 = -6;
}

pub mod hook {
    pub const CALL: u8 = 0x01;
    /// A hook, a listener or a finaliser runs.
    pub const RUNNING: u8 = 0x10;
    pub const EVENT: u8 = 0x20;
    pub const FINALISER: u8 = 0x40;
    /// `jit.profile` wants a sample.
    pub const PROFILE: u8 = 0x80;
}

/// The mask of events after a listener was added. The VM clears the bits that nobody listens to.
pub const ALL_EVENTS: u8 = 0xff;

pub const SLOT_BYTES: usize = 8;
/// With GC64.
pub const FRAME_BYTES: usize = 2 * SLOT_BYTES;
/// Set in the JIT's state while it records, optimises or assembles.
pub const JIT_ACTIVE: u32 = 0x10;

impl<'a> Global<'a> {
    #[inline(always)]
    pub fn vm_state(self) -> Option<i32> {
        self.memory.read(self.address + usize::from(self.memory.shape.vm_state))
    }

    #[inline(always)]
    pub fn hook_mask(self) -> Option<u8> {
        self.memory.read(self.address + usize::from(self.memory.shape.hook_mask))
    }

    pub fn main_address(self) -> Option<usize> {
        self.memory.reference(self.address + usize::from(self.memory.shape.main_thread))
    }

    /// `cur_L`, or a reference that stands so far behind it.
    fn after_current_thread(self, layout: &Layout, references: usize) -> Option<usize> {
        let distance = references * self.memory.shape.reference_bytes();
        self.memory.reference(self.address + layout.current_thread + distance)
    }

    /// `vmevmask`
    pub fn event_mask_address(self) -> usize {
        self.address + usize::from(self.memory.shape.hook_mask) + 2
    }

    pub fn event_mask(self) -> Option<u8> {
        self.memory.read(self.event_mask_address())
    }

    pub fn main_thread(self) -> Option<Thread<'a>> {
        self.thread_at(self.main_address()?)
    }

    pub fn current_thread(self, layout: &Layout) -> Option<Thread<'a>> {
        self.thread_at(self.after_current_thread(layout, 0)?)
    }

    /// The base of the frame that the running trace started in.
    pub fn trace_base(self, layout: &Layout) -> Option<usize> {
        self.after_current_thread(layout, 1).filter(|base| *base != 0)
    }

    pub fn has_opened_ffi(self, layout: &Layout) -> bool {
        self.ffi_state(layout) != Some(0)
    }

    /// `ctype_state`, which is zero until the FFI has been loaded.
    pub fn ffi_state(self, layout: &Layout) -> Option<usize> {
        self.after_current_thread(layout, 2)
    }

    /// An entry of the FFI's table of types.
    pub fn c_type(self, layout: &Layout, id: u16) -> Option<CType<'a>> {
        let types: usize = self.memory.read(self.ffi_state(layout)?)?;
        Some(CType {
            address: types.wrapping_add(usize::from(id) * self.memory.shape.pick([24, 16])),
            memory: self.memory,
        })
    }

    pub fn thread_at(self, address: usize) -> Option<Thread<'a>> {
        let thread = Thread { address, memory: self.memory };
        (object_type(self.memory, address)? == object::THREAD && thread.global()? == self.address)
            .then_some(thread)
    }

    /// The memory from which LuaJIT's own allocator takes small objects. `None` with any other.
    pub fn segments(self) -> Option<Vec<Range<usize>>> {
        /// `malloc_state.seg`
        const FIRST_SEGMENT: usize = 840;
        const MOST_SEGMENTS: usize = 1 << 16;
        const LARGEST_BYTES: usize = 1 << 40;
        let (mut next, mut segments) =
            (self.allocator_data()?.checked_add(FIRST_SEGMENT)?, Vec::new());
        while next != 0 {
            let [start, bytes, later]: [usize; 3] = self.memory.read(next)?;
            let is_sound = (start | bytes).is_multiple_of(8) && (1..LARGEST_BYTES).contains(&bytes);
            (is_sound && segments.len() < MOST_SEGMENTS).then_some(())?;
            segments.push(start..start.checked_add(bytes)?);
            next = later;
        }
        segments.sort_unstable_by_key(|segment| segment.start);
        segments.iter().any(|segment| segment.contains(&self.address)).then_some(segments)
    }

    pub fn is_compiling(self, jit: &JitLayout) -> bool {
        self.memory
            .read::<u32>(self.address + jit.state)
            .is_some_and(|state| state & JIT_ACTIVE != 0)
    }

    /// `J.state` is `LJ_TRACE_RECORD`.
    #[inline(always)]
    pub fn is_recording(self, jit: &JitLayout) -> bool {
        self.memory.read(self.address + jit.state) == Some(JIT_ACTIVE + 1)
    }

    /// `J.L`
    #[inline(always)]
    pub fn compiling_thread(self, jit: &JitLayout) -> Option<usize> {
        self.memory.read(self.address + jit.flags - 40)
    }

    /// `J.framedepth`
    #[inline(always)]
    pub fn frame_depth(self, jit: &JitLayout) -> Option<i32> {
        self.memory.read(self.address + jit.state + 16)
    }

    /// True also where an error has ended the attempt, but the abort is still to be reported.
    pub fn has_attempt(self, jit: &JitLayout) -> bool {
        self.memory.read::<u32>(self.address + jit.state).is_some_and(|state| state != 0)
    }

    pub fn current_trace(self, jit: &JitLayout) -> Trace<'a> {
        Trace { address: self.address + jit.current_trace, memory: self.memory }
    }

    /// `J.trace` and `J.sizetrace`
    pub fn trace_table(self, jit: &JitLayout) -> Option<(usize, u32)> {
        let start = self.address + jit.traces;
        self.memory.read(start).zip(self.memory.read(start + 12))
    }

    /// `J.penalty`: for each recent start of a root trace that failed, the address of its bytecode,
    /// its back-off, and the number of the last error.
    pub fn penalties(self, jit: &JitLayout) -> impl Iterator<Item = (usize, u16, u16)> {
        const SLOTS: usize = 64;
        let (first, bytes) =
            (self.exit_stub_groups(jit) + 16 * 8, self.memory.shape.reference_bytes());
        (0..SLOTS).filter_map(move |index| {
            let slot = first + 2 * bytes * index;
            let [back_off, error] = self.memory.read(slot + bytes)?;
            Some((self.memory.reference(slot).filter(|pc| *pc != 0)?, back_off, error))
        })
    }

    /// A finished trace.
    pub fn trace(self, jit: &JitLayout, number: u16) -> Option<Trace<'a>> {
        let (traces, room) = self.trace_table(jit)?;
        (1..room).contains(&u32::from(number)).then_some(())?;
        let address = self.memory.reference(
            traces.wrapping_add(self.memory.shape.reference_bytes() * usize::from(number)),
        )?;
        let trace = Trace { address, memory: self.memory };
        (address != self.current_trace(jit).address && trace.number()? == number).then_some(trace)
    }

    pub fn jit_flags(self, jit: &JitLayout) -> Option<u32> {
        self.memory.read(self.address + jit.flags)
    }

    pub fn parameters(self, jit: &JitLayout) -> Option<[u32; PARAMETERS.len()]> {
        self.memory.read(self.address + jit.parameters)
    }

    /// The address of the array that has the first exit stub of each group.
    pub fn exit_stub_groups(self, jit: &JitLayout) -> usize {
        (self.address + jit.parameters + 4 * PARAMETERS.len()).next_multiple_of(8)
    }
}

impl<'a> Thread<'a> {
    /// The status `LUA_YIELD`.
    pub const SUSPENDED: u8 = 1;

    pub fn global_offset(shape: Shape) -> usize {
        shape.pick([THREAD_GLOBAL, 8])
    }

    /// Freed memory may still look like a thread, but seldom with its stack intact.
    pub fn is_suspended(self) -> bool {
        let owner = || Value::at(self.memory, self.stack()?)?.object(object::THREAD);
        self.status() == Some(Self::SUSPENDED) && owner() == Some(self.address)
    }

    /// `lua_State.dummy_ffid`, which lies where a function has its `ffid`.
    pub fn dummy_builtin_id_address(self) -> usize {
        self.address + 10
    }

    /// The places where a frame's base can be. The lowest has no frame.
    pub fn bases(self) -> Option<Range<usize>> {
        let stack = self.stack()?;
        let end = stack.checked_add(self.slots()? as usize * SLOT_BYTES)?;
        Some(stack.wrapping_add(self.memory.shape.frame_bytes())..end)
    }

    /// The address of a frame's function, and its link. Only GC64 gives that a tag.
    #[inline]
    pub fn frame(self, base: usize) -> Option<(usize, usize)> {
        let [function, link] = self.memory.references_before(base)?;
        Some((Value(function as u64).address(), link))
    }

    /// `None` unless it is running, or has resumed another.
    pub fn c_frame(self) -> Option<(CFrame<'a>, bool)> {
        CFrame::untag(self.memory, self.tagged_c_frame()?)
    }

    /// The name of the chunk that it is loading. The parser keeps that on the stack, and the
    /// reader of bytecode its latest prototype.
    pub fn chunk_being_loaded(self) -> Option<Text<'a>> {
        let slot = self.stack()?.checked_add(self.c_frame()?.0.saved_top()?)?;
        let value = Value::at(self.memory, slot).filter(|_| Some(slot) < self.top())?;
        let in_prototype =
            || Prototype::at(self.memory, value.object(object::PROTOTYPE)?)?.chunk_name();
        Text::at(self.memory, value.object(object::STRING).or_else(in_prototype)?)
    }

    /// An argument of the running C function, counted from 0.
    #[inline(always)]
    pub fn argument(self, index: usize) -> Option<Value> {
        let address = self.base()? + index * SLOT_BYTES;
        (address < self.top()?).then(|| self.memory.read(address).map(Value))?
    }

    /// The first arguments of the running C function, if it has so many.
    #[inline(always)]
    pub fn arguments<const COUNT: usize>(self) -> Option<[Value; COUNT]> {
        let base = self.base()?;
        (base + COUNT * SLOT_BYTES <= self.top()?).then_some(())?;
        Some(self.memory.read::<[u64; COUNT]>(base)?.map(Value))
    }
}

impl<'a> CFrame<'a> {
    /// Also tells whether this frame is the one that resumed its coroutine.
    fn untag(memory: Heap<'a>, word: usize) -> Option<(Self, bool)> {
        (word & !3 != 0).then_some((Self { address: word & !3, memory }, word & 1 != 0))
    }

    /// For one that only protects C code, such as the parser: where the Lua stack ended then.
    pub fn saved_top(self) -> Option<usize> {
        self.results().filter(|results| *results < 0).map(|it| it.unsigned_abs() as usize)
    }

    pub fn previous(self) -> Option<(Self, bool)> {
        Self::untag(self.memory, self.tagged_previous()?)
    }
}
