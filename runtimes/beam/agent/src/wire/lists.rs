//! The functions whose time grows with the length of a list. The sampler measures their list.

/// Why a function goes through its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Walk {
    Append,
    Count,
    Search,
    /// To come to a position.
    Index,
    Last,
    /// To add, change or remove an item.
    Update,
}

/// A list is counted no further than this.
pub const MOST_COUNTED: usize = 1024;

impl Walk {
    /// The loops have names such as `nth_1` and `keystore2`, which change between releases.
    pub fn of(module: &[u8], function: &[u8]) -> Option<Self> {
        let end = function.iter().rposition(|it| !it.is_ascii_digit() && *it != b'_')?;
        Some(match (module, &function[..=end]) {
            (b"erlang", b"++" | b"append") => Self::Append,
            (b"erlang", b"length") => Self::Count,
            (b"lists", b"member" | b"keyfind" | b"keymember" | b"keysearch" | b"search")
            | (b"proplists", b"get_value" | b"lookup" | b"is_defined" | b"get_bool")
            | (b"orddict", b"find" | b"fetch" | b"is_key")
            | (b"ordsets", b"is_element")
            | (b"Elixir.Enum", b"find_list" | b"find_index_list" | b"find_value_list") => {
                Self::Search
            }
            (b"lists", b"nth" | b"nthtail")
            | (b"Elixir.Enum", b"drop_list")
            | (b"Elixir.List", b"do_replace_at" | b"do_update_at" | b"do_pop_at") => Self::Index,
            (b"lists" | b"Elixir.List", b"last") => Self::Last,
            (b"erlang", b"--" | b"subtract")
            | (
                b"lists" | b"Elixir.List",
                b"keystore" | b"keyreplace" | b"keydelete" | b"keytake",
            )
            | (b"lists" | b"proplists" | b"Elixir.List", b"delete")
            | (b"orddict", b"store" | b"erase" | b"update" | b"update_counter" | b"append")
            | (b"ordsets", b"add_element" | b"del_element")
            | (b"Elixir.Keyword", b"delete_key") => Self::Update,
            _ => return None,
        })
    }
}

#[test]
fn a_loop_counts_as_the_function_that_it_serves() {
    assert_eq!(Walk::of(b"lists", b"nth_1"), Some(Walk::Index));
    assert_eq!(Walk::of(b"lists", b"keystore2"), Some(Walk::Update));
    assert_eq!(Walk::of(b"lists", b"sort_1"), None);
    assert_eq!(Walk::of(b"shop", b"member"), None);
}
