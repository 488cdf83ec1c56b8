//! A profile as the cost of one span.

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::*;

use super::{span_names, spans};
use crate::hot::nanoseconds;
use crate::{FilterError, Regex, time_metric};

/// Keeps what was done inside the spans of this name, or else of the names that it matches as a
/// pattern, and divides it by their number. What cannot be divided is dropped.
pub fn per_span(mut profile: Profile, wanted: &str) -> Result<Profile, FilterError> {
    let counts: FxHashMap<&str, u64> =
        spans(&profile).iter().map(|row| (row.name.as_str(), row.count())).collect();
    let pattern = Regex::new(wanted).ok().filter(|_| !counts.contains_key(wanted));
    let matches =
        |name: &&str| *name == wanted || pattern.as_ref().is_some_and(|it| it.is_match(name));
    let chosen: FxHashSet<&str> = counts.keys().copied().filter(matches).collect();
    if chosen.is_empty() {
        return Err(FilterError::NoSuchSpan {
            pattern: wanted.into(),
            known: span_names(&profile),
        });
    }

    profile.drop_levels();
    let mut paths: FxHashSet<_> = profile.samples.iter().filter_map(|it| it.context.span).collect();
    let among = |path: &SpanPath| path.names().filter(|name| chosen.contains(name));
    paths.retain(|path| among(path).next().is_some());
    // A name that is only ever inside another of the chosen is a part of that one's cost.
    let mut inner: FxHashSet<_> = paths.iter().flat_map(|path| among(path).skip(1)).collect();
    paths.iter().flat_map(|path| among(path).next()).for_each(|name| _ = inner.remove(name));
    let count: f64 = chosen.difference(&inner).map(|name| counts[name] as f64).sum();

    let (time, quick) = (time_metric(&profile), nanoseconds(&profile, Metric::QUICK));
    profile.samples.retain(|sample| sample.context.span.is_some_and(|it| paths.contains(&it)));
    for sample in &mut profile.samples {
        sample.amount /= count;
        // The count has the quick calls too.
        sample.metric = time.filter(|_| Some(sample.metric) == quick).unwrap_or(sample.metric);
    }
    profile.span_tallies.retain(|it| chosen.contains(&*it.name) && !inner.contains(&*it.name));
    (profile.kept_spans, profile.inventories, profile.executions) = Default::default();
    Ok(profile)
}
