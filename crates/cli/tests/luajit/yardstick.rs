use std::collections::HashMap;
use std::iter::successors;

use vmscope_model::{State, TraceId};
use vmscope_testkit::LuaJit;

use crate::support::*;

/// At the exit, writes the numbers of the traces that the collector has not freed.
const NOTE_LIVE_TRACES: &str = r#"
    local exit, traceinfo = os.exit, require("jit.util").traceinfo
    function os.exit(...)
      jit.off()
      collectgarbage "stop"
      local file = io.open("live.txt", "w")
      for number = 1, 65535 do file:write(traceinfo(number) and number .. "\n" or "") end
      file:close()
      exit(...)
    end"#;

#[test]
fn luacheck_is_unchanged_and_all_its_events_are_recorded() {
    let kinds = |luajit: LuaJit| [(luajit.clone(), &[][..]), (luajit, &["--all-traces"])];
    for (luajit, options) in LuaJit::all().into_iter().flat_map(kinds) {
        let plain = luajit.luacheck().arg("--no-color").output().unwrap();
        let mut command = luajit.command();
        command
            .args(["-jv=events.txt", "-e", NOTE_LIVE_TRACES])
            .args(vmscope_testkit::luacheck_arguments())
            .arg("--no-color");
        let run = record(options, &command);
        assert_eq!((run.status, run.stdout.as_bytes()), (plain.status.code(), &plain.stdout[..]));

        // The VM's own log of the same run is the independent count.
        let log = std::fs::read_to_string(run.folder.path().join("events.txt")).unwrap();
        let count = |start: &str| log.lines().filter(|line| line.starts_with(start)).count();
        let (flushes, aborts) = (count("[TRACE flush"), count("[TRACE ---"));
        let attempts = run.profile.aborts.values().map(|abort| abort.attempts.len()).sum::<usize>();
        let report = run.json();
        let [traces, reported_flushes] =
            ["traces", "flushes"].map(|key| report[key].as_array().unwrap().len());
        assert_eq!(
            (traces, attempts, reported_flushes),
            (count("[TRACE") - flushes - aborts, aborts, flushes),
            "{}",
            luajit.name
        );
        let detailed = run.traces().iter().filter(|trace| trace.body.is_some()).count();
        assert!(detailed > 500 && (options.is_empty() || detailed == traces));
        assert_eq!(detailed < traces, run.warns("trace-detail-capped"));
        let has_body = |id: TraceId| run.profile.traces[id].body.is_some();
        let parent = |id: &TraceId| run.profile.traces[*id].origin.parent();
        let sites = run.profile.samples.iter().filter_map(|sample| sample.context.site);
        for site in sites {
            let family = Vec::from_iter(successors(Some(site.trace), parent).map(has_body));
            assert!(!family.contains(&false), "{}: {site:?} {family:?}", luajit.name);
        }
        let live = std::fs::read_to_string(run.folder.path().join("live.txt")).unwrap();
        let latest = HashMap::<_, _>::from_iter(run.traces().into_iter().map(|it| (it.number, it)));
        for number in live.lines().map(|line| line.parse().unwrap()) {
            let may_be_bare = number > 1000 && options.is_empty();
            assert!(latest[&number].body.is_some() || may_be_bare, "{}: {number}", luajit.name);
        }
        assert!(
            time_share(&run.profile, |sample, _| sample.context.state == State::Unknown) < 0.02
        );
    }
}
