//! What to change: the JIT's log joined with the samples.
//!
//! Each rule claims the samples that its cause explains. A sample is claimed once, so shares add
//! up and one cause gives one finding. The rules with the sharpest evidence therefore run first.

mod allocation;
mod blame;
mod builtins;
mod compiler;
mod concatenation;
mod families;
mod garbage;
mod interpreted;
mod loops;
mod obstacles;
mod side_traces;
mod stitch;
mod survey;
mod type_guards;
mod words;

use vmscope_model::{Finding, Mode, Profile};

use self::blame::Blame;
use self::families::Families;
use self::survey::Survey;

pub fn findings(profile: &Profile) -> Vec<Finding> {
    // Counting instructions forces the JIT off, which says nothing about the program.
    if profile.run.mode == Mode::Exact {
        return Vec::new();
    }
    let survey = Survey::new(profile);
    let families = Families::new(&survey);
    let blame = Blame::new(&survey, &families);

    let mut findings = compiler::findings(&survey);
    findings.extend(concatenation::findings(&survey));
    findings.extend(stitch::findings(&survey));
    findings.extend(interpreted::findings(&survey, &blame));
    findings.extend(allocation::findings(&survey));
    findings.extend(type_guards::findings(&survey));
    findings.extend(side_traces::findings(&survey, &families, &blame));
    findings.extend(interpreted::jit_is_off(&survey));
    findings.extend(garbage::finding(&survey));
    findings.sort_by(|a, b| b.share.total_cmp(&a.share));
    findings
}
