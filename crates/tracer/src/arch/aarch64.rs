//! At a stop, this kernel has forgotten that the thread was in a system call, and the call's result
//! has taken the place of its first argument.

use vmscope_target::arch::Registers;
use vmscope_target::clock::Tid;
use vmscope_target::memory::{Memory, Process};

use crate::family::{Status, ids_in};

pub type Stopped = libc::user_regs_struct;

pub const EPOLL_CALLS: [libc::c_long; 1] = [libc::SYS_epoll_pwait];

pub fn registers(it: &Stopped) -> Registers {
    let register = |number| it.regs.get(number).copied().unwrap_or(it.sp) as usize;
    Registers { pc: it.pc as usize, general: std::array::from_fn(register) }
}

/// From `x0` to `x30`, then `sp` and `pc`.
pub const PERF_REGISTERS: u64 = (1 << 33) - 1;

pub fn from_perf(words: [u64; PERF_REGISTERS.count_ones() as usize]) -> Registers {
    let [general @ .., pc] = words.map(|word| word as usize);
    Registers { pc, general }
}

/// The system call that the thread has just made, or a negative number.
pub fn system_call(thread: Tid, it: &Stopped) -> libc::c_long {
    const SVC: u32 = 0xd400_0001;
    let before = Memory::of(&Process(thread.0)).read((it.pc as usize).wrapping_sub(4));
    if before == Some(SVC) { it.regs[8] as libc::c_long } else { -1 }
}

/// The system call that has just failed with `EINTR`, and its fourth argument.
pub fn interrupted_call(thread: Tid, it: &Stopped) -> Option<(libc::c_long, i32)> {
    (it.regs[0] as i64 == -i64::from(libc::EINTR)).then_some(())?;
    let call = system_call(thread, it);
    (call >= 0).then_some((call, it.regs[3] as i32))
}

/// Has the thread make that call again, where its first argument is certain. The error may also be
/// the work of a handler that has just returned, so a program with handlers gets to see it.
pub fn restart_call(thread: Tid, it: &mut Stopped) -> Option<()> {
    (EPOLL_CALLS.contains(&(it.regs[8] as libc::c_long)) && !has_handlers(thread)?).then_some(())?;
    (it.regs[0], it.pc) = (only_epoll_descriptor(thread)?.into(), it.pc - 4);
    Some(())
}

/// Those for faults do not count, nor the two that the C library has for itself.
fn has_handlers(thread: Tid) -> Option<bool> {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    let status = Status::of(thread.0).ok()?;
    let counts = |it: &_| ![SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, 32, 33].contains(it);
    Some((1..=64).filter(counts).any(|signal| status.has("SigCgt", signal)))
}

fn only_epoll_descriptor(thread: Tid) -> Option<u32> {
    /// The thread stands still meanwhile.
    const MOST_DESCRIPTORS: usize = 1024;
    let folder = format!("/proc/{}/fd", thread.0);
    let mut descriptors = Vec::from_iter(ids_in(&folder).take(MOST_DESCRIPTORS + 1));
    (descriptors.len() <= MOST_DESCRIPTORS).then_some(())?;
    descriptors.retain(|number| {
        let file = std::fs::read_link(format!("{folder}/{number}"));
        file.is_ok_and(|it| it.as_os_str() == "anon_inode:[eventpoll]")
    });
    descriptors.pop().filter(|_| descriptors.is_empty())
}
