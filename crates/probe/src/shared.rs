//! A journal in shared memory.
//!
//! It is a `memfd`: no other user can find it, no full disk can fail a write to it, and it is
//! freed whoever dies first. The writer keeps no descriptor, which its program might close or
//! count on. Its mapping alone holds a lock on the file, and the kernel drops that on exit, kill
//! and exec. A forked child holds its parent's lock until it has a journal of its own, so a
//! daemon never seems to have ended.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use crate::journal::{Control, End, Peer, Reader, Writer};
use crate::ring::{HEADER_BYTES, Ring};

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
    pid: libc::pid_t,
    _mapping: Mapping,
}

impl Peer for Collector {
    fn is_gone(&self) -> bool {
        // SAFETY: signal 0 only asks whether the process exists, and errno is this thread's.
        unsafe {
            let errno = *libc::__errno_location();
            let gone = self.pid > 0
                && libc::kill(self.pid, 0) != 0
                && *libc::__errno_location() == libc::ESRCH;
            *libc::__errno_location() = errno;
            gone
        }
    }
}

struct Target {
    file: File,
    _mapping: Mapping,
}

impl Peer for Target {
    fn is_gone(&self) -> bool {
        // SAFETY: the descriptor is open.
        unsafe { libc::flock(self.file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) == 0 }
    }
}

fn limit_bytes(resource: libc::c_int) -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

/// A writer, and the file to hand to the reader.
pub(crate) fn create(collector: libc::pid_t, control: Control) -> io::Result<(Writer, File)> {
    // Growing a file past the limit would kill the program, and its address space is its own.
    let room = limit_bytes(libc::RLIMIT_FSIZE as _)
        .saturating_sub(HEADER_BYTES)
        .min(limit_bytes(libc::RLIMIT_AS as _) / 32)
        .min(LARGEST_BYTES);
    if room < SMALLEST_BYTES {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let capacity = 1 << room.ilog2();
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    let file = unsafe {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        File::from_raw_fd(check(libc::memfd_create(c"vmscope-journal".as_ptr(), flags))?)
    };
    file.set_len((HEADER_BYTES + capacity) as u64)?;
    // SAFETY: the descriptor is open.
    unsafe {
        check(libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK))?;
        check(libc::flock(file.as_raw_fd(), libc::LOCK_SH))?;
    }
    let end =
        Mapping::new(&file, capacity)?.into_end(|_mapping| Collector { pid: collector, _mapping });
    end.ring.header().control.store(control as u32, Relaxed);
    Ok((Writer::new(end), file))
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
    Ok(Reader::new(Mapping::new(&file, capacity)?.into_end(|_mapping| Target { file, _mapping })))
}
