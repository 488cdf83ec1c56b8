//! What to change: a survey of the samples, and the rules that hold on any VM.
//!
//! Each rule claims the samples that its cause explains. A sample is claimed once, so shares add
//! up and one cause gives one finding. The rules with the sharpest evidence therefore run first.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod garbage;
mod leaks;
mod survey;
mod words;

use std::borrow::Cow;

pub use garbage::*;
pub use survey::*;
use vmscope_analysis::{dialects_of, without_native_frames};
use vmscope_model::{Dialect, Finding, Profile};
pub use words::*;

/// Leaks, and then what the dialects of the profile's runtimes advise, costliest first. Rules see
/// only the VM's own frames, so they find the same with and without `--native`.
pub fn findings(profile: &Profile, dialects: &[&dyn Dialect]) -> Vec<Finding> {
    let profile = &*without_native_frames(Cow::Borrowed(profile));
    let dialects = dialects_of(profile, dialects);
    let mut findings: Vec<_> = dialects.iter().flat_map(|it| it.findings(profile)).collect();
    findings.sort_by(|a, b| b.share.total_cmp(&a.share));
    findings.splice(..0, leaks::findings(profile, &dialects));
    findings
}
