//! Who waits for whom: `--wall`, the exact mode and `--capture`.

use std::collections::BTreeMap;

use vmscope_model::{Context, Gauge, Metric, Profile, Sample, State};
use vmscope_testkit::{exactly, sampled, stdout, wrap};

use crate::node::{Network, Node};
use crate::support::{Folder, RELEASES};

fn samples<'a>(profile: &'a Profile, metric: &str) -> impl Iterator<Item = &'a Sample> + Clone {
    let metric = profile.metric(metric);
    profile.samples.iter().filter(move |sample| Some(sample.metric) == metric)
}

fn has_frame(profile: &Profile, sample: &Sample, name: &str) -> bool {
    profile.frames(sample.context.stack).any(|it| profile.functions[it.function].name == name)
}

fn without_pid(name: &str) -> &str {
    name.strip_prefix('<').and_then(|name| name.split_once("> ")).map_or(name, |(_, rest)| rest)
}

/// The clients' own figures: their time with the till, with the porter, and asleep.
fn timings(node: &mut Node) -> Vec<f64> {
    node.ask("").split(' ').map(|number| number.parse().unwrap()).collect()
}

#[track_caller]
fn assert_queue(folder: &Folder, truth: &[f64]) {
    let (report, profile) = (folder.report(), folder.profile());
    let first = &report.rows("waits")[0];
    assert_eq!(without_pid(first["on"].as_str().unwrap()), "till", "{}", report.json["waits"]);
    assert!(first["file"].as_str().unwrap().ends_with("/counter.erl"), "{first}");
    assert_eq!(first["line"], 30);

    // A client that has been woken is still in its call, as far as its own clock can tell.
    let mut parts = [0.0; 3];
    let runnable = samples(&profile, Metric::TIME).filter(|it| it.context.state == State::Runnable);
    for sample in samples(&profile, Metric::WAITED).chain(runnable) {
        let has = |name| has_frame(&profile, sample, name);
        let part = match sample.context.activity.map(|it| without_pid(it.as_str())) {
            _ if !has("counter:timed/3") => continue,
            Some("till") => 0,
            Some("counter:init/1") => 1,
            Some("timer") => 2,
            None if has("counter:pay/0") => 0,
            None if has("timer:sleep/1") => 2,
            None => 1,
            Some(_) => continue,
        };
        parts[part] += sample.amount;
    }
    let shares =
        |parts: &[f64]| Vec::from_iter(parts.iter().map(|it| it / parts.iter().sum::<f64>()));
    let (found, truth) = (shares(&parts), shares(truth));
    assert!(found.iter().zip(&truth).all(|(a, b)| (a - b).abs() < 0.03), "{found:?} {truth:?}");

    let server = report.rows("servers").iter().find(|it| it["name"] == first["on"]).unwrap();
    assert_eq!((&server["threads"], &server["waits"][0]["on"]), (&1.into(), &"timer".into()));
    assert!(server["cpu_ns"].as_f64() > Some(0.0), "{server}");
}

#[test]
fn clients_behind_a_saturated_server_name_it_when_launched() {
    let folder = Folder::with(&["counter.erl"]);
    let exact = ["--mode", "exact", "--modules", "counter,timer"];
    for (release, options) in
        RELEASES.map(|it| (it, &["--wall"][..])).into_iter().chain([("otp28", &exact[..])])
    {
        let run = || {
            let mut erl = folder.erl(release);
            erl.args(["-run", "counter", "main", "200"]);
            let mut node = Node::start(wrap(folder.recorder(options).arg("--"), &erl));
            std::thread::sleep(std::time::Duration::from_secs(if options.len() == 1 {
                6
            } else {
                2
            }));
            let truth = timings(&mut node);
            node.finish();
            truth
        };
        match options.len() {
            1 => sampled(run, |truth| assert_queue(&folder, &truth)),
            _ => {
                run();
                let first = &folder.report().json["waits"][0];
                assert_eq!(without_pid(first["on"].as_str().unwrap()), "till");
            }
        }
    }
}

#[test]
fn a_few_busy_clients_are_seen_among_many_idle_servers_when_attached() {
    const IDLE: f64 = 20_000.0;
    let network = Network::with(&["counter.erl"]);
    for release in RELEASES {
        let name = format!("{release}@localhost");
        let mut erl = network.erl(release, &name);
        let mut node = Node::start(erl.args(["-run", "counter", "main", &IDLE.to_string()]));
        let pid = node.process.0.id().to_string();
        let target = if release == "otp28" { ["--pid", &pid] } else { ["--node", &name] };
        let run = || {
            let before = timings(&mut node);
            stdout(network.recorder(&["--wall", "-d", "3s"]).args(target));
            Vec::from_iter(timings(&mut node).iter().zip(before).map(|(now, was)| now - was))
        };
        sampled(run, |truth| {
            assert_queue(&network.folder, &truth);
            let profile = network.folder.profile();
            let mut lives = BTreeMap::<_, f64>::new();
            for sample in samples(&profile, Metric::WAITED).chain(samples(&profile, Metric::TIME)) {
                let name = &profile.threads[sample.context.thread].name;
                *lives.entry(without_pid(name)).or_default() += sample.amount;
            }
            exactly(|| assert!(profile.threads.len() < 1000, "{}", profile.threads.len()));
            let life = lives["erts_code_purger"];
            // It runs for up to a sixth of its life, which a look from the same core never sees.
            assert!((0.9..1.17).contains(&(lives["till"] / life)), "{lives:?}");
            assert!((lives["many counter:init/1"] / life / IDLE - 1.0).abs() < 0.15, "{lives:?}");
        });
    }
}

#[test]
fn each_kind_of_wait_says_what_it_is_for() {
    let network = Network::with(&["waiters.erl"]);
    let start = |release, name: &str, peer| {
        Node::start(network.erl(release, name).args(["-run", "waiters", "main", peer]))
    };
    let _peer = start("otp25", "peer@localhost", "alone");
    for release in RELEASES {
        let name = format!("{release}@localhost");
        let _node = start(release, &name, "peer@localhost");
        stdout(&mut network.recorder(&["--wall", "-d", "1s", "--node", &name]));
        let profile = network.folder.profile();
        let mut waits = BTreeMap::new();
        for Sample { context, .. } in samples(&profile, Metric::WAITED) {
            let marker = &profile.functions[profile.frames(context.stack).next().unwrap().function];
            let words = (without_pid(context.activity.unwrap().as_str()), marker.name.as_str());
            waits.insert(without_pid(&profile.threads[context.thread].name), words);
        }
        let remote = ("node peer@localhost", "waiting for node peer@localhost");
        for (thread, words) in [
            ("for_server", ("mute", "waiting for mute")),
            ("for_timer", ("timer", "waiting for a timer")),
            ("for_port", ("port", "waiting for a port")),
            ("for_reply", ("reply", "waiting for a reply")),
            ("for_message", ("message", "waiting for a message")),
            ("for_file", ("dirty I/O", "waiting for dirty I/O")),
            ("for_node", remote),
            ("for_rpc", remote),
            ("held", ("suspended", "suspended")),
        ] {
            assert_eq!(waits.remove(thread), Some(words), "{release}");
        }
        for thread in ["mute", "for_clients", "hibernating", "code_server", "kernel_sup"] {
            assert_eq!(waits.remove(thread), Some((Context::IDLE, "idle")), "{release} {thread}");
        }
        let is_ours = |it: &Sample| {
            has_frame(&profile, it, "vmscope_node:loop/1")
                || has_frame(&profile, it, "vmscope_gauges:loop/5")
        };
        assert!(!profile.samples.iter().any(is_ours), "{release}");

        let mut mailboxes = profile.gauges.iter().filter(|it| it.name == Gauge::MAILBOX);
        let last = mailboxes.rfind(|it| profile.threads[it.thread.unwrap()].name.ends_with("mute"));
        assert_eq!(last.map(|gauge| gauge.value), Some(301), "{release}");
    }
}

#[test]
fn processes_that_share_a_scheduler_are_runnable() {
    let folder = Folder::with(&[]);
    let spin = "[spawn(fun() -> lists:foreach(fun lists:sum/1, lists:duplicate(100000, lists:seq(1, 100000))) end) \
                || _ <- lists:seq(1, 4)], timer:sleep(1200), halt()";
    let run =
        || folder.record_stdout(&["--wall"], folder.erl("otp28").args(["+S", "1", "-eval", spin]));
    sampled(run, |_| {
        let profile = folder.profile();
        let spinning =
            || samples(&profile, Metric::TIME).filter(|it| has_frame(&profile, it, "lists:sum/2"));
        let queued = spinning().filter(|it| has_frame(&profile, it, "preempted"));
        assert!(queued.clone().all(|it| it.context.state == State::Runnable));
        let share =
            queued.map(|it| it.amount).sum::<f64>() / spinning().map(|it| it.amount).sum::<f64>();
        assert!((0.68..0.82).contains(&share), "{share}");
    });
}

#[test]
fn a_capture_times_every_call_and_keeps_the_stacks_of_the_slow() {
    let network = Network::new();
    let _node = network.node("otp28", "shop@localhost");
    let capture = ["--capture", "service:handle/1", "--calls", "2", "--slower-than", "290ms"];
    stdout(network.recorder(&["--node", "shop@localhost"]).args(capture));
    let (report, profile) = (network.folder.report(), network.folder.profile());
    let [span] = report.rows("spans") else { panic!("{}", report.json["spans"]) };
    assert_eq!(span["name"], "service:handle/1");
    // Three quick calls lie between two slow ones.
    assert!((5..=8).contains(&span["count"].as_u64().unwrap()), "{span}");
    assert!(
        span["p50_ns"].as_f64() < Some(290e6) && span["max_ns"].as_f64() > Some(290e6),
        "{span}"
    );

    let is_look_up = |sample: &Sample| has_frame(&profile, sample, "service:look_up/0");
    assert_eq!(profile.kept_spans.len(), 2);
    for kept in &profile.kept_spans {
        assert!(kept.total_ns >= 290_000_000 && kept.samples.iter().any(is_look_up));
        assert!(profile.threads[kept.thread].name.contains("worker"));
    }
    let quick = || samples(&profile, Metric::QUICK);
    assert!(
        quick().any(|it| has_frame(&profile, it, "service:render/0")) && !quick().any(is_look_up)
    );
    assert!(quick().chain(samples(&profile, Metric::TIME)).all(|it| it.context.span.is_some()));
}

#[test]
fn the_name_of_a_lua_function_is_refused_and_does_no_harm() {
    let folder = Folder::with(&[]);
    let mut erl = folder.erl("otp28");
    erl.args(["-eval", "io:format(\"ran\"), halt()"]);
    let said = |output: std::process::Output| {
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.contains("--capture total names no function"), "{message}");
        assert!(message.contains("Shop.Cart.total/2"), "{message}");
        output.stdout
    };
    assert_eq!(said(folder.record(&["--capture", "total"], &erl)), b"ran");
    let mut attach = folder.recorder(&["--capture", "total", "--node", "none@localhost"]);
    said(attach.output().unwrap());
}
