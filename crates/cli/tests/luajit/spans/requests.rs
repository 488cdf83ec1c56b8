use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use tempfile::TempDir;
use vmscope_model::*;
use vmscope_testkit::{command, exactly, sampled, stdout};

use super::{is_in, timing};
use crate::hosts::{Server, configure_as, get, nginx, wait_until};
use crate::support::*;

fn serve<T>(clients: impl FnOnce(SocketAddr) -> T) -> (Recorded, T) {
    let folder = TempDir::new().unwrap();
    let home = folder.path();
    let address = configure_as(home, "spans/gateway.conf", "spans/gateway.lua");
    let mut recording = recorder(home, &["--wall"], &nginx(home)).spawn().unwrap();
    let server = Server(home);
    wait_until("the start", || TcpStream::connect(address).is_ok());
    let outcome = clients(address);
    drop(server);
    let status = recording.wait().unwrap().code();
    let log = std::fs::read_to_string(home.join("error.log")).unwrap();
    assert!(
        status == Some(0)
            && log.lines().all(|line| line.contains("[notice]")
                || line.contains("open socket")
                || line.contains("aborting")),
        "{log}"
    );
    (
        Recorded {
            profile: read(home),
            folder,
            status,
            stdout: String::new(),
            stderr: String::new(),
        },
        outcome,
    )
}

/// The mean latency in nanoseconds.
fn load(address: SocketAddr, route: &str, connections: &str) -> f64 {
    let report = stdout(command("wrk").args([
        "-t1",
        "-d1s",
        connections,
        &format!("http://{address}{route}"),
    ]));
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let mean = report.split_whitespace().skip_while(|word| *word != "Latency").nth(1).unwrap();
    mean.strip_suffix("ms").unwrap().parse::<f64>().unwrap() * 1e6
}

#[test]
fn each_route_takes_as_long_as_wrk_says_and_its_waits_count_once() {
    let routes = ["/users", "/threads", "/nested", "/proxied", "/orders"];
    let clients = |address| {
        std::thread::scope(|scope| {
            let waiting =
                routes[..4].iter().map(|route| scope.spawn(move || load(address, route, "-c2")));
            let means =
                Vec::from_iter(Vec::from_iter(waiting).into_iter().map(|it| it.join().unwrap()));
            // Alone, since the time in nginx's queue is in no span.
            [means, vec![load(address, routes[4], "-c1")]].concat()
        })
    };
    sampled(
        || serve(clients),
        |(run, means)| {
            let profile = &run.profile;
            for (route, expected_ns) in routes.into_iter().zip(means) {
                let name = format!("GET {route}");
                let Timing { timed, total_ns, .. } = timing(profile, &name);
                let mean_ns = total_ns / timed as f64;
                assert!(
                    (mean_ns - expected_ns).abs() < (0.1 * expected_ns).max(2e6),
                    "{route}: {mean_ns} {expected_ns}"
                );
                let sum =
                    |metric| amount(profile, metric, |sample, _| is_in(sample, &name)) / total_ns;
                let (waited, time) = (sum(Metric::WAITED), sum(Metric::TIME));
                assert!(
                    (waited + time - 1.0).abs() < 0.12 && (waited < 0.2) == (route == "/orders"),
                    "{route}: {waited} {time}"
                );
            }
            let waited = |span, place| {
                amount(profile, Metric::WAITED, |sample, names| {
                    is_in(sample, span) && names.contains(&place)
                }) / timing(profile, span).total_ns
            };
            for (span, place) in [
                ("GET /users", "query"),
                ("GET /threads", "query"),
                ("GET /nested", "gateway.backend"),
                ("GET /proxied", "[host]"),
            ] {
                assert!(waited(span, place) > 0.85, "{span}: {}", waited(span, place));
            }
            assert!(
                time_share(profile, |sample, names| is_in(sample, "GET /orders")
                    && names.contains(&"gateway.log"))
                    > 0.0
            );
            exactly(|| {
                assert!(
                    profile
                        .kept_spans
                        .iter()
                        .all(|span| span.samples.iter().all(|it| is_in(it, &span.name)))
                )
            });
        },
    );
}

#[test]
fn a_name_has_nothing_that_a_client_has_chosen() {
    let (Recorded { profile, .. }, ()) = serve(|address| {
        for path in ["/empty/1?secret=2", "/empty/2", "/missing", "/later", "/nested"] {
            get(address, path);
        }
        let mut request = TcpStream::connect(address).unwrap();
        write!(request, "SECRET /empty HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(request).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
    });
    let mut names = Vec::from_iter(profile.kept_spans.iter().map(|span| span.name.as_str()));
    names.sort_unstable();
    assert_eq!(
        names,
        ["GET /empty", "GET /empty", "GET /later", "GET /missing", "GET /nested", "OTHER /empty"]
    );
    let in_timer = amount(&profile, Metric::WAITED, |sample, _| sample.context.span.is_none());
    assert!(in_timer >= 45e6, "{in_timer}");
}

#[test]
fn a_request_that_never_ends_has_waited() {
    let (Recorded { profile, .. }, ()) = serve(|address| {
        let mut hanging = TcpStream::connect(address).unwrap();
        write!(hanging, "GET /hangs HTTP/1.0\r\n\r\n").unwrap();
        for _ in 0..25 {
            std::thread::sleep(std::time::Duration::from_millis(100));
            get(address, "/empty");
        }
    });
    let is_hanging = |sample: &Sample, names: &[&str]| {
        is_in(sample, "GET /hangs") && names.contains(&"gateway.hangs")
    };
    assert!(amount(&profile, Metric::WAITED, is_hanging) >= 1e9);
}
