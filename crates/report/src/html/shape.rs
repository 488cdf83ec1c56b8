//! Anonymous serializable values, so that a block's shape stands where it is filled in.

use vmscope_model::{Id, Profile, SourcePlace, Table};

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

/// A place as the page has it: a function, no instruction, and a line.
pub fn line(profile: &Profile, place: SourcePlace) -> (u32, Option<u32>, Option<u32>) {
    (index(&profile.functions, place.function), None, place.line)
}

/// The name of an enum's variant.
pub fn lower_case(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
