//! Time in the VM's own code goes to the process, the function and the line that asked for it.

use vmscope_testkit::sampled;

use crate::support::{Folder, RELEASES, Report, program};

#[test]
fn scans_spawns_and_receives_are_charged_to_their_callers_lines() {
    let folder = Folder::with(&["builtins.erl"]);
    let text = std::fs::read_to_string(program("builtins.erl")).unwrap();
    let line = |mark: &str| text.lines().position(|it| it.contains(mark)).unwrap() as u64 + 1;
    for release in RELEASES {
        let run = || {
            folder.record_stdout(
                &["--rate", "1000"],
                folder.erl(release).args(["-s", "builtins", "main"]),
            );
            folder.report()
        };
        sampled(run, |report| {
            let unknown = report.microseconds("[no stack]");
            assert!(unknown < 0.02 * report.microseconds(""), "{release}: {:#?}", report.stacks);
            assert_eq!(report.microseconds("_trap/"), 0.0, "{release}: {:#?}", report.stacks);
            let threads = report.rows("threads").iter();
            let nameless: Vec<_> =
                threads.filter(|it| it["kind"].is_null()).map(|it| &it["name"]).collect();
            assert!(nameless.iter().all(|name| *name == "schedulers"), "{release}: {nameless:?}");

            for (function, innermost, mark) in [
                ("builtins:expired/1", "ets:select/2", "ets:select("),
                ("builtins:matching/1", "ets:match_object/2", "ets:match_object("),
                ("builtins:spawning/1", "erlang:spawn/3", "% spawns"),
                ("builtins:loading/1", "erts_internal:prepare_loading/2", "% loads"),
                ("builtins:asking/1", "builtins:asking/1", "% scans"),
            ] {
                let stacks = report.stacks.iter().filter(|(stack, _)| stack.contains(function));
                let inside: f64 =
                    stacks.filter(|it| it.0.ends_with(innermost)).map(|it| it.1).sum();
                let (whole, on_line) =
                    (report.microseconds(function), on_line(&report, line(mark)));
                assert!(inside > 0.6 * whole, "{release}: {innermost} has {inside} of {whole}");
                assert!(on_line > 0.85 * whole, "{release}: {mark} has {on_line} of {whole}");
            }
        });
    }
}

/// The microseconds of the rows of "Hottest lines" that take in this line.
fn on_line(report: &Report, line: u64) -> f64 {
    let rows = report.rows("lines").iter().filter(|row| {
        let first = row["line"].as_u64().unwrap();
        row["file"].as_str().unwrap().ends_with("builtins.erl")
            && (first..=row["end_line"].as_u64().unwrap()).contains(&line)
    });
    rows.map(|row| row["self_ns"].as_f64().unwrap() / 1000.0).sum()
}
