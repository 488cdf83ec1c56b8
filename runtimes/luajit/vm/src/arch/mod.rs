//! How the VM uses a processor. Each has a file with the same items.

pub mod a64;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
mod processor;

use vmscope_target::unwind::Rules;

pub use self::processor::*;
use crate::structures::{Global, Layout};
use crate::walk::Machine;

/// A thread that runs a trace, or a helper that one has called.
pub struct InTrace<'a, 'b> {
    pub global: Global<'a>,
    pub layout: &'b Layout,
    /// The address of the C frame in which the interpreter has entered it.
    pub c_frame: usize,
    pub vm_state: i32,
    pub machine: &'b Machine,
    pub rules: &'b dyn Rules,
}

/// The distances from the dispatch table at which the interpreter's code finds some fields.
pub struct Distances {
    /// `None` also for a fork that gives the states other numbers.
    pub vm_state: Option<isize>,
    /// `J`, `J.L` and `J.trace`, in a build with a JIT.
    pub jit: Option<[isize; 3]>,
}
