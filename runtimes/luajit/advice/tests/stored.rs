//! The rules on stored recordings, where no chance is left. Each is of the program of its name
//! among the command line's tests.

use std::fs::File;
use std::path::Path;

use vmscope_luajit_advice::LuaJitDialect;
use vmscope_model::{Dialect, Finding};
use vmscope_recording::Bodies;

fn findings(name: &str) -> Vec<Finding> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/{name}.vmscope"));
    let profile = vmscope_recording::read(File::open(path).unwrap(), Bodies::All).unwrap();
    LuaJitDialect.findings(&profile)
}

#[test]
fn a_hot_side_trace_tells_an_overflow_from_a_branch() {
    let overflow = &findings("outgrown_sum")[0];
    assert!(overflow.advice.contains("32 bits") && overflow.related[0].0.line == Some(6));
    assert!(findings("rare_branch_first")[0].advice.contains("now rare"));
}

#[test]
fn each_recording_has_its_one_finding() {
    for (name, expected) in [
        ("branch_explosion", Some(("too-many-side-traces", 11))),
        ("closure_in_loop", Some(("closure", 14))),
        ("deep_recursion", Some(("compile-time", 6))),
        ("escaping_table", Some(("allocation", 6))),
        ("healthy", None),
        ("mixed_types", Some(("type-guard", 13))),
        ("outgrown_sum", Some(("hot-side-trace", 4))),
        ("rare_branch_first", Some(("hot-side-trace", 10))),
        ("stale_blacklist", Some(("stale-blacklist", 7))),
        ("stitch", Some(("stitch", 8))),
        ("string_append", Some(("string-append", 9))),
        ("tail_call_to_builtin", Some(("tail-call-to-builtin", 5))),
    ] {
        let findings = findings(name);
        let found = findings.iter().map(|it| (it.rule, it.place.unwrap().line.unwrap()));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{name}");
    }
}
