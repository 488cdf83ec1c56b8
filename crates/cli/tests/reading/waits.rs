//! Who waits where, and for whom.

use serde_json::json;
use vmscope_model::*;

use crate::example::MS;
use crate::{Folder, assert_has, column, row, services};

#[test]
fn a_wait_is_at_the_users_line_and_an_idle_host_is_none() {
    let folder = Folder::with([("a", services::gateway(10, 27, 3))]);
    let report = folder.json("report a");
    let expected = json!([
        {"file": "app.lua", "line": 11, "function": "users", "on": "receive", "waited_ns": 5400 * MS},
        {"file": "app.lua", "line": 21, "function": "orders", "on": "io.read", "waited_ns": 200 * MS},
    ]);
    assert_eq!(report["waits"], expected);
    assert_eq!(report["time"]["total_ns"], 1600 * MS);
    assert_eq!(report["time"]["by_state"]["runnable"], 100 * MS);
    assert_eq!(report["functions"][0]["name"], "orders");
    assert_has(&folder.text("report a"), "not on a CPU Its cgroup was throttled for 90 ms.");

    for grouping in ["file", "dir"] {
        let waits = &folder.json(&format!("report a --group-by {grouping}"))["waits"];
        assert_eq!(column(waits, "on"), json!(["receive", "io.read"]));
    }
}

#[test]
fn the_chain_leads_to_what_the_called_servers_did() {
    let folder = Folder::with([("a", services::node())]);
    let report = folder.json("report a");
    assert_eq!(column(&report["waits"], "on"), json!(["orders", "timer", "store:init/1"]));
    assert_eq!(column(&report["waits"], "file"), json!(["client.erl", "client.erl", "orders.erl"]));
    assert_eq!(
        report["totals"],
        json!({"time": 1000 * MS, "waited": 4700 * MS, "idle": 50_300 * MS})
    );
    let store = row(&report["servers"], "name", "store:init/1");
    assert_eq!((&store["cpu_ns"], &store["idle_ns"]), (&json!(700 * MS), &json!(300 * MS)));
    assert_eq!(column(&report["mailboxes"], "messages")[10], 3);

    let text = folder.text("report a");
    assert_has(
        &text,
        "63.8% 3.00 s orders client.erl:11 client:buy/1 \
         orders: 70% waiting, 30% running, up to 3 messages in its mailbox \
         30% running orders:price/1 orders.erl:20 \
         70% waiting on store:init/1 at orders.erl:21 in orders:price/1 \
         store:init/1: 70% running, 30% idle 70% running store:scan/1 store.erl:30",
    );
    assert_has(&text, "idle servers waited 50.3 s for work");
    assert_has(&text, "3 3 ▁▁▃▃▆▆▆█████████████████ orders");

    let by_waiting = folder.text("report a --metric waited");
    assert!(!by_waiting.contains("Activities"), "{by_waiting}");
    assert_has(&by_waiting, "78.7% 3.70 s 78.7% 0 gen:do_call/4");
    let of_server = folder.json("report a --thread ^orders$");
    assert_eq!(column(&of_server["waits"], "on"), json!(["store:init/1"]));
    assert_eq!(folder.json("report a --thread client")["mailboxes"], json!([]));
}

#[test]
fn in_exact_mode_a_wait_that_is_in_both_metrics_counts_once() {
    for span in [None, Some(SpanPath("call".into()))] {
        let mut profile = services::node();
        let time = profile.metric(Metric::TIME).unwrap();
        let waits = profile
            .samples
            .iter()
            .filter(|it| it.context.awaited().is_some_and(|on| on != Context::IDLE));
        let copies =
            waits.map(|it| Sample { metric: time, context: Context { span, ..it.context }, ..*it });
        profile.samples.extend(copies.collect::<Vec<_>>());
        profile.run.mode = Mode::Exact;
        let folder = Folder::with([("a", profile)]);
        let waits =
            &folder.json(if span.is_some() { "report a --span call" } else { "report a" })["waits"];
        assert_eq!(column(waits, "waited_ns"), json!([3000, 1000, 700].map(|ms| ms * MS)));
        assert_eq!(waits, &folder.json("report a")["waits"]);
    }
}
