//! The line that the user would open for a wait, a slow span or a leak.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::{dialects_of, library_functions};

/// Of each function that is no library.
fn authors(profile: &Profile, dialects: &[&dyn Dialect]) -> FxHashMap<FunctionId, Author> {
    let (library, dialects) =
        (library_functions(profile, dialects), dialects_of(profile, dialects));
    let author =
        |id| dialects.iter().map(|it| it.author(profile, id)).max().unwrap_or(Author::User);
    let ids = profile.functions.iter().map(|(id, _)| id).filter(|id| !library.contains(id));
    ids.map(|id| (id, author(id))).collect()
}

/// By the position of each stack: itself or one of its callers.
type Nearest = Vec<Option<(Author, StackId)>>;

/// Most profiles need it only for their rules, so each part is worked out when it is first used.
pub struct OwnLines<'a> {
    pub(crate) profile: &'a Profile,
    dialects: &'a [&'a dyn Dialect],
    authors: OnceCell<FxHashMap<FunctionId, Author>>,
    own: OnceCell<Nearest>,
    /// With packages taken for the user's.
    running: OnceCell<Nearest>,
}

impl<'a> OwnLines<'a> {
    pub fn new(profile: &'a Profile, dialects: &'a [&'a dyn Dialect]) -> Self {
        let (authors, own, running) = Default::default();
        Self { profile, dialects, authors, own, running }
    }

    fn nearest(&self, least: Author) -> Nearest {
        let stacks = &self.profile.stacks;
        let authors = self.authors.get_or_init(|| authors(self.profile, self.dialects));
        let mut nearest = Nearest::with_capacity(stacks.len());
        for (id, Stack { caller, frame }) in stacks.iter() {
            let own = authors.get(&frame.function).map(|author| (least.max(*author), id));
            let outer = caller.and_then(|caller| nearest[stacks.position(caller)?]);
            nearest.push(own.into_iter().chain(outer).min_by_key(|(author, _)| *author));
        }
        nearest
    }

    fn among(&self, nearest: &Nearest, stack: Option<StackId>) -> Option<(Author, StackId)> {
        nearest[self.profile.stacks.position(stack?)?]
    }

    /// A range counts for its first line.
    fn place(&self, (_, stack): (Author, StackId)) -> SourcePlace {
        let frame = self.profile.stacks[stack].frame;
        SourcePlace { function: frame.function, line: self.profile.lines(frame).map(|it| it.first) }
    }

    /// The line that asked for a wait or an allocation. `None` where the stack has only libraries.
    pub fn of(&self, stack: Option<StackId>) -> Option<SourcePlace> {
        self.among(self.own.get_or_init(|| self.nearest(Author::User)), stack)
            .map(|it| self.place(it))
    }

    /// The same for a wait. Running is best seen where it happens, even in a package.
    pub fn of_time(&self, context: &Context) -> Option<SourcePlace> {
        match context.state {
            State::Waiting => self.of(context.stack),
            _ => self.outwards(context.stack).next(),
        }
    }

    /// The line that runs, and then those of its callers up to the host's own code.
    pub fn outwards(&self, stack: Option<StackId>) -> impl Iterator<Item = SourcePlace> {
        let running = self.running.get_or_init(|| self.nearest(Author::Package));
        let outer = |(_, id): &(_, StackId)| {
            let caller = self.among(running, self.profile.stacks[*id].caller);
            caller.filter(|(author, _)| *author != Author::Host)
        };
        std::iter::successors(self.among(running, stack), outer).map(|it| self.place(it))
    }
}
