//! Samples at a high rate, over everything that moves the VM's stacks and code.
//! `cargo xtask stress` runs this with many more samples.

use vmscope_analysis::Hot;
use vmscope_model::State;
use vmscope_testkit::{LuaJit, stdout};

use crate::support::*;

#[test]
fn sampling_neither_crashes_nor_changes_the_output() {
    let wanted: u64 =
        std::env::var("VMSCOPE_STRESS_SAMPLES").map_or(0, |count| count.parse().unwrap());
    let options: [&[&str]; 2] =
        [&["--rate", "40000"], &["--rate", "40000", "--alloc", "--wall", "--count-exits"]];
    let builds = LuaJit::all().map(|luajit| {
        let mut command = luajit.command();
        command.arg(file("programs/turmoil.lua"));
        (stdout(&mut command), command)
    });
    let (mut taken, mut unknown) = (0, 0);
    for (round, options) in options.iter().cycle().enumerate() {
        if round >= 2 && taken >= wanted {
            break;
        }
        for (expected, command) in &builds {
            let run = record(options, command);
            assert_eq!(
                (run.status, &run.stdout, run.stderr.as_str()),
                (Some(0), expected, ""),
                "{command:?}"
            );
            let time = Hot::time(&run.profile);
            taken += time.total().count;
            unknown += time
                .samples()
                .filter(|sample| sample.context.state == State::Unknown)
                .map(|sample| sample.count)
                .sum::<u64>();
        }
    }
    println!("{taken} samples, {unknown} unknown");
    assert!(taken > 0 && unknown * 50 < taken, "{unknown} of {taken} are unknown");
}
