use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use tempfile::tempdir;
use vmscope_model::{Frame, Function, FunctionId, FunctionKind, Sample, Stack, StackId};
use vmscope_pyroscope::{Destination, Patience, Pusher};
use vmscope_testkit::{LuaJit, wrap};

use crate::stand_in::Answer::{HangUp, Stall, Status};
use crate::stand_in::{OK, Request, StandIn};
use crate::*;

const SECRETS: [(&str, &str); 3] = [
    ("PYROSCOPE_BASIC_AUTH_USER", "Aladdin"),
    ("PYROSCOPE_BASIC_AUTH_PASSWORD", "open sesame"),
    ("PYROSCOPE_TENANT_ID", "tenant-7"),
];
/// The example of RFC 7617.
const ENCODED: &str = "QWxhZGRpbjpvcGVuIHNlc2FtZQ==";

const HOUR: Duration = Duration::from_secs(3600);

fn quick() -> Patience {
    let (first_pause, at_exit) = (Duration::from_millis(5), Duration::from_secs(60));
    Patience { attempts: 3, first_pause, at_exit, ..Patience::default() }
}

fn pusher(server: &StandIn, patience: Patience) -> (Pusher, Receiver<String>) {
    let variable = |name: &str| SECRETS.iter().find(|it| it.0 == name).map(|it| it.1.into());
    let labels = [("region".into(), "eu west,{1}".into())];
    let destination = Destination::new(&format!("{}/base/", server.url), &labels, variable);
    let (sender, warnings) = mpsc::channel();
    let warn = move |warning| drop(sender.send(warning));
    (Pusher::start(destination.unwrap(), patience, warn).unwrap(), warnings)
}

fn labels(request: &Request) -> String {
    let labels = request.push.labels.iter().map(|(name, value)| format!("{name}={value}"));
    labels.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_period_arrives_as_the_documented_request() {
    let (folder, server) = (tempdir().unwrap(), StandIn::start(&[OK]));
    let (pusher, warnings) = pusher(&server, quick());
    pusher.send(&made_up::recording(folder.path()));
    assert!(pusher.finish().is_empty() && warnings.try_recv().is_err());

    let [time, memory] = &server.received()[..] else { panic!("one request for each metric") };
    assert_eq!(time.action, "POST /base/push.v1.PusherService/Push");
    assert_eq!(
        labels(time),
        "__delta__=false __name__=process_cpu hostname=web-1 pyroscope_spy=vmscope \
         region=eu west,{1} service_name=my_app"
    );
    assert_eq!(memory.push.labels["__name__"], "memory");
    assert_eq!(time.headers["authorization"], format!("Basic {ENCODED}"));
    assert_eq!(time.headers["x-scope-orgid"], "tenant-7");

    // The server names a profile's type after its period's and its samples'.
    let file = folder.path().join("body");
    for (request, period, samples) in
        [(time, "cpu nanoseconds", "cpu/nanoseconds"), (memory, "space bytes", "alloc_space/bytes")]
    {
        fs::write(&file, &request.push.pprof).unwrap();
        let raw = stdout(command("pprof").arg("-raw").arg(&file));
        assert!(raw.contains(&format!("PeriodType: {period}\n")) && raw.contains(samples), "{raw}");
    }
    fs::write(&file, &time.push.pprof).unwrap();
    assert_eq!(readers::pprof(&file).total_ns, made_up::TOTAL_NS);
}

#[test]
fn the_last_reading_of_a_level_is_the_space_in_use() {
    let folder = tempdir().unwrap();
    let started_unix_ns = made_up::profile(Duration::ZERO, Duration::ZERO).run.started_unix_ns;
    for (mut profile, total) in
        [(services::leaking(256), "105MB"), (services::census(1, 1024), "10MB")]
    {
        profile.run.started_unix_ns = started_unix_ns - profile.duration_ns;
        let server = StandIn::start(&[OK]);
        let (pusher, _warnings) = pusher(&server, quick());
        pusher.send(&made_up::save(folder.path(), profile));
        assert!(pusher.finish().is_empty());
        let (request, file) = (server.received().pop().unwrap(), folder.path().join("body"));
        assert_eq!(request.push.labels["__name__"], "memory");
        fs::write(&file, &request.push.pprof).unwrap();
        let top = stdout(command("pprof").args(["-top", "-unit=MB"]).arg(&file));
        assert!(
            top.contains("Type: inuse_space") && top.contains(&format!("of {total} total")),
            "{top}"
        );
    }
}

#[test]
fn passing_failures_are_tried_again() {
    let folder = tempdir().unwrap();
    let server = StandIn::start(&[Status("503 Service Unavailable"), HangUp, Stall, OK]);
    let timeout = Duration::from_secs(2);
    let (pusher, warnings) = pusher(&server, Patience { attempts: 5, timeout, ..quick() });
    pusher.send(&made_up::recording(folder.path()));
    assert!(pusher.finish().is_empty());
    let requests = server.received();
    assert!(requests[1..4].iter().all(|again| again.push.pprof == requests[0].push.pprof));
    let warnings: Vec<_> = warnings.try_iter().collect();
    assert!(warnings[0].contains("503") && warnings[2].contains("in time"), "{warnings:?}");
}

#[test]
fn a_rate_limit_is_obeyed() {
    let folder = tempdir().unwrap();
    let server = StandIn::start(&[Status("429 Too Many Requests\r\nRetry-After: 1"), OK]);
    let (pusher, _) = pusher(&server, quick());
    pusher.send(&made_up::recording(folder.path()));
    assert!(pusher.finish().is_empty());
    let requests = server.received();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
}

#[test]
fn retries_are_bounded_and_a_refusal_gets_none() {
    let folder = tempdir().unwrap();
    let recording = made_up::recording(folder.path());
    let forever = "429 Too Many Requests\r\nRetry-After: Fri, 31 Dec 9999 23:59:59 GMT";
    let moved = "307 Temporary Redirect\r\nLocation: /elsewhere";
    for (head, attempts) in [("500 Oops", 3), (forever, 3), ("401 Unauthorized", 1), (moved, 1)] {
        let server = StandIn::start(&[Status(head)]);
        let longest_pause = Duration::from_millis(20);
        let (pusher, warnings) = pusher(&server, Patience { longest_pause, ..quick() });
        pusher.send(&recording);
        assert_eq!(pusher.finish(), std::slice::from_ref(&recording));
        assert_eq!(server.received().len(), attempts, "{head}");
        let [warning] = &warnings.try_iter().collect::<Vec<_>>()[..] else { panic!("{head}") };
        assert!(warning.contains(&head[..3]) && warning.contains("you sent"), "{warning}");
        assert!(!warning.contains(ENCODED), "{warning}");
    }
}

#[test]
fn a_stalled_server_holds_up_no_caller() {
    let (folder, server) = (tempdir().unwrap(), StandIn::start(&[Stall]));
    let (timeout, at_exit) = (Duration::from_secs(86_400), Duration::from_millis(10));
    let (pusher, _) = pusher(&server, Patience { timeout, at_exit, ..quick() });
    pusher.send(&made_up::recording(folder.path()));
    server.next();
    (0..200).for_each(|number| pusher.send(&folder.path().join(number.to_string())));
    assert_eq!(pusher.finish().len(), 201);
}

/// Three periods or more, of which one is kept.
fn record(folder: &Path, url: &str) -> Command {
    let mut record = vmscope();
    record.current_dir(folder).envs(SECRETS).env_remove("PYROSCOPE_AUTH_TOKEN");
    record.args(["record", "--every", "200ms", "--keep", "1", "--label", "service_name=shop"]);
    wrap(
        record.args(["--push", url, "--"]),
        LuaJit::upstream().command().arg(program("hot.lua")).arg("0.7"),
    );
    record
}

fn recordings(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "vmscope")).collect()
}

/// The program has run as it does alone. Gives what vmscope said.
fn unharmed(output: Output) -> String {
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && output.stdout == b"done\n", "{said}");
    assert!(!said.contains(ENCODED) && SECRETS.iter().all(|it| !said.contains(it.1)), "{said}");
    said
}

#[test]
fn record_pushes_each_period_over_https() {
    let folder = tempdir().unwrap();
    let certificate = folder.path().join("server.pem");
    let server = StandIn::start_https(&certificate);
    let said = unharmed(
        record(folder.path(), &server.url).env("SSL_CERT_FILE", certificate).output().unwrap(),
    );
    assert!(!said.contains("push"), "{said}");
    let requests = server.received();
    assert!(requests.len() >= 2 && requests[0].push.labels["service_name"] == "shop");
    let busiest = requests.iter().max_by_key(|request| request.push.pprof.len()).unwrap();
    fs::write(folder.path().join("body"), &busiest.push.pprof).unwrap();
    assert!(readers::pprof(&folder.path().join("body")).total_ns > 0.0);
    assert_eq!(recordings(folder.path()).len(), 1);
}

#[test]
fn an_unknown_certificate_gets_no_request_and_the_periods_stay() {
    let folder = tempdir().unwrap();
    let server = StandIn::start_https(&folder.path().join("server.pem"));
    let other = folder.path().join("other.pem");
    StandIn::start_https(&other);
    let said =
        unharmed(record(folder.path(), &server.url).env("SSL_CERT_FILE", other).output().unwrap());
    assert!(said.contains("certificate") && said.contains("not pushed"), "{said}");
    assert!(server.received().is_empty());
    assert!(recordings(folder.path()).len() >= 2);
}

#[test]
fn a_wrong_setting_is_found_before_the_program_starts() {
    let (folder, server) = (tempdir().unwrap(), StandIn::start(&[OK]));
    let with_password = server.url.replace("//", "//me:hunter2@");
    let cases = [
        (server.url.trim_start_matches("http://"), "a=b", "", "http://HOST:4040"),
        (&with_password, "a=b", "", "holds credentials"),
        (&server.url, "a-b=c", "", "no label named \"a-b\""),
        (&server.url, "a=", "", "no empty value for the label \"a\""),
        (&server.url, "a=b", "hunter2", "set both"),
    ];
    for (url, label, password, cause) in cases {
        let mut record = vmscope();
        record.current_dir(&folder).env(SECRETS[1].0, password).env_remove(SECRETS[0].0);
        let output = record.args(["record", "--push", url, "--label", label, "--", "echo", "ran"]);
        let output = output.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(125) && output.stdout.is_empty(), "{said}");
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_large_profile_arrives_whole_within_the_default_limits() {
    const FUNCTIONS: u32 = 17_000;
    let mut profile = made_up::profile(HOUR / 60, HOUR / 60);
    let sample = profile.samples.iter().find(|it| it.metric == profile.metric("time").unwrap());
    let mut sample = Sample { amount: 1e6, ..*sample.unwrap() };
    for number in 1000..1000 + FUNCTIONS {
        let (function, stack) = (FunctionId(number), StackId(number));
        let name = format!("{number:f>180}");
        profile.functions.insert(function, Function::named(name, FunctionKind::Script));
        profile.stacks.insert(stack, Stack { caller: None, frame: Frame::of(function) });
        sample.context.stack = Some(stack);
        profile.samples.push(sample);
    }
    let (folder, server) = (tempdir().unwrap(), StandIn::start(&[OK]));
    let (pusher, warnings) = pusher(&server, quick());
    pusher.send(&made_up::save(folder.path(), profile));
    assert!(pusher.finish().is_empty());
    assert_eq!(warnings.try_recv().ok(), None, "no part is refused, even at first");

    let mut parts = server.received();
    parts.retain(|part| part.is_stored && part.push.labels["__name__"] == "process_cpu");
    assert!(parts.iter().map(|part| part.push.pprof.len()).sum::<usize>() > 3 << 20);
    let file = folder.path().join("body");
    let total_ns = |part: &Request| {
        fs::write(&file, &part.push.pprof).unwrap();
        readers::pprof(&file).total_ns
    };
    let expected = made_up::TOTAL_NS + f64::from(FUNCTIONS) * 1e6;
    assert_eq!(parts.iter().map(total_ns).sum::<f64>(), expected);
}

#[test]
fn a_period_of_two_hours_arrives() {
    let (folder, server) = (tempdir().unwrap(), StandIn::start(&[OK]));
    let (pusher, _) = pusher(&server, quick());
    pusher.send(&made_up::save(folder.path(), made_up::profile(2 * HOUR, 2 * HOUR)));
    assert!(pusher.finish().is_empty() && server.next().is_stored);
}

/// Gives the exit status, and what was said.
fn push(server: &StandIn, options: &[&str], files: &[&Path]) -> (i32, String) {
    let mut push = vmscope();
    push.envs(SECRETS).env_remove("PYROSCOPE_AUTH_TOKEN");
    let output = push.args(["push", "--to", &server.url]).args(options).args(files).output();
    let output = output.unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn push_sends_a_file_again_with_its_labels_and_each_metric_as_itself() {
    let folder = tempdir().unwrap();
    let server = StandIn::start(&[Status("503 Service Unavailable"), OK]);
    let mut profile = made_up::profile(HOUR / 2, HOUR / 60);
    let recorded = [("service_name", "shop"), ("data-centre", "north"), ("stage", "test")];
    profile.run.labels = recorded.map(|(name, value)| (name.into(), value.into())).into();
    let file = made_up::save(folder.path(), profile);
    let (status, said) = push(&server, &["--label", "stage=live"], &[&file]);
    assert!(status == 0 && said.contains("pushed 1 recording"), "{said}");

    let stored: Vec<_> = server.received().iter().filter(|it| it.is_stored).map(labels).collect();
    let rest =
        "data_centre=north hostname=web-1 pyroscope_spy=vmscope service_name=shop stage=live";
    let series = |name| format!("__delta__=false __name__={name} {rest}");
    assert_eq!(stored, ["process_cpu", "memory"].map(series));
}

#[test]
fn push_names_what_did_not_arrive_and_why() {
    let (folder, server) = (tempdir().unwrap(), StandIn::start(&[OK]));
    let (old, text) = (folder.path().join("old"), folder.path().join("text"));
    fs::rename(made_up::save(folder.path(), made_up::profile(2 * HOUR, HOUR / 60)), &old).unwrap();
    fs::write(&text, "main;work 1\n").unwrap();
    let (status, said) = push(&server, &[], &[&old, &text, &made_up::recording(folder.path())]);
    let list = format!("not pushed: {}, {}\n", old.display(), text.display());
    for part in ["reject-older-than", "not a vmscope recording", "pushed 1 recording", &list] {
        assert!(status == 2 && said.contains(part), "no {part:?} in {said}");
    }
}
