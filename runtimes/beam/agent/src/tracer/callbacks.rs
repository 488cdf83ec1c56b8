//! `enabled/3` and `trace/5` of the `erl_tracer` behaviour.
//!
//! The tracer's state is 0 for a traced process, a run's id for a capture's meta pattern,
//! [`LOADING`] for the one on the loader, [`REHEARSING`] for a process that shows the sampler
//! around, [`ALLOCATING`] for one whose allocations are sampled, and -1 for a meta pattern that
//! only has side effects.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustler::codegen_runtime::inventory;
use rustler::sys::{ERL_NIF_TERM, ErlNifEnv, enif_consume_timeslice};
use rustler::types::atom::ok;
use rustler::{Atom, Binary, Encoder, Nif, Term};
use vmscope_target::clock::now_ns;

use super::event::Event;
use super::layout::Layout;
use super::stack::Position;
use super::terms::{Mfa, Word, atoms};
use super::view::{Role, Step, View};
use super::{following, run, stream, tracees};
use crate::wire::tree::Marker;
use crate::{beam_file, sampler};

/// As in `vmscope_server`.
const LOADING: i64 = -2;
/// As in `vmscope_rehearsal`.
const REHEARSING: i64 = -3;
/// As in `vmscope_allocations`: this state and every lower one names a sampler.
const ALLOCATING: i64 = -4;

// These run several times for each traced call. `rustler::nif` would allocate each time.
inventory::submit!(Nif { name: c"enabled".as_ptr(), arity: 3, flags: 0, raw_func: enabled });
inventory::submit!(Nif { name: c"trace".as_ptr(), arity: 5, flags: 0, raw_func: trace });

unsafe extern "C" fn enabled(
    env: *mut ErlNifEnv,
    count: c_int,
    arguments: *const ERL_NIF_TERM,
) -> ERL_NIF_TERM {
    // SAFETY: these are a native call's own.
    let event = unsafe { Event::new(&env, count, arguments) };
    let answer = catch_unwind(AssertUnwindSafe(|| event.is_wanted()));
    answer.unwrap_or_else(|_| atoms::discard()).as_c_arg()
}

unsafe extern "C" fn trace(
    env: *mut ErlNifEnv,
    count: c_int,
    arguments: *const ERL_NIF_TERM,
) -> ERL_NIF_TERM {
    // SAFETY: these are a native call's own.
    let event = unsafe { Event::new(&env, count, arguments) };
    let _ = catch_unwind(AssertUnwindSafe(|| match event.argument(1).decode() {
        Ok(LOADING) => event.describe_loaded(),
        Ok(id @ 1..) => event.handle_meta(id as u64),
        _ => event.handle(),
    }));
    ok().as_c_arg()
}

impl<'a> Event<'a> {
    #[inline]
    fn is_wanted(&self) -> Atom {
        if self.is(atoms::trace_status()) {
            // Flags that a killed recording has left go away by themselves.
            if self.allocation_sampler().is_some_and(|it| !sampler::samples_allocations(it)) {
                return atoms::remove();
            }
            let is_dismissed = tracees::any_retired()
                // Such a capture would miss the process's next call.
                && !run::any_captures_locally()
                && self.argument(1).decode().is_ok_and(|state: i64| state == 0)
                && tracees::dismiss(self.pid);
            return if is_dismissed { atoms::remove() } else { atoms::trace() };
        }
        let is_wanted = if self.is(atoms::call()) {
            // Refusing a call here also keeps the match specification from running.
            self.capture_id().is_none_or(|id| {
                let runs = run::find(|run| run.id == id);
                runs.iter().any(|run| following::begin_call(run, self.pid, Role::Captured))
            })
        } else if self.argument(1).decode().is_ok_and(|state: i64| state == REHEARSING) {
            sampler::rehearse(self.argument(0));
            false
        } else if let Some(state) = self.allocation_sampler() {
            if let Some(is_start) = self.collecting() {
                sampler::note_collection(state, self.pid.number(), is_start);
            }
            false
        } else if let Some(is_collecting) = self.collecting() {
            // Handled here, so that the VM builds no statistics: from OTP 27 on, it hands a
            // second session the ones that it has freed after the first.
            self.step(Step::Collecting(is_collecting));
            run::any_streams() && !stream::listeners(self.pid, true, None).is_empty()
        } else {
            true
        };
        if is_wanted { atoms::trace() } else { atoms::discard() }
    }

    #[inline]
    fn allocation_sampler(&self) -> Option<i64> {
        self.argument(1).decode().ok().filter(|&state| state <= ALLOCATING)
    }

    #[inline]
    fn handle(&self) {
        if self.is(atoms::call()) {
            let Some(function) = Mfa::read(self.subject()) else { return };
            if run::any_captures_locally() {
                self.begin_local_captures(function);
            }
            let caller = || self.option(atoms::match_spec_result()).and_then(Mfa::read);
            self.step(Step::Call(function, self.position(caller)));
            if function.module == atoms::vmscope_nif().into() {
                return;
            }
        } else if self.is(atoms::return_to()) {
            let function = Mfa::read(self.subject());
            self.step(Step::ReturnTo(function, self.position(|| function)));
            if run::any_captures_locally() {
                self.end_capture(View::has_returned, atoms::unknown().encode(self.env));
            }
        } else if self.is(atoms::in_()) {
            self.step(Step::In(Mfa::read(self.subject())));
        } else if self.is(atoms::out()) {
            self.step(self.departure());
        } else if self.is(atoms::spawned()) {
            self.inherit_views();
        } else if self.is(atoms::register()) {
            let name = Some(Word::of(self.subject()));
            let mut shard = tracees::shard(self.pid);
            shard.views(self.pid).iter_mut().for_each(|view| view.identity.name = name);
        }
        if run::any_streams() {
            let listeners = stream::listeners(self.pid, self.collecting().is_some(), None);
            stream::send(self, self.subject(), listeners);
        }
        if self.is(atoms::exit()) {
            self.close_views();
        }
    }

    /// The subject of a meta call event holds the arguments, of which nothing may be kept.
    fn handle_meta(&self, id: u64) {
        if self.is(atoms::call()) {
            let runs = run::find(|run| run.id == id);
            if let Some(capture) = runs.first().and_then(|run| run.capture.as_ref()) {
                let listeners = stream::listeners(self.pid, false, Some(id));
                stream::send(self, capture.function.encode(self.env), listeners);
            }
        } else if let Some(result) = self.option(atoms::extra()) {
            let outcome = match result.decode::<(Term<'_>, Term<'_>)>() {
                Ok((class, reason)) if self.is(atoms::exception_from()) => {
                    (atoms::raised(), class, reason).encode(self.env)
                }
                _ => (atoms::returned(), result).encode(self.env),
            };
            self.end_capture(|view| view.run.id == id && view.role == Role::Captured, outcome);
        }
    }

    /// The loader's arguments are a module and its code.
    fn describe_loaded(&self) {
        let call = self.subject().decode::<(Atom, Atom, Vec<Term<'_>>)>();
        if let Ok((_, _, arguments)) = call
            && let [module, code] = arguments[..]
            && let (Ok(module), Ok(code)) = (module.decode::<Atom>(), code.decode::<Binary<'_>>())
        {
            let module = Word::from(module).text(self.env);
            let Some(source) = beam_file::source(&module, &code) else { return };
            for run in run::find(|run| run.watches_loading) {
                run.describe(&module, &source);
            }
        }
    }

    #[inline]
    fn step(&self, step: Step) {
        let now_ns = now_ns();
        let mut shard = tracees::shard(self.pid);
        shard.count_event();
        for view in shard.views(self.pid) {
            view.step(self.env, step, now_ns);
        }
    }

    #[inline]
    fn position(&self, returns_to: impl FnOnce() -> Option<Mfa>) -> Position {
        match Layout::get() {
            // SAFETY: calls, returns and scheduling are reported by the tracee itself.
            Some(layout) => unsafe { layout.position(self.env) },
            None => Position::Named(returns_to().map_or(0, Mfa::key)),
        }
    }

    fn departure(&self) -> Step {
        // SAFETY: scheduling is reported by the tracee itself, whose time slice is over anyway.
        let is_runnable = unsafe {
            match Layout::get() {
                Some(layout) => layout.is_runnable(self.env),
                None => enif_consume_timeslice(self.env.as_c_arg(), 1) != 0,
            }
        };
        let why = if is_runnable { Marker::Preempted } else { Marker::Sleep };
        let depth = match self.position(|| None) {
            Position::Measured { depth, .. } => Some(depth),
            Position::Named(_) => None,
        };
        Step::Out { at: Mfa::read(self.subject()), why, depth }
    }

    fn begin_local_captures(&self, function: Mfa) {
        for run in run::find(|run| run.captures(function)) {
            if run.capture.as_ref().is_some_and(|capture| capture.is_local) {
                following::begin_call(&run, self.pid, Role::CapturedLocally);
            }
        }
    }

    fn end_capture(&self, which: impl Fn(&View) -> bool, outcome: Term<'a>) {
        let now_ns = now_ns();
        let view = tracees::shard(self.pid).remove(self.pid, which);
        if let Some(view) = view {
            following::end_call(self.env, view, outcome, now_ns);
        }
    }

    fn inherit_views(&self) {
        let parent = Word::of(self.subject());
        let mut runs: Vec<_> = (tracees::shard(parent).views(parent).iter())
            .filter(|view| view.role != Role::Dormant)
            .map(|view| (view.run.clone(), view.identity.call))
            .collect();
        runs.extend(run::find(|run| run.everyone).into_iter().map(|run| (run, 0)));
        for (run, call) in runs {
            run.follow(self.pid, None, call, Role::Spawned);
        }
    }

    fn close_views(&self) {
        let (now_ns, mut shard) = (now_ns(), tracees::shard(self.pid));
        let mut captured = Vec::new();
        for view in shard.forget(self.pid) {
            match view.role {
                Role::Captured | Role::CapturedLocally => captured.push(view),
                // Under the shard's lock, so that a run which stops now cannot miss it.
                _ => view.run.clone().close(view, now_ns),
            }
        }
        drop(shard);
        for view in captured {
            let outcome = (atoms::raised(), atoms::exit(), self.subject());
            following::end_call(self.env, view, outcome.encode(self.env), now_ns);
        }
    }
}
