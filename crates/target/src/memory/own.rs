//! Reads of a live process that cannot fault. All are safe in a signal handler.

use std::cell::{Cell, OnceCell};

use super::{Memory, PAGE_BYTES, Source};
use crate::sandbox::Permission;

/// A process, whose threads may be running. Each read is a system call.
#[derive(Clone, Copy)]
pub struct Process(pub libc::pid_t);

impl Process {
    pub fn own() -> Self {
        Self(std::process::id() as libc::pid_t)
    }

    /// Some sandboxes forbid the system call.
    pub fn can_read_own() -> bool {
        fn works() -> bool {
            let known = 1u64;
            Memory::of(&Process::own()).read(&raw const known as usize) == Some(known)
        }
        static PERMISSION: Permission = Permission::new(|| _ = works());
        PERMISSION.is_safe_to_try() && works()
    }
}

impl Source for Process {
    fn read_into(&self, address: usize, into: &mut [u8]) -> usize {
        let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: into.len() };
        // SAFETY: the kernel checks `remote`, and `local` is ours to write.
        unsafe { libc::process_vm_readv(self.0, &local, 1, &remote, 1, 0) }.max(0) as usize
    }
}

/// Whether the eight bytes at `address` can be read right now. No sandbox forbids asking.
pub fn is_readable(address: usize) -> bool {
    const NO_SUCH_OPERATION: libc::c_int = -1;
    // SAFETY: the kernel copies the mask in before it rejects the operation, and changes nothing.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        libc::syscall(libc::SYS_rt_sigprocmask, NO_SUCH_OPERATION, address, 0usize, 8usize);
        std::mem::replace(&mut *errno, before) == libc::EINVAL && address != 0
    }
}

/// Our own memory, while the VM stands still beneath us on this thread. Each page is checked once.
/// Most of the JIT's events check none, so the table is filled in at the first read.
#[derive(Default)]
pub struct ReadablePages(OnceCell<[Cell<usize>; 128]>);

impl Source for ReadablePages {
    fn read_into(&self, address: usize, into: &mut [u8]) -> usize {
        let pages = self.0.get_or_init(|| [const { Cell::new(usize::MAX) }; _]);
        let is_known = |page: usize| {
            let known = &pages[page % pages.len()];
            // The word that is asked about comes into the cache, so let it be one that is wanted.
            if known.get() != page && is_readable((page * PAGE_BYTES).max(address & !7)) {
                known.set(page);
            }
            known.get() == page
        };
        let end = address.saturating_add(into.len());
        let hole = (address / PAGE_BYTES..end.div_ceil(PAGE_BYTES)).find(|page| !is_known(*page));
        let length = hole.map_or(end, |page| page * PAGE_BYTES).saturating_sub(address);
        if length > 0 {
            // SAFETY: these bytes have just been found readable.
            unsafe { (address as *const u8).copy_to(into.as_mut_ptr(), length) };
        }
        length
    }
}

#[test]
fn a_read_stops_at_a_page_that_cannot_be_read() {
    let (both, private) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: the mapping is new.
    let hole = unsafe {
        let page_bytes = crate::perf::page_bytes();
        let hole = libc::mmap(0 as _, 2 * page_bytes, both, private, -1, 0).add(page_bytes);
        assert_eq!(libc::mprotect(hole, page_bytes, libc::PROT_NONE), 0);
        hole as usize
    };
    assert!(Process::can_read_own());
    let cached = super::Cached::new(Process::own());
    for source in [&Process::own() as &dyn Source, &ReadablePages::default(), &cached] {
        assert_eq!(source.read_into(hole - 7, &mut [1; 8]), 7);
        let read = |address| Memory::of(source).read::<u64>(address);
        assert_eq!(
            [hole - 8, hole - 7, hole, 8, usize::MAX].map(read),
            [Some(0), None, None, None, None]
        );
    }
}
