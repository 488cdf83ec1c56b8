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
    let mut findings = loading::repeated_load(survey);
    findings.extend(loading::failed_require(survey));
    findings.extend(calls::process_per_call(survey));
    findings.extend(hosts::uncached_regex(survey));
    findings.extend(hosts::no_connection_pool(survey));
    findings.extend(hosts::blocking_call(survey));
    findings.extend(strings::backtracking(survey));
    findings.extend(calls::comparator(survey));
    findings.extend(calls::callback(survey));
    findings.extend(calls::dropped_argument(survey));
    findings.extend(by_hand::quadratic_sort(survey));
    findings.extend(by_hand::deep_copy(survey));
    findings.extend(by_hand::type_as_text(survey));
    findings.extend(strings::rest_of_string(survey));
    findings.extend(strings::string_key(survey));
    findings.extend(inheritance::index_chain(survey));
    findings.extend(tables::array_shift(survey));
    findings.extend(tables::rehash_churn(survey));
    findings.extend(tables::linear_search(survey));
    findings.extend(tables::metatable_per_object(survey));
    findings
}
