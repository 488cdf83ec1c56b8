use vmscope_target::arch::Registers;
use vmscope_target::clock::Tid;

pub type Stopped = libc::user_regs_struct;

pub const EPOLL_CALLS: [libc::c_long; 2] = [libc::SYS_epoll_wait, libc::SYS_epoll_pwait];

pub fn registers(it: &Stopped) -> Registers {
    let first = [it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp];
    let second = [it.r8, it.r9, it.r10, it.r11, it.r12, it.r13, it.r14, it.r15];
    let general = std::array::from_fn(|number| [first, second][number / 8][number % 8] as usize);
    Registers { pc: it.rip as usize, general }
}

/// From `rax` to `rip`, and from `r8` to `r15`.
pub const PERF_REGISTERS: u64 = 0xff_01ff;

pub fn from_perf(words: [u64; PERF_REGISTERS.count_ones() as usize]) -> Registers {
    const ORDER: [usize; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16];
    Registers { pc: words[8] as usize, general: ORDER.map(|place| words[place] as usize) }
}

/// The system call that the thread is in or has just made, or a negative number.
pub fn system_call(_: Tid, it: &Stopped) -> libc::c_long {
    it.orig_rax as libc::c_long
}

/// The system call that has just failed with `EINTR`, and its fourth argument.
pub fn interrupted_call(thread: Tid, it: &Stopped) -> Option<(libc::c_long, i32)> {
    let call = system_call(thread, it);
    (call >= 0 && it.rax as i64 == -i64::from(libc::EINTR)).then_some((call, it.r10 as i32))
}

/// Has the kernel make that call again, unless a handler of the program's is about to run.
pub fn restart_call(_: Tid, it: &mut Stopped) -> Option<()> {
    const ERESTARTNOHAND: i64 = 514;
    it.rax = -ERESTARTNOHAND as u64;
    Some(())
}
