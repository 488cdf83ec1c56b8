//! The verbs on what a real VM gives, today and in the first release.

use std::path::Path;

use serde_json::Value;

use crate::{Folder, assert_has, row};

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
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

/// Later releases may add keys and findings, and reword their warnings.
fn assert_keeps(first: &Value, now: &Value, path: &str) {
    match (first, now) {
        (Value::Object(first), Value::Object(now)) => {
            for (key, value) in first {
                let path = format!("{path}.{key}");
                let kept = now.get(key).unwrap_or_else(|| panic!("{path} is gone"));
                if key != "findings" && key != "message" {
                    assert_keeps(value, kept, &path);
                }
            }
        }
        (Value::Array(first), Value::Array(now)) => {
            assert_eq!(first.len(), now.len(), "{path}");
            for (row, (first, now)) in first.iter().zip(now).enumerate() {
                assert_keeps(first, now, &format!("{path}[{row}]"));
            }
        }
        _ => assert_eq!(first, now, "{path}"),
    }
}

/// Beside each recording is the first release's report of it. None of them is ever made again.
#[test]
fn recordings_of_format_version_1_give_the_figures_of_the_first_release() {
    let folder = Folder::new();
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reading/version-1");
    for name in ["luajit", "luajit-exact", "beam", "beam-exact", "sdk"] {
        let read = |extension| std::fs::read(kept.join(name).with_extension(extension)).unwrap();
        folder.write(name, read("vmscope"));
        let first: Value = serde_json::from_slice(&read("json")).unwrap();
        assert_eq!(first["complete"], true);
        assert_keeps(&first, &folder.json(&format!("report {name}")), name);
        assert_has(&folder.text(&format!("report {name} -f html")), "id=\"overview\"");
    }
    let text = folder.text("report luajit");
    assert_has(&text, "123 MiB phases.lua:14 local get = function() return i end");
    assert_has(&text, "exit 3: 10, then side trace 2");
    assert_has(&text, "11 NYI: bytecode FNEW phases.lua:14 began at phases.lua:13; blacklisted");
    assert_has(&folder.text("export luajit -f jdump"), "------ LOOP ------------");
}

/// It is of `phases.lua 0.2`, on the built-in LuaJIT under `cargo xtask emulate`.
#[test]
fn a_recording_from_aarch64_has_its_own_listings_also_beside_one_from_x86_64() {
    let folder = Folder::new();
    folder.write("arm", include_bytes!("aarch64.vmscope"));
    folder.write("x86", include_bytes!("version-1/luajit.vmscope"));
    folder.text("merge arm x86 -o both");
    for name in ["arm", "both"] {
        let listing = folder.text(&format!("export {name} -f jdump"));
        assert_has(&listing, "0009 x28 >+ int ADDOV 0008 0004");
        assert_has(&listing, "bl 0xaaaacf38c948 ->lj_vm_modi");
        assert_has(&listing, "adds w28, w0, w26 aaaacddaffd0 b.vs 0xaaaacddafff8 ->2");
        assert_has(&listing, "b.le 0xaaaacddaffbc ->LOOP");
        assert_eq!(listing.contains("xmm"), name == "both");
        assert_eq!(folder.json(&format!("report {name}"))["findings"][0]["rule"], "closure");
    }
    let total = |name| folder.json(&format!("report {name}"))["totals"]["time"].as_u64().unwrap();
    assert_eq!((total("arm"), total("both") - total("x86")), (422_246_000, 422_246_000));
}
