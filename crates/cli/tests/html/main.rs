//! Makes pages of fresh recordings, and has the tests in `viewer/test` use them in Chromium.
#![cfg(can_record)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rust_vm::{Machine, primes};
use vmscope_sdk::{Level, Profiler};
use vmscope_testkit::{LuaJit, command, repository, stdout, tool, wrap};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";

fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/html").join(name)
}

struct Pages(tempfile::TempDir);

impl Pages {
    fn vmscope(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vmscope"));
        command.current_dir(&self.0);
        command
    }

    fn record(&self, name: &str, options: &[&str], program: &Command) {
        let mut record = self.vmscope();
        stdout(wrap(record.args(["record", "-q", "-o", name]).args(options).arg("--"), program));
        self.report(name);
    }

    /// The JSON report is what the tests check the page's figures against.
    fn report(&self, name: &str) {
        for format in ["html", "json"] {
            stdout(self.vmscope().args(["report", name, "-o", &format!("{name}.{format}")]));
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
        stdout(otp.command("erlc").arg("-o").arg(self.0.path()).arg(program("crowd.erl")));
        let mut erl = otp.command("erl");
        self.record("crowd", &["--mode", "exact"], erl.args(["-noshell", "-s", "crowd", "main"]));
    }

    fn sdk(&self) {
        let profiler = Profiler::new("toy", "1", Level::Full);
        profiler.define_source(primes::FILE, primes::SOURCE);
        let routines = primes::routines();
        Machine::new(&routines, primes::FILE, &profiler).unwrap().run::<true>(0, 1000);
        profiler.save(self.0.path().join("primes")).unwrap();
        self.report("primes");
    }

    fn imported(&self) {
        let stacks = format!("main;{HOSTILE} 3\nmain;__proto__;constructor 1\nmain;a;a;a;b 4\n");
        fs::write(self.0.path().join("imported"), stacks).unwrap();
        self.report("imported");
    }
}

#[test]
fn pages_work_in_a_browser() {
    let pages = Pages(tempfile::tempdir().unwrap());
    pages.luajit();
    pages.sdk();
    pages.imported();
    pages.beam();

    tool("viewer").path();
    let status = command("node")
        .arg("test/all.js")
        .current_dir(repository().join("viewer"))
        .env("CHROMIUM", tool("chromium").path())
        .env("PAGES", pages.0.path())
        .status()
        .unwrap();
    assert!(status.success(), "the browser tests failed; their report is above");
}
