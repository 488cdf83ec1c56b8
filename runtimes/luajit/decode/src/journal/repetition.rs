//! Tells needless work from needed: code that is loaded again, and patterns that backtrack.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use vmscope_journal::Cursor;
use vmscope_model::{Name, StackId};

use super::patterns::backtracks;
use crate::vocabulary::activities::{BACKTRACKING, MATCHING, PARSING, PARSING_AGAIN};

const MOST_REMEMBERED: usize = 4096;
/// Fewer may be those of a start-up.
const FEWEST_REPEATED_LOADS: u32 = 16;
const FEWEST_GENERATED_LOADS: u32 = 1024;

#[derive(Default)]
pub struct Repetition {
    loaded: FxHashSet<u64>,
    repeated_loads: u32,
    generated_loads: u32,
    /// About the latest load, which stands for the one that a sample is in.
    loads_again: bool,
    /// For the next sample.
    text_and_pattern: Option<[Vec<u8>; 2]>,
    /// A long text is sent only now and then, so a stack's latest verdict stands until the next.
    backtracks: FxHashMap<Option<StackId>, bool>,
}

impl Repetition {
    /// From a `CODE` record.
    pub fn note_load(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (name, text) = (record.bytes()?, record.bytes()?);
        if self.loaded.len() >= MOST_REMEMBERED {
            self.loaded.clear();
        }
        let is_repeated = !self.loaded.insert(FxBuildHasher.hash_one((name, text)));
        let is_generated = !name.starts_with(b"@");
        self.repeated_loads = self.repeated_loads.saturating_add(is_repeated.into());
        self.generated_loads = self.generated_loads.saturating_add(is_generated.into());
        self.loads_again = (is_repeated && self.repeated_loads >= FEWEST_REPEATED_LOADS)
            || (is_generated && self.generated_loads >= FEWEST_GENERATED_LOADS);
        Some(())
    }

    pub fn note_pattern(&mut self, mut record: Cursor<'_>) -> Option<()> {
        const LONGEST_PATTERN: usize = 256;
        let (text, pattern) = (record.bytes()?, record.bytes()?);
        self.text_and_pattern = Some([text.into(), pattern.into()]);
        (pattern.len() <= LONGEST_PATTERN)
            .then_some(())
            .or_else(|| self.text_and_pattern.take().and(None))
    }

    /// A sample's activity, made more exact. `builtin` gives the name of its innermost function.
    pub fn refine(
        &mut self,
        activity: Option<Name>,
        stack: Option<StackId>,
        is_long: bool,
        builtin: impl FnOnce() -> Option<String>,
    ) -> Option<Name> {
        let sent = self.text_and_pattern.take();
        match activity?.as_str() {
            PARSING if self.loads_again => Some(PARSING_AGAIN.into()),
            MATCHING if is_long => {
                if let Some([text, pattern]) = sent {
                    if self.backtracks.len() >= MOST_REMEMBERED {
                        self.backtracks.clear();
                    }
                    let is_repeated = builtin().is_some_and(|name| name.starts_with("string.g"));
                    self.backtracks
                        .insert(stack, backtracks(&text, &pattern, is_repeated) == Some(true));
                }
                Some(
                    if self.backtracks.get(&stack) == Some(&true) {
                        BACKTRACKING
                    } else {
                        MATCHING
                    }
                    .into(),
                )
            }
            _ => activity,
        }
    }
}
