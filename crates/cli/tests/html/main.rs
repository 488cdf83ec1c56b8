//! Makes pages of fresh recordings, and has the tests in `viewer/test` use them in browsers.
#![cfg(can_record)]

#[expect(dead_code, reason = "only the sketch is needed here")]
#[path = "../reading/example.rs"]
mod example;
#[path = "../reading/gateway.rs"]
mod gateway;
mod made_up;
#[path = "../reading/services.rs"]
mod services;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use rust_vm::{Machine, primes};
use vmscope_sdk::{Level, Profiler};
use vmscope_testkit::{LuaJit, command, repository, stdout, tool, wrap};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";
/// Each has a browser of its own. They run at once, since one waits for frames much of its time.
const SUITES: [&str; 4] = ["views", "back", "frame", "firefox"];

fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/html").join(name)
}

/// The folder stays, so that a page whose test failed can be opened.
struct Pages(PathBuf);

impl Pages {
    fn vmscope(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vmscope"));
        command.current_dir(&self.0);
        command
    }

    fn record(&self, name: &str, options: &[&str], program: &Command) {
        let mut record = self.vmscope();
        let ran = wrap(record.args(["record", "-q", "-o", name]).args(options).arg("--"), program);
        let ran = ran.output().unwrap();
        // luacheck finds warnings, and so exits with 1.
        assert!(ran.status.code() == Some(i32::from(name == "luacheck")), "{name}: {ran:?}");
        self.report(name);
    }

    /// The JSON report is what the tests check the page's figures against.
    fn report(&self, name: &str) {
        for format in ["html", "json"] {
            stdout(self.vmscope().args(["report", name, "-o", &format!("{name}.{format}")]));
        }
    }

    /// One more JSON report, with an option that the page has a control for.
    fn report_with(&self, name: &str, option: &str, value: &str) {
        let file = format!("{name}-{value}.json");
        stdout(self.vmscope().args(["report", name, option, value, "-o", &file]));
    }

    fn real_lua_programs(&self) {
        self.record("luacheck", &["--alloc"], &LuaJit::upstream().luacheck());
        self.report_with("luacheck", "--metric", "allocated");
        self.report_with("luacheck", "--group-by", "dir");
        let orders = repository().join("examples/orders.lua");
        self.record("orders", &[], LuaJit::upstream().command().arg(orders));
        for file in ["flushes.html", "flushes.json", "flushes.txt"] {
            stdout(self.vmscope().args(["diff", "luacheck", "orders", "-o", file]));
        }
    }

    fn luajit(&self) {
        let run = |script| {
            let mut command = LuaJit::openresty().command();
            command.arg(program(script));
            command
        };
        self.record("shapes", &["--alloc", "--count-exits"], &run("shapes.lua"));
        self.record("fixed", &[], run("shapes.lua").arg("fixed"));
        self.record(
            "markup",
            &["--label", &format!("note={HOSTILE}")],
            run("markup.lua").arg(HOSTILE),
        );
        stdout(self.vmscope().args(["export", "shapes", "-f", "jdump", "-o", "shapes.jdump"]));
        stdout(self.vmscope().args(["diff", "shapes", "fixed", "-o", "diff.html"]));
        stdout(self.vmscope().args(["merge", "shapes", "fixed", "-o", "merged"]));
        self.report("merged");
    }

    fn beam(&self) {
        let otp = tool("otp25");
        stdout(otp.command("erlc").arg("-o").arg(&self.0).arg(program("crowd.erl")));
        let mut erl = otp.command("erl");
        self.record("crowd", &["--mode", "exact"], erl.args(["-noshell", "-s", "crowd", "main"]));
        let source = repository().join("runtimes/beam/apps/vmscope/src/vmscope.erl");
        self.record("erlc", &[], otp.command("erlc").arg(&source));
        self.record("erlc-native", &["--native"], otp.command("erlc").arg(&source));
        self.report_with("erlc-native", "--group-by", "library");
        self.report_with("erlc", "--group-by", "module");

        let node = File::create(self.0.join("node")).unwrap();
        vmscope_recording::write_profile(node, made_up::node()).unwrap();
        stdout(self.vmscope().args(["report", "node", "--sort", "total", "-o", "node.html"]));
    }

    fn sdk(&self) {
        let profiler = Profiler::new("toy", "1", Level::Full);
        profiler.define_source(primes::FILE, primes::SOURCE);
        let routines = primes::routines();
        Machine::new(&routines, primes::FILE, &profiler).unwrap().run::<true>(0, 1000);
        profiler.save(self.0.join("primes")).unwrap();
        self.report("primes");
        let classify = repository().join("runtimes/python/module/tests/classify.zx");
        self.record("zexus", &[], tool("zexus-2").command("zx").arg("run").arg(classify));
    }

    fn gateways(&self) {
        for (name, has_native_frames, decode_ms) in
            [("plain", false, 400), ("native", true, 400), ("slower", true, 900)]
        {
            let file = File::create(self.0.join(name)).unwrap();
            vmscope_recording::write_profile(file, gateway::gateway(has_native_frames, decode_ms))
                .unwrap();
        }
        for name in ["plain", "native"] {
            self.report(name);
            self.report_with(name, "--group-by", "library");
            self.report_with(name, "--group-by", "dir");
        }
        stdout(self.vmscope().args(["diff", "native", "slower", "-o", "slower.html"]));
    }

    fn services(&self) {
        for (name, profile) in [
            ("routes", services::gateway(10, 27, 3)),
            ("busier", services::gateway(20, 27, 8)),
            ("game", services::game()),
            ("busy-game", services::busy_game()),
            ("servers", services::node()),
            ("leaking", services::leaking(256)),
            ("census", services::census(1, 23 * 1024)),
            ("later", services::census(61, 46 * 1024)),
        ] {
            vmscope_recording::write_profile(File::create(self.0.join(name)).unwrap(), profile)
                .unwrap();
            stdout(self.vmscope().args(["report", name, "-o", &format!("{name}.html")]));
        }
        stdout(
            self.vmscope().args(["diff", "routes", "busier", "--per", "orders", "-o", "per.html"]),
        );
        stdout(self.vmscope().args(["diff", "census", "later", "-o", "grown.html"]));
    }

    fn imported(&self) {
        let stacks = format!("main;{HOSTILE} 3\nmain;__proto__;constructor 1\nmain;a;a;a;b 4\n");
        fs::write(self.0.join("imported"), stacks).unwrap();
        self.report("imported");
    }
}

#[test]
fn pages_work_in_a_browser() {
    let pages = Pages(Path::new(env!("CARGO_TARGET_TMPDIR")).join("html"));
    let _was_not_there = fs::remove_dir_all(&pages.0);
    fs::create_dir_all(&pages.0).unwrap();
    thread::scope(|scope| {
        // This takes as long as all the others together.
        scope.spawn(|| pages.real_lua_programs());
        pages.luajit();
        pages.sdk();
        pages.imported();
        pages.gateways();
        pages.services();
        pages.beam();
    });

    tool("viewer").path();
    let browsers = [("CHROMIUM", tool("chromium").path()), ("FIREFOX", tool("firefox").path())];
    let run = |suite: &str| {
        let mut node = command("node");
        node.arg(format!("test/{suite}.js")).current_dir(repository().join("viewer"));
        let ran = node.envs(browsers.clone()).env("PAGES", &pages.0).output().unwrap();
        let [report, errors] = [&ran.stdout, &ran.stderr].map(|it| String::from_utf8_lossy(it));
        println!("{report}{errors}");
        assert!(
            ran.status.success(),
            "the browser tests of {suite}.js failed; their report is above"
        );
    };
    thread::scope(|scope| SUITES.iter().for_each(|suite| _ = scope.spawn(|| run(suite))));
}
