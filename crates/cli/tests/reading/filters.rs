use serde_json::{Value, json};

use crate::example::{MS, application};
use crate::{Folder, assert_has, column, row};

fn report(filters: &str) -> Value {
    Folder::with([("a.vmscope", application(7))]).json(&format!("report {filters}"))
}

#[test]
fn each_filter_leaves_its_part_of_the_time() {
    for (filters, ms) in [
        ("--focus ^walk$", 450),
        ("--focus lib/", 550),
        ("--ignore gsub", 850),
        ("--focus walk --ignore json", 300),
        ("--focus nothing", 0),
        ("--process 8", 150),
        ("--process 7 --process 8", 1000),
        ("--to 1s", 850),
        ("--from 500ms", 150),
    ] {
        let report = report(filters);
        assert_eq!(report["time"]["total_ns"], ms * MS, "{filters}");
        assert_eq!(column(&report["warnings"], "code"), json!(["filtered"]));
    }
    let message = &report("--focus walk")["warnings"][0]["message"];
    assert_has(message.as_str().unwrap(), "The filters leave 45.0% of the time.");
}

#[test]
fn the_jit_log_is_filtered_too() {
    let sizes = |filters| {
        ["traces", "aborts", "flushes"].map(|key| report(filters)[key].as_array().unwrap().len())
    };
    assert_eq!(sizes("--focus sum"), [2, 0, 1]);
    assert_eq!(sizes("--process 8"), [0, 0, 1]);
    assert_eq!(sizes("--to 1s"), [3, 1, 0]);
    assert_eq!(sizes("--from 1s"), [0, 1, 1], "a blacklisting is still in force");
}

#[test]
fn a_metric_orders_the_rows() {
    assert_eq!(report("--metric allocated")["functions"][0]["name"], "json.encode");
}

#[test]
fn a_folder_has_the_time_of_its_files_and_their_built_ins() {
    let folders = &report("--group-by dir")["functions"];
    assert_eq!(column(folders, "name"), json!(["lib/", "./"]));
    assert_eq!(column(folders, "self_ns"), json!([550 * MS, 400 * MS]));
    assert_eq!(column(folders, "total_ns"), json!([550 * MS, 950 * MS]));

    let files = report("--group-by file");
    assert_eq!(row(&files["functions"], "name", "lib/json.lua")["self_ns"], 250 * MS);
    assert_eq!(files["lines"], report("--group-by function")["lines"]);
}

#[test]
fn a_table_of_groups_is_headed_by_what_they_are() {
    let folder = Folder::with([("a.vmscope", application(7))]);
    assert_has(&folder.text("report --group-by file"), "Hottest files");
    assert_has(&folder.text("report --group-by dir"), "Hottest folders");
    assert_has(&folder.text("diff a.vmscope a.vmscope --group-by dir"), "Folders none has changed");
}

#[test]
fn a_filter_that_cannot_apply_says_why() {
    let folder = Folder::with([("a.vmscope", application(7))]);
    folder.write("stacks", "a;b 1\n");
    folder.assert_error(
        "report --process 9",
        "no process with pid 9 vmscope: help: its pids are 7, 8",
    );
    folder.assert_error("report --metric gas", "choose one of: time, allocated");
    folder.assert_error("report --from 1m", "the recording lasts 1.00 s");
    folder.assert_error("report --from 1s --to 1s", "the range of time is empty");
    folder.assert_error("report --focus (", "invalid value '(' for '--focus <REGEX>'");
    folder.assert_error("report stacks --to 1s", "does not say when its samples were taken");
    folder.assert_error("report stacks --group-by dir", "does not say in which files");
}
