//! Operations that cost much whether they are compiled or not.

mod by_hand;
mod calls;
mod hosts;
mod inheritance;
mod loading;
mod strings;
mod tables;

use vmscope_model::Finding;

use super::survey::Survey;

/// A rule that claims whole calls comes before one that claims the work inside them.
pub fn findings(survey: &Survey<'_>) -> Vec<Finding> {
    let rules = [
        loading::repeated_load,
        loading::failed_require,
        calls::process_per_call,
        hosts::uncached_regex,
        hosts::no_connection_pool,
        hosts::blocking_call,
        strings::backtracking,
        calls::comparator,
        calls::callback,
        calls::dropped_argument,
        by_hand::quadratic_sort,
        by_hand::deep_copy,
        by_hand::type_as_text,
        strings::rest_of_string,
        strings::string_key,
        inheritance::index_chain,
        tables::array_shift,
        tables::rehash_churn,
        tables::linear_search,
        tables::metatable_per_object,
    ];
    rules.into_iter().flat_map(|rule| rule(survey)).collect()
}
