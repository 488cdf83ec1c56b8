//! Requests and frames: their figures, their slow ones, and their cost in comparisons.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use vmscope_report::{Report, Sort, text};

use crate::example::MS;
use crate::{Folder, assert_has, column, example, row, services};

#[test]
fn each_name_has_its_figures_and_the_slow_route_its_line() {
    let folder = Folder::with([("a", services::gateway(10, 27, 3))]);
    let spans = &folder.json("report a")["spans"];
    assert_eq!(column(spans, "name"), json!(["GET /users", "GET /orders", "render"]));
    for (key, ms) in [("total_ns", 5600), ("cpu_ns", 200), ("waited_ns", 5400), ("p99_ns", 28)] {
        assert_eq!(spans[0][key], ms * MS, "{key}");
    }
    assert_eq!((&spans[1]["count"], &spans[1]["waited_ns"]), (&json!(200), &json!(200 * MS)));
    assert_eq!(spans[0]["slowest"][1], json!({"at_ns": 10 * MS, "total_ns": 28 * MS}));

    let text = folder.text("report a");
    assert_has(
        &text,
        "GET /users 28.0 ms 28.0 ms 28.0 ms 28.0 ms 200 1.00 ms 27.0 ms waits 27.0 ms on receive at app.lua:11 in users",
    );
    assert!(!text.contains("Slow spans"), "{text}");
}

#[test]
fn a_spike_is_put_at_the_function_that_only_slow_frames_call() {
    let profile = services::game();
    let folder = Folder::with([("a", profile.clone())]);
    let causes = &folder.json("report a")["spans"][0]["slow_causes"];
    assert_eq!(column(causes, "doing"), json!(["runnable", "running"]));
    let expected = json!({
        "doing": "running", "on": null, "file": "save.lua", "line": 41, "function": "autosave",
        "spans": 5, "mean_ns": 30 * MS, "others_mean_ns": 0,
    });
    assert_eq!(causes[1], expected);
    assert_has(
        &folder.text("report a"),
        "5 30.0 ms 0 running at save.lua:41 in autosave 67% of it at save.lua:21 in serialize \
         called from main.lua:71 in love.update",
    );
    let (profile, metric) = (&profile, profile.metric("time"));
    let report =
        Report { profile, findings: &[], dialects: &[], metric, top: None, sort: Sort::Own };
    let summary = text::summary(&report, "a", false);
    assert_has(
        &summary,
        "slow love.update: 5 spans spent 30.0 ms running at save.lua:41 in autosave",
    );
}

#[test]
fn a_cause_may_lie_behind_a_dispatcher_or_in_no_line_of_its_own() {
    let text = Folder::with([("a", services::busy_game())]).text("report a");
    assert_has(
        &text,
        "in Timer.update 100% of it at encode.lua:2 in encode < autosave.lua:2 in autosave",
    );
    assert_has(&text, "5 120 ms 30.0 ms running, spread over many lines");
}

#[test]
fn filters_and_merging_apply_to_spans() {
    let folder =
        Folder::with([("a", services::gateway(10, 27, 3)), ("plain", example::application(1))]);
    let report = folder.json("report a --span ^render");
    assert_eq!(column(&report["spans"], "name"), json!(["render"]));
    assert_eq!(report["time"]["total_ns"], 800 * MS);
    assert_eq!(column(&report["waits"], "on"), json!(["io.read"]));
    let collapsed = folder.text("export a --span users --metric waited -f collapsed");
    assert!(collapsed.ends_with(";receive 5400000\n") && collapsed.lines().count() == 1);

    let late = &folder.json("report a --from 1.28s")["spans"][0];
    assert_eq!((&late["count"], &late["slowest"]), (&json!(74), &json!([])));
    folder.text("merge a a --span users -o twice");
    assert_eq!(column(&folder.json("report twice")["spans"], "count"), json!([400]));

    folder.assert_error("report a --span nothing", "its spans are GET /orders, GET /users, render");
    folder.assert_error("report plain --span x", "record with --wall");
}

#[test]
fn a_change_that_halves_throughput_fails_a_gate_per_span() {
    let [old, busier, waiting] = [(10, 27, 3), (20, 27, 8), (20, 60, 3)];
    let folder = Folder::with(
        [("old", old), ("busier", busier), ("waiting", waiting), ("fewer", (20, 27, 3))]
            .map(|(name, (every, query, render))| (name, services::gateway(every, query, render))),
    );
    let check = |arguments: &str| {
        folder.run(&format!("check --baseline old --max-increase 25 {arguments}"))
    };
    let whole = check("busier");
    assert_eq!(whole.status, 0);
    assert_has(&whole.stderr, "--per NAME compares the cost of one");
    let each = check("busier --per orders");
    assert_eq!(each.status, 1);
    assert_has(&each.stdout, "app.lua:20: time per orders: from 4.00 ms to 9.00 ms (+125.0%)");
    assert_has(&check("waiting --per users").stdout, "duration per users: from 28.0 ms to 61.0 ms");
    assert_eq!(check("fewer --per .").status, 0);

    // The zone is within a request, so it does not count as one more.
    let diff = folder.json("diff old busier --per .");
    assert_eq!((&diff["total"]["old"], &diff["total"]["new"]), (&json!(2_500_000), &json!(5 * MS)));
    assert_eq!(row(&diff["spans"], "name", "GET /orders")["new"]["count"], 100);
    assert_has(
        &folder.text("diff old busier"),
        "4.00 ms 9.00 ms +5.00 ms +125.0% GET /orders count from 200 to 100",
    );
    folder.assert_error("diff old busier --per nothing", "its spans are");
    folder.assert_error("check old --max-finding 5 --per users", "--per compares with a baseline");
}

#[test]
fn overlapping_spans_get_tracks_of_their_own_and_gauges_are_counters() {
    let folder = Folder::with([
        ("a", services::gateway(10, 27, 3)),
        ("node", services::node()),
        ("plain", example::application(1)),
    ]);
    let events = |name: &str, phase: &str| {
        let trace: Value =
            serde_json::from_str(&folder.text(&format!("export {name} -f trace"))).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter();
        events.filter(|event| event["ph"] == phase).cloned().collect::<Vec<_>>()
    };
    let (spans, mut ends) = (events("a", "X"), BTreeMap::new());
    for span in &spans {
        let [start, length, track] =
            ["ts", "dur", "tid"].map(|key| span[key].as_f64().unwrap() as u64);
        assert!(ends.insert(track, start + length).is_none_or(|end| end <= start), "{span}");
    }
    assert_eq!((spans.len(), ends.len()), (30, 5));
    let users = spans.iter().find(|span| span["name"] == "GET /users").unwrap();
    assert_eq!((&users["dur"], &users["args"]["waited_ms"]), (&json!(28_000.0), &json!(27.0)));
    let last = events("node", "C").pop().unwrap();
    assert_eq!((&last["name"], &last["args"]["count"]), (&json!("mailbox of orders"), &json!(3.0)));
    folder.assert_error("export plain -f trace", "there are no spans");
}
