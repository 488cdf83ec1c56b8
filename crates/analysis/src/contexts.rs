//! Changing every sample alike: the profile's own, and those of kept spans and inventories.

use std::mem::take;

use vmscope_model::{Context, Profile};

/// While `rewrite` runs, the profile has no samples.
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
