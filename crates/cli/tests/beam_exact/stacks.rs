//! The answers that `stacks.erl` states, through `record` and through `eflambe`.

use vmscope_testkit::stdout;

use crate::collapsed::Collapsed;
use crate::lab::on_each_release;

/// Both ways at once, since each waits ten seconds for `idle/1`.
#[test]
fn every_function_gives_its_stated_answer() {
    on_each_release(|lab| {
        let eflambe = std::thread::scope(|scope| {
            let eflambe = scope.spawn(|| stdout(&mut lab.erl(&["stacks", "eflambe"])));
            lab.record(&[], &lab.erl(&["stacks", "plain"]));
            Collapsed::parse(&eflambe.join().unwrap())
        });
        check(&lab.collapsed("exact.vmscope", "time"));
        let window = ["export", "exact.vmscope", "-f", "collapsed", "--from", "8s", "--to", "8.5s"];
        let window = Collapsed::parse(&stdout(lab.vmscope().args(window)));
        let idle_us = window.from("stacks:idle/1").ending_in("sleep");
        assert!((350_000..650_000).contains(&idle_us), "a long wait is spread over its time");
        check(&eflambe);
        let process = |frame: &str| {
            let row = eflambe.0.iter().find(|(stack, _)| stack[1] == frame);
            &row.expect(frame).0[0]
        };
        assert_ne!(process("stacks:parent_and_child/1"), process("stacks:child/1"));
        // Each of the eleven runs beside it may wake it, but ten seconds of waiting add no rows.
        assert!(eflambe.from("stacks:idle/1").0.len() < 11 * 8);
    });
}

fn check(all: &Collapsed) {
    let call = |name: &str| all.from(&format!("stacks:{name}/1"));
    let stack = |names: &[&str]| {
        names.iter().map(|name| format!("stacks:{name}/1")).collect::<Vec<_>>().join(";")
    };
    let assert_works_in = |names: &[&str]| {
        let rows = call(names[0]);
        let running = rows.sum(|stack| stack.last().is_some_and(|frame| frame.contains(':')));
        assert!(rows.of(&stack(names)) * 10 > running * 7, "{rows:?}");
    };
    // A busy machine makes a wait longer, or takes a little off its start.
    let assert_sleeps_in = |names: &[&str], us: u64| {
        let rows = call(names[0]);
        let slept = rows.of(&format!("{};sleep", stack(names)));
        assert!(slept >= us / 2 && slept == rows.ending_in("sleep"), "{rows:?}");
    };

    assert_works_in(&["heavy_then_cheap", "heavy"]);
    assert_works_in(&["leaf_work", "leaf"]);
    assert_works_in(&["nap_then_work", "nap"]);
    assert_sleeps_in(&["nap_then_work", "nap"], 20_000);
    assert_sleeps_in(&["after_throw"], 20_000);
    assert_sleeps_in(&["tail_calls", "first", "second"], 20_000);
    assert_sleeps_in(&["after_recursion", "recurse"], 20_000);
    assert_sleeps_in(&["parent_and_child"], 20_000);
    assert_sleeps_in(&["child"], 20_000);
    assert_sleeps_in(&["idle"], 10_000_000);
    assert!(call("parent_and_child").from("stacks:child/1").0.is_empty());

    let naps = call("five_naps");
    let mut asleep: Vec<_> = naps.0.iter().filter(|row| row.0.contains(&"sleep".into())).collect();
    asleep.dedup_by_key(|row| &row.0);
    assert!(asleep.len() == 1 && naps.ending_in("sleep") >= 5_000, "{naps:?}");
    assert_eq!(asleep[0].0.iter().filter(|frame| *frame == "sleep").count(), 1);

    let collects = call("collects");
    let forced = collects.from("erlang:garbage_collect/0");
    let unpreempted = forced.sum(|_| true) - forced.ending_in("preempted");
    assert!(forced.ending_in("garbage_collect") * 2 > unpreempted, "{forced:?}");
    assert_eq!(collects.ending_in("sleep"), 0);

    let busy = call("only_busy");
    assert!(busy.ending_in("preempted") > 0 && busy.ending_in("sleep") == 0, "{busy:?}");

    let odd = call("odd_name");
    let is_the_wait = |stack: &[String]| matches!(stack, [_, name, last] if name.starts_with("stacks:a") && name.ends_with("d/1") && last == "sleep");
    assert!(odd.sum(is_the_wait) > 0, "{odd:?}");
}
