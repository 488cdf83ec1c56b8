use anyhow::Result;

use crate::shell::{self, Step, cargo, files, program};

#[rustfmt::skip]
const LINTERS: &[(&str, Step)] = &[
    ("rustfmt", || shell::run(&mut cargo(&["fmt", "--all", "--check"]))),
    ("clippy", || shell::run(&mut cargo(&["clippy", "--workspace", "--all-targets", "--", "-Dwarnings"]))),
    ("clippy-aarch64", crate::emulate::lint),
    ("luacheck", || on_files("luacheck", &["luacheck", "-q", "--no-cache"], &["*.lua"])),
    ("lua-types", lua_types),
    ("erlang", erlang),
    ("python", crate::sdk::lint_python),
    ("viewer", || shell::npm_script("viewer", "lint")),
];

fn lua_types() -> Result<()> {
    let scratch = shell::empty_folder("lua-types")?;
    let mut server = program("lua-language-server", "lua-language-server")?;
    server.args(["--check", "runtimes/luajit", "--checklevel", "Warning"]);
    shell::run(server.arg("--logpath").arg(&scratch).arg("--metapath").arg(&scratch))
}

/// The cache keeps Dialyzer's table of OTP's types.
/// Were it named `dialyzer`, the code server would take it for that application.
fn erlang() -> Result<()> {
    let cache = vmscope_testkit::cache().join("erlang-lint");
    let mut escript = program("otp28", "escript")?;
    shell::run(escript.arg("runtimes/beam/apps/lint.escript").arg(cache).args(files(&["*.erl"])?))
}

/// Runs a tool's program on the files that match the git pathspecs, if there are any.
fn on_files(tool: &str, command: &[&str], pathspecs: &[&str]) -> Result<()> {
    let files = files(pathspecs)?;
    if files.is_empty() {
        return Ok(());
    }
    shell::run(program(tool, command[0])?.args(&command[1..]).args(files))
}

pub fn run(names: &[&str]) -> Result<()> {
    shell::each(LINTERS, names, |linter| linter())
}
