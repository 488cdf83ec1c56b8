use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

/// A word from a bounded vocabulary: an opcode, a type, a register, a reason's code, an activity.
///
/// Names are interned for the life of the process, so nothing that a program can make without end
/// becomes one. The symbols of its libraries may; addresses and its strings may not.
/// [`Name::new`] takes a lock; copying, comparing and hashing are a pointer's.
#[derive(Clone, Copy, Eq)]
pub struct Name(&'static Interned);

#[derive(PartialEq, Eq)]
struct Interned {
    text: Box<str>,
    number: usize,
}

static NAMES: LazyLock<Mutex<FxHashMap<&'static str, Name>>> = LazyLock::new(Mutex::default);

impl Name {
    pub fn new(text: &str) -> Self {
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = names.get(text) {
            return *name;
        }
        let name = Self(Box::leak(Box::new(Interned { text: text.into(), number: names.len() })));
        names.insert(name.as_str(), name);
        name
    }

    #[inline(always)]
    pub fn as_str(self) -> &'static str {
        &self.0.text
    }

    /// Small, and its own within this process: an index for tables of names.
    #[inline]
    pub fn number(self) -> usize {
        self.0.number
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl Deref for Name {
    type Target = str;

    #[inline(always)]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Name {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl PartialEq<&str> for Name {
    #[inline(always)]
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}
