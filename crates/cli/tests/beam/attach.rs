//! `vmscope record --node`.

use std::fs;

use vmscope_testkit::stdout;

use crate::node::{COOKIE, Network, Running, eventually, free_port};
use crate::support::{RELEASES, program};

#[test]
fn a_cluster_and_a_node_with_a_long_name_go_into_one_recording() {
    let network = Network::new();
    let mut nodes =
        [("otp25", "old@localhost"), ("otp29", "new@localhost"), ("otp28", "far@127.0.0.1")]
            .map(|(release, name)| network.node(release, name));
    assert_eq!(nodes[0].ask("connect new@localhost"), "true");
    let options = ["--node", "old@localhost", "--node", "far@127.0.0.1", "--cluster", "-d", "1.5s"];
    stdout(&mut network.recorder(&options));

    let report = network.folder.report();
    assert_eq!(report.rows("processes").len(), 3);
    for node in &mut nodes {
        let is_it = |it: &&serde_json::Value| it["pid"] == node.process.0.id();
        let process = report.rows("processes").iter().find(is_it).unwrap();
        let mut threads = report.rows("threads").iter().filter(|it| it["process"] == process["id"]);
        assert!(threads.any(|it| it["name"].as_str().unwrap().ends_with("> worker")), "{process}");
        node.becomes_untouched();
    }
    assert!(report.microseconds("service:handle/1;service:render/0;erlang:phash2/1") > 0.0);
    assert!(
        report.function("service:render/0")["file"].as_str().unwrap().ends_with("/service.erl")
    );
    assert!(!network.folder.everything_recorded().contains(COOKIE));
    let files = fs::read_dir(network.folder.join("")).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(files.filter(|name| name.to_string_lossy().starts_with("vmscope-")).count(), 0);
}

#[test]
fn capture_keeps_the_slow_calls_with_their_waits_and_children() {
    let network = Network::new();
    for release in RELEASES {
        let name = format!("{release}@localhost");
        let mut node = network.node(release, &name);
        let capture = ["--capture", "service:handle/1", "--calls", "2", "--slower-than", "290ms"];
        stdout(network.recorder(&["--node", &name]).args(capture));
        let report = network.folder.report();
        assert_eq!(report.function("service:handle/1")["calls"], 2, "{release}");
        assert!(report.microseconds("service:handle/1;sleep") >= 500_000.0, "{:#?}", report.stacks);
        assert!(
            report.microseconds("service:look_up/0;sleep") >= 500_000.0,
            "{:#?}",
            report.stacks
        );
        node.becomes_untouched();

        let missing =
            network.recorder(&["--node", &name, "--capture", "service:handle/9"]).output();
        assert!(
            String::from_utf8_lossy(&missing.unwrap().stderr)
                .contains("no function service:handle/9")
        );
        node.becomes_untouched();
    }
}

#[test]
fn a_capture_on_a_release_has_its_version_and_its_source() {
    let network = Network::new();
    network.folder.strip("service.beam");
    for release in RELEASES {
        let name = format!("{release}@localhost");
        let _node = network.node(release, &name);
        let capture = ["--capture", "service:handle/1", "--modules", "lists"];
        stdout(network.recorder(&["--node", &name]).args(capture));
        let report = network.folder.report();
        let version = report.rows("processes")[0]["version"].as_str().unwrap();
        assert!(version.starts_with(&release.replace("otp", "OTP ")), "{version:?}");
        let handle = report.function("service:handle/1");
        assert_eq!(handle["file"].as_str(), program("service.erl").to_str(), "{release}");
        assert_eq!(handle["line"], 21);
    }
}

#[test]
fn a_node_is_left_untouched_after_a_kill_or_a_lost_connection() {
    let network = Network::new();
    for release in RELEASES {
        let name = format!("{release}@localhost");
        let mut node = network.node(release, &name);
        for mode in ["sample", "exact"] {
            let recorder =
                Running(network.recorder(&["--node", &name, "--mode", mode]).spawn().unwrap());
            node.becomes_profiled();
            drop(recorder);
            node.becomes_untouched();
        }

        let _ = fs::remove_file(network.folder.join("test.vmscope"));
        let mut recorder =
            Running(network.recorder(&["--node", &name, "--mode", "exact"]).spawn().unwrap());
        // More than a header shows that the recording has begun.
        let size = || fs::metadata(network.folder.join("test.vmscope")).map_or(0, |it| it.len());
        eventually(true, || size() > 100);
        node.becomes_profiled();
        assert_eq!(node.ask("disconnect"), "true");
        assert!(recorder.0.wait().unwrap().success());
        assert!(network.folder.report().warning("node-lost").unwrap().contains(&name));
        node.becomes_untouched();
    }
}

#[test]
fn tracing_a_busy_node_is_warned_of_and_stops_at_the_limit() {
    let network = Network::new();
    let mut node = network.node("otp28", "shop@localhost");
    assert_eq!(node.ask("spin"), "true");
    let record = |more: &[&str]| {
        let mut recorder = network.enter(network.folder.vmscope());
        recorder.args(["record", "--force", "-o", "test.vmscope", "--node", "shop@localhost"]);
        let output = recorder.args(["--mode", "exact"]).args(more).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let said = String::from_utf8(output.stderr).unwrap();
        (said.lines().next().unwrap().to_owned(), network.folder.report())
    };
    // With no duration, only the limit ends it.
    let (first_line, report) = record(&["--max-events", "5000"]);
    assert!(
        first_line.contains("can slow a busy node") && first_line.contains("5,000"),
        "{first_line}"
    );
    let warning = report.warning("load-limit").unwrap();
    assert!(warning.contains("the limit is 5000") && warning.contains("--max-events"), "{warning}");
    assert!(report.function("lists:seq/2")["calls"].as_u64().unwrap() > 0);
    node.becomes_untouched();

    assert!(record(&["-d", "100ms"]).0.contains("above 500,000 trace events a second"));
    let (_, report) = record(&["--max-events", "1000000000", "-d", "1s"]);
    assert_eq!(report.warning("load-limit"), None);
    node.becomes_untouched();
}

#[test]
fn top_shows_a_nodes_functions_and_processes_until_its_terminal_closes() {
    let network = Network::new();
    for release in ["otp25", "otp29"] {
        let name = format!("{release}@localhost");
        let mut node = network.node(release, &name);
        assert_eq!(node.ask("hoard"), "4321");
        let top = [env!("CARGO_BIN_EXE_vmscope"), "top", "--node", &name];
        stdout(network.tmux(&["new-session", "-d", "-x", "130", "-y", "30"]).args(top));
        let screen = || stdout(&mut network.tmux(&["capture-pane", "-p"]));
        let first_row_has = |words: &[&str]| {
            eventually("", || {
                let screen = screen();
                let row = screen.lines().skip_while(|line| !line.contains("Mailbox")).nth(1);
                let has_all = row.is_some_and(|row| words.iter().all(|word| row.contains(word)));
                if has_all { String::new() } else { screen }
            })
        };
        eventually(true, || {
            ["erlang:phash2/1", "p processes"].iter().all(|it| screen().contains(it))
        });
        stdout(&mut network.tmux(&["send-keys", "p"]));
        first_row_has(&["> worker", "KiB"]);
        let shown = screen();
        assert!(shown.contains(" processes; schedulers ") && shown.contains("% busy"), "{shown}");
        stdout(&mut network.tmux(&["send-keys", "s", "s"]));
        first_row_has(&["0.0%", " 4,321 ", "service:-ask/1-fun-", "{inbox,7}"]);
        let pid = stdout(&mut network.tmux(&["display-message", "-p", "#{pane_pid}"]));
        let runs = || fs::read_link(format!("/proc/{}/exe", pid.trim())).is_ok();
        assert!(runs());
        stdout(&mut network.tmux(&["kill-server"]));
        eventually(false, runs);
        node.becomes_untouched();
    }
}

#[test]
fn the_cookie_may_come_from_the_environment_and_is_in_no_command_line() {
    let network = Network::new();
    let mut node = network.node("otp28", "shop@localhost");
    fs::remove_file(network.folder.join(".erlang.cookie")).unwrap();
    let flags = format!("-sname me -setcookie {COOKIE}");
    for (variable, value) in [("RELEASE_COOKIE", COOKIE), ("ERL_FLAGS", &flags)] {
        let mut recorder = network.recorder(&["--node", "shop@localhost"]);
        let recorder = Running(recorder.env(variable, value).spawn().unwrap());
        node.becomes_profiled();
        let commands = fs::read_dir("/proc").unwrap().flatten();
        let commands = commands.filter_map(|it| fs::read_to_string(it.path().join("cmdline")).ok());
        let relays: Vec<String> = commands.filter(|it| it.contains("\0vmscope_relay\0")).collect();
        assert!(!relays.is_empty() && !relays.concat().contains(COOKIE), "{relays:?}");
        drop(recorder);
        node.becomes_untouched();
    }
    assert!(!network.folder.join(".erlang.cookie").exists());
}

#[test]
fn a_node_that_cannot_be_reached_is_explained() {
    let network = Network::new();
    let _node = network.node("otp25", "shop@localhost");
    let no_epmd = free_port();
    for (name, (variable, value), expected) in [
        ("shop@localhost", ("ERLANG_COOKIE", "stale"), "the cookie is wrong"),
        ("shpo@localhost", ("ERLANG_COOKIE", COOKIE), "the nodes there are: shop"),
        ("shop@127.0.0.1", ("ERL_EPMD_PORT", &no_epmd), "no epmd answers on 127.0.0.1"),
        ("shop@localhost", ("HOME", "/nonexistent"), "there is no cookie"),
        ("nowhere@localhost", ("PATH", "/nonexistent"), "needs a local Erlang"),
        ("shop@", ("ERLANG_COOKIE", COOKIE), "is no node's name"),
    ] {
        let output = network.recorder(&["--node", name]).env(variable, value).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains(expected) && !message.contains("stale"), "{message}");
        assert_eq!(output.status.code(), Some(125));
        assert!(!network.folder.join("test.vmscope").exists());
    }
}
