use std::fs::{self, File};
use std::process::Command;

use vmscope_analysis::instructions::Instructions;
use vmscope_recording::{Bodies, read};

#[test]
fn the_loops_of_the_example_are_those_of_trial_division() {
    let tried =
        |n: u32| (2..=n.isqrt()).position(|it| n.is_multiple_of(it)).map(|at| at as u32 + 1);
    let divisions: u32 = (2..1000).map(|n: u32| tried(n).unwrap_or(n.isqrt() - 1)).sum();
    for level in ["counts", "", "full"] {
        let folder = tempfile::tempdir().unwrap();
        let mut vm = Command::new(env!("CARGO_BIN_EXE_rust-vm"));
        vm.arg("1000").env("VMSCOPE_OUTPUT_DIR", folder.path()).env("VMSCOPE_LEVEL", level);
        assert_eq!(vm.output().unwrap().stdout, b"168\n");

        let files: Vec<_> =
            fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path()).collect();
        assert_eq!(files.len(), 1);
        let profile = read(File::open(&files[0]).unwrap(), Bodies::All).unwrap();
        assert!(profile.complete && profile.warnings.is_empty(), "{:?}", profile.warnings);
        let found = Instructions::of(&profile).unwrap();
        assert_eq!(found.summary.level.name(), if level.is_empty() { "timing" } else { level });
        let mut loops: Vec<_> =
            found.loops.iter().map(|row| (row.line, row.entries, row.iterations)).collect();
        loops.sort();
        assert_eq!(loops, [(Some(3), 1, 998), (Some(10), 998, u64::from(divisions))]);
    }
}
