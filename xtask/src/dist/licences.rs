//! The licences of everything that is built into a package.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{self, cargo};

pub const FILE_NAME: &str = "THIRD-PARTY-LICENSES.txt";

const PREFACE: &str = "\
vmscope is built from these projects too. It uses them unchanged. The source code of each is in
its registry, under the name and version given here.
";

struct Project {
    title: String,
    folder: PathBuf,
}

fn project(registry: &str, manifest: &Value, folder: &Path) -> Project {
    let field = |key: &str| manifest[key].as_str().unwrap_or("see below");
    let title =
        format!("{} {} ({registry}): {}", field("name"), field("version"), field("license"));
    Project { title, folder: folder.into() }
}

/// Projects that have the same text share one copy of it.
pub fn text(packages: &[&str]) -> Result<String> {
    let mut text = format!("{PREFACE}\nThe Rust standard library: MIT OR Apache-2.0\n");
    let mut users: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for project in crates(packages)?.into_iter().chain(npm_packages()?) {
        writeln!(text, "{}", project.title)?;
        for file in licence_files(&project.folder, 2)? {
            let licence = String::from_utf8_lossy(&fs::read(file)?).trim().to_owned();
            users.entry(licence).or_default().insert(project.title.clone());
        }
    }
    let rule = "=".repeat(80);
    for (licence, titles) in users {
        write!(text, "\n{rule}\n{}\n{rule}\n\n{licence}\n", Vec::from_iter(titles).join("\n"))?;
    }
    Ok(text)
}

/// With build dependencies, since LuaJIT's source is one.
fn crates(packages: &[&str]) -> Result<Vec<Project>> {
    let mut tree = cargo(&["tree", "--locked", "--edges", "no-dev", "--prefix", "none"]);
    let tree = shell::read(tree.args(packages.iter().flat_map(|package| ["-p", package])))?;
    let used: BTreeSet<_> =
        tree.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>()).collect();
    let metadata = shell::read(&mut cargo(&["metadata", "--locked", "--format-version", "1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let all = metadata["packages"].as_array().context("no packages in cargo's metadata")?;
    let foreign = all.iter().filter(|package| !package["source"].is_null());
    let projects = foreign.filter_map(|package| {
        let version = format!("v{}", package["version"].as_str()?);
        let folder = Path::new(package["manifest_path"].as_str()?).parent()?;
        let is_used = used.contains(&vec![package["name"].as_str()?, &version]);
        is_used.then(|| project("Cargo", package, folder))
    });
    Ok(projects.collect())
}

/// What the HTML report's script has in it.
fn npm_packages() -> Result<Vec<Project>> {
    let mut npm = shell::program("npm", "npm")?;
    crate::install::run(&["viewer"])?;
    let folders =
        shell::read(npm.args(["ls", "--all", "--omit=dev", "--parseable"]).current_dir("viewer"))?;
    let read = |folder: &str| {
        let manifest = serde_json::from_slice(&fs::read(Path::new(folder).join("package.json"))?)?;
        Ok(project("npm", &manifest, folder.as_ref()))
    };
    folders.lines().skip(1).map(read).collect()
}

/// Also in subfolders, where a crate keeps the C library that it builds.
fn licence_files(folder: &Path, depth: u32) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if !entry.file_type()?.is_dir() {
            let is_licence = ["LICEN", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE"]
                .iter()
                .any(|it| name.starts_with(it));
            files.extend((is_licence && !name.ends_with(".RS")).then(|| entry.path()));
        } else if depth > 0 {
            files.extend(licence_files(&entry.path(), depth - 1)?);
        }
    }
    Ok(files)
}
