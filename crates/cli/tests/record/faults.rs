//! Whatever goes wrong, the program is unharmed and nothing is lost that was whole.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Signal, geteuid};

use crate::support::*;

fn wait_for_samples(scratch: &Scratch, file: &str, chunk: &str) {
    let has_them = |profile| seconds_in(&profile, chunk) > 0.0;
    eventually("a chunk is written", || scratch.try_read(file).is_some_and(has_them));
}

/// Runs a script with a small file system of its own at `disk`.
fn with_mount(scratch: &Scratch, options: &str, script: &str) -> Command {
    fs::create_dir_all(scratch.path("disk")).unwrap();
    let script = format!("mount -t tmpfs -o mode=755,{options} tmpfs disk && {script}");
    scratch.command("unshare", &["--map-root-user", "--mount", "bash", "-c", &script])
}

/// Records with this cache folder, and gives the path of the agent that was loaded.
fn agent_with_cache(scratch: &Scratch, mut command: Command, cache: &str) -> PathBuf {
    command.env("XDG_CACHE_HOME", scratch.path(cache)).env("TMPDIR", scratch.path(""));
    let mut running = Running::start(command.env_remove("XDG_RUNTIME_DIR"));
    let agent = running.ask("getenv LD_PRELOAD").replace("${PLATFORM}/", "");
    running.ask("spin work 0.05");
    running.finish().expect(0, &[]);
    assert!(seconds_in(&scratch.read(OUT), "work") > 0.0);
    fs::remove_file(scratch.path(OUT)).unwrap();
    PathBuf::from(agent).strip_prefix(scratch.path("")).unwrap().into()
}

#[test]
fn the_program_outlives_a_killed_vmscope() {
    let scratch = Scratch::new();
    let mut running = Running::start(scratch.record_obedient(&[]).env("TMPDIR", scratch.path("")));
    running.ask("spin early 0.1");
    wait_for_samples(&scratch, OUT, "early");
    send(Signal::KILL, running.vmscope);
    assert_eq!(running.ask("spin late 0.2"), "ok");
    assert_eq!(running.ask("run $LUAJIT -e ''"), "0");
    assert_eq!(running.finish().stderr, "");

    let profile = scratch.try_read(OUT).unwrap();
    assert!(!profile.complete && warns(&profile, "unfinished"));
}

#[test]
fn a_full_journal_drops_samples_and_says_so() {
    let scratch = Scratch::new();
    // A journal is a file, so this limit makes it small.
    let script = "ulimit -f 100; exec $LUAJIT obedient.lua";
    let arguments = ["--rate", "20000", "-o", OUT, "--", "bash", "-c", script];
    let mut running = Running::start(&mut scratch.record(&arguments));
    let journal_is_full = |running: &mut Running| {
        send(Signal::STOP, running.vmscope);
        running.ask("spin blind 1");
        send(Signal::CONT, running.vmscope);
        wait_for_samples(&scratch, OUT, "blind");
        scratch.try_read(OUT).unwrap().lost_samples > 0
    };
    // The fallback timer takes several seconds to fill it.
    eventually("samples are lost", || journal_is_full(&mut running));
    running.ask("spin after 0.05");
    running.finish().expect(0, &[]);

    let profile = scratch.read(OUT);
    assert!(warns(&profile, "lost-samples"));
    assert!(seconds_in(&profile, "after") > 0.0);
}

#[test]
fn a_full_disk_stops_the_recording_and_not_the_program() {
    let scratch = Scratch::new();
    let script = "$VMSCOPE record -o disk/out.vmscope -- $LUAJIT obedient.lua; \
                  status=$?; cp disk/out.vmscope .; exit $status";
    let mut running = Running::start(&mut with_mount(&scratch, "size=256k", script));
    running.ask("spin early 0.1");
    let inside = format!("/proc/{}/cwd/disk/out.vmscope", running.program.as_raw_pid());
    wait_for_samples(&scratch, &inside, "early");
    running.ask("run cat /dev/zero >disk/ballast 2>/dev/null");
    // More than fits into the rest of the file's last page.
    (0..200).for_each(|nth| drop(running.ask(&format!("spin chunk{nth} 0.0001"))));
    running.hear("No space left");
    running.hear("goes on unrecorded");
    assert_eq!(running.ask("spin late 0.05"), "ok");
    running.finish().expect(125, &["recording stopped: cannot write disk/out.vmscope"]);

    let profile = scratch.try_read(OUT).unwrap();
    assert!(!profile.complete && seconds_in(&profile, "early") > 0.0);
}

#[test]
fn a_cache_that_cannot_be_used_is_passed_over() {
    let scratch = Scratch::new();
    let script = "exec $VMSCOPE record -o out.vmscope -- $LUAJIT obedient.lua";
    let agent = agent_with_cache(&scratch, with_mount(&scratch, "rw", script), "disk");
    assert!(agent.starts_with("disk/vmscope"), "{agent:?}");
    for options in ["noexec", "ro", "size=16k"] {
        let agent = agent_with_cache(&scratch, with_mount(&scratch, options, script), "disk");
        assert!(agent.starts_with("vmscope-0"), "{options}: {agent:?}");
    }
    for cache in ["with space", "with:colon"] {
        let agent = agent_with_cache(&scratch, scratch.record_obedient(&[]), cache);
        assert!(!agent.starts_with(cache), "{agent:?}");
    }
}

#[test]
fn no_other_user_can_replace_the_agent() {
    let scratch = Scratch::new();
    let lax = "umask 0; exec $VMSCOPE record -o out.vmscope -- $LUAJIT obedient.lua";
    let agent = agent_with_cache(&scratch, scratch.shell(lax), "cache");
    assert!(agent.starts_with("cache/vmscope"), "{agent:?}");
    for path in agent.ancestors() {
        let metadata = fs::metadata(scratch.path("").join(path)).unwrap();
        assert_eq!((metadata.uid(), metadata.mode() & 0o022), (geteuid().as_raw(), 0), "{path:?}");
    }

    // A file that a cleaner has removed comes back.
    fs::remove_file(scratch.path("").join(&agent)).unwrap();
    assert_eq!(agent_with_cache(&scratch, scratch.shell(lax), "cache"), agent);

    set_mode(&scratch.path("cache"), 0o777);
    assert!(!agent_with_cache(&scratch, scratch.shell(lax), "cache").starts_with("cache"));
}

#[test]
fn no_other_user_can_read_a_journal_or_the_inbox() {
    let scratch = Scratch::new();
    let mut running = Running::start(&mut scratch.record_obedient(&[]));
    let inbox = running.ask("getenv VMSCOPE_OUTPUT_DIR");
    assert_eq!(fs::metadata(&inbox).unwrap().mode() & 0o777, 0o700);
    let maps = fs::read_to_string(format!("/proc/{}/maps", running.program.as_raw_pid())).unwrap();
    let shared: Vec<_> = maps.lines().filter(|line| line.contains(" rw-s ")).collect();
    assert!(!shared.is_empty() && shared.iter().all(|line| line.contains("/memfd:")), "{shared:?}");
    running.finish().expect(0, &[]);
    assert!(!fs::exists(inbox).unwrap());
}

#[test]
fn a_child_that_became_another_user_loads_the_agent_in_silence() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("private")).unwrap();
    set_mode(&scratch.path("private"), 0o700);
    fs::copy(luajit(), scratch.path("luajit")).unwrap();
    scratch.write("child.lua", "for _ = 1, 1000 do end");
    let mut command = scratch.record_obedient(&["--quiet"]);
    let mut running = Running::start(command.env("XDG_CACHE_HOME", scratch.path("private")));
    // Only root can; for anybody else the child stays who it was.
    running.ask(&format!("become {NOBODY}"));
    assert_eq!(running.ask("run ./luajit child.lua"), "0");
    assert_eq!(running.finish().expect(0, &[]).stderr, "");
    assert!(scratch.read(OUT).sources.values().any(|source| source.name == "child.lua"));
}

#[test]
fn an_ordinary_user_records_with_the_binary_alone() {
    let scratch = Scratch::new();
    fs::copy(VMSCOPE, scratch.path("vmscope")).unwrap();
    let mut command =
        scratch.command("/bin/sh", &["-c", "exec ./vmscope record -o . obedient.lua"]);
    command.env_clear().env("PATH", "/nonexistent").env("HOME", scratch.path(""));
    if geteuid().is_root() {
        std::os::unix::fs::chown(scratch.path(""), Some(NOBODY), None).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    let mut running = Running::start(&mut command);
    running.ask("spin work 0.1");
    running.finish().expect(0, &[]);
    let file = scratch.files().into_iter().find(|name| name.starts_with("obedient-")).unwrap();
    assert_spun(&scratch.read(&file), "work", 0.1);
}

#[test]
fn an_address_space_limit_is_respected() {
    let scratch = Scratch::new();
    for script in [
        "exec $VMSCOPE record -o out.vmscope -- bash -c 'ulimit -v 40000; exec $LUAJIT obedient.lua'",
        "ulimit -v 200000; exec $VMSCOPE record --force -o out.vmscope -- $LUAJIT obedient.lua",
    ] {
        let mut running = Running::start(&mut scratch.shell(script));
        running.ask("spin work 0.1");
        running.finish().expect(0, &[]);
        assert_spun(&scratch.read(OUT), "work", 0.1);
    }
}

#[test]
fn two_recordings_at_once_stay_apart() {
    let scratch = Scratch::new();
    let start = || {
        let mut command = scratch.record(&["--", &luajit(), "obedient.lua"]);
        Running::start(command.env("XDG_CACHE_HOME", scratch.path("cache")))
    };
    let mut both = std::thread::scope(|scope| {
        [scope.spawn(start), scope.spawn(start)].map(|thread| thread.join().unwrap())
    });
    both[0].ask("spin first 0.05");
    both[1].ask("spin second 0.05");
    for running in both {
        running.finish().expect(0, &[]);
    }

    let names = scratch.files().into_iter().filter(|name| name.ends_with(".vmscope"));
    let has =
        |name: String| ["first", "second"].map(|it| seconds_in(&scratch.read(&name), it) > 0.0);
    let mut found: Vec<_> = names.map(has).collect();
    found.sort();
    assert_eq!(found, [[false, true], [true, false]]);
}

#[test]
fn a_recording_inside_another_is_in_both() {
    let scratch = Scratch::new();
    let inner = "exec $VMSCOPE record -o inner.vmscope -- $LUAJIT obedient.lua";
    let mut running = Running::start(&mut scratch.record_shell(inner));
    assert!(!running.ask("getenv LD_PRELOAD").contains(':'));
    running.ask("spin work 0.1");
    running.tell("exit 3");
    running.finish().expect(3, &[]);
    for file in ["inner.vmscope", OUT] {
        assert_spun(&scratch.read(file), "work", 0.1);
    }
}

#[test]
fn a_recording_of_others_files_has_their_clock_and_its_own_options() {
    let scratch = Scratch::new();
    let inner = [VMSCOPE, "record", "--wall", "-o", "inner", "--", &luajit(), "obedient.lua"];
    let mut running = Running::start(scratch.record(&["--no-source", "-o", OUT, "--"]).args(inner));
    running.ask("spin work 0.02");
    running.finish().expect(0, &[]);
    let has_text = |file| scratch.read(file).sources.values().any(|source| source.text.is_some());
    assert_eq!([has_text("inner"), has_text(OUT)], [true, false]);
    assert_eq!(scratch.read(OUT).run.clock, vmscope_model::Clock::Wall);
}

#[test]
fn a_thousand_short_children_are_all_there() {
    let scratch = Scratch::new();
    scratch.write("child.lua", "for _ = 1, 1000 do end");
    let script = "ulimit -n 256; exec $VMSCOPE record -o out.vmscope -- \
                  sh -c 'seq 1000 | xargs -n 1 -P 8 $LUAJIT child.lua'";
    Ending::of(&mut scratch.shell(script)).expect(0, &[]);
    let profile = scratch.read(OUT);
    assert_eq!(
        (profile.processes.len(), profile.traces.len()),
        (1000, 1000),
        "{:?}",
        profile.warnings
    );
}
