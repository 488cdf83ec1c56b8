//! `vmscope tune`. Its programs look at their settings and then sleep, fail or hang, so that what
//! is found does not depend on the machine's speed.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::{Signal, test_kill_process};
use serde_json::{Value, json};
use vmscope_testkit::{command, nginx_load_modules, sampled, stdout, tool, wrap};

use crate::support::{Ending, Scratch, eventually, luajit, pid, send};

const SLEEP: &str = "local ffi = require('ffi') ffi.cdef('int usleep(unsigned);')\n";
const SLOW_WITH_JIT: &str = "if jit.status() then ffi.C.usleep(120000) end\n";

fn tune(scratch: &Scratch, options: &[&str], program: &Command) -> Command {
    let mut tune = scratch.command(env!("CARGO_BIN_EXE_vmscope"), &["tune", "--runs", "2"]);
    wrap(tune.args(options).arg("--"), program);
    tune
}

fn script(scratch: &Scratch, text: &str) -> Command {
    scratch.write("app.lua", &format!("{SLEEP}{text}"));
    scratch.command(luajit(), &["app.lua"])
}

fn found(scratch: &Scratch, program: &Command) -> Value {
    serde_json::from_str(&stdout(&mut tune(scratch, &["-f", "json"], program))).unwrap()
}

#[test]
fn the_best_line_works_and_what_fails_or_hangs_is_dropped() {
    let scratch = Scratch::new();
    let picky = "if collectgarbage('setpause', 200) == 400 then os.exit(7) end
        if (os.getenv('VMSCOPE_LUAJIT_TUNING') or ''):find('hotloop') then ffi.C.usleep(6e7) end
        local ballast = not jit.status() and ('x'):rep(2^23) print(jit.status(), ballast and #ballast)\n";
    let program = script(&scratch, &format!("{picky}{SLOW_WITH_JIT}os.exit(1)"));
    let run = || {
        let found = found(&scratch, &program);
        let dropped = json!([
            {"settings": ["hotloop=400", "hotexit=100"], "reason": "too-slow", "status": null},
            {"settings": ["setpause=400"], "reason": "status", "status": 7},
        ]);
        assert_eq!((&found["dropped"], &found["status"]), (&dropped, &json!(1)));
        found
    };
    let best = sampled(run, |found| {
        assert_eq!(found["best"]["settings"], json!(["jit=off"]), "{found:#}");
        found["best"].clone()
    });
    let figure = |pointer| best.pointer(pointer).unwrap().as_f64().unwrap();
    assert!(1.0 < figure("/low") && figure("/low") <= figure("/speedup"), "{best:#}");
    assert!(figure("/peak_bytes") > figure("/plain/peak_bytes") + 4e6, "{best:#}");
    let kept = Ending::of(&mut scratch.shell(best["apply"].as_str().unwrap())).expect(1, &[]);
    assert!(kept.stdout.starts_with("false"), "{kept:?}");
}

#[test]
fn every_run_gets_the_same_input_and_only_the_first_is_recorded() {
    for feed in ["echo hello | tune", "tune < input", "yes hello | tune"] {
        let scratch = Scratch::new();
        scratch.write("input", "hello\n");
        let log = "local maps = io.open('/proc/self/maps'):read('*a') print('noise')
            io.open('log', 'a'):write(io.read(), maps:find('memfd:') and ' recorded' or '', '\\n')
            ffi.C.usleep(5000)";
        script(&scratch, log);
        let line = feed.replace("tune", "$VMSCOPE tune --runs 2 -- $LUAJIT app.lua");
        let ending =
            Ending::of(&mut scratch.shell(&line)).expect(0, &["many times", "round 2 of 2"]);
        assert!(ending.stdout.contains("maxtrace=") && !ending.stdout.contains("\nnoise"));
        let log = fs::read_to_string(scratch.path("log")).unwrap();
        let (first, rest) = log.split_once('\n').unwrap();
        assert_eq!(first, "hello recorded");
        assert!(rest.lines().count() >= 14 && rest.lines().all(|it| it == "hello"), "{log}");
    }
}

#[test]
fn settings_reach_neovim_and_nginx() {
    let scratch = Scratch::new();
    // What a candidate changes shows in the exit status.
    let check = "if not jit.status() then os.exit(9) end";
    scratch.write("init.lua", check);
    let mut nvim = command("nvim");
    nvim.args(["--clean", "--headless", "-u", "init.lua", "+quit"]);
    nvim.env("XDG_STATE_HOME", scratch.path(""));
    let resty = tool("nginx").folder().join("usr/share/lua/5.1");
    let http = format!(
        "lua_package_path '{}/?.lua;;'; init_by_lua_block {{ {check} os.exit(0) }}",
        resty.display()
    );
    scratch.write("nginx.conf", &format!("{}events {{}} http {{ {http} }}", nginx_load_modules()));
    let mut nginx = command("nginx");
    nginx.arg("-p").arg(scratch.path("")).args(["-c", "nginx.conf", "-e", "error.log"]);
    for host in [nvim, nginx] {
        let dropped = json!([{"settings": ["jit=off"], "reason": "status", "status": 9}]);
        assert_eq!(found(&scratch, &host)["dropped"], dropped, "{host:?}");
    }
}

#[test]
fn flags_reach_the_beam_and_outrank_the_commands_own() {
    let scratch = Scratch::new();
    let mut erl = tool("otp28").command("erl");
    let check = "halt(case {erlang:system_info(min_heap_size), erlang:system_info(schedulers), \
        erlang:system_info(min_bin_vheap_size), erlang:system_info(message_queue_data)} of \
        {{_, H}, _, _, _} when H > 9000 -> 3; {_, 1, _, _} -> 4; {_, _, {_, B}, _} when B > 99999 -> 5; \
        {_, _, _, off_heap} -> 6; _ -> 0 end)";
    erl.args([
        "+sbwt", "none", "+S", "2", "+hms", "300", "-noshell", "-eval", check, "-extra", "a",
    ]);
    let found = found(&scratch, &erl);
    let statuses = found["dropped"].as_array().unwrap().iter().map(|it| &it["status"]);
    assert_eq!(Vec::from_iter(statuses), [3, 5, 6, 4], "{found:#}");
}

#[test]
fn what_cannot_be_tuned_says_why() {
    let scratch = Scratch::new();
    let fails = |program: &Command, status, phrases: &[&str]| {
        let ending = Ending::of(&mut tune(&scratch, &[], program)).expect(status, phrases);
        assert_eq!(ending.stdout, "");
    };
    fails(&scratch.shell("echo oops >&2; exit 3"), 2, &["no supported VM ran", "oops"]);
    fails(&Command::new("no-such-program"), 127, &["command not found"]);
    let once = "if io.open('done') then os.exit(4) end io.open('done', 'w')";
    fails(&script(&scratch, once), 2, &["exited with 0 and then 4"]);
    fails(&script(&scratch, "ffi.cast('int *', 0)[0] = 1"), 2, &["crashed"]);
    script(&scratch, "ffi.C.usleep(6e7)");
    fails(&scratch.shell("$LUAJIT app.lua &"), 2, &["left a VM running"]);
}

#[test]
fn ctrl_c_ends_the_run_under_way_and_claims_nothing() {
    for hanging_run in [1, 4] {
        let scratch = Scratch::new();
        let hangs = format!(
            "local log = io.open('log', 'a') log:write('x') log:flush()
            if log:seek('end') == {hanging_run} then
              io.open('new', 'w'):write(io.open('/proc/self/stat'):read('*n')) collectgarbage()
              os.rename('new', 'pid') ffi.C.usleep(6e7)
            end"
        );
        let mut tune = tune(&scratch, &[], &script(&scratch, &hangs));
        let tune = tune.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = tune.spawn().unwrap();
        eventually("a run hangs", || scratch.path("pid").exists());
        send(Signal::INT, pid(&child.id().to_string()));
        let output = child.wait_with_output().unwrap();
        let all = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(130) && all.contains("nterrupted"), "{all}");
        assert!(test_kill_process(pid(&fs::read_to_string(scratch.path("pid")).unwrap())).is_err());
    }
}
