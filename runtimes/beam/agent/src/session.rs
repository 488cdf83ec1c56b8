//! The native side of `vmscope_session`.

use std::panic::RefUnwindSafe;
use std::sync::Arc;

use rustler::{Atom, Binary, Env, NewBinary, Resource, ResourceArc, Term};

use crate::sampler::{self, Sampler};
use crate::tracer::Run;
use crate::wire::{Batch, identity};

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
    binary(env, &batch.0)
}

pub(crate) fn binary<'a>(env: Env<'a>, bytes: &[u8]) -> Binary<'a> {
    let mut binary = NewBinary::new(env, bytes.len());
    binary.copy_from_slice(bytes);
    binary.into()
}

/// The process's number, and the record that says who it is.
#[rustler::nif]
fn identify<'a>(env: Env<'a>, pid: Term<'a>, traits: Term<'a>) -> (usize, Binary<'a>) {
    let (number, mut batch) = (pid.as_c_arg(), Batch::default());
    if let Some(bytes) = sampler::identify_described(traits) {
        batch.push(identity::KIND, &[&(number as u64).to_le_bytes(), &*bytes].concat());
    }
    (number, binary(env, &batch.0))
}

#[rustler::nif]
fn set_paused(session: ResourceArc<Session>, paused: bool) -> Atom {
    session.set_paused(paused);
    rustler::types::atom::ok()
}

#[rustler::nif]
fn is_paused(session: ResourceArc<Session>) -> bool {
    match &session.0 {
        Source::Sampler(sampler) => sampler.is_paused(),
        Source::Tracer(run) => run.is_paused(),
    }
}

#[rustler::nif]
fn take_crowded(env: Env<'_>, session: ResourceArc<Session>) -> Vec<Term<'_>> {
    let Source::Sampler(sampler) = &session.0 else { return Vec::new() };
    // SAFETY: each is a local pid, which belongs to no environment.
    sampler.take_crowded().into_iter().map(|pid| unsafe { Term::new(env, pid) }).collect()
}

#[rustler::nif(schedule = "DirtyIo")]
fn stop(session: ResourceArc<Session>) -> Atom {
    session.stop();
    rustler::types::atom::ok()
}

#[rustler::nif]
fn now_ns() -> u64 {
    vmscope_target::clock::now_ns()
}
