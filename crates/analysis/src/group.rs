//! Stacks of files or folders instead of functions.

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::FilterError;
use crate::hot::is_part_of_caller;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Function,
    File,
    Folder,
}

impl Grouping {
    /// What [`Grouping::apply`] has made of the profile's stacks, also before it was saved.
    pub fn of(profile: &Profile) -> Self {
        let marks = || profile.functions.values().flat_map(|function| &function.marks);
        let is_marked = |grouping: &Self| marks().any(|mark| *mark == grouping.noun());
        [Self::Folder, Self::File].into_iter().find(is_marked).unwrap_or_default()
    }

    /// What a frame is. A group's function has it as a mark.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::File => "file",
            Self::Folder => "folder",
        }
    }

    /// Gives each group a new function, and makes the stacks of those. Calls within a group leave
    /// no frame, and a built-in belongs to its caller's group. All else keeps its functions.
    pub fn apply(self, mut profile: Profile) -> Result<Profile, FilterError> {
        if self == Self::Function {
            return Ok(profile);
        }
        if profile.sources.is_empty() && !profile.stacks.is_empty() {
            return Err(FilterError::NoFiles);
        }
        let groups = self.define_groups(&mut profile);
        let old_stacks = std::mem::take(&mut profile.stacks);
        let mut shared = FxHashMap::default();
        let mut new_ids = Table::<StackId, StackId>::default();
        for (id, Stack { caller, frame }) in old_stacks {
            let caller = caller.map(|caller| new_ids[caller]);
            let function = &profile.functions[frame.function];
            if let Some(caller) = caller.filter(|_| is_part_of_caller(function)) {
                new_ids.insert(id, caller);
                continue;
            }
            let group = function.source.map_or(frame.function, |source| groups[source]);
            let line = profile.line(Place { function: frame.function, pc: frame.pc });
            let lines = frame.lines.or(line.map(Lines::single)).filter(|_| self == Self::File);
            let caller = match caller.map(|caller| profile.stacks[caller]) {
                Some(same) if same.frame.function == group => same.caller,
                _ => caller,
            };
            let stack = Stack { caller, frame: Frame { function: group, pc: None, lines } };
            let new = *shared.entry(stack).or_insert_with(|| {
                let new = StackId(profile.stacks.len() as u32);
                profile.stacks.insert(new, stack);
                new
            });
            new_ids.insert(id, new);
        }
        for sample in &mut profile.samples {
            sample.context.stack = sample.context.stack.map(|stack| new_ids[stack]);
        }
        Ok(profile)
    }

    fn define_groups(self, profile: &mut Profile) -> Table<SourceId, FunctionId> {
        let Profile { sources, functions, .. } = profile;
        let mut by_name = FxHashMap::default();
        let mut next = FunctionId(functions.len() as u32);
        let mut define = |name: &str, source| {
            while functions.contains(next) {
                next.0 += 1;
            }
            let (label, marks) = (Some(name.to_owned()), vec![self.noun().into()]);
            let function =
                Function { label, source, marks, ..Function::named(name, FunctionKind::Script) };
            functions.insert(next, function);
            next
        };
        let group = |(id, source): (SourceId, &Source)| {
            let (name, source) = match self {
                Self::Folder => (folder(&source.name).to_owned(), None),
                _ => (source.name.clone(), Some(id)),
            };
            (id, *by_name.entry(name).or_insert_with_key(|name| define(name, source)))
        };
        sources.iter().map(group).collect()
    }
}

/// With its final separator.
fn folder(path: &str) -> &str {
    path.rfind(['/', '\\']).map_or("./", |separator| &path[..=separator])
}
