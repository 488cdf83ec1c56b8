//! The manual against the product: its commands, links and options.

mod commands;
mod links;
mod options;

use std::fs;
use std::path::PathBuf;

use vmscope_testkit::repository;

/// Every page, from the root of the repository.
fn pages() -> Vec<PathBuf> {
    let inside = |folder: &'static str| {
        let entries = fs::read_dir(repository().join(folder)).unwrap();
        entries.map(move |entry| PathBuf::from(folder).join(entry.unwrap().file_name()))
    };
    let files = ["", "docs", "docs/guides", "viewer"].into_iter().flat_map(inside);
    files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
}

fn read(page: impl AsRef<std::path::Path>) -> String {
    fs::read_to_string(repository().join(page)).unwrap()
}

/// Each line but the fences, with the language of its block of code.
fn lines(text: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    let mut language = None;
    text.lines().filter_map(move |line| match line.strip_prefix("```") {
        Some(name) => {
            language = language.is_none().then_some(name);
            None
        }
        None => Some((language, line)),
    })
}
