//! Tasks of the SDK, its C library and its Python module.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo, program};

/// The generator cannot write an inline function, so that is added from a file of its own.
pub fn write_header() -> Result<()> {
    let mut generator = program("cbindgen", "cbindgen")?;
    let header = shell::read(generator.current_dir("crates/sdk-c").args([
        "--quiet",
        "--config",
        "cbindgen.toml",
        "src/lib.rs",
    ]))?;
    let guard_end = header.rfind("#endif").context("the header has no include guard")?;
    let (declarations, guard_end) = header.split_at(guard_end);
    let step = fs::read_to_string("crates/sdk-c/src/step.h")?;
    Ok(fs::write("crates/sdk-c/include/vmscope.h", format!("{declarations}{step}\n{guard_end}"))?)
}

/// The module inside the binary, with each supported Zexus.
pub fn test_python() -> Result<()> {
    let pytest =
        ["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "runtimes/python/module/tests"];
    let vmscope = shell::target_folder().join("debug/vmscope");
    // What does not depend on Zexus runs once.
    let mut older = program("zexus-1", "python")?;
    older.args(pytest).args(["-k", "not test_sdk.py"]).env("VMSCOPE", &vmscope);
    let mut older = older.spawn()?;
    let newer = shell::run(program("zexus-2", "python")?.args(pytest).env("VMSCOPE", &vmscope));
    ensure!(older.wait()?.success(), "the tests failed with Zexus 1.6.2");
    newer
}

pub fn lint_python() -> Result<()> {
    let ruff = |verb: &[&str]| {
        shell::run(program("python", "ruff")?.args(verb).args(["--no-cache", "runtimes/python"]))
    };
    ruff(&["check"])?;
    ruff(&["format", "--check"])?;
    let mut mypy = program("python", "mypy")?;
    mypy.args(["--strict", "--cache-dir"]).arg(shell::target_folder().join("mypy"));
    shell::run(mypy.args(["runtimes/python/module/python", "runtimes/python/launch/startup"]))
}

pub fn test_revm() -> Result<()> {
    let mut test = cargo(&["test", "--manifest-path", "examples/revm/Cargo.toml", "--target-dir"]);
    shell::run(test.arg(shell::target_folder().join("revm")))
}
