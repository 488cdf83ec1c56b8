//! Compiles C programs against the header and the library, and reads what they record.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::path::Path;
use std::process::Command;

use vmscope_analysis::instructions::Instructions;
use vmscope_recording::{Bodies, read};
use vmscope_testkit::{repository, stdout};

const HEADER: &str = "-Icrates/sdk-c/include";
/// The header as it was first released. It is never changed.
const FIRST_HEADER: &str = "-Icrates/sdk-c/tests/first-release";

/// Runs the program with these arguments and the path of a recording.
fn run(source: &str, options: &[&str], arguments: &[&str]) -> (String, Instructions) {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("vm.vmscope");
    let printed = stdout(compile(source, options, folder.path()).args(arguments).arg(&recording));
    let profile = read(File::open(recording).unwrap(), Bodies::All).unwrap();
    (printed, Instructions::of(&profile).unwrap())
}

fn compile(source: &str, options: &[&str], folder: &Path) -> Command {
    let program = folder.join("vm");
    let libraries = std::env::current_exe().unwrap().with_file_name("");
    let mut compiler = Command::new("cc");
    compiler.current_dir(repository()).args([
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
    ]);
    compiler.args(["-O1", source, "-L"]).arg(&libraries).args(options);
    stdout(compiler.arg("-o").arg(&program));
    let mut vm = Command::new(program);
    vm.env("LD_LIBRARY_PATH", libraries);
    vm
}

fn assert_the_example_counts_collatz_steps(options: &[&str]) {
    let next = |value: &u64| Some(if value.is_multiple_of(2) { value / 2 } else { 3 * value + 1 });
    let sequence = |start| std::iter::successors(Some(start), next).take_while(|value| *value != 1);
    let steps = (1..=500).flat_map(sequence).count() as u64;
    let odd = (1..=500).flat_map(sequence).filter(|value| value % 2 == 1).count() as u64;

    let (printed, found) = run("examples/c-vm/vm.c", options, &["500"]);
    assert_eq!(printed, format!("{steps}\n"));
    let loops = found.loops.iter().map(|row| (row.depth, row.entries, row.iterations));
    assert_eq!(Vec::from_iter(loops), [(0, 1, 500), (1, 500, steps)]);
    let row = |opcode| found.rows.iter().find(|row| row.opcode == opcode).unwrap();
    let branch = row("IF_EVEN").branch.unwrap();
    assert_eq!((branch.taken, branch.not_taken), (steps - odd, odd));
    assert_eq!(row("TRIPLE").costs[0].1, 5.0 * odd as f64);
}

#[test]
fn the_example_counts_what_a_collatz_sequence_does() {
    assert_the_example_counts_collatz_steps(&[
        HEADER,
        "-l:libvmscope.a",
        "-lm",
        "-lpthread",
        "-ldl",
    ]);
}

#[test]
fn a_program_with_the_first_release_s_inline_step_counts_the_same() {
    assert_the_example_counts_collatz_steps(&[FIRST_HEADER, "-lvmscope"]);
}

#[test]
fn counts_survive_exit_except_those_of_a_thread_that_runs_on() {
    let [build, output] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut vm =
        compile("crates/sdk-c/tests/exits.c", &[HEADER, "-lvmscope", "-lpthread"], build.path());
    stdout(vm.env("VMSCOPE_OUTPUT_DIR", output.path()));
    let mut files = std::fs::read_dir(&output).unwrap().map(|entry| entry.unwrap().path());
    let recording = files.find(|path| path.extension().is_some_and(|it| it == "vmscope")).unwrap();
    let profile = read(File::open(recording).unwrap(), Bodies::All).unwrap();
    let found = Instructions::of(&profile).unwrap();
    let count = |opcode| found.rows.iter().find(|row| row.opcode == opcode).unwrap().count;
    assert_eq!((count("EXITING"), count("ENDED")), (300, 200));
    assert!(profile.warnings.iter().any(|warning| warning.code == "recorder-not-flushed"));
}

#[test]
fn misuse_is_an_error_and_never_a_crash() {
    let (_, found) = run("crates/sdk-c/tests/misuse.c", &[HEADER, "-lvmscope"], &[]);
    assert_eq!(found.summary.instructions, 10_000);
    assert_eq!((found.loops[0].line, found.loops[0].iterations), (Some(4), 5000));
}
