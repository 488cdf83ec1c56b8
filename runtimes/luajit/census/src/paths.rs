//! The tree of paths from the roots, with the bytes at the end of each. It stays small whatever
//! the heap is like.

use rustc_hash::FxHashMap;

/// A table with more keys is taken for a collection, and one with fewer for a record.
pub const FEW_KEYS: usize = 24;
const MOST_KEYS_AFTER_A_PATH: u32 = 1024;
const MOST_PATHS: usize = 1 << 19;
const MOST_STEPS: usize = 48;

/// One step of a path, as a report shows it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub text: String,
    pub role: Role,
    /// The file and line of a variable.
    pub place: Option<(String, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Key,
    /// Such as `string`.
    Type,
    Other,
}

/// The number of a [`Step`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(u32);

macro_rules! fixed_labels {
    ($($name:ident = $role:ident $text:literal,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Fixed { $($name),* }
        const FIXED_STEPS: &[(Role, &str)] = &[$((Role::$role, $text)),*];
        impl Label { $(pub const $name: Self = Self(Fixed::$name as u32);)* }
    };
}

fixed_labels! {
    STRING = Type "string",
    TABLE = Type "table",
    FUNCTION = Type "function",
    UPVALUE = Type "upvalue",
    COROUTINE = Type "coroutine",
    USERDATA = Type "userdata",
    CDATA = Type "cdata",
    PROTOTYPE = Type "prototype",
    TRACE = Type "trace",
    ANY_KEY = Other "[*]",
    KEYS = Other "[keys]",
    METATABLE = Other "metatable",
    ENVIRONMENT = Other "environment",
    RUNNING_FUNCTION = Other "running function",
    TEMPORARY = Other "temporary",
    VARARGS = Other "...",
    SMALL = Other "[small]",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Path(pub u32);

impl Path {
    pub const ROOT: Self = Self(0);
}

#[derive(Clone)]
pub struct Node {
    pub parent: Path,
    pub label: Label,
    pub bytes: u64,
    pub count: u64,
    /// How many steps from here are keys.
    keys: u32,
    /// It leads through a key of a collection, which will probably be folded.
    pub is_in_collection: bool,
    /// It is that of an entry of `package.loaded`.
    pub is_module: bool,
}

impl Node {
    fn new(parent: Path, label: Label) -> Self {
        let (bytes, count, keys, is_in_collection, is_module) = Default::default();
        Self { parent, label, bytes, count, keys, is_in_collection, is_module }
    }
}

#[derive(Clone)]
pub struct Paths {
    steps: Vec<Step>,
    labels: FxHashMap<Step, Label>,
    /// Each after its parent.
    pub(crate) nodes: Vec<Node>,
    children: FxHashMap<(Path, Label), Path>,
}

impl Paths {
    pub(crate) fn new() -> Self {
        let (parent, label) = (Path::ROOT, Label::SMALL);
        let root = Node::new(parent, label);
        let (steps, labels, children) = Default::default();
        let mut paths = Self { steps, labels, nodes: vec![root], children };
        FIXED_STEPS.iter().for_each(|(role, text)| _ = paths.label(*role, *text, None));
        paths
    }

    pub fn bytes(&self) -> u64 {
        self.nodes.iter().map(|node| node.bytes).sum()
    }

    pub(crate) fn label(
        &mut self,
        role: Role,
        text: impl Into<String>,
        place: Option<(String, u32)>,
    ) -> Label {
        let step = Step { text: text.into(), role, place };
        match self.labels.get(&step) {
            Some(label) => *label,
            None if self.steps.len() >= MOST_PATHS => Label::ANY_KEY,
            None => {
                let label = Label(self.steps.len() as u32);
                self.steps.push(step.clone());
                *self.labels.entry(step).or_insert(label)
            }
        }
    }

    pub(crate) fn step(&self, label: Label) -> &Step {
        &self.steps[label.0 as usize]
    }

    #[inline]
    pub(crate) fn node(&mut self, path: Path) -> &mut Node {
        &mut self.nodes[path.0 as usize]
    }

    #[inline]
    pub(crate) fn charge(&mut self, path: Path, bytes: usize, count: usize) {
        let node = self.node(path);
        node.bytes += bytes as u64;
        node.count += count as u64;
    }

    pub(crate) fn named(&mut self, path: Path, text: impl Into<String>) -> Path {
        let label = self.label(Role::Other, text, None);
        self.after(path, label)
    }

    /// Keys leave half of the room to the other steps.
    pub(crate) fn has_room_for_key(&self, path: Path) -> bool {
        self.nodes[path.0 as usize].keys < MOST_KEYS_AFTER_A_PATH
            && self.nodes.len() < MOST_PATHS / 2
    }

    #[inline]
    pub(crate) fn after(&mut self, path: Path, label: Label) -> Path {
        self.children.get(&(path, label)).copied().unwrap_or_else(|| self.add(path, label))
    }

    /// A step that keeps coming, as in a list or a tree, leads back to where it came last.
    #[cold]
    fn add(&mut self, parent: Path, label: Label) -> Path {
        if self.children.len() >= MOST_PATHS {
            return parent;
        }
        let (node, role) = (|path: Path| &self.nodes[path.0 as usize], self.step(label).role);
        let way_back = std::iter::successors(Some(parent), |path| Some(node(*path).parent))
            .take_while(|path| *path != Path::ROOT);
        let repeats = Vec::from_iter(way_back.clone().filter(|path| node(*path).label == label));
        let path = if repeats.len() >= if label == Label::ANY_KEY { 6 } else { 2 } {
            repeats[0]
        } else if way_back.count() >= MOST_STEPS && role != Role::Type {
            parent
        } else {
            let is_in_collection = node(parent).is_in_collection;
            self.nodes.push(Node { is_in_collection, ..Node::new(parent, label) });
            Path(self.nodes.len() as u32 - 1)
        };
        self.node(parent).keys += u32::from(role == Role::Key);
        self.children.insert((parent, label), path);
        path
    }
}

#[test]
fn a_long_list_has_a_short_path() {
    let mut paths = Paths::new();
    let [next, value] = [".next", ".value"].map(|text| paths.label(Role::Key, text, None));
    let end = (0..1000).fold(Path::ROOT, |path, _| {
        paths.after(path, value);
        paths.after(path, next)
    });
    assert_eq!(paths.after(end, next), end);
    assert_eq!(paths.nodes.len(), 1 + 2 + 3);
}
