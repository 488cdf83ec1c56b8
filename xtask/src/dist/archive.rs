//! A tarball that is laid out like `/usr/local`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::platform::Platform;
use super::{elsewhere, licences, output_folder, try_command};
use crate::ports::root::Root;
use crate::shell;

const DOCUMENTS: &str = "share/doc/vmscope";

/// Files that the binary prints.
const PRINTED: &[(&str, &[&str])] = &[
    ("share/man/man1/vmscope.1", &["man"]),
    ("share/bash-completion/completions/vmscope", &["completions", "bash"]),
    ("share/zsh/site-functions/_vmscope", &["completions", "zsh"]),
    ("share/fish/vendor_completions.d/vmscope.fish", &["completions", "fish"]),
];

pub fn build(platform: &Platform) -> Result<()> {
    let release = platform.build_release()?;
    let name = format!("vmscope-{}-{}", env!("CARGO_PKG_VERSION"), platform.name);
    let staging = shell::empty_folder("dist-archive")?;
    let place = |path: &str| -> Result<_> {
        let path = staging.join(&name).join(path);
        fs::create_dir_all(path.parent().context("no parent folder")?)?;
        Ok(path)
    };

    fs::copy(release.join("vmscope"), place("bin/vmscope")?)?;
    for library in ["libvmscope.so", "libvmscope.a"] {
        fs::copy(release.join(library), place(&format!("lib/{library}"))?)?;
    }
    fs::copy("crates/sdk-c/include/vmscope.h", place("include/vmscope.h")?)?;
    elsewhere(|folder| {
        let root = system(platform, folder)?;
        root.copy(&release.join("vmscope"), "usr/local/bin/vmscope")?;
        PRINTED.iter().try_for_each(|(path, arguments)| {
            let text = shell::read((platform.command)(&root, "bin/vmscope")?.args(*arguments))?;
            Ok(fs::write(place(path)?, text)?)
        })
    })?;
    for document in shell::files(&["README.md", "LICENSE", "docs"])? {
        fs::copy(&document, place(&format!("{DOCUMENTS}/{document}"))?)?;
    }
    let licences = licences::text(&["vmscope", "vmscope-sdk-c"])?;
    fs::write(place(&format!("{DOCUMENTS}/{}", licences::FILE_NAME))?, licences)?;

    let archive = output_folder().join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"]).arg(&archive);
    shell::run(tar.arg(&name).current_dir(staging))?;
    elsewhere(|folder| try_archive(platform, &archive, folder))?;
    println!("{}", archive.display());
    Ok(())
}

fn system(platform: &Platform, folder: &Path) -> Result<Root> {
    let root = Root::new(folder)?;
    (platform.furnish)(&root)?;
    Ok(root)
}

fn try_archive(platform: &Platform, archive: &Path, folder: &Path) -> Result<()> {
    let root = system(platform, folder)?;
    let (local, work) = (root.place("usr/local")?, root.place("work")?);
    let mut tar = Command::new("tar");
    shell::run(tar.args(["--strip-components=1", "-xzf"]).arg(archive).current_dir(&local))?;
    let vmscope = || (platform.command)(&root, "bin/vmscope");
    try_command(&work, vmscope)?;
    let example = fs::canonicalize("examples/c-vm/vm.c")?;
    for library in ["-lvmscope", "-l:libvmscope.a"] {
        let mut compiler = (platform.compiler)()?;
        compiler.arg(&example).args(["-Iinclude", "-Llib", library, "-lm", "-lpthread", "-ldl"]);
        compiler.args(["-Wl,-rpath,$ORIGIN/../usr/local/lib", "-o"]).arg(work.join("vm"));
        shell::run(compiler.current_dir(&local))?;
        shell::read(vmscope()?.args(["record", "--quiet", "--mode", "exact", "--", "./vm"]))?;
    }
    Ok(())
}
