//! Follows the README, the guides and the tutorial, on a copy of the examples.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use vmscope_testkit::{nginx_load_modules, repository, sampled, stdout, tool};

use super::{lines, pages, read};
use crate::support::{Scratch, VMSCOPE, eventually, set_mode};

#[derive(Default)]
struct Step {
    command: String,
    shown: String,
    printed: String,
}

/// The lines of `sh` blocks, and those after `$ ` in `console` blocks.
fn steps(text: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for (language, line) in lines(text) {
        match (language, line.strip_prefix("$ ")) {
            (Some("sh"), _) => steps.push(Step { command: line.into(), ..Step::default() }),
            (Some("console"), Some(command)) => {
                steps.push(Step { command: command.into(), ..Step::default() })
            }
            (Some("console"), None) => steps.last_mut().unwrap().shown += &format!("{line}\n"),
            _ => {}
        }
    }
    steps
}

/// Ends with all that it has started.
struct Group(Child);

impl Group {
    fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::null()).process_group(0).spawn().unwrap())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A folder with the examples, and in `bin` the programs that the manual calls by name.
fn checkout() -> Scratch {
    let scratch = Scratch::new();
    stdout(&mut scratch.command("mkdir", &["bin", "log", "examples"]));
    for example in fs::read_dir(repository().join("examples")).unwrap().flatten() {
        // The crates there may have been built, and no page uses them.
        if !example.path().join("Cargo.toml").exists() {
            stdout(scratch.command("cp", &["-r", "-t", "examples"]).arg(example.path()));
        }
    }
    let zexus = tool("zexus-2").path().with_file_name("zx");
    let programs = [("vmscope", VMSCOPE.into()), ("luajit", tool("luajit").path()), ("zx", zexus)];
    for (name, program) in programs.into_iter().chain([("curl", tool("curl").path())]) {
        symlink(program, scratch.path("bin").join(name)).unwrap();
    }

    let nginx = vmscope_testkit::command("nginx");
    let libraries = nginx.get_envs().find(|(name, _)| *name == "LD_LIBRARY_PATH").unwrap().1;
    let launcher = format!(
        "#!/bin/sh\nLD_LIBRARY_PATH={:?} LUA_PATH={:?} exec {:?} -e stderr -g '{}' \"$@\"\n",
        libraries.unwrap(),
        tool("nginx").folder().join("usr/share/lua/5.1/?.lua"),
        nginx.get_program(),
        nginx_load_modules().replace('\n', " "),
    );
    scratch.write("bin/openresty", &launcher);
    set_mode(&scratch.path("bin/openresty"), 0o755);
    scratch
}

/// Each command must exit with 0, or with what an `echo $?` after it shows.
fn follow(text: &str) -> Vec<Step> {
    let (scratch, mut steps) = (checkout(), steps(text));
    assert!(!steps.is_empty());
    for (number, step) in steps.iter().enumerate() {
        scratch.write(&format!("log/{number}.command"), &step.command);
    }

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut epmd = tool("otp25").command("epmd");
    let _epmd =
        Group::start(epmd.args(["-address", "127.0.0.1", "-port", &port]).stderr(Stdio::null()));
    eventually("epmd listens", || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());

    let mut shell = scratch.shell(include_str!("reader.sh"));
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    shell.env("PATH", path).env("HOME", scratch.path("")).env("BROWSER", "true");
    shell.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env("ERL_EPMD_PORT", &port);
    shell.env("ERL_FLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}");
    shell.env("LOG", scratch.path("log")).env("STEPS", steps.len().to_string());
    let mut shell = Group::start(&mut shell);
    eventually("the page ends", || shell.0.try_wait().unwrap().is_some());

    for number in 0..steps.len() {
        let log = |kind| fs::read_to_string(scratch.path(&format!("log/{number}.{kind}"))).unwrap();
        let echo = steps.get(number + 1).filter(|next| next.command == "echo $?");
        let (status, printed) = (echo.map_or("0\n", |echo| &echo.shown), log("printed"));
        assert_eq!(log("status"), status, "{}\n{printed}", steps[number].command);
        steps[number].printed = printed;
    }
    steps
}

/// What does not vary between runs: the words of four letters or more, and the places in code.
fn lasting_words(shown: &str) -> impl Iterator<Item = &str> {
    let words = shown.split(|it: char| !it.is_ascii_alphanumeric() && !"_.:".contains(it));
    let is_lasting = |word: &&str| word.chars().filter(char::is_ascii_alphabetic).count() >= 4;
    words.map(|word| word.trim_matches(['.', ':'])).filter(is_lasting)
}

fn assert_prints_what_it_shows(page: &str) {
    let check = |steps: Vec<Step>| {
        for Step { command, shown, printed } in steps {
            let missing = Vec::from_iter(lasting_words(&shown).filter(|it| !printed.contains(it)));
            assert!(missing.is_empty(), "{page}: `{command}` lacks {missing:?}:\n{printed}");
        }
    };
    sampled(|| follow(&read(page)), check);
}

macro_rules! guides {
    ($($test:ident: $page:literal,)+) => {
        $(#[test] fn $test() { assert_prints_what_it_shows($page) })+

        #[test]
        fn no_guide_is_left_out() {
            for page in pages().iter().filter(|page| page.starts_with("docs/guides")) {
                assert!([$($page),+].contains(&page.to_str().unwrap()), "{page:?}");
            }
        }
    };
}

guides! {
    the_readme: "README.md",
    my_server_is_slow_now: "docs/guides/slow-server.md",
    one_request_or_frame_is_slow: "docs/guides/slow-request.md",
    memory_grows: "docs/guides/memory.md",
    did_my_change_help: "docs/guides/compare.md",
    i_am_writing_a_vm: "docs/guides/own-vm.md",
    i_come_from_another_tool: "docs/guides/coming-from.md",
}

/// On all of Penlight it would take a minute, which `cargo xtask bench tune` spends.
#[test]
fn the_tutorial_runs_on_a_smaller_input_and_ends_with_tune() {
    tool("luacheck").path();
    let text = read("docs/tutorial.md").replace("/usr/share/lua/5.1/pl'", "examples/orders.lua'");
    let last = follow(&text).pop().unwrap();
    assert!(last.command.starts_with("vmscope tune") && last.printed.contains("jit=off"));
}
