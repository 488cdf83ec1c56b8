//! Samples at a high rate, over everything that moves the VM's stacks and code.
//! `cargo xtask stress` runs this with many more samples.

use std::process::Command;

use vmscope_analysis::Hot;
use vmscope_model::State;
use vmscope_testkit::{LuaJit, stdout};

use crate::embedded::*;
use crate::support::*;

/// Records each command with each set of options, again and again, until `VMSCOPE_STRESS_SAMPLES`.
fn stress(commands: impl Iterator<Item = Command>, options: &[&[&str]]) {
    let wanted: u64 =
        std::env::var("VMSCOPE_STRESS_SAMPLES").map_or(0, |count| count.parse().unwrap());
    let commands = Vec::from_iter(commands.map(|mut command| (stdout(&mut command), command)));
    let (mut taken, mut unknown) = (0, 0);
    for (round, chosen) in options.iter().cycle().enumerate() {
        if round >= options.len() && taken >= wanted {
            break;
        }
        for (expected, command) in &commands {
            let run = record_unharmed(&[&["--rate", "40000"], *chosen].concat(), command, expected);
            let time = Hot::time(&run.profile);
            taken += time.total().count;
            let failed = time.samples().filter(|sample| sample.context.state == State::Unknown);
            unknown += failed.map(|sample| sample.count).sum::<u64>();
        }
    }
    println!("{taken} samples, {unknown} unknown");
    assert!(taken > 0 && unknown * 50 < taken, "{unknown} of {taken} are unknown");
}

#[test]
fn sampling_neither_crashes_nor_changes_the_output() {
    let commands = LuaJit::all().into_iter().map(|luajit| {
        let mut command = luajit.command();
        command.arg(file("programs/turmoil.lua"));
        command
    });
    stress(commands, &[&[], &["--native", "--alloc", "--heap", "--wall", "--count-exits"]]);
}

#[test]
fn a_host_that_does_everything_at_once_is_unharmed() {
    let host = Host::new("everything");
    let plugin = host.plugin(1, &shared_library());
    let options: [&[&str]; 4] = [
        &[],
        &["--native", "--alloc", "--heap", "--wall", "--count-exits"],
        &["--alloc", "--heap", "--count-exits", "-d", "250ms"],
        &["--mode", "exact", "--heap", "-d", "250ms"],
    ];
    // Longer runs give more samples for each start.
    let rounds = if std::env::var_os("VMSCOPE_STRESS_SAMPLES").is_some() { "12" } else { "4" };
    stress(host.commands(&[rounds, &plugin]), &options);
}
