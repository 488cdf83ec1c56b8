use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use tempfile::tempdir;
use vmscope_pyroscope::{Destination, Patience, Pusher};
use vmscope_testkit::{LuaJit, wrap};

use crate::stand_in::Answer::{HangUp, Stall, Status};
use crate::stand_in::{OK, StandIn};
use crate::*;

const SECRETS: [(&str, &str); 3] = [
    ("PYROSCOPE_BASIC_AUTH_USER", "Aladdin"),
    ("PYROSCOPE_BASIC_AUTH_PASSWORD", "open sesame"),
    ("PYROSCOPE_TENANT_ID", "tenant-7"),
];
/// The example of RFC 7617.
const ENCODED: &str = "QWxhZGRpbjpvcGVuIHNlc2FtZQ==";

fn quick() -> Patience {
    let (first_pause, at_exit) = (Duration::from_millis(5), Duration::from_secs(60));
    Patience { attempts: 3, first_pause, at_exit, ..Patience::default() }
}

fn pusher(server: &StandIn, patience: Patience) -> (Pusher, Receiver<String>) {
    let variable = |name: &str| SECRETS.iter().find(|it| it.0 == name).map(|it| it.1.into());
    let labels = [("region".into(), "eu west+1&2".into())];
    let destination = Destination::new(&format!("{}/base/", server.url), &labels, variable);
    let (sender, warnings) = mpsc::channel();
    let warn = move |warning| drop(sender.send(warning));
    (Pusher::start(destination.unwrap(), patience, warn).unwrap(), warnings)
}

#[test]
fn a_period_arrives_as_the_documented_request() {
    let (folder, server) = (tempdir().unwrap(), StandIn::start(&[OK]));
    let (pusher, warnings) = pusher(&server, quick());
    pusher.send(&made_up::recording(folder.path()));
    assert!(pusher.finish().is_empty() && warnings.try_recv().is_err());

    let [time, memory] = &server.received()[..] else { panic!("one request for each metric") };
    assert_eq!(time.action, "POST /base/ingest");
    let parameters: Vec<_> = time.parameters.iter().map(|(k, v)| format!("{k}={v}")).collect();
    let name = "name=my_app{region=eu west+1&2,hostname=web-1}";
    assert_eq!(
        parameters,
        ["format=pprof", "from=1700000000", name, "spyName=vmscope", "until=1700000060"]
    );
    assert_eq!(time.headers["authorization"], format!("Basic {ENCODED}"));
    assert_eq!(time.headers["x-scope-orgid"], "tenant-7");

    // The server names a profile's type after its period's and its samples'.
    let file = folder.path().join("body");
    for (request, period, samples) in
        [(time, "cpu nanoseconds", "cpu/nanoseconds"), (memory, "space bytes", "alloc_space/bytes")]
    {
        fs::write(&file, &request.body).unwrap();
        let raw = stdout(command("pprof").arg("-raw").arg(&file));
        assert!(raw.contains(&format!("PeriodType: {period}\n")) && raw.contains(samples), "{raw}");
    }
    fs::write(&file, &time.body).unwrap();
    assert_eq!(readers::pprof(&file).total_ns, made_up::TOTAL_NS);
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
    assert!(requests[1..4].iter().all(|again| again.body == requests[0].body));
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
    assert!(
        requests.len() >= 2 && requests[0].parameters["name"].starts_with("shop{service_name=shop")
    );
    let busiest = requests.iter().max_by_key(|request| request.body.len()).unwrap();
    fs::write(folder.path().join("body"), &busiest.body).unwrap();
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
        (&server.url, "a=b,c", "", "no value \"b,c\""),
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
