//! Steps from a C frame to its caller's by the unwind tables, in a signal handler.
//!
//! The host's unwinder takes the loader's lock, reads libraries that may be half unloaded, and
//! faults where a table is wrong. This one knows only the objects that it was given.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, Vendor,
};

use crate::arch::{
    LINK_REGISTER, MOST_UNWIND_RULES, PRESERVED, RETURN_ADDRESS, Registers, STACK_POINTER,
    without_signature,
};

/// Knows the unwind tables of some code.
pub trait Rules {
    fn rule(&self, address: usize) -> Option<Rule>;
}

/// An `.eh_frame` or `.eh_frame_hdr` section, after its address.
pub type Section = (usize, Cow<'static, [u8]>);

struct Object {
    code: Range<usize>,
    frames: Section,
    index: Index,
}

enum Index {
    Header(Section),
    /// Each function's start, and the offset of its entry.
    Sorted(Vec<(u64, usize)>),
}

struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); MOST_UNWIND_RULES];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

#[derive(Default)]
pub struct Tables(Vec<Object>);

impl Tables {
    /// Where the `.eh_frame` is that a header belongs to.
    pub fn frames_address((address, header): &Section) -> Option<usize> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(*address as u64);
        let header = EhFrameHdr::new(header, LittleEndian).parse(&bases, 8).ok()?;
        Some(header.eh_frame_ptr().direct().ok()? as usize)
    }

    /// A static executable may have no header.
    pub fn add(&mut self, code: Range<usize>, frames: Section, header: Option<Section>) {
        let sort = || {
            let bases = BaseAddresses::default().set_eh_frame(frames.0 as u64);
            let section = EhFrame::new(&frames.1, LittleEndian);
            let (mut entries, mut sorted) = (section.entries(&bases), Vec::new());
            while let Ok(Some(entry)) = entries.next() {
                let CieOrFde::Fde(entry) = entry else { continue };
                let entry = entry.parse(EhFrame::cie_from_offset);
                sorted.extend(entry.map(|it| (it.initial_address(), it.offset())));
            }
            sorted.sort_unstable();
            Index::Sorted(sorted)
        };
        let index = header.map_or_else(sort, Index::Header);
        self.0.push(Object { code, frames, index });
    }

    pub fn cover(&self, address: usize) -> bool {
        self.object_at(address).is_some()
    }

    fn object_at(&self, address: usize) -> Option<&Object> {
        self.0.iter().find(|object| object.code.contains(&address))
    }
}

impl Rules for Tables {
    fn rule(&self, address: usize) -> Option<Rule> {
        let (Object { frames, index, .. }, wanted) = (self.object_at(address)?, address as u64);
        let bases = &BaseAddresses::default().set_eh_frame(frames.0 as u64);
        let frames = &mut EhFrame::new(&frames.1, LittleEndian);
        // Admits the note that a return address is signed.
        frames.set_vendor(Vendor::AArch64);
        let frames = &*frames;
        let entry = match index {
            Index::Header((at, header)) => {
                let bases = &bases.clone().set_eh_frame_hdr(*at as u64);
                let header = EhFrameHdr::new(header, LittleEndian).parse(bases, 8).ok()?;
                header.table()?.fde_for_address(frames, bases, wanted, EhFrame::cie_from_offset)
            }
            Index::Sorted(starts) => {
                let (_, offset) = starts[..starts.partition_point(|it| it.0 <= wanted)].last()?;
                frames.fde_from_offset(bases, (*offset).into(), EhFrame::cie_from_offset)
            }
        };
        let entry = entry.ok().filter(|entry| entry.contains(wanted))?;
        let mut context = UnwindContext::<usize, OnStack>::new_in();
        let row = entry.unwind_info_for_address(frames, bases, &mut context, address as u64).ok();
        let saved = |register| match row?.register(Register(register))? {
            RegisterRule::Offset(offset) => offset.try_into().ok(),
            _ => None,
        };
        let frame = row.and_then(|row| match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Some((register.0.into(), offset.try_into().ok()?))
            }
            // A jump through the procedure linkage table, which has no frame.
            CfaRule::Expression(_) => Some((STACK_POINTER, size_of::<usize>() as i32)),
        });
        let is_in_link = row.is_some_and(|row| {
            matches!(row.register(Register(RETURN_ADDRESS)), None | Some(RegisterRule::SameValue))
        });
        let start = entry.initial_address() as usize;
        Some(Rule {
            function: start,
            function_bytes: entry.len() as u32,
            frame: frame.filter(|(base, _)| *base == STACK_POINTER || PRESERVED.contains(base)),
            return_address: saved(RETURN_ADDRESS),
            is_in_link: is_in_link && LINK_REGISTER.is_some(),
            preserved: PRESERVED.map(|register| saved(register as u16)),
        })
    }
}

/// What the tables say of one address.
#[derive(Clone, Copy)]
pub struct Rule {
    /// Where the function around it starts.
    pub function: usize,
    pub function_bytes: u32,
    /// The caller's stack pointer is this register plus this offset. The others count from there.
    frame: Option<(usize, i32)>,
    return_address: Option<i16>,
    /// The return address is still in the link register, or there again.
    is_in_link: bool,
    preserved: [Option<i16>; PRESERVED.len()],
}

impl Rule {
    /// The caller's stack pointer is this register plus this offset.
    pub fn frame(self) -> Option<(usize, i32)> {
        self.frame
    }

    /// With the return address, where the frame is based on the stack pointer.
    pub fn frame_bytes(self) -> Option<usize> {
        self.frame.filter(|(base, _)| *base == STACK_POINTER).map(|(_, offset)| offset as usize)
    }

    /// A thread's first function says that it has no caller. Or, as an older glibc's on aarch64,
    /// it has made a call without saving its own return address.
    pub fn is_root(self, has_called: bool) -> bool {
        self.frame.is_some() && self.return_address.is_none() && (has_called || !self.is_in_link)
    }

    /// `read` gives a word of the stack.
    pub fn caller(
        self,
        registers: Registers,
        read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Registers> {
        let (base, offset) = self.frame?;
        self.caller_above(registers.general[base].wrapping_add(offset as usize), registers, read)
    }

    /// As [`Rule::caller`], where the caller's stack pointer is known.
    pub fn caller_above(
        self,
        sp: usize,
        mut registers: Registers,
        mut read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Registers> {
        let mut saved = |offset: Option<i16>| read(sp.wrapping_add(offset? as usize));
        registers.pc = match self.is_in_link {
            true => registers.link().filter(|_| sp >= registers.sp())?,
            false => without_signature(saved(self.return_address).filter(|_| sp > registers.sp())?),
        };
        registers.general[STACK_POINTER] = sp;
        for (register, offset) in PRESERVED.into_iter().zip(self.preserved) {
            registers.general[register] = saved(offset).unwrap_or(registers.general[register]);
        }
        Some(registers.without_link())
    }
}
