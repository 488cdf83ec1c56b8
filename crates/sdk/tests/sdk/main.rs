mod counts;
mod misuse;
mod stacks;
mod times;

use std::collections::BTreeMap;
use std::fs::File;

use vmscope_analysis::instructions::Instructions;
use vmscope_model::Profile;
use vmscope_recording::{Bodies, read};
use vmscope_sdk::{Function, FunctionId, Level, Opcode, Profiler};

const PLAIN: u32 = 0;
const BRANCH: u32 = 1;

fn profiler<const N: usize>(level: Level, functions: [&str; N]) -> (Profiler, [FunctionId; N]) {
    let profiler = Profiler::new("test", "1", level);
    profiler.define_opcode(PLAIN, Opcode::new("PLAIN").reads(2)).unwrap();
    profiler.define_opcode(BRANCH, Opcode::new("BRANCH").branch()).unwrap();
    let ids = functions.map(|name| profiler.define_function(Function::new(name)).unwrap());
    (profiler, ids)
}

fn saved(profiler: &Profiler) -> (Profile, Instructions) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.vmscope");
    profiler.save(&path).unwrap();
    let profile = read(File::open(path).unwrap(), Bodies::All).unwrap();
    assert!(profile.complete && !warnings(&profile).contains(&"invalid-facts"));
    let instructions = Instructions::of(&profile).unwrap();
    (profile, instructions)
}

fn warnings(profile: &Profile) -> Vec<&str> {
    profile.warnings.iter().map(|warning| warning.code.as_str()).collect()
}

/// One metric's amounts by `outer;inner`.
fn collapsed(profile: &Profile, metric: &str) -> BTreeMap<String, f64> {
    let mut amounts = BTreeMap::new();
    for sample in profile.samples.iter().filter(|it| Some(it.metric) == profile.metric(metric)) {
        let frames = profile.frames(sample.context.stack);
        let mut names: Vec<_> = frames.map(|frame| profile.label(frame.function)).collect();
        names.reverse();
        *amounts.entry(names.join(";")).or_default() += sample.amount;
    }
    amounts
}
