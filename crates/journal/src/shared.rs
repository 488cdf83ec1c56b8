//! A journal in shared memory.
//!
//! It is a `memfd`: no other user can find it, no full disk can fail a write to it, and it is
//! freed whoever dies first. The writer keeps no descriptor, which its program might close or
//! count on. Its mapping alone holds a lock on the file, and the kernel drops that on exit, kill
//! and exec. A forked child holds its parent's lock until it has a journal of its own, so a
//! daemon never seems to have ended.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32};

use crate::journal::{Control, End, Peer, Reader, Writer};
use crate::ring::{HEADER_BYTES, Header, Ring, USUAL_BYTES};

const FILE_NAME: &CStr = c"vmscope-journal";
const LARGEST_BYTES: usize = 32 << 20;
const SMALLEST_BYTES: usize = 64 << 10;

pub(crate) fn check(status: libc::c_int) -> io::Result<libc::c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

struct Mapping {
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: only the ring touches the memory; this type just unmaps it.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(file: &File, capacity: usize) -> io::Result<Self> {
        let (length, access) = (HEADER_BYTES + capacity, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping, at an address that the kernel chooses.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        match NonNull::new(start.cast()) {
            Some(mapped) if start != libc::MAP_FAILED => Ok(Self { start: mapped, capacity }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn into_end<P: Peer + 'static>(self, peer: impl FnOnce(Self) -> P) -> End {
        // SAFETY: the file is sealed at this size, and the peer keeps the mapping.
        let ring = unsafe { Ring::new(self.start, self.capacity) };
        End { ring, peer: Box::new(peer(self)) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: ours, and the ring that points into it goes at the same time.
        unsafe { libc::munmap(self.start.as_ptr().cast(), HEADER_BYTES + self.capacity) };
    }
}

struct Collector {
    /// Zero if it is in another namespace.
    pid: AtomicI32,
    /// The process that knows it by that id. A child may be in a namespace of its own.
    asker: AtomicU32,
    _mapping: Mapping,
}

impl Peer for Collector {
    fn is_gone(&self) -> bool {
        // SAFETY: signal 0 only asks whether the process exists, and errno is this thread's.
        unsafe {
            let errno = *libc::__errno_location();
            let pid = self.pid.load(Relaxed);
            let gone = pid > 0
                && libc::kill(pid, 0) != 0
                && *libc::__errno_location() == libc::ESRCH
                && self.asker.load(Relaxed) == std::process::id();
            *libc::__errno_location() = errno;
            gone
        }
    }

    fn set_pid(&self, pid: i32) {
        self.pid.store(pid, Relaxed);
        self.asker.store(std::process::id(), Relaxed);
    }
}

struct Target {
    file: File,
    mapping: Mapping,
    prepared_bytes: usize,
}

impl Peer for Target {
    fn is_gone(&self) -> bool {
        // SAFETY: the descriptor is open.
        unsafe { libc::flock(self.file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) == 0 }
    }

    /// The program would pay more for these pages, one at a time.
    fn prepare(&mut self, bytes: usize) {
        /// No processor has larger pages.
        const STEP_BYTES: usize = 64 << 10;
        if HEADER_BYTES + bytes > self.prepared_bytes {
            let all = HEADER_BYTES + self.mapping.capacity;
            let end = (HEADER_BYTES + bytes).next_multiple_of(STEP_BYTES).min(all);
            let from = std::mem::replace(&mut self.prepared_bytes, end);
            let start = self.mapping.start.as_ptr().wrapping_add(from).cast();
            // SAFETY: they are inside the mapping, and the advice changes no content.
            unsafe { libc::madvise(start, end - from, libc::MADV_POPULATE_WRITE) };
        }
    }
}

fn limit_bytes(resource: libc::c_int) -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

/// The most that a journal may hold. Growing a file past the limit would kill the program.
fn largest_file_bytes() -> usize {
    limit_bytes(libc::RLIMIT_FSIZE as _).saturating_sub(HEADER_BYTES)
}

/// A writer, and the file to hand to the reader.
pub(crate) fn create(collector: libc::pid_t, control: Control) -> io::Result<(Writer, File)> {
    // The program's address space is its own.
    let room = largest_file_bytes().min(limit_bytes(libc::RLIMIT_AS as _) / 32).min(LARGEST_BYTES);
    if room < SMALLEST_BYTES {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let capacity = 1 << room.ilog2();
    let file = create_file(capacity, control)?;
    let end = Mapping::new(&file, capacity)?.into_end(|_mapping| Collector {
        pid: collector.into(),
        asker: std::process::id().into(),
        _mapping,
    });
    Ok((Writer::new(end), file))
}

pub(crate) fn create_file(capacity: usize, control: Control) -> io::Result<File> {
    if capacity > largest_file_bytes() {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    let file = unsafe {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        File::from_raw_fd(check(libc::memfd_create(FILE_NAME.as_ptr(), flags))?)
    };
    file.set_len((HEADER_BYTES + capacity) as u64)?;
    file.write_all_at(&(control as u32).to_ne_bytes(), offset_of!(Header, control) as u64)?;
    // SAFETY: the descriptor is open.
    unsafe {
        check(libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK))?;
        check(libc::flock(file.as_raw_fd(), libc::LOCK_SH))?;
    }
    Ok(file)
}

/// Maps another journal where the ring's is. Without one, the ring is off for good.
///
/// # Safety
/// The ring lies in a mapping of its own, and no record of it is being written.
pub(crate) unsafe fn replace(ring: &Ring, journal: Option<File>) {
    let map = |flags, file| {
        let (start, access) =
            (std::ptr::from_ref(ring.header()), libc::PROT_READ | libc::PROT_WRITE);
        let length = HEADER_BYTES + ring.capacity();
        // SAFETY: by this function's contract.
        let mapped =
            unsafe { libc::mmap(start as _, length, access, flags | libc::MAP_FIXED, file, 0) };
        mapped != libc::MAP_FAILED
    };
    if !journal.is_some_and(|file| map(libc::MAP_SHARED, file.as_raw_fd()))
        && map(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1)
    {
        ring.header().control.store(Control::Off as u32, Relaxed);
    }
}

/// Whether a process has a journal, if only the one that it has inherited.
pub fn has_journal(pid: u32) -> bool {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).contains(&format!("/memfd:{}", FILE_NAME.to_string_lossy()))
}

pub(crate) fn open(received: File) -> io::Result<Reader> {
    // What was received shares the writer's lock, so open the file anew and let go of that.
    let path = format!("/proc/self/fd/{}", received.as_raw_fd());
    // SAFETY: the descriptor is open.
    let seals = check(unsafe { libc::fcntl(received.as_raw_fd(), libc::F_GET_SEALS) })?;
    let file = File::options().read(true).write(true).open(path)?;
    let capacity = (file.metadata()?.len() as usize).saturating_sub(HEADER_BYTES);
    let sized = capacity.is_power_of_two() && (SMALLEST_BYTES..=LARGEST_BYTES).contains(&capacity);
    if !sized || seals & libc::F_SEAL_SHRINK == 0 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(Reader::new(Mapping::new(&file, capacity)?.into_end(|mapping| {
        let mut target = Target { file, mapping, prepared_bytes: 0 };
        target.prepare(capacity.min(USUAL_BYTES));
        target
    })))
}
