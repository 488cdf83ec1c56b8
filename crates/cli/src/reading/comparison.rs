use std::path::Path;

use anyhow::Result;
use vmscope_analysis::{Diff, Side, make_census_comparable, per_span};
use vmscope_model::{Metric, Profile};

use super::Loaded;
use super::file::{is_standard_stream, name_of};
use super::filters::explain;
use crate::error::fail;

#[derive(clap::Args)]
pub struct Comparison {
    /// Compare the cost of one request, frame or captured call of this name, or else pattern
    #[arg(long, value_name = "SPAN")]
    pub per: Option<String>,
}

impl Comparison {
    /// Makes a profile one side of the comparison.
    pub fn side(&self, mut loaded: Loaded) -> Result<Loaded> {
        make_census_comparable(&mut loaded.profile);
        if let Some(span) = &self.per {
            if loaded.metric.is_some_and(|metric| loaded.profile.is_level(metric)) {
                return fail("memory that is held is no cost of a span", "leave out --per");
            }
            let divided = per_span(loaded.profile, span);
            loaded.profile = divided.or_else(|error| explain(&loaded.path, error))?;
        }
        Ok(loaded)
    }

    /// Compares the metric that `new` was loaded with, or else the first that both have.
    pub fn of<'a>(&'a self, old: &'a Loaded, new: &'a Loaded) -> Result<Diff<'a>> {
        let in_old = |metric: &Metric| {
            old.profile
                .metric(&metric.name)
                .filter(|id| old.profile.metrics[*id].unit == metric.unit)
        };
        let mut candidates =
            new.metric.into_iter().chain(new.profile.metrics.iter().map(|(id, _)| id));
        let shared = candidates.find_map(|id| Some((in_old(&new.profile.metrics[id])?, id)));
        if shared.is_none() && (old.metric.is_some() || new.metric.is_some()) {
            let [old, new] =
                [old, new].map(|it| format!("{} has {}", name_of(&it.path), metrics(&it.profile)));
            let help = "compare two recordings, or two files of the same format";
            return fail(format!("there is nothing to compare: {old}, and {new}"), help);
        }
        let side =
            |it: &'a Loaded, metric| Side { profile: &it.profile, metric, findings: &it.findings };
        let (old_metric, new_metric) = shared.unzip();
        Ok(Diff {
            per: self.per.as_deref(),
            ..Diff::new(side(old, old_metric), side(new, new_metric))
        })
    }
}

fn metrics(profile: &Profile) -> String {
    let names: Vec<_> = profile.metrics.values().map(|metric| metric.name.as_str()).collect();
    if names.is_empty() { "no metric".into() } else { names.join(" and ") }
}

/// Standard input can be read only once.
pub fn require_distinct_inputs<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    match paths.into_iter().filter(|path| is_standard_stream(path)).count() {
        0 | 1 => Ok(()),
        _ => fail("standard input is named more than once", "save the others to files first"),
    }
}
