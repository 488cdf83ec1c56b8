//! The user's code behind built-ins and libraries.

use serde_json::json;
use vmscope_model::*;
use vmscope_report::{Report, Sort, text};

use crate::example::{MS, Sketch, application};
use crate::{Folder, assert_has, column, row};

/// | ms | stack |
/// | --- | --- |
/// | 450 | serve, route, lists:foldl, ets:lookup |
/// | 150 | serve, count, ets:lookup |
/// | 300 | serve, route, route, lists:foldl |
/// | 100 | lists:foldl, ets:lookup |
fn broker() -> Profile {
    let mut run = Sketch::new(1);
    let [serve, route, count] = [("serve", 10), ("route", 20), ("count", 30)]
        .map(|(name, line)| run.function(name, "src/broker.erl", line, name));
    let fold = run.function("lists:foldl/3", "/otp/lib/stdlib-4.2/src/lists.erl", 1, "");
    let lookup = run.out.function(Function::named("ets:lookup/2", FunctionKind::Builtin));
    run.spend(450, State::Native, &[serve, route, fold, lookup]);
    run.spend(150, State::Native, &[serve, count, lookup]);
    run.spend(300, State::Compiled, &[serve, route, route, fold]);
    run.spend(100, State::Native, &[fold, lookup]);
    let mut profile = run.out.finish();
    profile.processes[ProcessId(0)].runtime = "beam".into();
    profile
}

#[test]
fn a_built_in_or_library_function_comes_with_the_lines_that_pay_for_it() {
    let folder = Folder::with([("a", broker())]);
    let text = folder.text("report a");
    let paid = "64% from src/broker.erl:21 in route 21% from src/broker.erl:31 in count";
    assert_has(&text, &format!("ets:lookup/2 {paid}"));
    assert_has(&text, "lists.erl:1 from src/broker.erl:21 in route");
    assert_has(&text, "Findings none");

    let functions = &folder.json("report a")["functions"];
    let payers = &functions[0]["paid_by"];
    assert_eq!(column(payers, "line"), json!([21, 31]));
    assert_eq!(column(payers, "amount"), json!([450 * MS, 150 * MS]));
    assert_eq!(row(functions, "name", "route")["paid_by"], json!([]));
}

#[test]
fn an_application_decides_before_a_path_does() {
    let mut profile = broker();
    profile.functions[FunctionId(1)].application = Some("elixir".into());
    let text = Folder::with([("a", profile)]).text("report a");
    assert_has(&text, "64% from src/broker.erl:11 in serve");
}

#[test]
fn the_closing_summary_names_the_line_that_pays() {
    let profile = &application(1);
    let metric = profile.metric(Metric::TIME);
    let report =
        Report { profile, findings: &[], dialects: &[], metric, top: None, sort: Sort::Own };
    let summary = text::summary(&report, "a", false);
    assert_has(&summary, "15% string.gsub from lib/json.lua:31 in json.encode");
}

#[test]
fn call_paths_pass_over_libraries_and_recursion() {
    let folder = Folder::with([("a", broker())]);
    assert_has(
        &folder.text("report a"),
        "45.0% 450 ms ets:lookup/2 < route < serve 30.0% 300 ms lists:foldl/3 < route < serve \
         15.0% 150 ms ets:lookup/2 < count < serve 10.0% 100 ms ets:lookup/2 < lists:foldl/3",
    );
    let first = json!({"functions": ["ets:lookup/2", "route", "serve"], "amount": 450 * MS});
    assert_eq!(folder.json("report a --top 1")["call_paths"], json!([first]));
}

#[test]
fn functions_can_be_sorted_with_their_callees() {
    let folder = Folder::with([("a", broker())]);
    let names = column(&folder.json("report a --sort total")["functions"], "name");
    assert_eq!(names, json!(["serve", "lists:foldl/3", "route", "ets:lookup/2", "count"]));
    assert_has(&folder.text("report a --sort total --top 1"), "0.0% 0 90.0% serve");
}

#[test]
fn the_compilers_memory_is_marked_on_the_line_that_it_compiled() {
    let mut profile = application(1);
    let allocated = *profile.samples.iter().find(|sample| sample.amount == 4096.0).unwrap();
    let context = Context { state: State::Compiling, ..allocated.context };
    profile.samples.push(Sample { context, amount: 1024.0, ..allocated });
    let folder = Folder::with([("a", profile)]);
    for metric in ["time", "allocated"] {
        let text = folder.text(&format!("report a --metric {metric}"));
        assert_has(&text, "5.00 KiB 20% the JIT compiler's lib/json.lua:31");
    }
    assert_eq!(row(&folder.json("report a")["lines"], "line", 31)["compiler_bytes"], 1024);
}
