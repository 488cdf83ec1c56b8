//! Which file a process has loaded, and where to find that very file.

use std::ops::Range;

use object::elf::{FileHeader64, PF_X, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, Object};

use crate::module::{Input, open_regular, parse};

/// An executable or a shared library. A file counts only if it fits what is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Library {
    /// As the process knows it.
    pub path: String,
    /// Empty if it is not known.
    pub build_id: Vec<u8>,
    /// Its first bytes, as they were in memory. May be empty.
    pub head: Vec<u8>,
}

impl Library {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// From the head: the address of its first byte, and those of its code.
    pub fn layout(&self) -> Option<(usize, Range<usize>)> {
        let header = FileHeader64::<LittleEndian>::parse(&*self.head).ok()?;
        let segments = header.program_headers(LittleEndian, &*self.head).ok()?.iter();
        let loaded = segments.filter(|it| it.p_type(LittleEndian) == PT_LOAD);
        let code = loaded.clone().filter(|it| it.p_flags(LittleEndian) & PF_X != 0).map(|it| {
            let start = it.p_vaddr(LittleEndian) as usize;
            start..start.saturating_add(it.p_memsz(LittleEndian) as usize)
        });
        let first = loaded
            .map(|it| it.p_vaddr(LittleEndian).saturating_sub(it.p_offset(LittleEndian)))
            .min()?;
        Some((first as usize, code.reduce(|all, next| all.start..next.end)?))
    }

    /// Gives the file back if it is this library.
    fn checked(&self, mut input: Box<dyn Input>) -> Option<Box<dyn Input>> {
        let mut head = vec![0; self.head.len()];
        let has_id = |elf: &crate::module::Elf<'_, '_>| elf.build_id() == Ok(Some(&self.build_id));
        let fits = input.read_exact(&mut head).is_ok()
            && head == self.head
            && (self.build_id.is_empty() || parse(&mut *input, has_id) == Some(true));
        fits.then_some(input)
    }

    /// A process that still runs gives access to deleted files, and to those in its container.
    pub(crate) fn open(&self, pid: Option<u32>) -> Option<Box<dyn Input>> {
        self.open_mapped(pid).or_else(|| self.checked(Box::new(open_regular(&self.path)?)))
    }

    #[cfg(target_os = "linux")]
    fn open_mapped(&self, pid: Option<u32>) -> Option<Box<dyn Input>> {
        // Every process has the kernel's own library.
        let is_vdso = self.path == "[vdso]" || self.path.starts_with("linux-vdso");
        let (pid, name) =
            if is_vdso { (std::process::id(), "[vdso]") } else { (pid?, self.name()) };
        // The kernel knows it by the name that its links lead to.
        let mut mappings = crate::mappings(pid).unwrap_or_default();
        mappings.retain(|it| it.is_executable() && it.path.contains(name));
        let mapped = mappings.iter().find_map(|it| self.checked(it.open(pid)?));
        mapped.or_else(|| self.checked(Box::new(crate::open_in(pid, self.path.as_ref()).ok()?)))
    }

    #[cfg(not(target_os = "linux"))]
    fn open_mapped(&self, _: Option<u32>) -> Option<Box<dyn Input>> {
        None
    }
}
