//! Troubles in nginx under load, and in Neovim's start-up.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use vmscope_testkit::{command, nginx_load_modules, sampled, stdout, tool, wrap};

use crate::{Recording, program, vmscope};

pub const RULES: &[&str] = &["uncached-regex", "no-connection-pool", "blocking-call"];

pub fn findings_under_load(options: &[&str], path: &str) -> Vec<Value> {
    let recording = Recording(TempDir::new().unwrap());
    let (home, routes) = (recording.0.path(), program("hosts/routes"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = fs::read_to_string(routes.with_file_name("nginx.conf")).unwrap();
    let settings = nginx_load_modules() + &settings.replace("ADDRESS", &address.to_string());
    fs::write(home.join("nginx.conf"), settings).unwrap();
    let resty = tool("nginx").folder().join("usr/share/lua/5.1/.");
    stdout(Command::new("cp").arg("-r").args([&resty, &routes]).arg(home));
    let nginx = || {
        let mut nginx = command("nginx");
        nginx.arg("-p").arg(home).args(["-c", "nginx.conf", "-e", "error.log"]);
        nginx
    };
    let mut record = vmscope();
    record.args(["record", "--quiet", "--output"]).arg(recording.path()).args(options);
    let mut server = wrap(record.arg("--"), &nginx()).spawn().unwrap();
    let is_up = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        TcpStream::connect(address).is_ok()
    };
    // Connecting is system time, which has a quarter of the samples.
    let duration = if ["connect", "fan_out"].contains(&path) { "-d4s" } else { "-d1s" };
    let url = format!("http://{address}/{path}");
    let load =
        (0..3000).any(is_up).then(|| command("wrk").args(["-t1", "-c2", duration, &url]).output());
    stdout(nginx().args(["-s", "stop"]));
    assert!(server.wait().unwrap().success());
    let load = String::from_utf8(load.unwrap().unwrap().stdout).unwrap();
    assert!(load.contains("requests in") && !load.contains("Non-2xx"), "{load}");
    recording.findings()
}

fn check_route(options: &[&str], route: &str, mark: &str, rule: &str) {
    let source = fs::read_to_string(program("hosts/routes")).unwrap();
    let line = 1 + source.lines().position(|it| it.ends_with(&format!("-- {mark}"))).unwrap();
    sampled(
        || findings_under_load(options, route),
        |findings| {
            assert!(
                findings.first().is_some_and(|it| it["rule"] == rule && it["line"] == line),
                "{findings:#?}"
            )
        },
    );
    let fixed = findings_under_load(options, &format!("{route}?fix"));
    assert!(fixed.iter().all(|it| RULES.iter().all(|rule| it["rule"] != *rule)), "{fixed:#?}");
}

#[test]
fn a_regex_without_o_is_compiled_each_time() {
    ["match", "replace"]
        .into_iter()
        .for_each(|route| check_route(&[], route, route, "uncached-regex"));
}

#[test]
fn connections_are_not_pooled() {
    check_route(&[], "connect", "connect", "no-connection-pool");
    check_route(&["--wall"], "fan_out", "connect", "no-connection-pool");
}

#[test]
fn a_call_blocks_the_event_loop() {
    ["sleep", "command"]
        .into_iter()
        .for_each(|route| check_route(&["--wall"], route, route, "blocking-call"));
}

#[test]
fn a_call_blocks_neovims_start() {
    let findings = |call: &str| {
        let folder = TempDir::new().unwrap();
        let init = folder.path().join("init.lua");
        fs::write(
            &init,
            format!("vim.g.early = 1\n{call}({{ 'sleep', '0.3' }})\nvim.g.late = 1\n"),
        )
        .unwrap();
        let mut nvim = command("nvim");
        nvim.args(["--clean", "--headless", "-u"]).arg(init).args(["+sleep 100m", "+quit"]);
        Recording::of(&["--wall"], nvim.env("XDG_STATE_HOME", folder.path())).findings()
    };
    sampled(
        || findings("vim.fn.system"),
        |found| {
            assert!(
                found.first().is_some_and(|it| it["rule"] == "blocking-call" && it["line"] == 2),
                "{found:#?}"
            )
        },
    );
    assert_eq!(findings("vim.system"), [] as [Value; 0]);
}
