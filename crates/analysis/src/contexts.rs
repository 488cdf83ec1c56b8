//! Changing many samples alike.

use std::mem::take;

use vmscope_model::{Context, Metric, MetricId, Profile};

/// Those of kept spans and inventories too. While `rewrite` runs, the profile has no samples.
pub fn rewrite_contexts(
    profile: &mut Profile,
    mut rewrite: impl FnMut(&mut Profile, &mut Context),
) {
    let (mut samples, mut spans, mut inventories) =
        (take(&mut profile.samples), take(&mut profile.kept_spans), take(&mut profile.inventories));
    (samples.iter_mut())
        .chain(spans.iter_mut().flat_map(|span| &mut span.samples))
        .chain(inventories.iter_mut().flat_map(|inventory| &mut inventory.samples))
        .for_each(|sample| rewrite(profile, &mut sample.context));
    (profile.samples, profile.kept_spans, profile.inventories) = (samples, spans, inventories);
}

/// Moves some of a metric's samples to a like metric of another name, which is made if need be.
pub fn set_apart(
    profile: &mut Profile,
    from: MetricId,
    name: &str,
    goes: impl Fn(&Profile, &Context) -> bool,
) {
    let unused = (0..).map(MetricId).find(|id| !profile.metrics.contains(*id));
    let Some(to) = profile.metric(name).or(unused) else { return };
    let mut samples = take(&mut profile.samples);
    for sample in &mut samples {
        if sample.metric == from && goes(profile, &sample.context) {
            sample.metric = to;
        }
    }
    if !profile.metrics.contains(to) && samples.iter().any(|sample| sample.metric == to) {
        profile.metrics.insert(to, Metric { name: name.into(), ..profile.metrics[from].clone() });
    }
    profile.samples = samples;
}
