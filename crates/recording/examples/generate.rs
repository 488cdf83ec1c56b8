//! Writes `src/stored.rs` from `recording.proto`. Run it with `cargo xtask generate`.

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources = package.join("src");
    prost_build::Config::new()
        .bytes([".vmscope.BodyEntry.body"])
        .disable_comments(["."])
        .out_dir(&sources)
        .compile_fds(protox::compile(["recording.proto"], [package])?)?;
    Ok(std::fs::rename(sources.join("vmscope.rs"), sources.join("stored.rs"))?)
}
