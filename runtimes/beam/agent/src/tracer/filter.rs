//! Which modules a run shows.

use std::sync::Mutex;

use rustc_hash::FxHashSet;

use super::lock;
use super::terms::Word;

pub struct Filter {
    globs: Vec<String>,
    /// Modules that were called but do not match. Any module is traced from when it is loaded,
    /// until the server hears of it here.
    strays: Mutex<FxHashSet<Word>>,
}

impl Filter {
    pub fn new(globs: Vec<String>) -> Self {
        Self { globs, strays: Mutex::default() }
    }

    /// An Elixir module matches with or without its prefix.
    pub fn matches(&self, module: &str) -> bool {
        let names = [Some(module), module.strip_prefix("Elixir.")];
        self.globs.iter().any(|glob| names.iter().flatten().any(|name| matches(glob, name)))
    }

    pub fn note_stray(&self, module: Word) {
        lock(&self.strays).insert(module);
    }

    pub fn take_strays(&self) -> Vec<Word> {
        lock(&self.strays).drain().collect()
    }
}

/// `*` stands for any text, and `?` for one character.
fn matches(glob: &str, name: &str) -> bool {
    let mut rest = glob.chars();
    match rest.next() {
        None => name.is_empty(),
        Some('*') => (0..=name.len())
            .filter_map(|start| name.get(start..))
            .any(|tail| matches(rest.as_str(), tail)),
        Some(wanted) => {
            let mut name = name.chars();
            name.next().is_some_and(|found| wanted == found || wanted == '?')
                && matches(rest.as_str(), name.as_str())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_whole_names_in_either_spelling() {
        let filter = Filter::new(["shop_*_db", "Shop.*", "v?"].map(String::from).into());
        for name in ["shop__db", "shop_a_db_db", "Elixir.Shop.Cart", "vé"] {
            assert!(filter.matches(name), "{name}");
        }
        for name in ["shop_db", "shop_a_dbs", "Elixir.Shop", "Elixir.My.Shop.Cart", "v", "v12"] {
            assert!(!filter.matches(name), "{name}");
        }
    }
}
