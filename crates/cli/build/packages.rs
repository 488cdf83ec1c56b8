//! Finds the sibling packages, in a checkout or where a registry has unpacked them.

use std::path::PathBuf;
use std::{env, fs};

use crate::{Result, parts};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The repository's root, or `None` in a package made by `cargo package`.
fn checkout() -> Result<Option<PathBuf>> {
    let own = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let packaged = own.join("Cargo.toml.orig").exists();
    Ok(own.ancestors().nth(2).filter(|_| !packaged).map(PathBuf::from))
}

pub fn locate(package: &str, home: &str) -> Result<PathBuf> {
    if let Some(root) = checkout()? {
        return Ok(root.join(home));
    }
    let found = unpacked_siblings()?.into_iter().find(|(name, _)| name == package);
    Ok(found.ok_or_else(|| format!("{package} is not among the dependencies"))?.1)
}

pub fn lock_file() -> Result<PathBuf> {
    let own = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    Ok(checkout()?.unwrap_or(own).join("Cargo.lock"))
}

/// Names and folders. None in a checkout, where manifests refer to each other by path.
pub fn unpacked_siblings() -> Result<Vec<(String, PathBuf)>> {
    let mut siblings = Vec::new();
    if checkout()?.is_some() {
        return Ok(siblings);
    }
    let known = PathBuf::from(env::var(parts::SIBLING_VARIABLE)?);
    for entry in fs::read_dir(known.parent().ok_or("no parent folder")?)? {
        let entry = entry?;
        let folder = entry.file_name().to_string_lossy().into_owned();
        let name = folder.strip_suffix(&format!("-{VERSION}"));
        if let Some(name) = name.filter(|name| name.starts_with("vmscope-")) {
            siblings.push((name.to_owned(), entry.path()));
        }
    }
    Ok(siblings)
}
