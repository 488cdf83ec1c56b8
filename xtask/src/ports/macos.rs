//! Builds the command and its libraries for macOS. Nothing here can run them.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use vmscope_testkit::tool;

use super::of_target;
use crate::shell;

const TRIPLE: &str = "aarch64-apple-darwin";
const TOOL: &str = "rust-macos";
/// The SDK for C and for Python, and the NIF of the exact mode and of eflambe.
const LIBRARIES: [&str; 3] = ["libvmscope", "libvmscope_python", "libvmscope_beam_apps"];
/// What Rust asks the linker for. Zig has a list of libSystem's symbols, which stands for them all.
const SYSTEM_LIBRARIES: &[&str] = &[
    "usr/lib/libSystem.tbd",
    "usr/lib/libc.tbd",
    "usr/lib/libiconv.tbd",
    "usr/lib/libm.tbd",
    "System/Library/Frameworks/CoreFoundation.framework/CoreFoundation.tbd",
    "System/Library/Frameworks/Security.framework/Security.tbd",
];
/// The magic number and processor of a Mach-O file for arm64.
const HEADER: [u8; 8] = [0xcf, 0xfa, 0xed, 0xfe, 0x0c, 0, 0, 1];

pub fn build() -> Result<()> {
    let zig = shell::installed("zig")?.display().to_string();
    let mut cargo = super::cargo_of(TOOL, TRIPLE, &["rustc", "--locked", "-p", "vmscope"])?;
    // Only Apple's SDK has the frameworks from which the command gets the system's certificates.
    cargo.args(["--bin", "vmscope", "--", "-Dwarnings", "-Clink-args=-undefined dynamic_lookup"]);
    cargo.env("SDKROOT", sdk()?).env(of_target(TRIPLE, "LINKER"), "rust-lld");
    cargo.env(format!("CC_{TRIPLE}"), format!("{zig} cc -target aarch64-macos"));
    cargo.env(format!("CFLAGS_{TRIPLE}"), "-fno-sanitize=undefined");
    cargo.env(format!("AR_{TRIPLE}"), format!("{zig} ar")).env("CRATE_CC_NO_DEFAULTS", "1");
    shell::run(cargo.env("CARGO_INCREMENTAL", "0"))?;

    let built = shell::target_folder().join(TOOL).join(TRIPLE).join("debug");
    let libraries = LIBRARIES.map(|name| built.join(format!("deps/{name}.dylib")));
    for file in [built.join("vmscope")].iter().chain(&libraries) {
        ensure!(fs::read(file)?.starts_with(&HEADER), "{} is not for macOS", file.display());
        println!("{}", file.display());
    }
    Ok(())
}

fn sdk() -> Result<PathBuf> {
    let sdk = shell::empty_folder("MacOSX.sdk")?;
    for library in SYSTEM_LIBRARIES.iter().map(|path| sdk.join(path)) {
        fs::create_dir_all(library.with_file_name(""))?;
        fs::copy(tool("zig").folder().join("lib/zig/libc/darwin/libSystem.tbd"), library)?;
    }
    Ok(sdk)
}
