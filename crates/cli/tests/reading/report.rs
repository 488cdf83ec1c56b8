use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::json;
use vmscope_analysis::default_metric;
use vmscope_model::{Branch, FunctionId, Metric, Sample, Warning};
use vmscope_report::{Report, Sort, text};

use crate::example::{MS, application, contract, finding};
use crate::{Folder, assert_has, column, row, run};

fn folder() -> Folder {
    Folder::with([("a.vmscope", application(7))])
}

#[test]
fn json_has_time_by_state_function_line_and_thread() {
    let report = folder().json("report");
    let by_state = json!({
        "compiled": 400 * MS, "interpreted": 300 * MS, "native": 150 * MS, "gc": 100 * MS,
        "compiling": 0, "waiting": 0, "runnable": 0, "unknown": 50 * MS,
    });
    let time = json!({"total_ns": 1000 * MS, "samples": 1000, "lost_samples": 0, "by_state": by_state, "unknown_samples": {}});
    assert_eq!(report["time"], time);
    let functions = &report["functions"];
    assert_eq!(
        column(functions, "name"),
        json!(["sum", "walk", "string.gsub", "json.encode", "main"])
    );
    assert_eq!(column(functions, "self_ns"), json!([400, 300, 150, 100, 0].map(|ms| ms * MS)));
    assert_eq!(column(functions, "total_ns"), json!([400, 450, 150, 250, 950].map(|ms| ms * MS)));
    assert_eq!(column(functions, "allocated_bytes"), json!([0, 0, 0, 4096, 0]));
    assert_eq!(functions[0]["calls"], json!(null));

    let lines = &report["lines"];
    assert_eq!(column(lines, "line"), json!([11, 21, 31]));
    assert_eq!(column(lines, "end_line"), json!([12, 21, 31]));
    assert_eq!(lines[2]["self_ns"], 250 * MS, "a line has the time of its built-ins");
    assert_eq!(column(&report["threads"], "total_ns"), json!([850 * MS, 150 * MS]));
    assert_eq!(column(&report["processes"], "pid"), json!([7, 8]));
    assert_eq!((&report["execution"], &report["loops"]), (&json!(null), &json!([])));
}

#[test]
fn json_has_the_jit_log() {
    let report = folder().json("report");
    let traces = &report["traces"];
    assert_eq!(column(traces, "kind"), json!(["root", "side", "root"]));
    assert_eq!(column(traces, "parent"), json!([null, 0, null]));
    assert_eq!(column(traces, "link"), json!([0, 0, null]));
    assert_eq!(column(traces, "self_ns"), json!([400 * MS, 0, 0]));
    assert_eq!(traces[0]["exits"], json!([{"exit": 3, "count": 10, "exact": false, "to": 1}]));
    let abort = json!({
        "code": "NYIBC", "reason": "NYI: bytecode FNEW", "file": "lib/tree.lua", "line": 22,
        "start_file": "lib/tree.lua", "start_line": 20, "count": 11, "blacklisted": true,
    });
    assert_eq!(report["aborts"], json!([abort]));
    let flush =
        json!({"process": 1, "at_ns": 1000 * MS, "code": "maxtrace", "reason": "too many traces"});
    assert_eq!(report["flushes"], json!([flush]));

    let top = folder().json("report --top 1");
    assert_eq!(column(&top["functions"], "name"), json!(["sum"]));
    assert_eq!(column(&top["traces"], "number"), json!([1]));
}

#[test]
fn text_says_what_was_measured_and_how() {
    let text = folder().text("report a.vmscope");
    for part in [
        "1.00 s of CPU time (1,000 samples)",
        "40.0% 400 ms compiled",
        "30.0% 300 ms 45.0% 0 B interpreted walk lib/tree.lua:20",
        "5.0% 50.0 ms (no stack)",
        "app.lua:11-12",
        "exit 3: 10, then side trace 2",
        "side trace of 1, exit 3",
        "stitch at string.gsub",
        "11 NYI: bytecode FNEW lib/tree.lua:22 began at lib/tree.lua:20; blacklisted",
        "Blacklistings inferred",
        "9 2.00 KiB too many traces",
        "85.0% 850 ms 7 vm 1.0",
    ] {
        assert_has(&text, part);
    }
}

#[test]
fn a_branch_that_ever_missed_is_not_always_taken() {
    let mut profile = contract(1_000_000, 1, 1);
    profile.executions[0].instructions[0].branch = Some(Branch { taken: 999_800, not_taken: 200 });
    assert_has(&Folder::with([("a", profile)]).text("report a"), "999,800 200 >99.9%");
}

#[test]
fn one_call_is_singular() {
    for (amount, expected) in [(1.0, "1 call (counted)"), (2.0, "2 calls (counted)")] {
        let mut profile = application(7);
        let first = profile.samples[0];
        profile.samples = vec![Sample { amount, count: 0, ..first }];
        profile.metrics[first.metric] = Metric::calls();
        assert_has(&Folder::with([("a", profile)]).text("report a"), expected);
    }
}

#[test]
fn findings_lead_the_text_and_the_summary() {
    let mut profile = application(7);
    profile.warnings = vec![Warning { code: "odd".into(), message: "Look out.".into() }; 5];
    let findings = &vec![finding("slow", 0.3, Some(FunctionId(2))); 5];
    let metric = default_metric(&profile);
    let report =
        Report { profile: &profile, findings, dialects: &[], metric, top: None, sort: Sort::Own };
    let text = text::report(&report, false);
    assert_has(
        &text,
        "30% Title of slow lib/tree.lua:20 in walk - It was seen. Change it. rule: slow",
    );
    assert!(text.find("Findings") < text.find("States"));

    let summary = text::summary(&report, "my run.vmscope", false);
    let lines: Vec<_> = summary.lines().collect();
    assert_eq!(lines.len(), 10, "{summary}");
    assert_has(lines[0], "1.00 s of CPU time (1,000 samples): 40% compiled, 30% interpreted");
    assert_has(lines[1], "30% Title of slow lib/tree.lua:20");
    assert_has(&summary, "Look out. (The report has 3 more.)");
    assert_has(lines[9], "vmscope view 'my run.vmscope'");
}

#[test]
fn an_imported_weight_is_no_time() {
    let folder = Folder::new();
    folder.write("stacks.vmscope", "main;parse 30\nmain;emit 10.5\n");
    let report = folder.json("report");
    assert_eq!(report["time"]["total_ns"], json!(null));
    assert_eq!(column(&report["functions"], "self_ns"), json!([null, null, null]));
    assert_eq!(row(&report["functions"], "name", "parse")["costs"], json!({"weight": 30}));
    assert_eq!(row(&report["functions"], "name", "main")["total_costs"], json!({"weight": 40.5}));
    assert_has(&folder.text("report"), "74.1% 30 74.1% parse");
}

#[test]
fn the_input_is_the_newest_recording_or_standard_input() {
    let folder = Folder::with([("new.vmscope", application(1)), ("old.vmscope", application(3))]);
    let old = File::options().append(true).read(true).open(folder.path("old.vmscope")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    assert_eq!(folder.json("report")["processes"][0]["pid"], 1);
    assert_eq!(
        run(folder.command("report -").stdin(old)).stdout,
        folder.text("report old.vmscope")
    );
    Folder::new().assert_error("report", "the current folder has no .vmscope recording");
}

#[test]
fn an_output_follows_its_extension_and_never_replaces_a_recording() {
    let folder = folder();
    assert_eq!(folder.text("report -o out.json"), "");
    assert_eq!(fs::read_to_string(folder.path("out.json")).unwrap(), folder.text("report -f json"));
    folder.assert_error("report -o a.vmscope", "a.vmscope is a recording, and would be lost");
    folder.assert_error("report -o nowhere/out.txt", "out.txt: there is no folder nowhere");
    assert_eq!(folder.json("report")["complete"], true);
}

#[test]
#[cfg(unix)]
fn no_verb_replaces_its_input_under_any_name() {
    const STACKS: &str = "main;work 1\n";
    let folder = Folder::new();
    ["in", "other"].into_iter().for_each(|name| folder.write(name, STACKS));
    std::os::unix::fs::symlink("in", folder.path("link")).unwrap();
    for verb in ["report in", "view in", "export in -f svg", "diff other in", "diff in other"] {
        for output in ["in", "./in", "link"] {
            folder.assert_error(&format!("{verb} -o {output}"), "is the input, and would be lost");
        }
        folder.assert_error(&format!("{verb} -o no/out"), "there is no folder no");
    }
    let input = File::open(folder.path("in")).unwrap();
    assert_eq!(run(folder.command("report - -o in").stdin(input)).status, 2);
    assert_eq!(fs::read_to_string(folder.path("in")).unwrap(), STACKS);
}

#[test]
#[cfg(unix)]
fn a_page_is_for_its_owner_alone() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with([("a", application(7)), ("b", application(7))]);
    folder.write("old.html", "");
    symlink("linked.html", folder.path("link.html")).unwrap();
    for (verb, page) in [
        ("view a", "new.html"),
        ("report a", "old.html"),
        ("diff a b", "d.html"),
        ("view a", "link.html"),
    ] {
        folder.text(&format!("{verb} -o {page}"));
        let mode = folder.path(page).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{verb} -o {page}");
    }
}

#[test]
fn colour_is_for_those_who_want_it() {
    let folder = folder();
    let is_coloured = |variables: &[&str]| {
        let mut command = folder.command("report");
        run(command.envs(variables.iter().map(|name| (name, "1")))).stdout.contains('\x1b')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn a_closed_pipe_is_no_error_and_hides_no_failed_gate() {
    let folder = folder();
    for (arguments, status) in [("report", 0), ("report -f json", 0), ("check --compiled walk", 1)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = run(folder.command(arguments).stdout(writer).stderr(Stdio::piped()));
        assert_eq!((ran.status, ran.stderr.as_str()), (status, ""), "{arguments}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn view_writes_a_page_and_hands_it_to_the_browser() {
    let folder = folder();
    assert_has(&folder.run("view").stderr, "wrote a.vmscope.html; open it in a browser");
    let page = fs::read_to_string(folder.path("a.vmscope.html")).unwrap();
    assert!(page == folder.text("report -f html") && page.contains("<html"));

    fs::create_dir(folder.path("opened")).unwrap();
    run(folder.command("view -o page.html").env("BROWSER", "no-such-browser:cp -t opened"));
    let was_opened = (0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        fs::read_to_string(folder.path("opened/page.html")).is_ok_and(|copy| copy == page)
    });
    assert!(was_opened);
}
