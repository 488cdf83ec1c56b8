//! Stacks of files, modules and the like, instead of functions.

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::contexts::rewrite_contexts;
use crate::hot::is_part_of_caller;
use crate::{FilterError, library_of};

/// Among libraries, the group of the VM's own frames.
const VM_CODE: &str = "(VM code)";
/// Among other groups, that of the stacks which have only native frames.
const NATIVE_CODE: &str = "(native code)";

/// From the finest to the coarsest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Function,
    File,
    Module,
    Folder,
    Application,
    /// An executable or a shared library.
    Library,
    /// Of the thread, whatever its stack.
    Kind,
}

impl Grouping {
    pub const COARSE: [Self; 6] =
        [Self::File, Self::Module, Self::Folder, Self::Application, Self::Library, Self::Kind];

    /// What [`Grouping::apply`] has made of the profile's stacks, also before it was saved.
    pub fn of(profile: &Profile) -> Self {
        let is_used = |it: &Self| profile.functions.values().any(|function| it.made(function));
        Self::COARSE.into_iter().rfind(is_used).unwrap_or_default()
    }

    /// What a frame is. A group's function has it as a mark.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::File => "file",
            Self::Module => "module",
            Self::Folder => "folder",
            Self::Application => "application",
            Self::Library => "library",
            Self::Kind => "kind",
        }
    }

    pub fn plural(self) -> String {
        if self == Self::Library { "libraries".into() } else { format!("{}s", self.noun()) }
    }

    fn made(self, function: &Function) -> bool {
        function.marks.iter().any(|mark| *mark == self.noun())
    }

    /// Whether the profile says anything to group by.
    pub fn check(self, profile: &Profile) -> Result<(), FilterError> {
        let (has_files, mut functions) = (!profile.sources.is_empty(), profile.functions.values());
        let (is_known, lack) = match self {
            Self::Function => return Ok(()),
            Self::File | Self::Folder => (has_files, "in which files its functions are"),
            Self::Module => (
                has_files || functions.any(|function| module(function).is_some()),
                "in which modules its functions are",
            ),
            Self::Application => (
                functions.any(|function| function.application.is_some()),
                "in which applications its functions are",
            ),
            Self::Library => (
                functions.any(|function| function.library.is_some() || self.made(function))
                    || profile.samples.iter().any(|it| it.context.known_activity().is_some()),
                "in which libraries its time went",
            ),
            Self::Kind => (
                profile.threads.values().any(|thread| thread.kind.is_some()),
                "of what kind its threads are",
            ),
        };
        if is_known || profile.samples.is_empty() { Ok(()) } else { Err(FilterError::Lacks(lack)) }
    }

    /// The name of a function's group. What is in no real group gets a name in brackets.
    pub fn group_of(self, profile: &Profile, id: FunctionId) -> String {
        let (function, file) = (&profile.functions[id], profile.file(id));
        let known = match self {
            Self::Function | Self::Kind => Some(function.name.as_str()),
            _ if self.made(function) => Some(function.name.as_str()),
            Self::Library if function.kind == FunctionKind::Marker => function.library.as_deref(),
            Self::Library => function.library.as_deref().or(Some(VM_CODE)),
            _ if function.is_native_frame() => Some(NATIVE_CODE),
            Self::File => file,
            Self::Module => module(function).or(file),
            Self::Application => function.application.as_deref(),
            // A compiled module may know only the last part of its source's path.
            Self::Folder => {
                file.and_then(|file| folder(file).or(module(function).is_none().then_some("./")))
            }
        };
        match (known, function.kind, &function.application) {
            (Some(name), ..) => name.into(),
            (_, FunctionKind::Marker, _) if function.name.starts_with(['(', '[']) => {
                function.name.clone()
            }
            (_, FunctionKind::Marker, _) => format!("({})", function.name),
            (_, FunctionKind::Builtin, _) => "(built-in)".into(),
            (_, _, Some(application)) => format!("(in {application})"),
            _ => format!("(no {})", self.noun()),
        }
    }

    /// Gives each group a new function, and makes the stacks of those. Calls within a group leave
    /// no frame, and a built-in belongs to its caller's group, as do native frames except among
    /// libraries. All else keeps its functions.
    pub fn apply(self, mut profile: Profile) -> Result<Profile, FilterError> {
        self.check(&profile)?;
        match self {
            Self::Function => {}
            Self::Library if Self::of(&profile) == self => {}
            Self::Kind => group_threads(&mut profile),
            _ => self.group_frames(&mut profile),
        }
        Ok(profile)
    }

    fn group_frames(self, profile: &mut Profile) {
        let old_stacks = std::mem::take(&mut profile.stacks);
        let mut groups = Groups::new(self);
        let mut group_ids = FxHashMap::default();
        let mut new_ids = Table::<StackId, Option<StackId>>::default();
        for (id, &Stack { caller, frame }) in old_stacks.iter() {
            let caller = caller.and_then(|caller| new_ids[caller]);
            if self.leaves_out(&profile.functions[frame.function], caller.is_some()) {
                new_ids.insert(id, caller);
                continue;
            }
            let group = *group_ids.entry(frame.function).or_insert_with(|| {
                let member = &profile.functions[frame.function];
                let details = Function {
                    source: member.source.filter(|_| self == Self::File),
                    application: member
                        .application
                        .clone()
                        .filter(|_| ![Self::Folder, Self::Library].contains(&self)),
                    ..Function::default()
                };
                let name = self.group_of(profile, frame.function);
                groups.function(profile, name, details)
            });
            let lines = profile.lines(frame).filter(|_| self == Self::File);
            let frame = Frame { function: group, pc: None, lines };
            new_ids.insert(id, Some(groups.stack(profile, Stack { caller, frame })));
        }
        rewrite_contexts(profile, |profile, context| {
            let Some(old) = context.stack else { return };
            let innermost = &profile.functions[old_stacks[old].frame.function];
            // Without native frames, only the activity knows in which library the sample was.
            let activity = context.known_activity().filter(|_| innermost.library.is_none());
            let leaf = match self {
                Self::Library => activity.and_then(library_of),
                _ => new_ids[old].is_none().then_some(NATIVE_CODE),
            };
            context.stack = new_ids[old];
            if let Some(name) = leaf {
                let frame = Frame::of(groups.function(profile, name.into(), Function::default()));
                context.stack = Some(groups.stack(profile, Stack { caller: context.stack, frame }));
            }
        });
    }

    /// Whether a function's frame counts for its caller.
    fn leaves_out(self, function: &Function, has_caller: bool) -> bool {
        match self {
            Self::Library => {
                has_caller && function.kind == FunctionKind::Marker && function.library.is_none()
            }
            _ => function.is_native_frame() || (has_caller && is_part_of_caller(function)),
        }
    }
}

pub fn kind_of(thread: &Thread) -> &str {
    thread.kind.as_deref().unwrap_or("(no kind)")
}

/// A process's threads of one kind become one thread, and their kind the only frame of its stacks.
fn group_threads(profile: &mut Profile) {
    profile.stacks = Table::default();
    let mut groups = Groups::new(Grouping::Kind);
    let mut firsts = FxHashMap::default();
    let mut heirs = Table::<ThreadId, (ThreadId, StackId)>::default();
    for (id, thread) in std::mem::take(&mut profile.threads) {
        let kind = kind_of(&thread).to_owned();
        let function = groups.function(profile, kind.clone(), Function::default());
        let stack = groups.stack(profile, Stack { caller: None, frame: Frame::of(function) });
        // Threads of no kind are not known to be alike.
        let is_alone = thread.kind.is_none();
        let first = *firsts.entry((thread.process, stack, is_alone.then_some(id))).or_insert(id);
        match profile.threads.get_mut(first) {
            Some(all) => _ = all.application.take_if(|it| thread.application.as_ref() != Some(it)),
            None if is_alone => profile.threads.insert(id, thread),
            None => profile.threads.insert(id, Thread { name: kind, label: None, ..thread }),
        }
        heirs.insert(id, (first, stack));
    }
    rewrite_contexts(profile, |_, context| {
        let (thread, stack) = heirs[context.thread];
        (context.thread, context.stack) = (thread, Some(stack));
    });
    add_up_gauges(&mut profile.gauges, |thread| heirs[thread].0);
    let owners = (profile.traces.values_mut().map(|trace| &mut trace.thread))
        .chain(profile.aborts.values_mut().map(|abort| &mut abort.thread))
        .chain(profile.kept_spans.iter_mut().map(|span| &mut span.thread))
        .chain(profile.flushes.iter_mut().map(|flush| &mut flush.thread));
    owners.for_each(|thread| *thread = heirs[*thread].0);
}

/// An heir's reading is the sum of the latest readings of its threads.
fn add_up_gauges(gauges: &mut [Gauge], heir: impl Fn(ThreadId) -> ThreadId) {
    gauges.order_by_key(|gauge| gauge.at_ns);
    let (mut latest, mut sums) = (FxHashMap::default(), FxHashMap::<_, u128>::default());
    for Gauge { thread, name, value, .. } in gauges {
        let Some(thread) = thread else { continue };
        let before = latest.insert((*thread, *name), *value).unwrap_or(0);
        *thread = heir(*thread);
        let sum = sums.entry((*thread, *name)).or_default();
        *sum = *sum + u128::from(*value) - u128::from(before);
        *value = u64::try_from(*sum).unwrap_or(u64::MAX);
    }
}

/// Defines each group's function and each new stack once.
struct Groups {
    grouping: Grouping,
    functions: FxHashMap<String, FunctionId>,
    next_function: FunctionId,
    stacks: FxHashMap<Stack, StackId>,
}

impl Groups {
    fn new(grouping: Grouping) -> Self {
        let (functions, stacks) = Default::default();
        Self { grouping, functions, next_function: FunctionId(0), stacks }
    }

    /// `details` are those of one member. A group keeps the application that all have.
    fn function(&mut self, profile: &mut Profile, name: String, details: Function) -> FunctionId {
        if let Some(&known) = self.functions.get(&name) {
            let application = &mut profile.functions[known].application;
            application.take_if(|it| details.application.as_ref() != Some(it));
            return known;
        }
        while profile.functions.contains(self.next_function) {
            self.next_function.0 += 1;
        }
        let (label, marks) = (Some(name.clone()), vec![self.grouping.noun().into()]);
        let function = Function { name: name.clone(), label, marks, ..details };
        profile.functions.insert(self.next_function, function);
        *self.functions.entry(name).or_insert(self.next_function)
    }

    /// A call within a group takes the place of its caller's frame.
    fn stack(&mut self, profile: &mut Profile, mut stack: Stack) -> StackId {
        let caller = stack.caller.map(|caller| profile.stacks[caller]);
        if let Some(same) = caller.filter(|it| it.frame.function == stack.frame.function) {
            stack.caller = same.caller;
        }
        *self.stacks.entry(stack).or_insert_with(|| {
            let id = StackId(profile.stacks.len() as u32);
            profile.stacks.insert(id, stack);
            id
        })
    }
}

/// As recorded, or else from a frame of the form `module:function/arity`.
fn module(function: &Function) -> Option<&str> {
    function.module.as_deref().or_else(|| {
        let (call, arity) = function.label.as_ref().unwrap_or(&function.name).rsplit_once('/')?;
        let (module, _) = call.split_once(':').filter(|_| arity.parse::<u8>().is_ok())?;
        Some(module.strip_prefix("Elixir.").unwrap_or(module))
    })
}

/// With its final separator.
fn folder(path: &str) -> Option<&str> {
    path.rfind(['/', '\\']).map(|separator| &path[..=separator])
}
