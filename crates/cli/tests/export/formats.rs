use tempfile::tempdir;
use vmscope_testkit::{LuaJit, tool, wrap};

use crate::made_up::{HOTTEST, TOTAL_NS};
use crate::*;

/// In the format that the extension stands for.
fn export(recording: &Path, extension: &str) -> PathBuf {
    let output = recording.with_extension(extension);
    stdout(vmscope().arg("export").arg(recording).arg("-o").arg(&output));
    output
}

/// Every reader finds the report's total, and a hottest function that starts with `hottest`.
fn check_readers(recording: &Path, hottest: &str) {
    let report = stdout(vmscope().args(["report", "-f", "json"]).arg(recording));
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let total_ns = report["time"]["total_ns"].as_f64().unwrap();
    for reading in [
        readers::collapsed(&export(recording, "folded")),
        readers::pprof(&export(recording, "pb.gz")),
        readers::callgrind(&export(recording, "callgrind")),
    ] {
        assert!((reading.total_ns - total_ns).abs() <= 500.0, "{reading:?}, not {total_ns}");
        assert!(reading.hottest.contains(hottest), "{reading:?}");
    }
    let file = export(recording, "speedscope.json");
    readers::check_speedscope_schema(&file);
    let speedscope: serde_json::Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let weights = speedscope["profiles"][0]["weights"].as_array().unwrap();
    assert_eq!(weights.iter().map(|it| it.as_f64().unwrap()).sum::<f64>().round(), total_ns);
    let boxes = readers::boxes(&fs::read_to_string(export(recording, "svg")).unwrap());
    assert!(boxes.iter().any(|it| it.name.contains(hottest)));
}

fn check_recording_of(options: &[&str], program: &Command, hottest: &str) {
    let folder = tempdir().unwrap();
    let recording = folder.path().join("run.vmscope");
    stdout(wrap(
        vmscope().arg("record").args(options).arg("-o").arg(&recording).arg("--"),
        program,
    ));
    check_readers(&recording, hottest);
}

#[test]
fn readers_agree_on_luajit() {
    let mut luajit = LuaJit::upstream().command();
    check_recording_of(&[], luajit.arg(program("hot.lua")).arg("0.3"), "hot.lua:2)");
}

#[test]
fn readers_agree_on_the_beam() {
    let mut escript = tool("otp28").command("escript");
    check_recording_of(&[], escript.arg(program("hot.escript")), ":fib/1");
}

#[test]
fn readers_agree_on_a_vm_with_the_sdk() {
    let folder = tempdir().unwrap();
    let recording = folder.path().join("run.vmscope");
    fs::write(&recording, include_bytes!("../reading/version-1/sdk.vmscope")).unwrap();
    check_readers(&recording, "is_prime");
    let text = fs::read_to_string(export(&recording, "callgrind")).unwrap();
    assert!(text.contains("\nevents: time_ns instructions calls executed\n"), "{text}");
}

#[test]
fn readers_agree_on_awkward_names() {
    let folder = tempdir().unwrap();
    check_readers(&made_up::recording(folder.path()), HOTTEST);
}

#[test]
fn every_format_has_native_frames_with_their_libraries() {
    const STRTOD: &str = "strtod [libc.so.6] (stdlib/strtod.c:70)";
    let folder = tempdir().unwrap();
    let recording = made_up::save(folder.path(), gateway::gateway(true, 400));
    check_readers(&recording, STRTOD);

    let table = readers::annotate(&recording.with_extension("callgrind"), &["--auto=no"]);
    assert!(table.contains(&format!("{STRTOD} [libc.so.6]\n")), "{table}");
    assert!(table.contains("handle (app/orders.lua:1) [(VM code)]\n"), "{table}");

    let svg = fs::read_to_string(recording.with_extension("svg")).unwrap();
    let fill = |name: &str| {
        readers::between(svg.split_once(&format!("<title>{name}")).unwrap().1, "fill=\"", "\"")
    };
    assert_eq!(fill("strtod"), fill("[kernel]"));
    assert_ne!(fill("strtod"), fill("C function"));
    assert!(svg.contains("Blue frames are native code"));
}

#[test]
fn libraries_and_activities_come_back_from_pprof() {
    let folder = tempdir().unwrap();
    let recording = made_up::save(folder.path(), gateway::gateway(true, 400));
    let (exported, rewritten) = (export(&recording, "pprof"), folder.path().join("by-go"));
    // pprof's filters also try the name of a frame's mapping.
    let kept =
        stdout(command("pprof").args(["-top", "-unit=ms", "-focus=^cjson.so$"]).arg(&exported));
    assert!(kept.contains("accounting for 450ms"), "{kept}");
    stdout(command("pprof").args(["-proto", "-output"]).arg(&rewritten).arg(&exported));

    let report = |file: &Path, group: &str| -> serde_json::Value {
        let text = stdout(vmscope().args(["report", "-f", "json", "--group-by", group]).arg(file));
        serde_json::from_str(&text).unwrap()
    };
    let facts = |file: &Path| {
        let [functions, libraries] = ["function", "library"].map(|group| report(file, group));
        let rows =
            [&functions, &libraries].map(|it| it["functions"].as_array().unwrap().iter().take(2));
        let rows = rows
            .into_iter()
            .flatten()
            .map(|it| ["name", "library", "total_ns"].map(|key| it[key].clone()));
        (Vec::from_iter(rows), functions["activities"][1].clone())
    };
    assert_eq!(facts(&rewritten), facts(&recording));
    assert_eq!(facts(&recording).1["activity"], "table rehash");
}

#[test]
fn pprof_finds_samples_by_each_span_that_they_are_in() {
    let folder = tempdir().unwrap();
    let exported = export(&made_up::save(folder.path(), services::gateway(10, 27, 3)), "pprof");
    for (options, total) in [
        (["-tagfocus=span=orders", "-sample_index=wall"], "800ms"),
        (["-tagfocus=span=render", "-sample_index=wall"], "800ms"),
        (["-tagfocus=span=users", "-sample_index=waited"], "5400ms"),
    ] {
        let top = stdout(command("pprof").args(["-top", "-unit=ms"]).args(options).arg(&exported));
        assert!(top.contains(&format!("accounting for {total}")), "{top}");
    }
}

#[test]
fn speedscope_shows_the_hottest_function_and_its_share() {
    let folder = tempdir().unwrap();
    let row = readers::speedscope(&export(&made_up::recording(folder.path()), "speedscope.json"));
    assert_eq!(row, ["40.00ms (40%)", "40.00ms (40%)", HOTTEST]);
}

#[test]
fn a_browser_runs_the_flame_graph_and_names_stay_text() {
    let folder = tempdir().unwrap();
    let svg = export(&made_up::recording(folder.path()), "svg");
    let page = readers::browse(&format!("file://{}?s=hot", svg.display()));
    assert!(!page.contains("parsererror") && page.contains("Matched: 40"), "{page}");
    let boxes = readers::boxes(&page);
    let width =
        |name: &str| boxes.iter().filter(|it| it.name == name).map(|it| it.width).sum::<f64>();
    assert_eq!([width("all"), width(HOTTEST), width("[no stack]")], [TOTAL_NS / 1e3, 55e3, 3e3]);
}

#[test]
fn callgrind_has_lines_instructions_jumps_and_inclusive_costs() {
    let folder = tempdir().unwrap();
    let file = export(&made_up::recording(folder.path()), "callgrind");
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.contains("positions: instr line\nevents: time_ns allocated_bytes instructions\n"));
    let body = "0x2 22 30000000 0 10\n0x3 23 9000000 0 10\njump=1 0x2 22\n0x0 20\njcnd=9/10 0x2 22\n0x3 23\n";
    assert!(text.contains(body), "{text}");

    fs::create_dir(folder.path().join("lib")).unwrap();
    let source: String = (1..40).map(|number| format!("source line {number}\n")).collect();
    fs::write(folder.path().join("lib/a b.vm"), source).unwrap();
    export(&file.with_extension("vmscope"), "callgrind");
    let listing = readers::annotate(&file, &["--inclusive=yes", "--show-percs=no"]);
    let time_of =
        |end: &str| listing.lines().find(|line| line.ends_with(end))?.split_whitespace().next();
    assert_eq!(time_of("source line 22"), Some("30,000,000"), "{listing}");
    // `step` is twice on one stack, and counts once.
    assert_eq!(time_of(":step (lib/a b.vm:10)"), Some("37,000,000"), "{listing}");
    assert_eq!(time_of(":main (lib/a b.vm:1)"), Some("94,000,000"), "{listing}");
}

#[test]
fn a_profile_that_go_has_written_gives_the_same_stacks() {
    let folder = tempdir().unwrap();
    let recording = made_up::recording(folder.path());
    let rewritten = folder.path().join("by-go");
    stdout(
        command("pprof")
            .args(["-proto", "-output"])
            .arg(&rewritten)
            .arg(export(&recording, "pprof")),
    );
    for metric in ["time", "allocated"] {
        let stacks = |file| {
            stdout(vmscope().args(["export", "-f", "collapsed", "--metric", metric]).arg(file))
        };
        assert_eq!(stacks(&rewritten), stacks(&recording));
    }
}

#[test]
fn filters_apply_and_troubles_are_told() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("in"), "A title\nmain;f (a/x.lua:1) 2\nmain;g (b/y.lua:1) 3\n")
        .unwrap();
    let run = |arguments: &str| {
        let mut export = vmscope();
        let output = export.current_dir(&folder).args(["export", "in"]).args(arguments.split(' '));
        let output = output.output().unwrap();
        let [out, said] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        (output.status.code().unwrap(), out, said)
    };
    let (code, out, said) = run("-f collapsed --focus ^b/");
    assert_eq!((code, out.as_str()), (0, "main;g (b/y.lua:1) 3\n"));
    assert!(said.contains("line 1, \"A title\""), "{said}");
    for (arguments, cause) in [
        ("-o out.dat", "does not tell its format"),
        ("-f svg --ignore main -o out.svg", "no samples to draw"),
        ("-f jdump", "only for recordings of luajit"),
    ] {
        let (code, _, said) = run(arguments);
        assert!(code == 2 && said.contains(cause), "{arguments}: {said}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
