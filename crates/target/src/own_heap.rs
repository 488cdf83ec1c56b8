//! vmscope's own heap.

/// Puts the next tens of megabytes that are allocated on huge pages, where the system has them.
/// They take no memory until they are used. Page faults would be a fifth of the time of a report.
pub fn prefer_huge_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the block is not used, and the advice changes no content.
    unsafe {
        const BYTES: libc::c_int = 64 << 20;
        const HUGE_PAGE_BYTES: usize = 2 << 20;
        const USUAL_PAD_BYTES: libc::c_int = 128 << 10;
        libc::mallopt(libc::M_MMAP_THRESHOLD, BYTES / 8);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * BYTES);
        libc::mallopt(libc::M_TOP_PAD, BYTES);
        let start = libc::sbrk(0);
        let block = std::hint::black_box(libc::malloc(BYTES as usize / 16));
        libc::mallopt(libc::M_TOP_PAD, USUAL_PAD_BYTES);
        libc::madvise(start, libc::sbrk(0).addr() - start.addr(), libc::MADV_HUGEPAGE);
        // What lies before the first huge page is kept out of use.
        let unused_bytes =
            start.addr().next_multiple_of(HUGE_PAGE_BYTES).saturating_sub(block.addr());
        std::hint::black_box(libc::realloc(block, unused_bytes));
    }
}

/// Gives freed memory back.
pub fn shrink() {
    // musl does so as memory is freed.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only what is free.
    unsafe {
        libc::malloc_trim(0)
    };
}
