//! A profile as it would be without `record --native`.

use std::borrow::Cow;

use vmscope_model::*;

use crate::contexts::rewrite_contexts;

pub fn has_native_frames(profile: &Profile) -> bool {
    profile.functions.values().any(Function::is_native_frame)
}

/// Leaves only the VM's own frames on the stacks. A sample that has none of them loses its stack.
/// All else keeps its id, so what is found in the result holds for the original.
pub fn without_native_frames(mut profile: Cow<'_, Profile>) -> Cow<'_, Profile> {
    if !has_native_frames(&profile) {
        return profile;
    }
    let Profile { functions, stacks, .. } = profile.to_mut();
    let mut kept = Numbering::<Stack>::default();
    let mut new_ids = Table::<StackId, Option<StackId>>::default();
    for (id, &Stack { caller, frame }) in stacks.iter() {
        let caller = caller.and_then(|caller| new_ids[caller]);
        let is_kept = !functions[frame.function].is_native_frame();
        let own = is_kept.then(|| StackId(kept.number(&Stack { caller, frame })));
        new_ids.insert(id, own.or(caller));
    }
    *stacks = (0..).map(StackId).zip(kept.into_values()).collect();
    rewrite_contexts(profile.to_mut(), |_, context| {
        context.stack = context.stack.and_then(|stack| new_ids[stack]);
    });
    profile
}
