//! `--native`.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use vmscope_model::*;
use vmscope_testkit::{LuaJit, stdout};

use crate::attach::record_attached;
use crate::embedded::*;
use crate::support::*;

const NATIVE: &[&str] = &["--native", "--rate", "2000"];

fn layers(options: &[&str]) -> Host {
    let options =
        ["-rdynamic", "-g", "-Wl,--build-id"].iter().chain(options).map(|it| it.to_string());
    Host::linked("layers", &Vec::from_iter(options.chain(shared_library())))
}

/// The share of the time whose stack has these in this order.
fn share(profile: &Profile, wanted: &str) -> f64 {
    time_share(profile, |_, names| {
        let mut names = names.iter();
        wanted.split(" > ").all(|wanted| names.any(|name| *name == wanted))
    })
}

fn check_layers(profile: &Profile, names: [&str; 5]) {
    let paths = [
        "serve > handler > in_trace > foreign",
        "serve > handler > calling > calls_back > called_back > foreign",
        "serve > handler > reenter > reenter > reentered > foreign",
        "serve > handler > resumed > foreign",
        "serve > resume_request > request > foreign",
    ];
    for (path, name) in paths.into_iter().zip(names) {
        let found = share(profile, &format!("{path} > inlined_loop"));
        assert!(found > 0.03 && found > 0.9 * share(profile, name), "{path}: {found}");
    }
    assert!(share(profile, "[truncated]") < 0.02);
    assert!((0.3..0.7).contains(&share(profile, "_start > main > serve")));
}

const LUA: [&str; 5] = ["in_trace", "called_back", "reentered", "resumed", "request"];

#[test]
fn frames_of_c_stand_where_they_belong() {
    let host = layers(&[]);
    for command in host.commands(&[]) {
        let profile = &record_unharmed(NATIVE, &command, "").profile;
        check_layers(profile, LUA);
        let (id, inlined) =
            profile.functions.iter().find(|(_, it)| it.name == "inlined_loop").unwrap();
        assert_eq!(inlined.library.as_deref(), Some("host"));
        assert!(profile.sources[inlined.source.unwrap()].name.ends_with("layers.c"));
        let frames = profile.stacks.values().map(|stack| stack.frame);
        assert!(frames.filter(|it| it.function == id).any(|it| it.lines == Some(Lines::single(8))));
    }
}

#[test]
fn frames_of_c_stand_where_they_belong_from_outside() {
    for mut command in layers(&[]).commands(&["wait"]).take(2) {
        check_layers(&record_attached(NATIVE, &mut command).profile, LUA);
    }
}

#[test]
fn a_stripped_program_has_addresses_until_its_debug_file_is_there() {
    let host = layers(&["-Wl,--build-id=0xabcdef0123456789"]);
    let debug_file = host.folder.path().join(".build-id/ab/cdef0123456789.debug");
    fs::create_dir_all(debug_file.parent().unwrap()).unwrap();
    stdout(
        Command::new("objcopy")
            .args(["--only-keep-debug", "--compress-debug-sections"])
            .arg(host.program())
            .arg(debug_file),
    );
    let symbols = stdout(Command::new("nm").arg(host.program()));
    let start = symbols.lines().find_map(|line| line.strip_suffix(" t resume_request")).unwrap();
    stdout(Command::new("strip").arg(host.program()));

    let mut command = host.commands(&[]).next().unwrap();
    let nameless = format!("host+0x{} > request > foreign", start.trim_start_matches('0'));
    assert!(share(&record(NATIVE, &command).profile, &nameless) > 0.03);
    check_layers(
        &record(NATIVE, command.env("VMSCOPE_DEBUG_PATH", host.folder.path())).profile,
        LUA,
    );
}

fn library(folder: &Path, name: &str) {
    // Equal code would have an equal build id.
    let rounds = 10_000 * u32::from(name.as_bytes()[0]);
    let source = format!(
        "__attribute__((noipa)) static void {name}(void) {{ for (volatile int i = 0; i < {rounds}; i++); }}\n void run(void) {{ {name}(); {name}(); }}"
    );
    fs::write(folder.join("plugin.c"), source).unwrap();
    stdout(
        Command::new("cc")
            .args(["-shared", "-fPIC", "plugin.c", "-o", &format!("{name}.so")])
            .current_dir(folder),
    );
}

#[test]
fn a_library_that_takes_the_place_of_another_has_its_own_names() {
    let script = "io.read() local ffi = require('ffi') ffi.cdef('void run(void);') jit.off()
        local function use(name, seconds)
          os.rename(name .. '.so', 'plugin.so')
          local plugin, deadline = ffi.load('./plugin.so'), os.clock() + seconds
          repeat plugin.run() until os.clock() > deadline
        end
        local function first() use('alpha', 0.3) end
        local function second() use('omega', 0.3) end
        first() collectgarbage() collectgarbage() second()";
    for is_attached in [false, true] {
        let folder = TempDir::new().unwrap();
        ["alpha", "omega"].into_iter().for_each(|name| library(folder.path(), name));
        let mut command = LuaJit::upstream().command();
        command.args(["-e", script]).current_dir(&folder);
        let run = if is_attached {
            record_attached(NATIVE, &mut command)
        } else {
            record(NATIVE, &command)
        };
        let share = |path| share(&run.profile, path);
        // The first file has only its library's name if it is gone before vmscope gets to read it.
        let first = share("first > run > alpha") + share("first > plugin.so");
        assert!(first > 0.3 && share("second > run > omega") > 0.3, "{}", run.read("report"));
        // From outside, a change is noticed within a few samples.
        assert!(
            share("first > omega") + share("second > alpha")
                <= if is_attached { 0.03 } else { 0.0 }
        );
    }
}

#[test]
fn waiting_has_its_native_frames_and_the_kernel_is_marked() {
    let script = "local ffi = require('ffi') ffi.cdef('int poll(void *, long, int);')
        local function nap() ffi.C.poll(nil, 0, 300) end nap()
        local random = io.open('/dev/urandom') while os.clock() < 0.3 do random:read(65536) end";
    let run = record(&["--native", "--wall"], LuaJit::upstream().command().args(["-e", script]));
    assert!(
        share(&run.profile, "main chunk > nap > poll") > 0.1
            && share(&run.profile, "[truncated]") < 0.05,
        "{}",
        run.read("report")
    );
    assert!(share(&run.profile, "file:read > [kernel]") > 0.1);
}
