//! The line that the user would open for a wait, a slow span or a leak.

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::{dialects_of, library_functions};

/// Of each function that is no library.
pub fn authors(profile: &Profile, dialects: &[&dyn Dialect]) -> FxHashMap<FunctionId, Author> {
    let (library, dialects) =
        (library_functions(profile, dialects), dialects_of(profile, dialects));
    let author =
        |id| dialects.iter().map(|it| it.author(profile, id)).max().unwrap_or(Author::User);
    let ids = profile.functions.iter().map(|(id, _)| id).filter(|id| !library.contains(id));
    ids.map(|id| (id, author(id))).collect()
}

pub struct OwnLines<'a> {
    pub(crate) profile: &'a Profile,
    /// By the position of each stack: itself or one of its callers.
    nearest: Vec<Option<(Author, StackId)>>,
}

impl<'a> OwnLines<'a> {
    pub fn new(profile: &'a Profile, dialects: &[&dyn Dialect]) -> Self {
        let authors = authors(profile, dialects);
        let mut lines = Self { profile, nearest: Vec::with_capacity(profile.stacks.len()) };
        for (id, Stack { caller, frame }) in profile.stacks.iter() {
            let own = authors.get(&frame.function).map(|author| (*author, id));
            let candidates = own.into_iter().chain(lines.best(*caller));
            lines.nearest.push(candidates.min_by_key(|(author, _)| *author));
        }
        lines
    }

    fn best(&self, stack: Option<StackId>) -> Option<(Author, StackId)> {
        self.nearest[self.profile.stacks.position(stack?)?]
    }

    /// `None` where the stack has only libraries. A range counts for its first line.
    pub fn of(&self, stack: Option<StackId>) -> Option<SourcePlace> {
        self.outwards(stack).next()
    }

    /// That line, and then those of its callers up to the host's own code.
    pub fn outwards(&self, stack: Option<StackId>) -> impl Iterator<Item = SourcePlace> {
        let stacks = &self.profile.stacks;
        let outer = |(_, id): &(_, StackId)| {
            self.best(stacks[*id].caller).filter(|it| it.0 != Author::Host)
        };
        std::iter::successors(self.best(stack), outer).map(|(_, id)| {
            let frame = stacks[id].frame;
            let line = self.profile.lines(frame).map(|lines| lines.first);
            SourcePlace { function: frame.function, line }
        })
    }
}
