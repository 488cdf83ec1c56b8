use std::hash::Hash;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

/// Names a row for the whole of a recording. Ids are never reused, and may have gaps.
pub trait Id: Copy + Eq + Hash + std::fmt::Debug {
    /// What the id names, for error messages.
    const KIND: &'static str;

    fn number(self) -> u32;
}

macro_rules! ids {
    ($($id:ident $kind:literal),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub u32);

        impl Id for $id {
            const KIND: &'static str = $kind;

            fn number(self) -> u32 {
                self.0
            }
        }
    )*};
}

ids!(
    MetricId "metric", ProcessId "process", ThreadId "thread", SourceId "source",
    FunctionId "function", StackId "stack", TraceId "trace", AbortId "abort"
);

/// Rows by id, in the order of their definition.
#[derive(Clone, Debug)]
pub struct Table<I, T> {
    rows: Vec<(I, T)>,
    /// Positions of the rows whose id is not their position. Usually empty.
    displaced: FxHashMap<I, usize>,
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { rows: Vec::new(), displaced: FxHashMap::default() }
    }
}

impl<I: Id, T: PartialEq> PartialEq for Table<I, T> {
    fn eq(&self, other: &Self) -> bool {
        self.rows == other.rows
    }
}

impl<I: Id, T> Table<I, T> {
    /// The row's place in `0..len()`, for side tables kept in a `Vec`.
    #[inline(always)]
    pub fn position(&self, id: I) -> Option<usize> {
        let guess = id.number() as usize;
        match self.rows.get(guess) {
            Some((found, _)) if *found == id => Some(guess),
            _ => self.displaced_position(id),
        }
    }

    #[inline(never)]
    fn displaced_position(&self, id: I) -> Option<usize> {
        self.displaced.get(&id).copied()
    }

    #[inline]
    pub fn get(&self, id: I) -> Option<&T> {
        self.position(id).map(|position| &self.rows[position].1)
    }

    pub fn get_mut(&mut self, id: I) -> Option<&mut T> {
        self.position(id).map(|position| &mut self.rows[position].1)
    }

    #[inline]
    pub fn contains(&self, id: I) -> bool {
        self.position(id).is_some()
    }

    /// Adds a row, or replaces the one that has this id.
    pub fn insert(&mut self, id: I, row: T) {
        if let Some(position) = self.position(id) {
            self.rows[position].1 = row;
            return;
        }
        if id.number() as usize != self.rows.len() {
            self.displaced.insert(id, self.rows.len());
        }
        self.rows.push((id, row));
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> + ExactSizeIterator + Clone {
        self.rows.iter().map(|(id, row)| (*id, row))
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        self.rows.iter().map(|(_, row)| row)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.rows.iter_mut().map(|(_, row)| row)
    }
}

impl<I, T> IntoIterator for Table<I, T> {
    type Item = (I, T);
    type IntoIter = std::vec::IntoIter<(I, T)>;

    fn into_iter(self) -> Self::IntoIter {
        self.rows.into_iter()
    }
}

impl<I: Id, T> FromIterator<(I, T)> for Table<I, T> {
    fn from_iter<Rows: IntoIterator<Item = (I, T)>>(rows: Rows) -> Self {
        let mut table = Self::default();
        rows.into_iter().for_each(|(id, row)| table.insert(id, row));
        table
    }
}

/// Ids inside a [`Profile`](crate::Profile) are checked as it is built, so indexing by them holds.
impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        self.get(id).expect("an id of this profile")
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        self.get_mut(id).expect("an id of this profile")
    }
}
