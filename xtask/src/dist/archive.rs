//! A tarball that is laid out like `/usr/local`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{build_release, elsewhere, glibc_needed, licences, output_folder, try_binary};
use crate::shell;

const DOCUMENTS: &str = "share/doc/vmscope";

/// Files that the binary prints.
const PRINTED: &[(&str, &[&str])] = &[
    ("share/man/man1/vmscope.1", &["man"]),
    ("share/bash-completion/completions/vmscope", &["completions", "bash"]),
    ("share/zsh/site-functions/_vmscope", &["completions", "zsh"]),
    ("share/fish/vendor_completions.d/vmscope.fish", &["completions", "fish"]),
];

pub fn build() -> Result<()> {
    let release = build_release()?;
    let binary = release.join("vmscope");
    let glibc = glibc_needed(&[binary.clone(), release.join("libvmscope.so")])?;
    let (version, cpu) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let name = format!("vmscope-{version}-{cpu}-linux-glibc2.{glibc}");
    let staging = shell::empty_folder("dist-archive")?;
    let place = |path: &str| -> Result<_> {
        let path = staging.join(&name).join(path);
        fs::create_dir_all(path.parent().context("no parent folder")?)?;
        Ok(path)
    };

    fs::copy(&binary, place("bin/vmscope")?)?;
    for library in ["libvmscope.so", "libvmscope.a"] {
        fs::copy(release.join(library), place(&format!("lib/{library}"))?)?;
    }
    fs::copy("crates/sdk-c/include/vmscope.h", place("include/vmscope.h")?)?;
    for (path, arguments) in PRINTED {
        fs::write(place(path)?, shell::read(Command::new(&binary).args(*arguments))?)?;
    }
    for document in shell::files(&["README.md", "LICENSE", "docs"])? {
        fs::copy(&document, place(&format!("{DOCUMENTS}/{document}"))?)?;
    }
    let licences = licences::text(&["vmscope", "vmscope-sdk-c"])?;
    fs::write(place(&format!("{DOCUMENTS}/{}", licences::FILE_NAME))?, licences)?;

    let archive = output_folder().join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"]).arg(&archive);
    shell::run(tar.arg(&name).current_dir(staging))?;
    elsewhere(|folder| try_archive(&archive, folder))?;
    println!("{}", archive.display());
    Ok(())
}

fn try_archive(archive: &Path, folder: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    shell::run(tar.args(["--strip-components=1", "-xzf"]).arg(archive).current_dir(folder))?;
    try_binary(&folder.join("bin/vmscope"), folder)?;
    let example = fs::canonicalize("examples/c-vm/vm.c")?;
    for library in ["lib/libvmscope.so", "lib/libvmscope.a"] {
        let mut compiler = Command::new("cc");
        compiler.arg(&example).args(["-Iinclude", library, "-lm", "-lpthread", "-ldl", "-o", "vm"]);
        shell::run(compiler.current_dir(folder))?;
        let mut record = Command::new(folder.join("bin/vmscope"));
        record.args(["record", "--quiet", "--mode", "exact", "--", "./vm"]).env("HOME", folder);
        shell::read(record.current_dir(folder))?;
    }
    Ok(())
}
