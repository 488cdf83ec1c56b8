use serde_json::json;
use vmscope_analysis::{Diff, Side, default_metric};
use vmscope_model::*;

use crate::example::{MS, Sketch, application, contract, finding};
use crate::{Folder, assert_has, column, row};

/// Name, file, line, bytecode and milliseconds.
type Definition<'a> = (&'a str, &'a str, u32, &'a str, u64);

fn program(functions: &[Definition<'_>]) -> Profile {
    let mut run = Sketch::new(1);
    for &(name, file, line, body, ms) in functions {
        let function = run.function(name, file, line, body);
        run.spend(ms, State::Interpreted, &[function]);
        run.abort(function, &format!("NYI: {body}"), 2);
    }
    run.out.finish()
}

/// The old and new milliseconds of each function.
fn matched(old: &[Definition<'_>], new: &[Definition<'_>]) -> Vec<[u64; 2]> {
    let diff = Folder::with([("old", program(old)), ("new", program(new))]).json("diff old new");
    let rows = diff["functions"].as_array().unwrap().iter();
    let mut rows: Vec<_> =
        rows.map(|it| ["old", "new"].map(|side| it["self"][side].as_u64().unwrap() / MS)).collect();
    rows.sort();
    rows
}

#[test]
fn functions_match_across_moved_lines() {
    let old = [("f", "a.lua", 1, "f", 1), ("?", "a.lua", 10, "x", 2), ("?", "a.lua", 20, "y", 3)];
    let new = [
        ("?", "a.lua", 10, "z", 9),
        ("?", "a.lua", 20, "x", 2),
        ("?", "a.lua", 30, "y", 3),
        ("f", "a.lua", 40, "edited", 1),
    ];
    assert_eq!(matched(&old, &new), [[0, 9], [1, 1], [2, 2], [3, 3]]);
}

#[test]
fn functions_match_across_renaming_and_moved_files() {
    let old = [
        ("<a.lua:5>", "a.lua", 5, "x", 1),
        ("before", "a.lua", 9, "y", 2),
        ("f", "/ci/1/b.lua", 1, "f", 3),
        ("g", "slow.lua", 1, "g", 4),
    ];
    let new = [
        ("<a.lua:7>", "a.lua", 7, "z", 1),
        ("after", "a.lua", 19, "y", 2),
        ("f", "/ci/2/b.lua", 1, "f", 3),
        ("g", "fast.lua", 1, "h", 4),
    ];
    assert_eq!(matched(&old, &new), [[1, 1], [2, 2], [3, 3], [4, 4]]);
}

#[test]
fn namesakes_in_other_files_stay_apart() {
    let old = [("new", "a.lua", 1, "x", 1), ("f", "b.lua", 1, "f", 2)];
    let new = [("f", "a.lua", 1, "g", 3), ("new", "b.lua", 1, "x", 4)];
    assert_eq!(matched(&old, &new), [[0, 3], [0, 4], [1, 0], [2, 0]]);
}

#[test]
fn real_changes_come_before_noise() {
    let old = program(&[("steady", "a.lua", 1, "s", 10_000), ("fixed", "a.lua", 10, "FNEW", 100)]);
    let new = program(&[("steady", "a.lua", 5, "s", 10_200), ("fixed", "a.lua", 15, "UCLO", 10)]);
    let folder = Folder::with([("old", old), ("new", new)]);
    let diff = folder.json("diff old new");
    assert_eq!(column(&diff["functions"], "name"), json!(["fixed", "steady"]));
    let change = json!({"old": 100 * MS, "new": 10 * MS, "delta": -90_000_000, "noise": false});
    assert_eq!(diff["functions"][0]["self"], change);
    assert_eq!(diff["functions"][1]["self"]["noise"], true);
    assert_eq!(row(&diff["aborts"], "status", "went")["old"]["reason"], "NYI: FNEW");
    assert_eq!(row(&diff["aborts"], "status", "came")["new"]["reason"], "NYI: UCLO");
    assert_eq!(row(&diff["aborts"], "status", "stayed")["new"]["line"], 7);

    let text = folder.text("diff old new");
    assert_has(&text, "time: from 10.1 s to 10.2 s (+1.1%), which is within sampling noise");
    assert_has(&text, "100 ms 10.0 ms -90.0 ms -90.0% fixed a.lua:15");
    assert_has(&text, "+2.0% ~ steady");
    assert_has(&folder.text("diff old new --focus fixed"), "10.00× as fast");
}

#[test]
fn findings_come_go_and_follow_their_function() {
    let old = program(&[("f", "a.lua", 1, "f", 1), ("g", "a.lua", 10, "g", 1)]);
    let new = program(&[("g", "a.lua", 20, "g", 1), ("f", "a.lua", 30, "f", 1)]);
    let [first, second] = [0, 1].map(|id| Some(FunctionId(id)));
    let before = [finding("flush", 0.5, None), finding("stitch", 0.2, first)];
    let after = [finding("stitch", 0.3, second), finding("stitch", 0.1, first)];
    let side = |profile, findings| Side { profile, metric: default_metric(profile), findings };
    let diff = Diff::new(side(&old, &before), side(&new, &after));
    let text = vmscope_report::text::diff(&diff, ["old", "new"], None, false);
    assert_has(
        &text,
        "went 50% - Title of flush came - 10% a.lua:20 Title of stitch stayed 20% 30% a.lua:30",
    );
}

#[test]
fn counts_and_costs_are_compared_by_opcode() {
    let folder = Folder::with([("old", contract(100, 10, 1)), ("new", contract(100, 11, 1))]);
    let opcodes = &folder.json("diff old new")["opcodes"];
    assert_eq!(column(opcodes, "measure"), json!(["instructions", "instructions", "gas", "gas"]));
    assert_eq!(column(opcodes, "opcode"), json!(["MUL", "ADD", "MUL", "ADD"]));
    assert_eq!(column(opcodes, "delta"), json!([1, 0, 5, 0]));
    assert_has(&folder.text("diff old new"), "Opcodes: gas counted; from 350 to 355 (+1.4%)");
}

#[test]
fn only_like_is_compared_with_like() {
    let mut wall = application(1);
    wall.run.clock = Clock::Wall;
    let folder = Folder::with([("cpu", application(1)), ("wall", wall)]);
    folder.write("stacks", "a;b 10\n");
    folder.write("more", "a;b 1000\n");
    assert_eq!(folder.json("diff stacks more")["total"]["delta"], 990);
    assert_eq!(folder.json("diff cpu wall")["warnings"][0]["code"], "different-clocks");
    folder.assert_error("diff cpu stacks", "cpu has time and allocated, and stacks has weight");
    folder.assert_error("diff - -", "standard input is named more than once");
}
