//! What `record --heap` finds.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;
use vmscope_analysis::{Hot, Series};
use vmscope_model::*;
use vmscope_recording::Bodies;
use vmscope_testkit::{LuaJit, command, exactly, sampled, stdout, wrap};

use super::census::{census, held};
use crate::hosts::{Server, configure, get, nginx, wait_until};
use crate::support::*;

/// A table with 17 slots, and its own slot among the sessions.
const SESSION_BYTES: f64 = 64.0 + 17.0 * 8.0 + 8.0;
const LEAKING_LINE: u32 = 12;
const LEAK: &str = "local leaky = require('leaky') for id = 1, 15000 do leaky.handle(id) end";

fn lua(luajit: &LuaJit, script: &str) -> Command {
    println!("{script} on {}", luajit.name);
    let mut command = luajit.command();
    command.env("LUA_PATH", file("memory/?.lua")).args(["-e", script]);
    command
}

fn leaked(profile: &Profile) -> f64 {
    amount(profile, Metric::LIVE, |sample, _| {
        line(profile, sample) == Some(Lines::single(LEAKING_LINE))
    })
}

fn check_leak(profile: &Profile, sessions: f64) {
    let (leaked, all) = (leaked(profile), Hot::new(profile, profile.metric(Metric::LIVE)));
    println!("{leaked} of {}, against {}", all.total().amount, sessions * SESSION_BYTES);
    assert!((0.75..1.25).contains(&(leaked / (sessions * SESSION_BYTES))));
    assert!(leaked > all.total().amount / 2.0);
}

fn check_finding(run: &Recorded) {
    let first = &run.json()["findings"][0];
    let place = (first["file"].as_str().unwrap_or_default(), first["line"].as_u64());
    assert!(first["rule"] == Finding::LEAK, "{}", run.read("report"));
    assert!(place.0.ends_with("leaky.lua") && place.1 == Some(LEAKING_LINE.into()), "{first}");
}

#[test]
fn the_leak_is_under_a_hundredth_of_what_is_allocated() {
    let script = "local leaky = require('leaky') for id = 1, 1000 do leaky.handle(id) end";
    let profile = record(&["--alloc", "--heap"], &lua(&LuaJit::upstream(), script)).profile;
    let sampled = amount(&profile, Metric::ALLOCATED, |_, _| true);
    let allocated = Series::all(&profile, Gauge::ALLOCATED)[0].last() as f64;
    assert!((0.8..1.25).contains(&(sampled / allocated)), "{sampled} against {allocated}");
    assert!(1000.0 * SESSION_BYTES < 0.01 * allocated, "{allocated}");
}

#[test]
fn a_large_stable_cache_is_no_leak() {
    let filled = "local cache, leaky = {}, require('leaky') for i = 1, 1e5 do cache[i] = { i, 'v' .. i } end";
    for turnover in ["", "for i = 1, 20 do cache[math.random(1e5)] = { i, 'w' .. id .. i } end"] {
        let script = format!("{filled} for id = 1, 15000 do leaky.render(id) {turnover} end");
        let run = record(&["--heap"], &lua(&LuaJit::upstream(), &script));
        assert!(amount(&run.profile, Metric::LIVE, |_, _| true) > 5e6);
        let findings = run.json()["findings"].as_array().unwrap().clone();
        assert!(findings.iter().all(|it| it["rule"] != Finding::LEAK), "{}", run.read("report"));
    }
}

#[test]
fn a_small_leak_ranks_first_on_every_build() {
    for luajit in LuaJit::all() {
        let run = || record(&["--heap"], &lua(&luajit, LEAK));
        sampled(run, |run| {
            let profile = &run.profile;
            exactly(|| assert_eq!(run.status, Some(0)));
            check_leak(profile, 15000.0);
            check_finding(&run);
            let sizes = &Series::all(profile, Gauge::HEAP)[0];
            assert!(
                sizes.first() < 1 << 20 && sizes.last() as f64 > 15000.0 * SESSION_BYTES,
                "{sizes:?}"
            );
        });
    }
}

#[test]
fn what_is_let_go_does_not_stay() {
    let script = "local kept = {} for i = 1, 1e5 do kept[i] = { i } end \
                  local leaky = require('leaky') for id = 1, 3000 do leaky.render(id) end \
                  kept = nil for id = 1, 3000 do leaky.render(id) end";
    let run = || record(&["--heap"], &lua(&LuaJit::upstream(), script)).profile;
    sampled(run, |profile| {
        let total = |it: &Inventory| it.samples.iter().map(|sample| sample.amount).sum::<f64>();
        let levels = Vec::from_iter(profile.inventories.iter().map(total));
        exactly(|| assert!(levels[levels.len() - 1] < 3e5, "{levels:?}"));
        assert!(levels.iter().any(|level| *level > 7e6), "{levels:?}");
    });
}

#[test]
fn a_table_that_keeps_growing_keeps_its_age() {
    let script = "local index, leaky = {}, require('leaky')\n\
                  for id = 1, 2^16 + 1 do\nindex[id + 0.5] = true\n\
                  if id % 32 == 0 then leaky.render(id) end end";
    let profile = record(&["--heap"], &lua(&LuaJit::upstream(), script)).profile;
    let nodes = amount(&profile, Metric::LIVE, |_, names| names == ["main chunk"]);
    assert!((1.0..1.1).contains(&(nodes / (24.0 * f64::from(1 << 17)))), "{nodes}");
}

#[test]
fn the_table_of_strings_is_charged_to_no_line() {
    let script = "local kept = ('x'):rep(2^23) for i = 1, 2e6 do last = 'garbage ' .. i end";
    let profile = record(&["--heap"], &lua(&LuaJit::upstream(), script)).profile;
    let live = amount(&profile, Metric::LIVE, |_, _| true);
    let others = amount(&profile, Metric::LIVE, |_, names| !names.contains(&"string.rep"));
    assert!(live > 8e6 && others < 2e5, "{live} {others}");
}

#[test]
fn a_child_has_its_own_leak_although_it_is_killed() {
    let script = format!(
        "local ffi = require('ffi') ffi.cdef('int fork(void); int wait(int *); int raise(int);') \
         local inherited = {{}} for i = 1, 1e4 do inherited[i] = {{}} end \
         if ffi.C.fork() == 0 then inherited = nil {LEAK} ffi.C.raise(9) end ffi.C.wait(nil)"
    );
    sampled(
        || record(&["--heap"], &lua(&LuaJit::upstream(), &script)),
        |run| {
            exactly(|| assert_eq!((run.status, run.profile.processes.len()), (Some(0), 2)));
            check_leak(&run.profile, 15000.0);
        },
    );
}

#[test]
fn each_period_has_its_level_also_while_the_process_is_idle() {
    let script = format!("{LEAK} os.execute('sleep 1.2')");
    let run = || {
        let (folder, mut record) = (TempDir::new().unwrap(), vmscope());
        record.args(["record", "--quiet", "--heap", "--every", "300ms", "--"]).current_dir(&folder);
        stdout(wrap(&mut record, &lua(&LuaJit::upstream(), &script)));
        let mut files = Vec::from_iter(fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()));
        files.sort();
        let read = |path| vmscope_recording::read(File::open(path).unwrap(), Bodies::All).unwrap();
        let mut periods = Vec::from_iter(files.into_iter().map(read));
        // The last may begin as the process ends.
        periods.pop();
        for period in &periods {
            assert!(
                period.warnings.iter().all(|it| !it.code.contains("invalid")),
                "{:?}",
                period.warnings
            );
            assert!(!period.inventories.is_empty() && !period.gauges.is_empty());
        }
        periods
    };
    sampled(run, |periods| periods.iter().rev().take(2).for_each(|it| check_leak(it, 15000.0)));
}

#[test]
fn a_heap_that_is_never_collected_gets_a_warning() {
    let script = "collectgarbage('stop') local kept = {} for i = 1, 1e6 do kept[i] = {} end";
    let run = record(&["--heap"], &lua(&LuaJit::upstream(), script));
    assert!(run.warns("few-collections"));
    assert_eq!(amount(&run.profile, Metric::LIVE, |_, _| true), 0.0);
}

#[test]
fn nginx_under_load_has_its_leak_found_from_inside_and_outside() {
    let serve = || {
        let folder = TempDir::new().unwrap();
        let (home, address) = (folder.path(), configure(folder.path()));
        fs::copy(file("memory/leaky.lua"), home.join("leaky.lua")).unwrap();
        let mut recording = recorder(home, &["--heap"], &nginx(home)).spawn().unwrap();
        let server = Server(home);
        wait_until("the start", || TcpStream::connect(address).is_ok());
        let mut requests = 0.0;
        while requests < 8000.0 {
            let url = format!("http://{address}/leaky");
            let load = stdout(command("wrk").args(["-t1", "-c16", "-d1s", &url]));
            let line = load.lines().find(|line| line.contains("requests in")).unwrap();
            assert!(!load.contains("Non-2xx"), "{load}");
            requests += line.split_whitespace().next().unwrap().parse::<f64>().unwrap();
        }
        let master = fs::read_to_string(home.join("nginx.pid")).unwrap().trim().parse().unwrap();
        let census = census(master, &[]);
        assert_eq!(census.profile.processes.len(), 3);
        let found = held(&census, "package.loaded.leaky > upvalue sessions");
        assert!((1.0..1.1).contains(&(found / (requests * SESSION_BYTES))), "{found}, {requests}");
        assert!(get(address, "/").contains("checksum"));
        drop(server);
        assert!(recording.wait().unwrap().success());
        let (profile, (stdout, stderr)) = (read(home), Default::default());
        (Recorded { folder, status: Some(0), stdout, stderr, profile }, requests)
    };
    sampled(serve, |(run, requests)| {
        check_leak(&run.profile, requests);
        check_finding(&run);
    });
}
