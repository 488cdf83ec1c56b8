//! Takes the sampler's place on a platform that has none.

use rustler::{Env, Term};

use crate::wire::Batch;

pub enum Sampler {}

impl Sampler {
    pub fn start(_options: Term<'_>) -> Result<Self, String> {
        Err("sampling needs x86-64 Linux with glibc".into())
    }

    pub fn drain(&self, _out: &mut Batch) {}

    pub fn take_unnamed<'a>(&self, _env: Env<'a>) -> Vec<(usize, Term<'a>)> {
        Vec::new()
    }

    pub fn set_paused(&self, _paused: bool) {}

    pub fn stop(&self) {}
}
