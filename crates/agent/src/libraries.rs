//! The loader's list of libraries, as a signal handler may read it: without its lock, and with
//! every read checked.

use std::ffi::CStr;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use vmscope_target::memory::{Memory, PAGE_BYTES, Process, ReadablePages, Source, bytes_of};

use crate::{loader, output};

const MOST_LIBRARIES: usize = 4096;
/// Has the program headers and the build id.
const HEAD_BYTES: usize = 1024;

static EXECUTABLE: OnceLock<Vec<u8>> = OnceLock::new();

pub(crate) fn prepare() {
    // Under a seccomp filter the first call forks, which is better done now than in a handler.
    Process::can_read_own();
    EXECUTABLE
        .get_or_init(|| std::env::current_exe().unwrap_or_default().into_os_string().into_vec());
}

/// The address of each `link_map`, with its `l_addr` and `l_name`.
fn list(pages: &ReadablePages) -> impl Iterator<Item = [usize; 3]> {
    let read = move |address| Some((address, Memory::of(pages).read::<[usize; 4]>(address)?));
    let first = Memory::of(pages).read(loader::list_head());
    let nodes = std::iter::successors(first.and_then(read), move |(_, [.., next])| read(*next));
    nodes.take(MOST_LIBRARIES).map(|(address, [start, name, ..])| [address, start, name])
}

fn path_at<'a>(pages: &ReadablePages, name: usize, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = pages.read_into(name, buffer);
    Some(CStr::from_bytes_until_nul(&buffer[..length]).ok()?.to_bytes())
}

/// The path of the library around an address, and the address's offset in the library.
pub fn library_of(address: usize, path: &mut [u8]) -> Option<(&[u8], usize)> {
    let pages = ReadablePages::default();
    let below = list(&pages).filter(|[_, start, _]| *start <= address);
    let [_, start, name] = below.max_by_key(|[_, start, _]| *start)?;
    Some((path_at(&pages, name, path)?, address - start))
}

/// A new library comes last, and has a serial number somewhere in its `link_map`. That ends where
/// its `l_libname` points to.
fn fingerprint(pages: &ReadablePages, last: usize) -> Option<u64> {
    const PUBLIC_WORDS: usize = 8;
    let mut words = [0u64; 256];
    let [.., end] = Memory::of(pages).read::<[usize; PUBLIC_WORDS]>(last)?;
    let length =
        Some(end.wrapping_sub(last) / 8).filter(|it| (PUBLIC_WORDS..=words.len()).contains(it));
    let words = &mut words[..length.unwrap_or(PUBLIC_WORDS)];
    Memory::of(pages).copy(last, bytes_of(words))?;
    let mix =
        |sum: u64, word: &u64| (sum.rotate_left(5) ^ word).wrapping_mul(0x517c_c1b7_2722_0a95);
    Some(words.iter().fold(output::epoch().into(), mix))
}

/// Writes a record for each library, unless none has been loaded since the last call: the address
/// of its first byte, its path and its first bytes.
pub fn describe(kind: u16) -> Option<()> {
    static LAST: AtomicUsize = AtomicUsize::new(0);
    static DESCRIBED: AtomicU64 = AtomicU64::new(0);
    let pages = ReadablePages::default();
    if fingerprint(&pages, LAST.load(Relaxed)) == Some(DESCRIBED.load(Acquire)) {
        return Some(());
    }
    let [last, ..] = list(&pages).last()?;
    let described = fingerprint(&pages, last)?;
    // Another thread may unmap one at any moment.
    let own = Process::own();
    let images: &dyn Source = if Process::can_read_own() { &own } else { &pages };
    for (position, [_, start, name]) in list(&pages).enumerate() {
        let (mut buffer, mut head) = ([0; libc::PATH_MAX as usize], [0; HEAD_BYTES]);
        let (start, path) = match position {
            // SAFETY: it only reads the auxiliary vector.
            0 => (
                unsafe { libc::getauxval(libc::AT_PHDR) } as usize & !(PAGE_BYTES - 1),
                &EXECUTABLE.get()?[..],
            ),
            _ => (start, path_at(&pages, name, &mut buffer).unwrap_or_default()),
        };
        let length = images.read_into(start, &mut head);
        output::emit(kind, &|out| out.u64(start as u64).bytes(path).bytes(&head[..length]).end())?;
    }
    LAST.store(last, Relaxed);
    DESCRIBED.store(described, Release);
    Some(())
}
