//! Tasks of the SDK, its C library and its Python module.

use std::fs;

use anyhow::{Context, Result};

use crate::shell::{self, program};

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
