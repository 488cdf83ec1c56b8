//! Real programs that embed LuaJIT, unmodified.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use vmscope_model::*;
use vmscope_testkit::{command, luajit_libraries, nginx_load_modules, sampled, stdout, tool};

use crate::support::*;

pub fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let pause = || std::thread::sleep(Duration::from_millis(20));
    assert!((0..3000).any(|_| holds() || (pause(), false).1), "{what} did not happen");
}

pub fn nginx(folder: &Path) -> Command {
    let mut nginx = command("nginx");
    nginx.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "error.log"]);
    nginx
}

/// Stops the server also when an assertion fails.
pub struct Server<'a>(pub &'a Path);

impl Drop for Server<'_> {
    fn drop(&mut self) {
        _ = nginx(self.0).args(["-s", "quit"]).output();
    }
}

/// Sets nginx up in a folder, on a free port.
pub fn configure(home: &Path) -> SocketAddr {
    configure_as(home, "programs/nginx.conf", "programs/service.lua")
}

pub fn configure_as(home: &Path, settings: &str, module: &str) -> SocketAddr {
    fs::set_permissions(home, fs::Permissions::from_mode(0o755)).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = fs::read_to_string(file(settings)).unwrap();
    fs::write(
        home.join("nginx.conf"),
        nginx_load_modules() + &settings.replace("ADDRESS", &address.to_string()),
    )
    .unwrap();
    fs::copy(file(module), home.join(Path::new(module).file_name().unwrap())).unwrap();
    // The workers may not be allowed into the tools' folder.
    let resty = tool("nginx").folder().join("usr/share/lua/5.1/.");
    stdout(Command::new("cp").arg("-r").arg(resty).arg(home));
    address
}

pub fn get(address: SocketAddr, path: &str) -> String {
    let mut request = TcpStream::connect(address).unwrap();
    write!(request, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    std::io::read_to_string(request).unwrap()
}

#[test]
fn nginxs_thread_pool_loses_no_time() {
    let serve = || {
        let folder = TempDir::new().unwrap();
        let (home, address) = (folder.path(), configure(folder.path()));
        fs::copy(file("programs/pooled.lua"), home.join("pooled.lua")).unwrap();
        let mut recording = recorder(home, &[], &nginx(home)).spawn().unwrap();
        let server = Server(home);
        wait_until("the start", || TcpStream::connect(address).is_ok());
        let seconds = |_| get(address, "/pooled").lines().last().unwrap().parse::<f64>().unwrap();
        let spent: f64 = (0..24).map(seconds).sum();
        drop(server);
        assert!(recording.wait().unwrap().success());
        amount(&read(home), Metric::TIME, |_, names| names.contains(&"pooled.work")) / 1e9 / spent
    };
    sampled(serve, |ratio| assert!((0.85..1.15).contains(&ratio), "{ratio}"));
}

#[test]
fn wrk_survives_a_request_that_ends_in_a_tail_call() {
    let folder = TempDir::new().unwrap();
    let (home, address) = (folder.path(), configure(folder.path()));
    stdout(&mut nginx(home));
    let _server = Server(home);
    fs::write(
        home.join("get.lua"),
        r#"function request() return wrk.format("GET", "/nothing") end"#,
    )
    .unwrap();
    for (name, library) in luajit_libraries() {
        let mut wrk = command("wrk");
        wrk.args(["-t2", "-c4", "-d1s", "-s"]).arg(home.join("get.lua"));
        let run =
            record(&[], wrk.arg(format!("http://{address}/")).env("LD_LIBRARY_PATH", library));
        assert_eq!(run.status, Some(0), "{name}: {}", run.stderr);
        assert!(run.stdout.contains("requests in") && !run.profile.aborts.is_empty(), "{name}");
    }
}

#[test]
fn nginx_workers_are_recorded_under_load_and_through_a_reload() {
    let folder = TempDir::new().unwrap();
    let (home, address) = (folder.path(), configure(folder.path()));
    fs::copy(file("loom/region.lua"), home.join("region.lua")).unwrap();
    crate::modules::install(home);
    fs::create_dir(home.join("region")).unwrap();
    fs::set_permissions(home.join("region"), fs::Permissions::from_mode(0o777)).unwrap();

    let mut recording = recorder(home, &[], &nginx(home)).spawn().unwrap();
    let server = Server(home);
    let workers = || {
        let log = fs::read_to_string(home.join("error.log")).unwrap_or_default();
        let started = log
            .lines()
            .filter_map(|line| line.split_once("worker ")?.1.split_once(" runs as user "));
        started
            .map(|(pid, rest)| (pid.parse().unwrap(), rest.starts_with("0,")))
            .collect::<Vec<(u32, bool)>>()
    };
    wait_until("the start", || workers().len() == 2 && TcpStream::connect(address).is_ok());
    // Each request has its own connection: a reload closes idle ones, which wrk counts as errors.
    let mut wrk = command("wrk");
    wrk.args([
        "-t1",
        "-c8",
        "-d4s",
        "--timeout",
        "30s",
        "-H",
        "Connection: close",
        &format!("http://{address}/"),
    ]);
    let load = wrk.stdout(Stdio::piped()).spawn().unwrap();
    std::thread::sleep(Duration::from_millis(1500));
    stdout(nginx(home).args(["-s", "reload"]));
    let load = String::from_utf8(load.wait_with_output().unwrap().stdout).unwrap();
    assert!(
        load.contains("requests in")
            && !load.contains("Socket errors")
            && !load.contains("Non-2xx"),
        "{load}"
    );
    assert!(get(address, "/region").ends_with("saved\n"));
    drop(server);
    assert!(recording.wait().unwrap().success());

    let log = fs::read_to_string(home.join("error.log")).unwrap();
    assert!(["[alert]", "[error]", "[crit]"].iter().all(|level| !log.contains(level)), "{log}");
    let profile = read(home);
    let serving = profile.samples.iter().filter(|sample| {
        sample.context.state == State::Compiled
            && names(&profile, sample).ends_with(&["service.respond", "checksum"])
    });
    let recorded: BTreeSet<_> = serving
        .map(|sample| (profile.process_of(sample.context.thread).pid.unwrap(), false))
        .collect();
    assert_eq!(workers().len(), 4);
    assert!(workers().iter().all(|worker| recorded.contains(worker)), "{recorded:?}");
    assert!(time_share(&profile, |_, names| names == ["[host]"]) > 0.0);
    crate::modules::assert_has_zones(&home.join("region"));
    assert!(time_share(&profile, |sample, _| sample.context.state == State::Unknown) < 0.02);
}

#[test]
fn neovim_is_recorded_with_its_child_its_cached_bytecode_and_its_threads() {
    let folder = TempDir::new().unwrap();
    let home = folder.path().to_owned();
    fs::create_dir(home.join("lua")).unwrap();
    fs::copy(file("programs/service.lua"), home.join("lua/service.lua")).unwrap();
    let mut nvim = command("nvim");
    nvim.args(["--clean", "--headless", "-l"]).arg(file("programs/editor.lua")).arg(&home);
    nvim.envs(["XDG_CACHE_HOME", "XDG_STATE_HOME"].map(|name| (name, &home)));
    // The first run fills the cache.
    assert_eq!(stdout(&mut nvim), "cached: false\n");
    let run = record_in(folder, &[], &nvim);
    assert_eq!((run.status, run.stdout.as_str()), (Some(0), "cached: true\n"), "{}", run.stderr);

    let profile = &run.profile;
    let thread_in = |end: &[&str]| {
        let sample = profile.samples.iter().find(|sample| names(profile, sample).ends_with(end));
        sample.unwrap_or_else(|| panic!("nothing in {end:?}")).context.thread
    };
    let main = thread_in(&["in_editor", "service.respond", "checksum"]);
    let (second, child) = (thread_in(&["in_thread"]), thread_in(&["in_child"]));
    assert!(main != second && profile.threads[main].process == profile.threads[second].process);
    assert!(profile.process_of(child).command.contains(&"--embed".into()));
    assert_eq!(thread_in(&["in_editor", "vim.json.encode"]), main);
    let checksum = profile.functions.values().find(|function| function.name == "checksum").unwrap();
    let text = fs::read_to_string(file("programs/service.lua")).ok();
    assert_eq!(profile.sources[checksum.source.unwrap()].text, text);
}
