use anyhow::{Result, ensure};

use crate::install;
use crate::shell::{self, Step, cargo};

#[rustfmt::skip]
const SUITES: &[(&str, Step)] = &[
    ("rust", || shell::run(&mut cargo(&["test", "--workspace", "--no-fail-fast"]))),
    ("python", crate::sdk::test_python),
];

/// With arguments, runs `cargo test` with them and no other suite.
pub fn run(arguments: &[&str]) -> Result<()> {
    if !arguments.is_empty() {
        install::run(&[])?;
        return shell::run(cargo(&["test"]).args(arguments));
    }
    let mut compiler = cargo(&["test", "--workspace", "--no-run"]).spawn()?;
    let installed = install::run(&[]);
    let compiled = compiler.wait()?;
    installed?;
    ensure!(compiled.success(), "the tests do not compile");
    shell::each(SUITES, &[], |suite| suite())
}
