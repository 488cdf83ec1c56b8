//! What only the thread that runs a state may do.

use std::cell::RefMut;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_luajit_vm::structures::{Global, Heap, Thread, hook};
use vmscope_target::memory::Memory;

use super::attempt::Attempt;
use super::listeners::{EXIT, TRACE};
use super::registry;
use super::shared::{Allocations, State};
use super::tap::Need;
use crate::api::Lua;

/// # Safety
/// `lua` is a live thread, which the caller runs.
pub unsafe fn view<'a>(lua: Lua) -> Thread<'a> {
    // SAFETY: by this function's contract.
    Thread { address: lua as usize, memory: unsafe { Heap::new(Memory::trusted()) } }
}

/// Proof that the calling thread runs a state, and has not interrupted the agent's work on it.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    state: &'a State,
    lua: Lua,
}

impl std::ops::Deref for Running<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// Our handler is about to return to the VM.
    EndOfEvent,
    Any,
}

impl<'a> Running<'a> {
    /// `None` if the agent has not joined the state.
    ///
    /// # Safety
    /// `lua` is a live thread, which the caller runs as long as it keeps the result.
    #[inline]
    pub unsafe fn on(lua: Lua) -> Option<Self> {
        // SAFETY: by this function's contract.
        Some(Self { state: unsafe { registry::find(view(lua).global()?) }?, lua })
    }

    /// # Safety
    /// As for [`Running::on`], with the state's main thread.
    pub unsafe fn in_state(global: usize) -> Option<Self> {
        // SAFETY: by this function's contract.
        unsafe {
            Self::on(
                Global { address: global, memory: Heap::new(Memory::trusted()) }.main_address()?
                    as Lua,
            )
        }
    }

    pub fn lua(self) -> Lua {
        self.lua
    }

    #[inline]
    pub fn view(self) -> Thread<'a> {
        // SAFETY: by the contract of `on`.
        unsafe { view(self.lua) }
    }

    #[inline]
    pub fn global(self) -> Global<'a> {
        self.global_in(self.view().memory)
    }

    #[inline]
    pub fn attempt(self) -> Option<RefMut<'a, Attempt>> {
        self.state.attempt.try_borrow_mut().ok()
    }

    pub fn allocations(self) -> Option<RefMut<'a, Allocations>> {
        self.state.allocations.try_borrow_mut().ok()
    }

    pub fn needs_tap(self, need: Need) -> bool {
        self.tapped.has(need)
    }

    /// `None` if nothing has changed, or no tap is free.
    pub fn set_tap(self, need: Need, is_on: bool) -> Option<()> {
        // SAFETY: by the contract of `on`.
        unsafe { self.tapped.set(self.agent.api, self.lua, self.tracked.global, need, is_on) }
    }

    /// `lua_close` releases the state's memory only if it finds the original allocator.
    pub fn remove_tap(self) {
        for need in [Need::Compiling, Need::Sampling, Need::Tracking] {
            self.set_tap(need, false);
        }
    }

    /// Withdraws the handlers that are not wanted now, and puts back those that are.
    pub fn update_listeners(self, moment: Moment) -> Option<()> {
        // Do not enable events again while the program's own listener runs.
        let may_enable =
            moment == Moment::EndOfEvent || self.global().hook_mask()? & hook::EVENT == 0;
        for event in [TRACE, EXIT] {
            // SAFETY: by the contract of `on`.
            let is_withdrawn = unsafe { self.listeners.update(self.global(), event, may_enable) };
            if is_withdrawn && event == TRACE {
                self.tracked.misses_events.store(true, Relaxed);
                self.attempt().into_iter().for_each(|mut attempt| attempt.drop_steps());
                self.set_tap(Need::Compiling, false);
            }
        }
        Some(())
    }
}
