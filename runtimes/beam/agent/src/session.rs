//! The native side of `vmscope_session`.

use std::panic::RefUnwindSafe;
use std::sync::Arc;

use rustler::{Atom, Binary, Env, NewBinary, Resource, ResourceArc, Term};

use crate::sampler::Sampler;
use crate::tracer::Run;
use crate::wire::Batch;

/// One profile in the making.
pub struct Session(Source);

enum Source {
    Sampler(Sampler),
    Tracer(Arc<Run>),
}

#[rustler::resource_impl]
impl Resource for Session {}

// After a panic the worst outcome is a wrong profile, and the caller has seen the exception.
impl RefUnwindSafe for Session {}

impl Session {
    pub(crate) fn tracing(run: Arc<Run>) -> Self {
        Self(Source::Tracer(run))
    }

    pub(crate) fn run(&self) -> Option<&Arc<Run>> {
        match &self.0 {
            Source::Sampler(_) => None,
            Source::Tracer(run) => Some(run),
        }
    }

    /// Appends the records made since the last call.
    pub fn drain(&self, out: &mut Batch) {
        match &self.0 {
            Source::Sampler(sampler) => sampler.drain(out),
            Source::Tracer(run) => run.drain(out),
        }
    }

    pub fn set_paused(&self, paused: bool) {
        match &self.0 {
            Source::Sampler(sampler) => sampler.set_paused(paused),
            Source::Tracer(run) => run.set_paused(paused),
        }
    }

    pub fn stop(&self) {
        match &self.0 {
            Source::Sampler(sampler) => sampler.stop(),
            Source::Tracer(run) => run.stop(),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop();
    }
}

#[rustler::nif]
fn start_sampler(options: Term<'_>) -> Result<ResourceArc<Session>, String> {
    Ok(ResourceArc::new(Session(Source::Sampler(Sampler::start(options)?))))
}

#[rustler::nif(schedule = "DirtyIo")]
fn drain(env: Env<'_>, session: ResourceArc<Session>) -> Binary<'_> {
    let mut batch = Batch::default();
    session.drain(&mut batch);
    let mut binary = NewBinary::new(env, batch.0.len());
    binary.copy_from_slice(&batch.0);
    binary.into()
}

#[rustler::nif]
fn unnamed_processes(env: Env<'_>, session: ResourceArc<Session>) -> Vec<(usize, Term<'_>)> {
    let Source::Sampler(sampler) = &session.0 else { return Vec::new() };
    sampler.take_unnamed(env)
}

#[rustler::nif]
fn set_paused(session: ResourceArc<Session>, paused: bool) -> Atom {
    session.set_paused(paused);
    rustler::types::atom::ok()
}

#[rustler::nif(schedule = "DirtyIo")]
fn stop(session: ResourceArc<Session>) -> Atom {
    session.stop();
    rustler::types::atom::ok()
}

#[rustler::nif]
fn now_ns() -> u64 {
    vmscope_probe::clock::now_ns()
}
