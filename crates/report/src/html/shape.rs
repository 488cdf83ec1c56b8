//! Anonymous serializable values, so that a block's shape stands where it is filled in.

use serde::Serialize;
use vmscope_model::{Id, Table};

/// An object with these fields.
macro_rules! object {
    ($($field:ident: $value:expr),* $(,)?) => {{
        #[allow(non_camel_case_types, reason = "each field is its own type parameter")]
        let object = {
            #[derive(serde::Serialize)]
            #[serde(rename_all = "camelCase")]
            struct Object<$($field),*> { $($field: $field),* }
            Object { $($field: $value),* }
        };
        object
    }};
}

/// An object with an array for each field, which compresses far better than an array of objects.
macro_rules! columns {
    (for $row:pat in $rows:expr => { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut columns = object! { $($field: Vec::new()),* };
        for $row in $rows {
            $(columns.$field.push($value);)*
        }
        columns
    }};
}

/// The page knows a row by its position.
pub fn index<I: Id, T>(table: &Table<I, T>, id: I) -> u32 {
    table.position(id).expect("an id of this profile") as u32
}

/// The name of an enum's variant.
pub fn lower_case(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

/// Numbers each distinct value in the order of its first use.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Dictionary<T> {
    values: Vec<T>,
    #[serde(skip)]
    numbers: rustc_hash::FxHashMap<T, u32>,
}

impl<T> Default for Dictionary<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: Default::default() }
    }
}

impl<T: Eq + std::hash::Hash + Clone> Dictionary<T> {
    pub fn number<Q>(&mut self, value: &Q) -> u32
    where
        T: std::borrow::Borrow<Q>,
        Q: Eq + std::hash::Hash + ToOwned<Owned = T> + ?Sized,
    {
        if let Some(number) = self.numbers.get(value) {
            return *number;
        }
        let number = self.values.len() as u32;
        self.values.push(value.to_owned());
        self.numbers.insert(value.to_owned(), number);
        number
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }
}
