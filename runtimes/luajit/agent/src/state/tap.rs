//! Stands between a state and its allocator, while something needs it there. Each tap has a stub
//! of its own and no data, so a host still finds its own with `lua_getallocf`. A tap keeps its
//! allocator for good, since a library may keep the stub past the state's end.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicUsize};

use super::live::may_be_sampled;
use crate::api::{Allocator, Api, Lua};
use crate::arch::ALLOCATOR_STUB_BYTES;

const MOST_TAPS: usize = 4096;

#[derive(Clone, Copy)]
pub enum Need {
    /// To catch the loop optimiser's table as it is freed.
    Compiling = 1,
    Sampling = 2,
    /// To follow sampled blocks until they are freed.
    Tracking = 4,
}

/// A call of an allocator.
#[derive(Clone, Copy)]
pub struct Resize {
    pub block: *mut c_void,
    pub old: usize,
    pub new: usize,
}

/// Gets the calls that one of the needs may care about, and the way to carry one out.
type Watcher = fn(&Tap, Resize, &dyn Fn() -> *mut c_void) -> *mut c_void;
pub static WATCHER: OnceLock<Watcher> = OnceLock::new();

pub struct Tap {
    inner: AtomicUsize,
    /// That of the state which has it, or zero.
    pub global: AtomicUsize,
    /// When this falls below zero, the allocation is sampled.
    pub bytes_to_go: AtomicI64,
    watches_all: AtomicBool,
    pub is_tracking: AtomicBool,
    /// The same for `--heap`, to which a block that is resized is a new one.
    pub bytes_to_candidate: AtomicI64,
}

// SAFETY: all zeros is a free tap.
static TAPS: [Tap; MOST_TAPS] = unsafe { std::mem::zeroed() };

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    allocator_stubs!(allocate, MOST_TAPS)
}

#[inline(always)]
unsafe extern "C" fn allocate(
    data: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
    number: usize,
) -> *mut c_void {
    let tap = &TAPS[number % MOST_TAPS];
    let is_due = match new {
        0 => tap.watches_all() || may_be_sampled(block as usize),
        _ => tap.count(block, old, new),
    };
    // SAFETY: we pass on the VM's own arguments.
    unsafe {
        if is_due { watch(data, block, old, new, tap) } else { tap.inner()(data, block, old, new) }
    }
}

/// Most processes have one state, whose tap saves a jump and a look-up in each call.
unsafe extern "C" fn first_stub(
    data: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: we pass on the VM's own arguments.
    unsafe { allocate(data, block, old, new, 0) }
}

fn stub(number: usize) -> usize {
    match number {
        0 => first_stub as *const () as usize,
        _ => stubs as *const () as usize + number * ALLOCATOR_STUB_BYTES,
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn watch(
    data: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
    tap: &Tap,
) -> *mut c_void {
    // SAFETY: we pass on the VM's own arguments.
    let resize = || unsafe { tap.inner()(data, block, old, new) };
    WATCHER.get().map_or_else(resize, |watcher| watcher(tap, Resize { block, old, new }, &resize))
}

impl Tap {
    /// # Safety
    /// It has been claimed since LuaJIT was loaded.
    unsafe fn inner(&self) -> Allocator {
        // SAFETY: by this function's contract, it came from an allocator.
        unsafe { std::mem::transmute::<usize, Allocator>(self.inner.load(Relaxed)) }
    }

    #[inline(always)]
    pub fn may_track(&self, block: *mut c_void) -> bool {
        self.is_tracking.load(Relaxed) && may_be_sampled(block as usize)
    }

    /// For a call that allocates. True if `--alloc` or `--heap` has to see it.
    #[inline(always)]
    fn count(&self, block: *mut c_void, old: usize, new: usize) -> bool {
        let count_down = |count: &AtomicI64, bytes: usize| {
            let left = count.load(Relaxed).wrapping_sub(bytes as i64);
            count.store(left, Relaxed);
            left
        };
        let to_candidate = count_down(&self.bytes_to_candidate, new);
        match old {
            0 => (to_candidate | count_down(&self.bytes_to_go, new)) < 0,
            _ => {
                (to_candidate | count_down(&self.bytes_to_go, new.saturating_sub(old))) < 0
                    || may_be_sampled(block as usize)
            }
        }
    }

    /// For [`Need::Compiling`].
    pub fn watches_all(&self) -> bool {
        self.watches_all.load(Relaxed)
    }

    fn claim(&self, inner: usize, global: usize) -> bool {
        let had = self.inner.compare_exchange(0, inner, Relaxed, Relaxed);
        had.err().is_none_or(|had| had == inner)
            && self.global.compare_exchange(0, global, Acquire, Relaxed).is_ok()
    }
}

/// For when LuaJIT has been unloaded.
pub fn forget_allocators() {
    let used = TAPS.iter().take_while(|tap| tap.inner.load(Relaxed) != 0);
    used.for_each(|tap| [&tap.inner, &tap.global].iter().for_each(|it| it.store(0, Relaxed)));
}

/// A state's use of a tap.
#[derive(Default)]
pub struct Tapped {
    needs: AtomicU8,
    /// One more than the number of the tap that is installed.
    installed: AtomicUsize,
}

impl Tapped {
    pub fn has(&self, need: Need) -> bool {
        self.needs.load(Relaxed) & need as u8 != 0
    }

    /// Installs or removes the tap, as it is needed now. It stays if the program has put an
    /// allocator of its own on top, which still calls ours. Safe in a signal handler.
    ///
    /// # Safety
    /// The caller runs the state with this `global`, and `lua` is one of its threads.
    pub unsafe fn set(
        &self,
        api: &Api,
        lua: Lua,
        global: usize,
        need: Need,
        is_on: bool,
    ) -> Option<()> {
        (self.has(need) != is_on).then_some(())?;
        let needs = self.needs.load(Relaxed) ^ need as u8;
        self.needs.store(needs, Relaxed);
        let first_bytes = |need| if self.has(need) { 0 } else { i64::MAX };
        let mut data = std::ptr::null_mut();
        // SAFETY: by this function's contract. A stub calls the allocator whose data it gets.
        unsafe {
            let current = (api.get_allocator)(lua, &mut data) as usize;
            if needs != 0 && self.installed.load(Relaxed) == 0 {
                let number = TAPS.iter().position(|tap| tap.claim(current, global))?;
                TAPS[number].bytes_to_go.store(first_bytes(Need::Sampling), Relaxed);
                TAPS[number].bytes_to_candidate.store(first_bytes(Need::Tracking), Relaxed);
                self.installed.store(number + 1, Relaxed);
                (api.set_allocator)(
                    lua,
                    std::mem::transmute::<usize, Allocator>(stub(number)),
                    data,
                );
            }
            let number = self.installed.load(Relaxed).checked_sub(1)?;
            let tap = &TAPS[number];
            tap.watches_all.store(self.has(Need::Compiling), Relaxed);
            tap.is_tracking.store(self.has(Need::Tracking), Relaxed);
            match need {
                Need::Sampling => tap.bytes_to_go.store(first_bytes(need), Relaxed),
                Need::Tracking => tap.bytes_to_candidate.store(first_bytes(need), Relaxed),
                Need::Compiling => {}
            }
            if needs == 0 && current == stub(number) {
                (api.set_allocator)(lua, tap.inner(), data);
                self.installed.store(0, Relaxed);
                tap.global.store(0, Release);
            }
        }
        Some(())
    }
}

impl Drop for Tapped {
    fn drop(&mut self) {
        let installed = self.installed.get_mut().checked_sub(1);
        installed.inspect(|number| TAPS[*number].global.store(0, Release));
    }
}
