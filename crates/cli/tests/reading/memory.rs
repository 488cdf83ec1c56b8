//! Levels: what stays, what grew, and who holds it.

use serde_json::json;

use crate::services::{MIB, census, leaking};
use crate::{Folder, assert_has, column};

#[test]
fn a_small_leak_comes_before_a_large_cache_that_is_full() {
    let folder = Folder::with([("leaks", leaking(256)), ("stable", leaking(0))]);
    let report = folder.json("report leaks");
    assert_eq!(column(&report["findings"], "rule"), json!(["leak"]));
    assert_eq!(
        (&report["findings"][0]["file"], &report["findings"][0]["line"]),
        (&json!("app.lua"), &json!(21))
    );
    assert_eq!(column(&report["growth"], "line"), json!([21, 11]));
    assert_eq!(column(&report["growth"], "steady"), json!([true, false]));
    assert_eq!(
        report["heap"][19],
        json!({"process": 0, "at_ns": 20_000_000_000u64, "bytes": 105 * MIB})
    );
    let text = folder.text("report leaks");
    assert_has(&text, "It rose from 256 KiB to 5.00 MiB in 19.0 s, which is 15.0 MiB a minute");
    assert_has(&text, "That is 0.5% of the 1000 MiB that were allocated.");
    assert_has(&text, "keeps rising app.lua:21 in remember");
    assert_has(
        &folder.run("check leaks --max-finding 1").stdout,
        "(4.5% of the memory; the limit is 1%) [leak]",
    );
    assert_eq!(folder.json("report stable")["findings"], json!([]));
}

#[test]
fn a_level_is_its_last_reading_under_filters_and_after_merging() {
    let folder = Folder::with([("a", leaking(256))]);
    let live =
        |arguments: &str| folder.json(&format!("report {arguments}"))["totals"]["live"].clone();
    assert_eq!(live("a"), 105 * MIB);
    assert_eq!(live("a --to 4.5s"), 81 * MIB);
    assert_eq!(live("a --from 2s --to 8.5s --focus remember"), 2 * MIB);
    assert_eq!(live("a --from 4.2s --to 4.8s"), 0);
    assert_eq!(live("a --group-by file"), 105 * MIB);
    folder.text("merge a --to 10s -o early");
    folder.text("merge a --from 10s -o late");
    folder.text("merge late early -o both");
    assert_eq!(live("both"), 105 * MIB);
    assert_eq!(column(&folder.json("report both")["findings"], "line"), json!([21]));
}

#[test]
fn a_census_reads_as_paths_with_nothing_about_time() {
    let folder = Folder::with([("a", census(1, 23 * 1024))]);
    let text = folder.text("report a");
    assert_has(&text, "32.0 MiB retained (counted) paused for: 41 ms");
    assert_has(
        &text,
        "96.9% 31.0 MiB 47,105 package.loaded.gateway 71.9% 23.0 MiB 47,104 upvalue sessions > [*] \
         67.4% 21.6 MiB 23,552 string 4.5% 1.44 MiB 23,552 table 25.0% 8.00 MiB 1 routes > string \
         3.1% 1.00 MiB 300 prototypes",
    );
    for word in ["time", "JIT", "Hottest", "Findings", "sample"] {
        assert!(!text.contains(word), "{word} in {text}");
    }
    let holder = json!({"path": "package.loaded.gateway > upvalue sessions > [*]", "bytes": 23 * MIB, "count": 47_104});
    assert_eq!(folder.json("report a")["holders"][1], holder);
    assert_has(
        &folder.text("export a -f collapsed"),
        "package.loaded.gateway;routes;string 8388608",
    );
    folder.text("export a -o a.pprof");
    let totals = json!({"time": 0, "inuse_space": 32 * MIB, "inuse_objects": 47_405});
    assert_eq!(folder.json("report a.pprof")["totals"], totals);
}

#[test]
fn garbage_is_no_growth() {
    let with_garbage = |second| {
        let mut profile = census(second, 1024 * u64::from(second));
        let upvalue = profile
            .stacks
            .iter()
            .find(|it| profile.label(it.1.frame.function) == "upvalue sessions");
        let (id, function) = upvalue.map(|(id, stack)| (id, stack.frame.function)).unwrap();
        (profile.stacks[id].caller, profile.functions[function].name) = (None, "[garbage]".into());
        profile
    };
    let folder = Folder::with(
        [("a", 1), ("b", 5), ("c", 9)].map(|(name, second)| (name, with_garbage(second))),
    );
    assert_has(&folder.text("diff a c"), "retained: 9.00 MiB in both counted");
    assert_has(&folder.text("diff a c"), "garbage: from 1.00 MiB to 9.00 MiB");
    folder.text("check c --baseline a --max-increase 0");
    folder.text("merge a b c -o all");
    assert_eq!(folder.json("report all")["growth"], json!([]));
}

#[test]
fn censuses_name_the_holder_that_grew() {
    let folder =
        Folder::with([("a", census(1, 1024)), ("b", census(61, 4096)), ("c", census(121, 7168))]);
    let path = "package.loaded.gateway > upvalue sessions";
    let text = folder.text("diff a b");
    assert_has(&text, &format!("1.00 MiB 4.00 MiB +3.00 MiB +300.0% {path}"));
    assert!(!text.contains("noise"), "{text}");
    assert_eq!(column(&folder.json("diff a b")["holders"], "path"), json!([path]));
    let check = folder.run("check b --baseline a --max-increase 25");
    assert_has(&check.stdout, &format!("(+30.0%); the limit is +25%; {path} grew most"));

    folder.text("merge a b c -o all");
    let report = folder.json("report all");
    assert_eq!(report["totals"]["retained"], 16 * MIB);
    assert_eq!(
        column(&report["findings"], "title"),
        json!([format!("`{path}` keeps growing, by 6.00 MiB so far")])
    );
    folder.text("merge a b -o two");
    assert_eq!(folder.json("report two")["findings"], json!([]));
}
