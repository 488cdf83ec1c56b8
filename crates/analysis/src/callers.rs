//! The user's own code behind what is hot: who pays for a built-in, and by which calls.

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::*;

use crate::{Hot, Position, Tally};

/// How many callers a [`CallPath`] has at most.
const PATH_CALLERS: usize = 4;
/// How many frames of a recursion are searched for them.
const PATH_SEARCH: usize = 64;

/// Those whose runtime has a process in the profile.
pub fn dialects_of<'a>(profile: &Profile, dialects: &[&'a dyn Dialect]) -> Vec<&'a dyn Dialect> {
    let ran = |runtime| profile.processes.values().any(|process| process.runtime == runtime);
    dialects.iter().copied().filter(|dialect| ran(dialect.runtime())).collect()
}

/// The functions that are not the user's: built-ins, foreign code, and the language's libraries.
pub fn library_functions(profile: &Profile, dialects: &[&dyn Dialect]) -> FxHashSet<FunctionId> {
    let dialects = dialects_of(profile, dialects);
    let is_library = |(id, function): &(FunctionId, &Function)| {
        function.kind != FunctionKind::Script
            || dialects.iter().any(|dialect| dialect.is_library(profile, *id))
    };
    profile.functions.iter().filter(is_library).map(|(id, _)| id).collect()
}

/// A line of the user's, and the part of a library function's own amount that it caused.
#[derive(Clone, Copy, Debug)]
pub struct Payer {
    pub function: FunctionId,
    pub lines: Option<Lines>,
    pub tally: Tally,
}

impl Payer {
    /// Its first line, or else its function's.
    pub fn position(self, profile: &Profile) -> Position<'_> {
        let line = self.lines.map(|lines| lines.first);
        Position::of_source(profile, SourcePlace { function: self.function, line })
    }
}

/// The part of an activity that one line of the user's caused.
#[derive(Clone, Copy, Debug)]
pub struct ActivityRow<'a> {
    pub activity: Name,
    /// Empty where none of the user's code is on the stack.
    pub position: Position<'a>,
    /// The first of the line's functions stands for all.
    pub payer: Option<Payer>,
    pub tally: Tally,
}

/// A function and its nearest callers in the user's code, innermost first and each once.
#[derive(Clone, Debug)]
pub struct CallPath {
    pub functions: Vec<FunctionId>,
    /// The innermost function's own.
    pub tally: Tally,
}

pub struct Callers<'a> {
    profile: &'a Profile,
    hot: Hot<'a>,
    /// By the position of each stack: itself or the nearest of its callers that is the user's.
    nearest: Vec<Option<StackId>>,
}

impl<'a> Callers<'a> {
    pub fn new(profile: &'a Profile, metric: Option<MetricId>, dialects: &[&dyn Dialect]) -> Self {
        let library = library_functions(profile, dialects);
        let nearest = Vec::with_capacity(profile.stacks.len());
        let mut callers = Self { profile, hot: Hot::new(profile, metric), nearest };
        for (id, stack) in profile.stacks.iter() {
            let is_library = library.contains(&stack.frame.function);
            callers.nearest.push(if is_library { callers.users(stack.caller) } else { Some(id) });
        }
        callers
    }

    fn users(&self, stack: Option<StackId>) -> Option<StackId> {
        self.nearest[self.profile.stacks.position(stack?)?]
    }

    fn charged_stacks(&self) -> impl Iterator<Item = (StackId, Tally)> {
        let samples = self.hot.samples().filter(|sample| sample.amount > 0.0);
        samples.filter_map(|sample| Some((sample.context.stack?, Tally::of(sample))))
    }

    /// By library function, costliest first. What no code of the user's called has no payer.
    pub fn payers(&self) -> FxHashMap<FunctionId, Vec<Payer>> {
        let mut sums = FxHashMap::<_, Tally>::default();
        for (stack, tally) in self.charged_stacks() {
            let Some(user) = self.users(Some(stack)).filter(|user| *user != stack) else {
                continue;
            };
            let Payer { function, lines, .. } = self.payer(user);
            let callee = self.profile.stacks[stack].frame.function;
            *sums.entry((callee, function, lines)).or_default() += tally;
        }
        let mut payers = FxHashMap::<_, Vec<_>>::default();
        for ((callee, function, lines), tally) in costliest_first(sums) {
            payers.entry(callee).or_default().push(Payer { function, lines, tally });
        }
        payers
    }

    fn payer(&self, stack: StackId) -> Payer {
        let frame = self.profile.stacks[stack].frame;
        Payer {
            function: frame.function,
            lines: self.profile.lines(frame),
            tally: Tally::default(),
        }
    }

    /// A row for each activity and line, costliest first. A range counts for its first line.
    pub fn activities(&self) -> Vec<ActivityRow<'a>> {
        let mut sums = FxHashMap::<_, Tally>::default();
        let mut payers = FxHashMap::<_, Payer>::default();
        for ((activity, user), states) in
            self.hot.by(|context| Some((context.known_activity()?, self.users(context.stack))))
        {
            let payer = user.map(|user| self.payer(user));
            let key = (activity, payer.map(|it| it.position(self.profile)).unwrap_or_default());
            *sums.entry(key).or_default() += states.sum();
            if let Some(payer) = payer {
                let known = payers.entry(key).or_insert(payer);
                known.lines = known.lines.max(payer.lines);
            }
        }
        let row = |(key @ (activity, position), tally)| {
            let payer = payers.get(&key).map(|payer| Payer { tally, ..*payer });
            ActivityRow { activity, position, payer, tally }
        };
        costliest_first(sums).into_iter().map(row).collect()
    }

    /// Costliest first. Every sample that has a stack is in exactly one.
    pub fn paths(&self, most: usize) -> Vec<CallPath> {
        let mut sums = FxHashMap::<_, Tally>::default();
        self.charged_stacks()
            .for_each(|(at, tally)| *sums.entry(self.path(at)).or_default() += tally);
        let path = |(functions, tally): ([_; 1 + PATH_CALLERS], _)| CallPath {
            functions: functions.into_iter().flatten().collect(),
            tally,
        };
        costliest_first(sums).into_iter().take(most).map(path).collect()
    }

    fn path(&self, innermost: StackId) -> [Option<FunctionId>; 1 + PATH_CALLERS] {
        let stacks = &self.profile.stacks;
        // Where none of the user's code is on the stack, the library's callers are all there is.
        let has_users = self.users(Some(innermost)).is_some();
        let is_native = |stack: &StackId| {
            self.profile.functions[stacks[*stack].frame.function].is_native_frame()
        };
        let outer = |stack: &StackId| match stacks[*stack].caller {
            // The built-in or C function that led to native code says more than its symbol does.
            caller if has_users && is_native(stack) => {
                std::iter::successors(caller, |it| stacks[*it].caller).find(|it| !is_native(it))
            }
            caller if has_users => self.users(caller),
            caller => caller,
        };
        let mut path = [None; 1 + PATH_CALLERS];
        for stack in std::iter::successors(Some(innermost), outer).take(PATH_SEARCH) {
            let function = Some(stacks[stack].frame.function);
            match path.iter_mut().find(|slot| slot.is_none() || **slot == function) {
                Some(slot) => *slot = function,
                None => break,
            }
        }
        path
    }
}

pub(crate) fn costliest_first<K: Ord>(sums: FxHashMap<K, Tally>) -> Vec<(K, Tally)> {
    let mut rows = Vec::from_iter(sums);
    rows.order_by(|a, b| b.1.amount.total_cmp(&a.1.amount).then_with(|| a.0.cmp(&b.0)));
    rows
}
