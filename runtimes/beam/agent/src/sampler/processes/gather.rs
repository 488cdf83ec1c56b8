//! Guarded reads of the same few words of many processes.

use vmscope_target::memory::Process;
use vmscope_target::sandbox::Permission;

use super::super::memory::{Mapped, WORD};

/// `IOV_MAX`.
const AT_ONCE: usize = 1024;

pub struct Gatherer {
    is_allowed: bool,
    sources: Vec<libc::iovec>,
    words: Vec<usize>,
}

impl Gatherer {
    pub fn new() -> Self {
        fn works() -> bool {
            let (known, mut copy) = (1usize, [0]);
            gather(&[piece((&raw const known).addr(), 1)], &mut copy) == 1 && copy == [known]
        }
        static PERMISSION: Permission = Permission::new(|| _ = works());
        let is_allowed = PERMISSION.is_safe_to_try() && works();
        Self { is_allowed, sources: Vec::new(), words: Vec::new() }
    }

    /// So many words from each address, and zeros where they cannot be read.
    pub fn read(
        &mut self,
        addresses: impl Iterator<Item = usize>,
        length: usize,
    ) -> std::slice::ChunksExact<'_, usize> {
        self.sources.clear();
        self.sources.extend(addresses.map(|address| piece(address, length)));
        self.words.clear();
        self.words.resize(self.sources.len() * length, 0);
        let mut done = 0;
        while let rest @ [next, ..] = &self.sources[done..] {
            let into = &mut self.words[done * length..];
            let whole = match self.is_allowed {
                true => gather(&rest[..rest.len().min(AT_ONCE)], into),
                false => Mapped::NOTHING.words(next.iov_base.addr(), &mut into[..length]).len(),
            };
            if whole < length {
                into[..length].fill(0);
            }
            done += (whole / length).max(1);
        }
        self.words.chunks_exact(length)
    }
}

fn piece(address: usize, words: usize) -> libc::iovec {
    libc::iovec { iov_base: address as *mut _, iov_len: words * WORD }
}

/// The kernel pins the pages of each remote piece, which costs ten times the copy. So the many
/// pieces are the local side of a write to ourselves. Gives how many words were copied.
fn gather(sources: &[libc::iovec], into: &mut [usize]) -> usize {
    let wanted = sources.iter().map(|source| source.iov_len / WORD).sum::<usize>();
    let target = piece(into.as_mut_ptr().expose_provenance(), wanted.min(into.len()));
    let (own, count) = (Process::own().0, sources.len() as _);
    // SAFETY: the kernel checks the sources, and writes only to `into`.
    let bytes = unsafe { libc::process_vm_writev(own, sources.as_ptr(), count, &target, 1, 0) };
    bytes.max(0) as usize / WORD
}

#[test]
fn what_cannot_be_read_is_zero_and_spoils_no_other() {
    let words: Vec<usize> = (1..=6000).collect();
    let is_lost = |at: usize| at % 700 == 3;
    let address = |at: usize| if is_lost(at) { 8 } else { words[2 * at..].as_ptr().addr() };
    let expected = (0..3000).map(|at| if is_lost(at) { &[0, 0] } else { &words[2 * at..][..2] });
    for is_allowed in [true, false] {
        let mut gatherer = Gatherer { is_allowed, ..Gatherer::new() };
        assert!(gatherer.read((0..3000).map(address), 2).eq(expected.clone()));
    }
}
