//! What is known about the LuaJIT of this process.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Acquire;

use vmscope_luajit_vm::structures::Layout;
use vmscope_target::unwind::Tables;

use crate::api::Api;
use crate::calibrate::Build;

pub struct Agent {
    pub api: &'static Api,
    pub build: Build,
    /// Of the VM and the libraries that its interpreter calls.
    pub unwind_tables: Tables,
    /// The code and message of the warning that says why the JIT gets no listener.
    pub no_listeners: Option<(&'static str, &'static str)>,
    /// Our listeners. What runs in them is part of the cost of compiling, and has no frame.
    pub handlers: [usize; 2],
    /// The interpreter shows the agent each instruction that it records.
    pub sees_steps: bool,
    /// It shows each exit from a trace too, so that exits need no listener.
    pub sees_exits: bool,
}

/// Replaced, and never freed, if LuaJIT is unloaded and loaded again.
pub static AGENT: AtomicPtr<Agent> = AtomicPtr::new(std::ptr::null_mut());

impl Agent {
    #[inline]
    pub fn get() -> Option<&'static Self> {
        // SAFETY: an agent is never freed.
        unsafe { AGENT.load(Acquire).as_ref() }
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.build.layout
    }
}
