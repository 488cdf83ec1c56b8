//! The calls of `ptrace` and `waitid`. All must come from one thread.

use std::io;

use libc::c_int;
use vmscope_target::clock::Tid;

use crate::arch::Stopped;

/// # Safety
/// `address` and `data` are what the request needs.
unsafe fn request(
    request: libc::c_uint,
    thread: Tid,
    address: usize,
    data: usize,
) -> io::Result<()> {
    // SAFETY: by this function's contract.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, thread.0, address, data) } {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Interrupts nothing.
pub fn seize(thread: Tid) -> io::Result<()> {
    // SAFETY: the data is a set of options.
    unsafe { request(libc::PTRACE_SEIZE as _, thread, 0, libc::PTRACE_O_TRACEEXEC as usize) }
}

#[derive(Clone, Copy)]
pub enum Order {
    Interrupt,
    /// With this signal, or zero.
    Continue(c_int),
    /// Stay stopped, as job control has it, until SIGCONT.
    Listen,
    /// With this signal, or zero.
    Detach(c_int),
}

/// Fails only for a thread that has been killed meanwhile, which is then reported.
pub fn order(thread: Tid, order: Order) {
    let (number, signal) = match order {
        Order::Interrupt => (libc::PTRACE_INTERRUPT, 0),
        Order::Continue(signal) => (libc::PTRACE_CONT, signal),
        Order::Listen => (libc::PTRACE_LISTEN, 0),
        Order::Detach(signal) => (libc::PTRACE_DETACH, signal),
    };
    // SAFETY: none of these takes a pointer.
    let _is_dying = unsafe { request(number as _, thread, 0, signal as usize) };
}

fn transfer(number: libc::c_uint, thread: Tid, registers: &mut Stopped) -> Option<()> {
    let mut part =
        libc::iovec { iov_base: (&raw mut *registers).cast(), iov_len: size_of::<Stopped>() };
    // SAFETY: the vector describes the registers, in which any bits are valid.
    unsafe { request(number, thread, libc::NT_PRSTATUS as usize, &raw mut part as usize) }.ok()
}

pub fn registers(thread: Tid) -> Option<Stopped> {
    // SAFETY: they are integers.
    let mut registers = unsafe { std::mem::zeroed() };
    transfer(libc::PTRACE_GETREGSET as _, thread, &mut registers).map(|()| registers)
}

pub fn set_registers(thread: Tid, mut registers: Stopped) {
    transfer(libc::PTRACE_SETREGSET as _, thread, &mut registers);
}

/// The `si_code` of the signal at which a thread has stopped, and its `si_fd` if it has one.
pub fn signal_origin(thread: Tid) -> Option<(c_int, c_int)> {
    let mut info = [0; size_of::<libc::siginfo_t>() / size_of::<c_int>()];
    // SAFETY: the array is as large as a `siginfo_t`.
    unsafe { request(libc::PTRACE_GETSIGINFO as _, thread, 0, &raw mut info as usize) }.ok()?;
    Some((info[2], info[6]))
}

#[derive(Clone, Copy)]
pub enum Change {
    Signal(c_int),
    /// Job control has stopped the process.
    GroupStop,
    /// By us, or by the SIGCONT that ends a group stop.
    Interrupted,
    Exec,
    Ended,
}

/// Never blocks. A stop stays unreaped, so that the thread still gets its signal if we die.
pub fn next_change() -> Option<(Tid, Change)> {
    change_among(libc::P_ALL, 0)
}

/// As [`next_change`], for one thread.
pub fn change_of(thread: Tid) -> Option<Change> {
    change_among(libc::P_PID, thread.0 as _).map(|(_, change)| change)
}

fn change_among(kind: libc::idtype_t, id: libc::id_t) -> Option<(Tid, Change)> {
    const ANY: c_int = libc::WEXITED | libc::WSTOPPED | libc::__WALL | libc::WNOHANG;
    // SAFETY: `info` is a valid place for the result, and that is a child's.
    let (thread, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(kind, id, &mut info, ANY | libc::WNOWAIT);
        let thread = Some(Tid(info.si_pid())).filter(|thread| thread.0 != 0)?;
        if ![libc::CLD_TRAPPED, libc::CLD_STOPPED].contains(&info.si_code) {
            // Only now does its own parent learn of it.
            libc::waitid(libc::P_PID, thread.0 as _, &mut info, ANY);
            return Some((thread, Change::Ended));
        }
        (thread, info.si_status())
    };
    let change = match (status >> 8, status & 0xff) {
        (0, signal) => Change::Signal(signal),
        (libc::PTRACE_EVENT_EXEC, _) => Change::Exec,
        (_, libc::SIGTRAP) => Change::Interrupted,
        _ => Change::GroupStop,
    };
    Some((thread, change))
}
