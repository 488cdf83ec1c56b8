//! The verbs on what a real VM gives, today and in the first release.

use std::path::Path;

use crate::{Folder, assert_has, row};

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_slower_edit_that_moves_every_line_is_found() {
    let folder = Folder::new();
    for (name, padding, seconds) in [("old", 0, "0.1"), ("new", 7, "0.5")] {
        folder.write("app.lua", "\n".repeat(padding) + include_str!("phases.lua"));
        let mut record = folder.command(&format!("record -q -o {name} --"));
        let mut program = vmscope_testkit::LuaJit::upstream().command();
        vmscope_testkit::stdout(vmscope_testkit::wrap(
            &mut record,
            program.args(["app.lua", seconds]),
        ));
    }
    let diff = folder.json("diff old new");
    let [steady, slower] =
        ["arithmetic", "closures"].map(|name| row(&diff["functions"], "name", name));
    assert_eq!((&slower["line"], &slower["total"]["noise"]), (&18.into(), &false.into()));
    for (function, expected) in [(steady, 1.0), (slower, 5.0)] {
        let [old, new] = ["old", "new"].map(|side| function["total"][side].as_f64().unwrap());
        assert!((0.6..1.6).contains(&(new / old / expected)), "{function}");
    }

    let ran = folder.run(
        "check new --compiled arithmetic --compiled closures --baseline old --max-increase 20",
    );
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert_eq!((ran.status, lines.len()), (1, 2), "{}{}", ran.stdout, ran.stderr);
    assert_has(lines[0], "app.lua:18: closures is not compiled");
    assert_has(lines[1], "app.lua:18: time: from");
    assert_has(&ran.stderr, "ok: arithmetic is compiled");
}

/// These files are never made again: every later release has to read them as they are.
#[test]
fn recordings_of_format_version_1_still_open() {
    let folder = Folder::new();
    for (runtime, total_ns, hottest) in [
        ("luajit", 416_000_000, "arithmetic"),
        ("beam", 54_000_000, "garbage_collect"),
        ("sdk", 61_754_321, "is_prime"),
    ] {
        let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reading/version-1");
        folder.write(runtime, std::fs::read(kept.join(format!("{runtime}.vmscope"))).unwrap());
        let report = folder.json(&format!("report {runtime}"));
        assert_eq!(report["complete"], true);
        assert_eq!(report["time"]["total_ns"], total_ns);
        assert_eq!(report["functions"][0]["name"], hottest);
    }
    assert_eq!(folder.json("report sdk")["execution"]["instructions"], 15_093);
    let text = folder.text("report luajit");
    assert_has(&text, "123 MiB phases.lua:14 local get = function() return i end");
    assert_has(&text, "exit 3: 10, then side trace 2");
    assert_has(&text, "11 NYI: bytecode FNEW phases.lua:14 began at phases.lua:13; blacklisted");
    assert_has(&folder.text("export luajit -f jdump"), "------ LOOP ------------");
}
