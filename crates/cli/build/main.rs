//! Builds the agents and embeds them, since `cargo install` installs only executables.

mod libraries;
mod packages;
mod parts;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Library {
    package: &'static str,
    /// The package's folder in the repository.
    home: &'static str,
    to: &'static str,
    /// It is also built for platforms that `record` does not support.
    portable: bool,
}

pub struct Folder {
    package: &'static str,
    home: &'static str,
    /// Inside the package.
    from: &'static str,
    to: &'static str,
}

/// A folder that a dependency's build script fills, and names in its metadata.
pub struct Generated {
    variable: &'static str,
    to: &'static str,
}

/// Files by their path in the bundle.
type Bundle = BTreeMap<String, PathBuf>;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let can_record = env::var("TARGET")? == "x86_64-unknown-linux-gnu";
    println!("cargo::rustc-check-cfg=cfg(can_record)");
    if can_record {
        println!("cargo::rustc-cfg=can_record");
    }
    watch(Path::new("build"));

    let mut bundle = Bundle::new();
    for generated in parts::GENERATED {
        add(&mut bundle, env::var(generated.variable)?.as_ref(), generated.to)?;
    }
    for folder in parts::FOLDERS {
        let from = packages::locate(folder.package, folder.home)?.join(folder.from);
        watch(&from);
        add(&mut bundle, &from, folder.to)?;
    }
    let linting = env::var_os("CLIPPY_ARGS").is_some();
    let wanted: Vec<&Library> =
        parts::LIBRARIES.iter().filter(|library| can_record || library.portable).collect();
    if !linting && !wanted.is_empty() {
        bundle.extend(libraries::build(&wanted, &out.join("libraries"))?);
    }
    write_if_changed(&out.join("bundle.rs"), &embed(&bundle)?)
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Keeps the file's time where it can, so that what depends on it is not built again.
fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        fs::create_dir_all(path.parent().ok_or("no parent folder")?)?;
        fs::write(path, text)?;
    }
    Ok(())
}

fn add(bundle: &mut Bundle, from: &Path, to: &str) -> Result<()> {
    if !from.is_dir() {
        bundle.insert(to.to_owned(), from.to_owned());
        return Ok(());
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let name = entry.file_name().into_string().map_err(|_| "a file's name is not UTF-8")?;
        // Interpreters leave caches beside the files that they load.
        if !name.starts_with('.') && name != "__pycache__" {
            add(bundle, &entry.path(), &format!("{to}/{name}"))?;
        }
    }
    Ok(())
}

fn embed(bundle: &Bundle) -> Result<String> {
    let mut hash = DefaultHasher::new();
    let mut files = String::new();
    for (to, from) in bundle {
        let bytes = fs::read(from).map_err(|error| format!("{}: {error}", from.display()))?;
        (to, bytes).hash(&mut hash);
        writeln!(files, "    File {{ path: {to:?}, bytes: include_bytes!({from:?}) }},")?;
    }
    let hash = hash.finish();
    Ok(format!("const HASH: &str = \"{hash:016x}\";\nstatic FILES: &[File] = &[\n{files}];\n"))
}
