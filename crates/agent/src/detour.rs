//! Redirects a function by writing a jump over its first instructions. A LuaJIT that is linked
//! into its program calls itself directly, so no symbol can be put in between.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_target::memory::{Memory, PAGE_BYTES, ReadablePages};
use vmscope_target::perf::page_bytes;

use crate::arch::{Branch, JUMP_BYTES, REACH_BYTES, far_jump, publish_code, trampoline};

/// A new writable mapping that a jump from `address` can reach.
pub fn map_near(address: usize, bytes: usize) -> Option<usize> {
    const STEP: usize = 1 << 20;
    /// There is mostly room just below it, which saves the search.
    static LATEST: AtomicUsize = AtomicUsize::new(0);
    let centre = address & !(STEP - 1);
    // Below first: above a program lies its heap, which must be free to grow.
    let below = (1..REACH_BYTES / STEP).filter_map(|steps| centre.checked_sub(steps * STEP));
    let above = (1..REACH_BYTES / STEP).rev().map(|steps| centre + steps * STEP);
    let next = LATEST.load(Relaxed).checked_sub(bytes.next_multiple_of(page_bytes()));
    let next =
        next.filter(|next| (address.saturating_sub(REACH_BYTES / 2)..address).contains(next));
    let found = next.into_iter().chain(below).chain(above).filter(|it| *it != 0).find(|wanted| {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: without MAP_FIXED the address is only a hint, so nothing is replaced.
        unsafe {
            let mapped = libc::mmap(*wanted as _, bytes, access, flags, -1, 0);
            if mapped != libc::MAP_FAILED && mapped as usize != *wanted {
                libc::munmap(mapped, bytes);
            }
            mapped as usize == *wanted
        }
    });
    found.inspect(|start| LATEST.store(*start, Relaxed))
}

/// # Safety
/// Nothing may need the access that the pages around these bytes lose.
pub unsafe fn protect(address: usize, bytes: usize, access: libc::c_int) -> Option<()> {
    let first_page = address & !(page_bytes() - 1);
    // SAFETY: by this function's contract.
    (unsafe { libc::mprotect(first_page as _, address + bytes - first_page, access) } == 0)
        .then_some(())
}

/// Ends the writing of code. Safe in a signal handler.
///
/// # Safety
/// As for [`protect`], and the bytes can be read.
pub unsafe fn make_executable(address: usize, bytes: usize) -> Option<()> {
    // SAFETY: by this function's contract.
    unsafe {
        publish_code(address..address + bytes);
        protect(address, bytes, EXECUTABLE)
    }
}

/// Pages that checked branch targets no longer do, so a jump may take the place of a `bti`.
pub const EXECUTABLE: libc::c_int = libc::PROT_READ | libc::PROT_EXEC;

/// False under a policy against writing code, such as systemd's `MemoryDenyWriteExecute`.
pub fn may_make_code() -> bool {
    let (access, flags) = (libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the page is new, and ours until it is unmapped again.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), PAGE_BYTES, access, flags, -1, 0);
        let is_allowed =
            page != libc::MAP_FAILED && libc::mprotect(page, PAGE_BYTES, EXECUTABLE) == 0;
        libc::munmap(page, PAGE_BYTES);
        is_allowed
    }
}

/// A redirection. It may be dropped only if it was never applied, or its code is unloaded.
pub struct Detour {
    function: usize,
    jump: [u8; JUMP_BYTES],
    page: usize,
    /// Does what the function did.
    pub original: usize,
}

impl Drop for Detour {
    fn drop(&mut self) {
        // SAFETY: ours, and nothing leads there.
        unsafe { libc::munmap(self.page as _, PAGE_BYTES) };
    }
}

impl Detour {
    /// Such a branch at `function` will lead to a new page nearby.
    fn new(function: usize, branch: Branch) -> Option<Self> {
        let page = map_near(function, PAGE_BYTES)?;
        Some(Self { function, jump: branch.encode(function, page)?, page, original: 0 })
    }

    fn with_code(self, code: &[u8]) -> Option<Self> {
        // SAFETY: the page is new and ours, and the code is a few instructions.
        unsafe {
            code.as_ptr().copy_to(self.page as *mut u8, code.len());
            make_executable(self.page, code.len()).map(|()| self)
        }
    }

    /// # Safety
    /// `function` is the start of a function of at least 32 bytes.
    pub unsafe fn of_function(function: usize, replacement: usize) -> Option<Self> {
        let (mut detour, entry) = (Self::new(function, Branch::Jump)?, far_jump(replacement));
        detour.original = detour.page + entry.len();
        // SAFETY: by this function's contract.
        let start = unsafe { &*(function as *const [u8; 32]) };
        let original = trampoline(start, function, detour.original)?;
        detour.with_code(&[entry, original].concat())
    }

    /// Redirects one call.
    ///
    /// # Safety
    /// `call` is the address of a direct call, which is not the last instruction.
    pub unsafe fn of_call(call: usize, replacement: usize) -> Option<Self> {
        let mut detour = Self::new(call, Branch::Call)?;
        // SAFETY: by this function's contract.
        detour.original =
            Branch::target(call, unsafe { (call as *const [u8; JUMP_BYTES]).read() })?;
        detour.with_code(&far_jump(replacement))
    }

    /// False also once the function has been unloaded, or loaded afresh in the same place.
    pub fn is_in_force(&self) -> bool {
        Memory::of(&ReadablePages::default()).read(self.function) == Some(self.jump)
    }

    /// # Safety
    /// No thread is running the function's first instructions.
    pub unsafe fn apply(&self) -> Option<()> {
        // SAFETY: the pages stay executable throughout, for other threads in other functions.
        unsafe {
            protect(self.function, size_of::<u64>(), EXECUTABLE | libc::PROT_WRITE)?;
            // One store, so that no thread that is about to enter the function sees half a jump.
            let mut word = (self.function as *const [u8; 8]).read();
            word[..JUMP_BYTES].copy_from_slice(&self.jump);
            (self.function as *mut u64).write_unaligned(u64::from_le_bytes(word));
            make_executable(self.function, size_of::<u64>())
        }
    }
}
