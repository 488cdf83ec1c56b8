//! The emulator's executable, as it is loaded.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;

use elf::ElfStream;
use elf::endian::LittleEndian;

use super::memory::{Mapped, WORD};

#[derive(Default)]
pub struct Image {
    /// What the loader has added to the addresses in the file.
    pub bias: usize,
    pub code: Range<usize>,
    data: Vec<Range<usize>>,
}

impl Image {
    pub fn new() -> Self {
        let mut image = Self::default();
        // SAFETY: the callback takes the pointer for what it is.
        unsafe { libc::dl_iterate_phdr(Some(read_first_object), (&raw mut image).cast()) };
        image
    }

    pub fn segment_at(&self, address: usize) -> Mapped {
        let segment = self.data.iter().find(|segment| segment.contains(&address));
        // SAFETY: the executable's segments are mapped for as long as it runs.
        segment.map_or(Mapped::NOTHING, |it| unsafe { Mapped::pages(it.start, it.end - 1) })
    }

    /// The address of each function whose name `classify` knows. A stripped file names only
    /// those that it exports.
    pub fn functions<T>(&self, classify: impl Fn(&[u8]) -> Option<T>) -> Vec<(usize, T)> {
        let read = || {
            let file = File::open("/proc/self/exe").ok()?;
            let mut file = ElfStream::<LittleEndian, _>::open_stream(file).ok()?;
            let is_whole =
                file.section_headers().iter().any(|it| it.sh_type == elf::abi::SHT_SYMTAB);
            let table = if is_whole { file.symbol_table() } else { file.dynamic_symbol_table() };
            let (symbols, names) = table.ok()??;
            let functions = symbols
                .iter()
                .filter(|it| it.st_symtype() == elf::abi::STT_FUNC && !it.is_undefined());
            let found = functions.filter_map(|symbol| {
                // The compiler may have split or specialised a function: `erts_schedule.cold`.
                let name = names.get_raw(symbol.st_name as usize).ok()?;
                let class = classify(name.split(|&byte| byte == b'.').next()?)?;
                Some((self.bias + symbol.st_value as usize, class))
            });
            Some(found.collect())
        };
        read().unwrap_or_default()
    }

    /// Every run of `N` words in its static data, with its address. ERTS's variables have no
    /// symbols in a stripped file, and are found by what they hold.
    pub fn search<const N: usize>(&self) -> impl Iterator<Item = (usize, [usize; N])> {
        let starts = self.data.iter().rev().flat_map(|segment| {
            (segment.start.next_multiple_of(WORD)..segment.end.saturating_sub(N * WORD))
                .step_by(WORD)
        });
        // SAFETY: the executable's segments are mapped for as long as it runs.
        starts.map(|start| (start, unsafe { (start as *const [usize; N]).read_volatile() }))
    }
}

/// The loader lists the executable first.
unsafe extern "C" fn read_first_object(
    info: *mut libc::dl_phdr_info,
    _: usize,
    image: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a valid description, and what `Image::new` gave it.
    let (info, image) = unsafe { (&*info, &mut *image.cast::<Image>()) };
    // SAFETY: the headers are as many as it says.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    image.bias = info.dlpi_addr as usize;
    for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
        let start = image.bias + header.p_vaddr as usize;
        let segment = start..start + header.p_memsz as usize;
        if header.p_flags & libc::PF_X != 0 {
            image.code = segment.clone();
        }
        if header.p_flags & libc::PF_R != 0 {
            image.data.push(segment);
        }
    }
    1
}
