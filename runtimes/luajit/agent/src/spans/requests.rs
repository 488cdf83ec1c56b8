//! Makes a span of each of nginx's requests, from its first coroutine to its end.
//!
//! A request waits whenever none of its Lua code runs. Each such gap is charged to the coroutine
//! that ends it, so that light threads and subrequests, which wait side by side, count once.

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use vmscope_agent::{QuickClock, output, shielded};
use vmscope_journal::Measure;
use vmscope_luajit_vm::describe::Sampler;
use vmscope_luajit_vm::protocol::SpanTag;
use vmscope_luajit_vm::structures::{Heap, Thread};
use vmscope_target::memory::ReadablePages;

use super::batch::BATCH;
use super::gaps::Gaps;
use super::names;
use super::nginx::{Nginx, Request};
use super::recent::RecentMap;
use crate::api::Lua;
use crate::patches;
use crate::state::{Journals, Running};

/// Between two phases, a shorter gap is nginx's own work rather than a wait.
const SHORTEST_WAIT_IN_NGINX_NS: u64 = 200_000;
/// A wait that goes on is charged this often, as long as the worker has other requests.
const SWEEP_NS: u64 = 1_000_000_000;
/// A request that ends this soon after the last may wait for a batch.
const BUSY_NS: u64 = 100_000;
const RUNTIME_ERROR: c_int = 2;

static NGINX: AtomicPtr<Nginx> = AtomicPtr::new(std::ptr::null_mut());

thread_local!(static WORKER: RefCell<Worker> = RefCell::default());

#[derive(Default)]
struct Worker {
    pool_offset: Option<usize>,
    /// By [`Request::family`].
    open: RecentMap<usize, Open>,
    /// By the address of a location's name and of the method's.
    names: RecentMap<(usize, usize), u16>,
    started: u32,
    is_in_lua: bool,
    /// When the requests that hang were last looked for.
    swept_ns: u64,
    ended_ns: u64,
    clock: QuickClock,
    gaps: Gaps,
    sampler: Option<Sampler>,
}

#[derive(Clone, Copy)]
struct Open {
    state: u32,
    /// `None` for a timer, which has waits but is no span.
    tag: Option<SpanTag>,
    /// It has yet to find its location.
    is_unplaced: bool,
    start_ns: u64,
    left_ns: u64,
    /// The coroutine that has run last, and its request. Both may be gone.
    latest: (usize, usize),
}

/// Whether this is an nginx whose requests can be followed.
///
/// # Safety
/// Its LuaJIT is being hooked.
pub unsafe fn prepare() -> bool {
    // SAFETY: it is used only in that LuaJIT's functions, which only the Lua module calls.
    let nginx = unsafe { Nginx::find() }.map(|nginx| Box::into_raw(Box::new(nginx)));
    NGINX.store(nginx.unwrap_or_default(), Release);
    nginx.is_some()
}

pub fn is_nginx() -> bool {
    !NGINX.load(Relaxed).is_null()
}

#[inline(always)]
fn borrow_worker<T>(work: impl FnOnce(&mut Worker, &Nginx) -> Option<T>) -> Option<T> {
    // SAFETY: it is never freed.
    let nginx = unsafe { NGINX.load(Acquire).as_ref() }?;
    WORKER.try_with(|worker| work(&mut *worker.try_borrow_mut().ok()?, nginx)).ok()?
}

#[inline(always)]
fn with_worker<T>(work: impl FnOnce(&mut Worker, &Nginx) -> Option<T>) -> Option<T> {
    shielded(|| borrow_worker(work))
}

/// Stands in for `lua_resume`, which runs the phases that may wait.
pub unsafe extern "C-unwind" fn resume(lua: Lua, arguments: c_int) -> c_int {
    let Some(api) = patches::original_api() else { return RUNTIME_ERROR };
    // SAFETY: we pass on the caller's arguments. nginx resumes only the coroutines of live requests.
    unsafe {
        let family = |worker: &mut Worker, nginx: &Nginx, state: Running<'_>| {
            worker.family_of(nginx, state, Request::at((nginx.request_of)(lua))?)
        };
        inside(lua, family, || (api.resume)(lua, arguments))
    }
}

/// Stands in for `lua_pcall`, which runs the filters, the balancer and the log phase.
pub unsafe extern "C-unwind" fn protected_call(
    lua: Lua,
    arguments: c_int,
    results: c_int,
    handler: c_int,
) -> c_int {
    let Some(api) = patches::original_api() else { return RUNTIME_ERROR };
    // SAFETY: we pass on the caller's arguments. The request may be gone, and is only looked up.
    unsafe {
        let family = |_: &mut Worker, nginx: &Nginx, _: Running<'_>| Some((nginx.request_of)(lua));
        inside(lua, family, || (api.protected_call)(lua, arguments, results, handler))
    }
}

/// # Safety
/// The caller is about to run `lua`, whose state stays open during `call`.
#[inline(always)]
unsafe fn inside(
    lua: Lua,
    family: impl FnOnce(&mut Worker, &Nginx, Running<'_>) -> Option<usize>,
    call: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: by this function's contract.
    let Some(state) = (unsafe { Running::on(lua) }) else { return call() };
    let entered = with_worker(|worker, nginx| {
        (!worker.is_in_lua).then_some(())?;
        let family = family(worker, nginx, state);
        worker.is_in_lua = true;
        Some(family.and_then(|family| worker.enter(state, family)))
    });
    let status = call();
    if let Some(family) = entered {
        state.request.store(0, Relaxed);
        // It is too small to need a shield.
        let is_due = borrow_worker(|worker, nginx| {
            worker.is_in_lua = false;
            let (open, now) = (worker.open.get_mut(family?)?, worker.clock.now_ns());
            // SAFETY: by this function's contract.
            (open.left_ns, open.latest) = (now, (lua as usize, unsafe { (nginx.request_of)(lua) }));
            (now.saturating_sub(worker.swept_ns) >= SWEEP_NS).then_some(now)
        });
        is_due.and_then(|now| with_worker(|worker, nginx| worker.sweep(nginx, state, now)));
    }
    status
}

unsafe extern "C" fn on_end(family: usize) {
    with_worker(|worker, _| {
        let (open, mut end_ns) = (worker.open.remove(family)?, worker.clock.now_ns());
        let has_waited = end_ns.saturating_sub(open.left_ns) >= SHORTEST_WAIT_IN_NGINX_NS;
        if has_waited && worker.charge_gap(open, end_ns, None).is_some() {
            end_ns = worker.clock.now_ns();
        }
        let (tag, before_ns) = (open.tag?, std::mem::replace(&mut worker.ended_ns, end_ns));
        let span = names::span(tag, open.start_ns, end_ns);
        (end_ns - before_ns < BUSY_NS).then(|| BATCH.add(open.state, span)).flatten().or_else(
            || {
                BATCH.send();
                names::announce(tag.name)?;
                names::send_spans(open.state, &[span])
            },
        )
    });
}

impl Worker {
    /// Begins to follow the request, if it is new.
    fn family_of(&mut self, nginx: &Nginx, state: Running<'_>, request: Request) -> Option<usize> {
        self.pool_offset = self.pool_offset.or_else(|| request.find_pool_offset());
        let family = request.family(self.pool_offset?)?;
        let known = self.open.get_mut(family).copied();
        if known.map_or_else(|| !output::is_on(), |open| !open.is_unplaced) {
            return Some(family);
        }
        let main = request.main(self.pool_offset?);
        let named = main.and_then(|main| Some((nginx.method(main)?, main.location())));
        let mut open = match known {
            Some(open) => open,
            None => {
                // SAFETY: the request is alive.
                unsafe { nginx.at_end(family, on_end) }?;
                state.has_requests.store(true, Relaxed);
                let (state, start_ns) = (state.tracked.id, self.clock.now_ns());
                Open { state, tag: None, is_unplaced: false, start_ns, left_ns: 0, latest: (0, 0) }
            }
        };
        if let Some((method, location)) = named {
            self.started = self.started.wrapping_add(1);
            let owner = open.tag.map_or(self.started | SpanTag::REQUEST, |tag| tag.owner);
            open.tag = Some(SpanTag { name: self.name(method, location), owner });
            open.is_unplaced = location.is_empty();
        }
        match known {
            Some(_) => *self.open.get_mut(family)? = open,
            None => _ = self.open.add(family, open),
        }
        Some(family)
    }

    fn name(&mut self, method: &'static str, location: &'static [u8]) -> u16 {
        const NO_LOCATION: &[u8] = b"(no location)";
        let key = (location.as_ptr() as usize, method.as_ptr() as usize);
        let number = self.names.get_mut(key).copied().unwrap_or_else(|| {
            let location = if location.is_empty() { NO_LOCATION } else { location };
            *self.names.add(key, names::number(&[method.as_bytes(), b" ", location].concat()))
        });
        names::announce(number);
        number
    }

    #[inline(always)]
    fn enter(&mut self, state: Running<'_>, family: usize) -> Option<usize> {
        let open = *self.open.get_mut(family)?;
        if open.left_ns != 0 {
            let is_waking = state.view().status() == Some(Thread::SUSPENDED);
            let now = self.clock.now_ns();
            self.charge_gap(open, now, is_waking.then_some((state, state.lua() as usize)));
        }
        state.request.store(open.tag.map_or(0, SpanTag::pack), Relaxed);
        Some(family)
    }

    #[cold]
    fn sweep(&mut self, nginx: &Nginx, state: Running<'_>, now: u64) -> Option<()> {
        self.swept_ns = now;
        let (pages, mut all) = (ReadablePages::default(), std::mem::take(&mut self.open));
        let hangs =
            |open: &&mut Open| open.state == state.tracked.id && now - open.left_ns >= SWEEP_NS;
        for open in all.values_mut().filter(hangs) {
            let (thread, request) = open.latest;
            let suspended =
                state.global_in(Heap::of(&pages)).thread_at(thread).filter(|it| it.is_suspended());
            // SAFETY: it has just been found to be a thread. nginx may have given it to another request.
            let is_its_own =
                |_: &Thread<'_>| unsafe { (nginx.request_of)(thread as Lua) } == request;
            self.charge_gap(*open, now, suspended.filter(is_its_own).map(|_| (state, thread)));
            open.left_ns = now;
        }
        self.open = all;
        Some(())
    }

    /// `waking` has the address of a coroutine. `None` if the gap gets no sample.
    fn charge_gap(
        &mut self,
        open: Open,
        now: u64,
        waking: Option<(Running<'_>, usize)>,
    ) -> Option<()> {
        let gap_ns = now.saturating_sub(open.left_ns);
        let is_wait =
            waking.is_some() || (gap_ns >= SHORTEST_WAIT_IN_NGINX_NS && open.tag.is_some());
        let weight_ns = (is_wait && output::is_on()).then(|| self.gaps.weigh(now, gap_ns))??;
        let mut in_nginx = Sampler::outside(open.state);
        let sampler = match waking {
            Some((state, thread)) => {
                let (pages, sampler) =
                    (ReadablePages::default(), self.sampler.get_or_insert(in_nginx));
                let describer = state.describer(Heap::of(&pages));
                sampler.observe_suspended(&describer, thread)?;
                sampler.describe(&describer, &[]);
                sampler
            }
            None => &mut in_nginx,
        };
        sampler.request = open.tag.map_or(0, SpanTag::pack);
        sampler.send(&Journals, Measure::WaitedNs, weight_ns, &[])
    }
}
