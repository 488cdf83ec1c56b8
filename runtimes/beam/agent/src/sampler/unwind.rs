//! Walks a scheduler's C frames by their unwind tables, to learn what the VM is doing.
//!
//! The host's unwinder takes the loader's lock, and reads libraries that may be half unloaded.
//! This one knows only the objects that came with the executable, which stay, and stops at any other.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, ParsedEhFrameHdr,
    Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow,
    X86_64,
};

use super::Rejected;
use super::erts::{required, symbol};
use super::memo::Memo;
use super::memory::{WORD, Window};

const MOST_FRAMES: usize = 64;

/// A function of ERTS whose presence on the stack says what the time is spent on.
#[derive(Clone, Copy)]
pub enum Landmark {
    Collect,
    /// A BIF that is called like a function, or that goes on after it yielded.
    HeavyBif,
    DirtyNif,
    Length,
    Exit,
    Port,
    Poll,
    Timers,
    /// Between processes, or doing a process's chores.
    Schedule,
}

const LANDMARKS: &[(&CStr, Landmark)] = &[
    (c"erts_garbage_collect", Landmark::Collect),
    (c"erts_garbage_collect_nobump", Landmark::Collect),
    (c"erts_garbage_collect_hibernate", Landmark::Collect),
    (c"erts_garbage_collect_literals", Landmark::Collect),
    (c"erts_gc_after_bif_call", Landmark::Collect),
    (c"erts_gc_after_bif_call_lhf", Landmark::Collect),
    (c"erts_execute_dirty_system_task", Landmark::Collect),
    (c"_Z17beam_jit_call_bifP7processPmPKvPFmS0_S1_S3_Em", Landmark::HeavyBif),
    (c"erts_call_dirty_bif", Landmark::HeavyBif),
    (c"erts_call_dirty_nif", Landmark::DirtyNif),
    (c"erts_trapping_length_1", Landmark::Length),
    (c"erts_do_exit_process", Landmark::Exit),
    (c"erts_continue_exit_process", Landmark::Exit),
    (c"erts_port_task_execute", Landmark::Port),
    (c"erts_check_io", Landmark::Poll),
    (c"erts_bump_timers", Landmark::Timers),
    (c"erts_schedule", Landmark::Schedule),
];

#[derive(Clone, Copy)]
pub struct Registers {
    pub rip: usize,
    pub rsp: usize,
    pub rbp: usize,
}

pub struct Unwound {
    landmarks: u16,
    /// The registers of the first frame that has no unwind table.
    pub last: Registers,
    /// That frame is in a library that was loaded later, or in compiled Erlang code.
    pub left_erts: bool,
}

impl Unwound {
    pub fn passed(&self, landmark: Landmark) -> bool {
        self.landmarks & 1 << landmark as u16 != 0
    }
}

type Bytes = EndianSlice<'static, LittleEndian>;

struct Object {
    code: Range<usize>,
    bases: BaseAddresses,
    index: ParsedEhFrameHdr<Bytes>,
    frames: EhFrame<Bytes>,
}

struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 20];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

pub struct Unwinder {
    objects: Vec<Object>,
    landmarks: Vec<(usize, Landmark)>,
}

impl Unwinder {
    pub fn new() -> Result<Self, Rejected> {
        let mut objects = Vec::<Object>::new();
        // SAFETY: the callback takes the pointer for what it is.
        unsafe { libc::dl_iterate_phdr(Some(add_object), (&raw mut objects).cast()) };
        let found = |&(name, landmark)| Some((symbol(name)?, landmark));
        let unwinder = Self { objects, landmarks: LANDMARKS.iter().filter_map(found).collect() };
        for name in [c"erts_schedule", c"erts_garbage_collect_nobump", c"erts_call_dirty_nif"] {
            if unwinder.rule(required(name)?).is_none_or(|rule| rule.landmarks == 0) {
                return Err(Rejected::Layout("its unwind tables"));
            }
        }
        Ok(unwinder)
    }

    /// Whether this is in the executable, or in a library that came with it.
    pub fn knows(&self, address: usize) -> bool {
        self.object_at(address).is_some()
    }

    fn object_at(&self, address: usize) -> Option<&Object> {
        self.objects.iter().find(|object| object.code.contains(&address))
    }

    /// Stops where the stack pointer reaches `base`, if not before.
    pub fn unwind(
        &self,
        registers: Registers,
        base: usize,
        stack: &mut Window,
        rules: &mut Memo<Rule>,
    ) -> Unwound {
        let mut unwound = Unwound { landmarks: 0, last: registers, left_erts: false };
        for depth in 0..MOST_FRAMES {
            // A return address may lie past the end of the function that made the call.
            let address = unwound.last.rip.wrapping_sub(usize::from(depth > 0));
            unwound.left_erts = !self.knows(address);
            if unwound.left_erts {
                break;
            }
            let Some(rule) = rules.get(address, || self.rule(address)) else { break };
            unwound.landmarks |= rule.landmarks;
            match rule.caller(unwound.last, stack) {
                Some(caller) if caller.rsp > unwound.last.rsp => unwound.last = caller,
                _ => break,
            }
            if unwound.last.rsp == base {
                break;
            }
        }
        unwound
    }

    fn rule(&self, address: usize) -> Option<Rule> {
        let Object { bases, index, frames, .. } = self.object_at(address)?;
        let entry =
            index.table()?.fde_for_address(frames, bases, address as u64, EhFrame::cie_from_offset);
        let (entry, mut context) = (entry.ok()?, UnwindContext::<usize, OnStack>::new_in());
        let here = self.landmarks.iter().filter(|(at, _)| *at as u64 == entry.initial_address());
        let row = entry.unwind_info_for_address(frames, bases, &mut context, address as u64).ok();
        let saved = |register| match row?.register(register)? {
            RegisterRule::Offset(offset) => offset.try_into().ok(),
            _ => None,
        };
        let frame = row.and_then(|row| match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Some((register, offset.try_into().ok()?))
            }
            // A jump through the procedure linkage table, which has no frame.
            CfaRule::Expression(_) => Some((X86_64::RSP, WORD as i32)),
        });
        Some(Rule {
            landmarks: here.fold(0, |all, (_, landmark)| all | 1 << *landmark as u16),
            frame,
            return_address: saved(X86_64::RA),
            rbp: saved(X86_64::RBP),
        })
    }
}

/// What the tables say of one address.
#[derive(Clone, Copy)]
pub struct Rule {
    landmarks: u16,
    /// The caller's `rsp` is this register plus this offset. The other offsets count from there.
    frame: Option<(Register, i32)>,
    return_address: Option<i16>,
    rbp: Option<i16>,
}

impl Rule {
    fn caller(self, callee: Registers, stack: &mut Window) -> Option<Registers> {
        let rsp = match self.frame? {
            (X86_64::RSP, offset) => callee.rsp.wrapping_add(offset as usize),
            (X86_64::RBP, offset) => callee.rbp.wrapping_add(offset as usize),
            _ => return None,
        };
        let mut saved = |offset: Option<i16>| stack.word(rsp.wrapping_add(offset? as usize));
        let rip = saved(self.return_address)?;
        Some(Registers { rip, rsp, rbp: saved(self.rbp).unwrap_or(callee.rbp) })
    }
}

/// The loader lists itself after the libraries that the executable needs, and before all others.
unsafe extern "C" fn add_object(
    info: *mut libc::dl_phdr_info,
    _: usize,
    list: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a valid description, and the list that `Unwinder::new` gave it.
    unsafe {
        (*list.cast::<Vec<Object>>()).extend(read_object(&*info));
        c_int::from((*info).dlpi_addr == libc::getauxval(libc::AT_BASE))
            & c_int::from((*info).dlpi_addr != 0)
    }
}

/// # Safety
/// `info` describes an object that stays loaded.
unsafe fn read_object(info: &libc::dl_phdr_info) -> Option<Object> {
    // SAFETY: the loader's headers are as many as it says.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    let range = |header: &libc::Elf64_Phdr| {
        let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    };
    let loaded = || headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
    let to_segment_end = |address: usize| {
        let segment = loaded().map(range).find(|segment| segment.contains(&address))?;
        // SAFETY: the segment is mapped, and stays so.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    };
    let code = loaded().find(|header| header.p_flags & libc::PF_X != 0).map(range)?;
    let index_at =
        range(headers.iter().find(|header| header.p_type == libc::PT_GNU_EH_FRAME)?).start;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
    let index = EhFrameHdr::new(to_segment_end(index_at)?, LittleEndian).parse(&bases, 8).ok()?;
    let frames_at = index.eh_frame_ptr().direct().ok()?;
    let frames = EhFrame::new(to_segment_end(frames_at as usize)?, LittleEndian);
    Some(Object { code, bases: bases.set_eh_frame(frames_at), index, frames })
}
