//! Timer samples of the schedulers.

use rustler::Term;

use crate::wire::Batch;

pub enum Sampler {}

impl Sampler {
    /// `options` is the session's map. The error tells the user why this VM cannot be sampled.
    pub fn start(_options: Term<'_>) -> Result<Self, String> {
        Err("this build has no sampler".into())
    }

    pub fn drain(&self, _out: &mut Batch) {}

    pub fn set_paused(&self, _paused: bool) {}

    /// May be called more than once. What was sampled can still be drained.
    pub fn stop(&self) {}
}
