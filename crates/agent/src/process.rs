//! An agent's place in its process: its start, forks and end, and the edge to the program's code.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::JoinHandle;

use vmscope_journal::Writer;

use crate::hooks::{HOOKS, Hooks, settings};
use crate::{output, stack, threads};

/// Connects to `vmscope record` if it is there, and greets every journal. Call it again for a VM
/// that has been unloaded and loaded anew.
pub fn start(hooks: &'static Hooks) {
    HOOKS.get_or_init(|| {
        crate::libraries::prepare();
        crate::timer::allow_slowing_to(settings().least_rate_hz);
        output::open(Writer::connect(settings(), hooks.runtime).ok());
        // SAFETY: both functions stay loaded for good.
        unsafe {
            libc::pthread_atfork(None, None, Some(after_fork_in_child));
            libc::atexit(at_exit);
        }
        hooks
    });
    output::greet_all();
}

/// Most children only run another program, so a child gets its journal when it first writes.
unsafe extern "C" fn after_fork_in_child() {
    // SAFETY: a new child has only this thread, and that is not writing a record.
    shielded(|| unsafe {
        output::after_fork();
        let parents_thread = threads::after_fork();
        HOOKS.get().map(|hooks| (hooks.after_fork)(parents_thread))
    });
}

extern "C" fn at_exit() {
    shielded(|| HOOKS.get().map(|hooks| (hooks.at_exit)()));
}

/// Runs our code in the program's midst: a panic turns the agent off, `errno` is kept, and a
/// small stack is spared. `work` must call nothing that can throw one of the VM's errors.
#[inline(always)]
pub fn shielded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    // SAFETY: errno is this thread's.
    let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result =
        stack::with_room(|| catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| give_up()));
    // SAFETY: as above.
    unsafe { errno.write(before) };
    result.flatten()
}

#[cold]
fn give_up<T>() -> Option<T> {
    output::warn("agent-failed", "vmscope's agent met an internal error and stopped recording");
    output::stop();
    None
}

/// The thread inherits a full mask, so that none of the program's signals is delivered to it.
pub fn spawn_without_signals<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    // SAFETY: the sets are filled before use, and this thread gets its own mask back.
    unsafe {
        let (mut all, mut before): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = std::thread::Builder::new().name("vmscope".into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread
    }
}
