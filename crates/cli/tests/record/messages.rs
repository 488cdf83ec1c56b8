//! What goes wrong before anything is recorded, and the file that is left.

use std::fs;
use std::os::unix::fs::symlink;

use vmscope_testkit::{LuaJit, tool};

use crate::support::*;

#[test]
fn a_command_that_cannot_run_exits_as_in_a_shell() {
    let scratch = Scratch::new();
    let run = |arguments: &[&str]| Ending::of(&mut scratch.record(arguments));
    run(&["--", "no-such-program"]).expect(127, &["no-such-program: command not found", "PATH"]);
    run(&["missing.lua"]).expect(127, &["missing.lua: no such file"]);
    run(&["--", "/etc/passwd"]).expect(126, &["cannot run /etc/passwd: Permission denied"]);
    assert_eq!(scratch.files(), [""; 0]);
}

#[test]
fn a_command_without_a_vm_runs_and_leaves_no_file() {
    let scratch = Scratch::new();
    let ending = Ending::of(&mut scratch.record_shell("echo hello; exit 3"))
        .expect(125, &["no supported VM ran", "status 3", "LuaJIT"]);
    assert_eq!(ending.stdout, "hello\n");
    assert_eq!(scratch.files(), [""; 0]);
}

#[test]
fn puc_lua_is_named() {
    let scratch = Scratch::new();
    scratch.write("version.lua", "print(_VERSION)");
    let ending = Ending::of(scratch.record(&["--"]).arg(tool("puc-lua").path()).arg("version.lua"))
        .expect(125, &["is PUC Lua, not LuaJIT"]);
    assert_eq!(ending.stdout, "Lua 5.1\n");
    assert_eq!(scratch.files(), [""; 0]);
}

#[test]
fn an_unwritable_output_is_found_before_the_program_starts() {
    let scratch = Scratch::new();
    let outputs = [
        ("missing/out.vmscope", "No such file"),
        ("missing/", "No such file"),
        ("obedient.lua/out.vmscope", "Not a directory"),
        ("/dev/full", "No space left"),
        ("obedient.lua", "add --force"),
        ("-", "standard output belongs to the program"),
    ];
    for (output, cause) in outputs {
        for series in [&[][..], &["--paused"]] {
            Ending::of(scratch.record(series).args(["-o", output, "--", "touch", "started"]))
                .expect(125, &[cause, "help:"]);
        }
    }
    assert_eq!(scratch.files(), [""; 0]);
}

#[test]
fn force_replaces_a_file_only_with_a_recording() {
    let scratch = Scratch::new();
    scratch.write(OUT, "precious");
    Ending::of(&mut scratch.record(&["--force", "-o", OUT, "--", "true"])).expect(125, &[]);
    assert_eq!(fs::read_to_string(scratch.path(OUT)).unwrap(), "precious");

    Ending::of(&mut scratch.record_obedient(&["--force"])).expect(0, &[OUT]);
    assert_eq!(scratch.read(OUT).run.command[1], "obedient.lua");
    assert_eq!(scratch.files(), [OUT]);
}

#[test]
fn bad_options_are_vmscopes_own_failure() {
    let scratch = Scratch::new();
    let cases: [(&[&str], &str); 5] = [
        (&["-d", "soon"], "1.5s"),
        (&["--rate", "0"], "--rate"),
        (&["--keep", "2"], "--every"),
        (&["--label", "eu"], "region=eu"),
        (&["--node", "a@b"], "cannot be used with"),
    ];
    for (options, phrase) in cases {
        Ending::of(&mut scratch.record_obedient(options)).expect(125, &[phrase]);
    }
}

#[test]
fn a_script_runs_on_the_luajit_of_path_or_else_on_the_built_in_one() {
    let scratch = Scratch::new();
    scratch.write("app.lua", "print(jit.version, #require('jit.vmdef').bcnames > 0, ...)");
    let run = || Ending::of(scratch.record(&["app.lua", "-o", "x"]).env("PATH", scratch.path("")));
    let alone = |luajit: LuaJit| {
        Ending::of(luajit.command().arg(scratch.path("app.lua")).args(["-o", "x"])).stdout
    };
    assert_eq!(run().expect(0, &["app-20"]).stdout, alone(LuaJit::built_in()));
    symlink(LuaJit::openresty().program, scratch.path("luajit")).unwrap();
    assert_eq!(run().expect(0, &[]).stdout, alone(LuaJit::openresty()));

    let names = scratch.files();
    let recordings = names.iter().filter(|name| name.starts_with("app-"));
    assert_eq!(recordings.filter(|name| scratch.read(name).complete).count(), 2, "{names:?}");
}

#[test]
fn a_recording_that_is_cut_opens_and_a_foreign_file_is_refused() {
    let scratch = Scratch::new();
    Ending::of(&mut scratch.record_obedient(&[])).expect(0, &[]);
    let whole = fs::read(scratch.path(OUT)).unwrap();
    fs::write(scratch.path(OUT), &whole[..whole.len() - 3]).unwrap();
    let report = |file: &str| Ending::of(&mut scratch.command(VMSCOPE, &["report", file]));
    assert!(report(OUT).expect(0, &[]).stdout.contains("cut short"));
    report(&luajit()).expect(2, &["cannot read", "luajit"]);
}

#[test]
fn completions_and_the_man_page_know_every_verb() {
    let scratch = Scratch::new();
    let print = |arguments: &[&str]| Ending::of(&mut scratch.command(VMSCOPE, arguments));
    let offer = "source <($VMSCOPE completions bash); COMP_WORDS=(vmscope record --cou); \
                 COMP_CWORD=2; _vmscope vmscope --cou record; echo $COMPREPLY";
    assert_eq!(Ending::of(&mut scratch.shell(offer)).stdout, "--count-exits\n");
    let page = print(&["man"]).expect(0, &[]).stdout;
    for verb in ["record", "report", "view", "merge", "top", "tune", "install"] {
        assert!(page.contains(&format!(".SH VMSCOPE {}\n", verb.to_uppercase())), "{verb}");
        for shell in ["zsh", "fish"] {
            assert!(print(&["completions", shell]).stdout.contains(verb), "{shell} {verb}");
        }
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ending = Ending::of(Scratch::new().command(VMSCOPE, &["man"]).stdout(writer));
    assert_eq!(ending.expect(0, &[]).stderr, "");
}
