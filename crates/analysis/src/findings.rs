use vmscope_model::{Dialect, Finding, Profile};

/// What the dialects of the profile's runtimes advise, costliest first.
pub fn findings(profile: &Profile, dialects: &[&dyn Dialect]) -> Vec<Finding> {
    let ran = |runtime| profile.processes.values().any(|process| process.runtime == runtime);
    let dialects = dialects.iter().filter(|dialect| ran(dialect.runtime()));
    let mut findings: Vec<_> = dialects.flat_map(|dialect| dialect.findings(profile)).collect();
    findings.sort_by(|a, b| b.share.total_cmp(&a.share));
    findings
}
