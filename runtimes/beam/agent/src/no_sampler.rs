//! Takes the sampler's place on a platform that has none.

use rustler::Term;

use crate::wire::Batch;
use crate::wire::wait::Reason;

pub enum Sampler {}

const NO_SAMPLER: &str = "sampling needs Linux on x86-64 or aarch64";

#[rustler::nif]
fn study(_specimen: Term<'_>) -> &'static str {
    NO_SAMPLER
}

#[rustler::nif]
fn has_studied() -> bool {
    false
}

#[rustler::nif]
fn knows_processes() -> bool {
    false
}

#[rustler::nif]
fn knows_heaps() -> bool {
    false
}

#[derive(Default)]
pub struct Subjects {}

impl Subjects {
    pub fn number(&mut self, _term: usize) -> u16 {
        0
    }

    pub fn text(&self, _number: u16) -> &[u8] {
        &[]
    }
}

pub fn why_it_sleeps(_pid: usize) -> Option<(Reason, Option<usize>)> {
    None
}

pub fn samples_allocations(_state: i64) -> bool {
    false
}

pub fn note_collection(_state: i64, _pid: usize, _is_start: bool) -> Option<()> {
    None
}

pub fn identify_running(_pid: usize) -> Option<Box<[u8]>> {
    None
}

pub fn identify_described(_traits: Term<'_>) -> Option<Box<[u8]>> {
    None
}

#[cfg(target_os = "linux")]
pub fn offer_journal(_journal: std::sync::Arc<vmscope_journal::Writer>) {}

pub fn rehearse(_tag: Term<'_>) {}

impl Sampler {
    pub fn start(_options: Term<'_>) -> Result<Self, String> {
        Err(NO_SAMPLER.into())
    }

    pub fn drain(&self, _out: &mut Batch) {}

    pub fn set_paused(&self, _paused: bool) {}

    pub fn stop(&self) {}

    pub fn is_paused(&self) -> bool {
        false
    }

    pub fn take_crowded(&self) -> Vec<usize> {
        Vec::new()
    }
}
