//! Tells the two kinds of dirty scheduler apart, which the state of a process on one does not.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rustler::sys::{ERL_NIF_THR_DIRTY_CPU_SCHEDULER, enif_thread_type};

use super::erts::Erts;

/// The data of those for CPU work that have had a tick, and then zeros. A VM has at most so many.
static FOR_CPU: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; _];

/// For the signal handler of a dirty scheduler.
pub fn introduce(erts: &Erts) {
    // SAFETY: it only reads the thread's own data.
    let is_for_cpu = unsafe { enif_thread_type() } == ERL_NIF_THR_DIRTY_CPU_SCHEDULER;
    if let Some(data) = erts.scheduler_data().filter(|_| is_for_cpu) {
        let holds = |slot: &AtomicUsize| {
            slot.compare_exchange(0, data, Relaxed, Relaxed).err().is_none_or(|it| it == data)
        };
        FOR_CPU.iter().any(holds);
    }
}

/// Whether one for CPU work runs the process at this address.
pub fn computes(erts: &Erts, process: usize) -> bool {
    let mut known = FOR_CPU.iter().map(|slot| slot.load(Relaxed)).take_while(|&data| data != 0);
    known.any(|data| erts.current_process(data) == Some(process))
}
