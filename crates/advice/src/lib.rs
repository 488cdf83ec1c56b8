//! What to change: a survey of the samples, and the rules that hold on any VM.
//!
//! Each rule claims the samples that its cause explains. A sample is claimed once, so shares add
//! up and one cause gives one finding. The rules with the sharpest evidence therefore run first.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod garbage;
mod leaks;
mod opcodes;
mod slow_waits;
mod starvation;
mod survey;
mod words;

use std::borrow::Cow;

pub use garbage::*;
pub use survey::*;
use vmscope_analysis::{dialects_of, without_native_frames};
use vmscope_model::{Dialect, Finding, Order, Profile};
pub use words::*;

/// Leaks, then the causes of lost time, costliest first, and last a want of CPU, which any of those
/// may cause. Rules see only the VM's own frames, so they find the same with and without `--native`.
pub fn findings(profile: &Profile, dialects: &[&dyn Dialect]) -> Vec<Finding> {
    let profile = &*without_native_frames(Cow::Borrowed(profile));
    let dialects = dialects_of(profile, dialects);
    let mut findings: Vec<_> = dialects.iter().flat_map(|it| it.findings(profile)).collect();
    findings.extend(slow_waits::findings(profile, &dialects, &findings));
    findings.extend(opcodes::findings(profile, &dialects));
    findings.order_by(|a, b| b.share.total_cmp(&a.share));
    findings.splice(..0, leaks::findings(profile, &dialects));
    findings.extend(starvation::finding(profile));
    findings
}

/// Whether a gate may fail for it. A busy machine is no fault of the program's, and every
/// interpreter has pairs to fuse.
pub fn is_fault(finding: &Finding) -> bool {
    ![starvation::RULE, opcodes::pairs::RULE].contains(&finding.rule)
}
