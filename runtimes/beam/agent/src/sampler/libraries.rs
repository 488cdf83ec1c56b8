//! Which library an address is in. Safe in a signal handler, while others are loaded and unloaded.

use std::ffi::CStr;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use vmscope_target::unwind::Tables;

use super::memory::{Mapped, read_array};

const HEAD_BYTES: usize = 2048;
const PATH_BYTES: usize = 1024;
const MOST_LIBRARIES: usize = 4096;

/// One loading of an executable or a shared library.
#[derive(Clone, Copy)]
pub struct Library {
    /// A hash of its path and its first bytes, so the same wherever it is loaded.
    pub id: u64,
    pub bias: usize,
    /// It came with the executable, and stays.
    pub is_permanent: bool,
    /// The addresses of its file's header, of its path, and of the loader's entry for it.
    header: usize,
    path: usize,
    link_map: usize,
    code: [usize; 2],
}

/// A library's path and its first bytes, as they are now.
pub struct Description {
    path: [u8; PATH_BYTES],
    pub head: [u8; HEAD_BYTES],
}

impl Description {
    fn read(header: usize, path: usize) -> Option<Self> {
        let mut read = Self { path: [0; _], head: [0; _] };
        Mapped::NOTHING.bytes(path, &mut read.path[..PATH_BYTES - 1]);
        let is_whole = Mapped::NOTHING.bytes(header, &mut read.head).len() == HEAD_BYTES;
        (is_whole && read.head.starts_with(b"\x7fELF")).then_some(read)
    }

    pub fn path(&self) -> &[u8] {
        CStr::from_bytes_until_nul(&self.path).map_or(&[], CStr::to_bytes)
    }

    fn id(&self) -> u64 {
        FxBuildHasher.hash_one((self.path(), &self.head))
    }

    /// The addresses in the file of its segments of this type that have one of these flags.
    pub fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        const E_PHOFF: usize = 32;
        const E_PHNUM: usize = 56;
        let word = |bytes: &[u8], at: usize| {
            bytes[at..].first_chunk().map_or(0, |word| usize::from_le_bytes(*word))
        };
        let table = self.head.get(word(&self.head, E_PHOFF)..).unwrap_or_default();
        let headers = table.chunks_exact(size_of::<libc::Elf64_Phdr>());
        headers.take(word(&self.head, E_PHNUM) as u16 as usize).filter_map(move |header| {
            // p_type with p_flags, p_vaddr, and p_memsz.
            let [class, start, bytes] = [0, 16, 40].map(|at| word(header, at));
            let is_wanted = class as u32 == kind && (class >> 32) as u32 & flags != 0;
            is_wanted.then(|| start..start.wrapping_add(bytes))
        })
    }
}

impl Library {
    fn read(bias: usize, header: usize, path: usize, link_map: usize) -> Option<Self> {
        let description = Description::read(header, path)?;
        let code = description.segments(libc::PT_LOAD, libc::PF_X);
        let code = code.reduce(|all, next| all.start..next.end)?;
        let code = [code.start, code.end].map(|address| address.wrapping_add(bias));
        Some(Self { id: description.id(), bias, is_permanent: false, header, path, link_map, code })
    }

    /// By the loader's list. It takes a system call for each library.
    pub fn find(address: usize) -> Option<Self> {
        let [first] = read_array(vmscope_agent::loader::list_head())?;
        // l_addr, l_name, l_ld, l_next
        let read = |link_map| Some((link_map, read_array::<4>(link_map)?));
        let all = std::iter::successors(read(first), |(_, [.., next])| read(*next));
        let below = all.take(MOST_LIBRARIES).filter(|(_, [bias, ..])| *bias <= address);
        let (link_map, [bias, path, ..]) = below.max_by_key(|(_, [bias, ..])| *bias)?;
        Self::read(bias, bias, path, link_map).filter(|library| library.has(address))
    }

    pub fn has(&self, address: usize) -> bool {
        (self.code[0]..self.code[1]).contains(&address)
    }

    /// `None` if it has been unloaded.
    pub fn describe(&self) -> Option<Description> {
        let is_listed =
            self.is_permanent || read_array(self.link_map) == Some([self.bias, self.path]);
        Description::read(self.header, self.path).filter(|it| is_listed && it.id() == self.id)
    }
}

/// The executable, and the libraries that came with it.
pub struct Permanent(Vec<Library>);

impl Permanent {
    /// `tables` are those of these very libraries.
    pub fn find(tables: &Tables) -> Self {
        // The loader has no name for the executable.
        let mut own =
            std::env::current_exe().unwrap_or_default().into_os_string().into_encoded_bytes();
        own.truncate(own.strip_suffix(b" (deleted)").map_or(own.len(), <[u8]>::len));
        own.push(0);
        let (mut own, mut all) = (Some(own.leak().as_ptr().addr()), Vec::new());
        vmscope_agent::loader::for_each_object(&mut |info| {
            let path = own.take().unwrap_or(info.dlpi_name.addr());
            let header = info.dlpi_phdr.addr() & !0xfff;
            let library = Library::read(info.dlpi_addr as usize, header, path, 0);
            let library = library.filter(|it| tables.cover(it.code[0]));
            all.extend(library.map(|library| Library { is_permanent: true, ..library }));
        });
        Self(all)
    }

    pub fn at(&self, address: usize) -> Option<Library> {
        self.0.iter().find(|library| library.has(address)).copied()
    }
}

/// The later libraries that one thread has been in.
#[derive(Default)]
pub struct Recent {
    /// Each with whether it has been seen to be there during this sample.
    known: [Option<(Library, bool)>; 8],
    next: usize,
}

impl Recent {
    pub fn begin_sample(&mut self) {
        self.known.iter_mut().flatten().for_each(|(_, is_checked)| *is_checked = false);
    }

    pub fn at(&mut self, address: usize) -> Option<Library> {
        for slot in &mut self.known {
            if let Some((library, is_checked)) = slot.filter(|(library, _)| library.has(address)) {
                *slot = (is_checked || library.describe().is_some()).then_some((library, true));
                if slot.is_some() {
                    return Some(library);
                }
            }
        }
        let library = Library::find(address)?;
        self.next = (self.next + 1) % self.known.len();
        self.known[self.next] = Some((library, true));
        Some(library)
    }
}
