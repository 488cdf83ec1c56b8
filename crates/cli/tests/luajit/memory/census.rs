//! What `vmscope heap` finds.

use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use vmscope_model::*;
use vmscope_testkit::{LuaJit, stdout};

use crate::attach::Running;
use crate::attach::builds::*;
use crate::support::*;

const MEGABYTE: f64 = 1e6;

/// Also gives the line with which the program says that it is ready.
pub fn start(command: &mut Command, script: &str) -> (Running, String) {
    println!("{script} on {:?}", command.get_program());
    let mut program = Running::start(
        command.arg(file(&format!("memory/{script}"))).env("LUA_PATH", file("memory/?.lua")),
    );
    let (output, mut byte, mut line) = (program.0.stdout.as_mut().unwrap(), [0], String::new());
    while output.read_exact(&mut byte).map(|()| byte).unwrap() != *b"\n" {
        line.push(byte[0].into());
    }
    (program, line)
}

pub fn heap(folder: &Path, pid: u32) -> Command {
    let mut command = vmscope();
    command.args(["heap", "--force", "-o", "run.vmscope", "--pid", &pid.to_string()]);
    command.current_dir(folder);
    command
}

pub fn census(pid: u32, options: &[&str]) -> Recorded {
    let folder = TempDir::new().unwrap();
    let output = heap(folder.path(), pid).args(options).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    Recorded {
        profile: read(folder.path()),
        folder,
        status: Some(0),
        stdout: String::new(),
        stderr,
    }
}

/// The bytes of the paths that start so.
pub fn held(run: &Recorded, start: &str) -> f64 {
    amount(&run.profile, Metric::RETAINED, |_, names| names.join(" > ").starts_with(start))
}

fn count(run: &Recorded, path: &str) -> u64 {
    let samples = run.profile.samples.iter();
    samples.filter(|it| names(&run.profile, it).join(" > ") == path).map(|it| it.count).sum()
}

fn everything(run: &Recorded) -> String {
    format!("{:?}", run.profile)
}

fn check_holders(mut command: Command) {
    let (mut program, figure) = start(&mut command, "holders.lua");
    let run = census(program.0.id(), &[]);
    assert_eq!(program.finish(), "1000 SECRET\n");

    assert_eq!(run.profile.warnings, []);
    assert!(
        run.stderr.contains("paused for") && run.stderr.contains("not Lua's"),
        "{}",
        run.stderr
    );
    let (figure, gauge) = (figure.parse::<f64>().unwrap(), run.profile.gauges[0].value as f64);
    assert!((gauge / figure - 1.0).abs() < 0.001, "{gauge} against {figure}");
    assert!((held(&run, "") / gauge - 1.0).abs() < 0.001, "{} of {gauge}", held(&run, ""));
    let megabytes = [
        ("global hoard > [*] > string", 1.0),
        ("package.loaded.gateway > upvalue cache > [*] > string", 1.0),
        ("registry > .pinned > [*] > string", 1.0),
        ("global worker > coroutine > local backlog > [*] > string", 1.0),
        ("main thread > local own > [*] > string", 1.0),
        ("global sessions > [\"short key\"] > [*] > string", 1.0),
        ("global sessions > [*] > [*] > string", 1.0),
        ("global buffers > [*] > cdata<char [?]>", 1.0),
        ("global buffers > [*] > cdata<double [65536]>", 0.5),
        ("global snippets > [*] > prototype > string", 2.0),
        ("global crowd > .favourite > [*] > string", 1.0),
        ("global cycles > [*] > [*] > [*] > string", 1.0),
        ("[garbage] > string", 3.0),
    ];
    for (path, expected) in megabytes {
        let found = held(&run, path) / MEGABYTE;
        assert!((1.0..1.15).contains(&(found / expected)), "{path}: {found} MB");
    }
    assert!(held(&run, "global weak") + held(&run, "global orphans") < 1000.0);
    assert_eq!(count(&run, "package.loaded.gateway > upvalue cache > [*] > string"), 1000);
    assert_eq!(count(&run, "global numbers > [*]"), 5000);
    assert_eq!(count(&run, "global crowd > [*] > table"), 100);
    assert_eq!(count(&run, "global snippets > [*] > function"), 1000);
    assert_eq!(count(&run, "global chain > .next > .next > table"), 19998);
    assert_eq!(count(&run, "global buffers > [*] > userdata FILE*"), 1);
    assert_eq!(count(&run, "global spin > trace"), 1);
    assert!(!everything(&run).contains("SECRET") && !everything(&run).contains("user:"));
}

#[test]
fn planted_holders_are_named_on_every_build() {
    LuaJit::all().iter().for_each(|luajit| check_holders(luajit.command()));
}

#[test]
fn planted_holders_are_named_where_the_agent_cannot_enter() {
    check_holders(Command::new(&*STATIC));
    foreign().into_iter().for_each(check_holders);
}

#[test]
fn a_new_state_is_accounted_for_as_well() {
    for mut command in of_all_shapes() {
        let ready = "print() io.flush() io.read() os.exit()";
        let (program, _) = start(command.args(["-e", ready]), "holders.lua");
        let run = census(program.0.id(), &[]);
        let share = held(&run, "") / run.profile.gauges[0].value as f64;
        assert!((0.99..1.01).contains(&share), "{share}");
    }
}

#[test]
fn each_open_state_is_counted() {
    let (program, _) = start(&mut LuaJit::upstream().command(), "states.lua");
    let run = census(program.0.id(), &[]);
    assert_eq!(run.profile.threads.len(), 3);
    let megabytes =
        ["first", "second", "closed"].map(|name| held(&run, &format!("global {name}")) / MEGABYTE);
    assert_eq!(megabytes.map(f64::round), [1.0, 1.0, 0.0]);
}

#[test]
fn keys_can_be_left_out() {
    let (program, _) = start(&mut LuaJit::upstream().command(), "holders.lua");
    let run = census(program.0.id(), &["--no-keys"]);
    for key in ["hoard", "short key", "pinned", "favourite", "loaded.gateway", "FILE*"] {
        assert!(!everything(&run).contains(key), "{key}");
    }
    assert!(held(&run, "package.loaded > [*] > [*] > upvalue cache > [*] > string") > MEGABYTE);
}

#[test]
fn two_censuses_show_what_has_grown() {
    let grow = "local gateway = require('gateway') print() io.flush() io.read() \
                for i = 1, 2000 do gateway.remember(i, ('x'):rep(1000) .. i) end \
                collectgarbage() print() io.flush() io.read() os.exit()";
    let (mut program, _) = start(LuaJit::upstream().command().args(["-e", grow]), "holders.lua");
    let before = census(program.0.id(), &[]);
    writeln!(program.0.stdin.as_mut().unwrap()).unwrap();
    program.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let after = census(program.0.id(), &[]);
    let [before, after] = [&before, &after].map(|run| run.folder.path().join("run.vmscope"));
    let diff = stdout(vmscope().arg("diff").args([before, after]));
    assert!(diff.contains("package.loaded.gateway > upvalue cache"), "{diff}");
}
