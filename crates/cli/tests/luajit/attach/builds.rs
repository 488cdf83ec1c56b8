//! The builds that the agent cannot enter.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use vmscope_testkit::{LuaJit, command, stdout};

use crate::embedded::built_in_sources;

fn link(mut compiler: Command, name: &str, options: &[&str]) -> PathBuf {
    let program = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    compiler.current_dir(built_in_sources().join("src")).args(["luajit.o", "libluajit.a"]);
    stdout(compiler.args(options).args(["-lm", "-s", "-o"]).arg(&program));
    program
}

pub static STATIC: LazyLock<PathBuf> =
    LazyLock::new(|| link(Command::new("cc"), "luajit-static", &["-static"]));

/// The compiler's unwinder is made for glibc, and only an error would run it.
pub static MUSL: LazyLock<PathBuf> = LazyLock::new(|| {
    link(command("musl-gcc"), "luajit-musl", &["-Wl,--defsym,_dl_find_object=abort"])
});

/// These are at hand only for x86-64.
pub fn foreign() -> Vec<Command> {
    let builds = || vec![Command::new(&*WITHOUT_GC64), command("tarantool"), Command::new(&*MUSL)];
    cfg!(target_arch = "x86_64").then(builds).unwrap_or_default()
}

/// With one of each size of reference. aarch64 has only GC64.
pub fn of_all_shapes() -> impl Iterator<Item = Command> {
    let narrow = cfg!(target_arch = "x86_64").then(|| Command::new(&*WITHOUT_GC64));
    LuaJit::all().map(|luajit| luajit.command()).into_iter().chain(narrow)
}

pub static WITHOUT_GC64: LazyLock<PathBuf> = LazyLock::new(without_gc64);

fn without_gc64() -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("luajit-without-gc64");
    if !folder.join("src/luajit").exists() {
        stdout(Command::new("cp").arg("-rT").arg(built_in_sources()).arg(&folder));
        let make = || {
            let mut make = Command::new("make");
            make.current_dir(folder.join("src"));
            make
        };
        stdout(make().arg("clean"));
        stdout(make().args([
            "amalg",
            "BUILDMODE=static",
            "CCOPT=",
            "XCFLAGS=-DLUAJIT_DISABLE_GC64",
        ]));
    }
    folder.join("src/luajit")
}
