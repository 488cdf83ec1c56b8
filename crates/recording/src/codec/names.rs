//! Words as numbers: a chunk's table of names, and the codes of enums.

use vmscope_model::Name;

use super::column::{Decoded, narrow};
use crate::frame::Damage;

/// Gives each name of a chunk an index.
#[derive(Default)]
pub struct NameIndex {
    /// By [`Name::number`].
    indexes: Vec<Option<u32>>,
    pub texts: Vec<String>,
}

impl NameIndex {
    #[inline]
    pub fn index(&mut self, name: Name) -> u32 {
        match self.indexes.get(name.number()) {
            Some(Some(index)) => *index,
            _ => self.add(name),
        }
    }

    #[cold]
    fn add(&mut self, name: Name) -> u32 {
        let index = self.texts.len() as u32;
        self.texts.push(name.to_string());
        self.indexes.resize(self.indexes.len().max(name.number() + 1), None);
        self.indexes[name.number()] = Some(index);
        index
    }
}

/// A chunk's names, interned once.
pub struct Names(pub Vec<Name>);

impl Names {
    #[inline]
    pub fn get(&self, index: impl Into<u64>) -> Decoded<Name> {
        self.0.get(narrow::<usize>(index)?).copied().ok_or(Damage::Malformed)
    }
}

/// The stored number of an enum's value, which is its place in `codes`.
pub fn code_of<T: PartialEq>(codes: &[T], value: T) -> u32 {
    codes.iter().position(|known| *known == value).expect("every value has a code") as u32
}

/// A code from a later release becomes `fallback`.
pub fn from_code<T: Copy>(codes: &[T], code: u32, fallback: T) -> T {
    codes.get(code as usize).copied().unwrap_or(fallback)
}
