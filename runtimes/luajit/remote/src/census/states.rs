//! Finds all states of a process, while it runs.

use std::time::Duration;

use vmscope_collect::RuntimeError;
use vmscope_modules::{Modules, Space, mappings};
use vmscope_target::memory::{Cached, Process};
use vmscope_tracer::Status;

use crate::inference::{Inferred, Refusal, infer};
use crate::problem;
use crate::search::{Found, Search};

/// A descendant that is larger is searched from end to end only if it has a state at an end.
const SMALL_KILOBYTES: u32 = 1 << 20;
/// A state that runs can be caught at a moment when it fails a check.
const ATTEMPTS: usize = 4;

pub struct LuaState {
    pub global: usize,
    pub build: Inferred,
}

pub fn has_memory(pid: u32) -> bool {
    mappings(pid).is_ok_and(|all| !all.is_empty())
}

/// `is_named` if the user has asked for this very process.
pub fn find(
    pid: u32,
    is_named: bool,
    modules: &mut Modules,
) -> Result<(Vec<LuaState>, Space), RuntimeError> {
    let no_access = |cause| problem::of_access(pid, &cause);
    std::fs::File::open(format!("/proc/{pid}/mem")).map_err(no_access)?;
    let mut heaps = mappings(pid).map_err(no_access)?;
    heaps.retain(|mapping| mapping.is_heap());
    let mut search = Search::new(pid);
    heaps.iter().for_each(|mapping| search.add_ends(mapping));
    let mut found = finish(&mut search);
    let is_small = || Status::of(pid).is_ok_and(|it| it.number("RssAnon") < Some(SMALL_KILOBYTES));
    if is_named || !found.is_empty() || is_small() {
        heaps.iter().for_each(|mapping| search.add_whole(mapping));
        found.extend(finish(&mut search));
    }
    // Memory is mapped downwards, so this is usually the order in which they were made.
    found.sort_by_key(|it| std::cmp::Reverse(it.global));
    found.dedup();
    if found.is_empty() {
        return Ok(Default::default());
    }

    let space = modules.space(pid).map_err(no_access)?;
    let (mut states, mut refusal) = (Vec::new(), None);
    for _ in 0..ATTEMPTS {
        found.retain(|found| {
            match infer(&Cached::new(Process(pid as i32)), &space, *found) {
                Ok(build) => states.push(LuaState { global: found.global, build }),
                Err(Refusal::Unknown(reason)) => refusal = Some(reason),
                Err(Refusal::NotReady) => return true,
            }
            false
        });
        std::thread::sleep(Duration::from_millis(u64::from(!found.is_empty())));
    }
    match refusal.filter(|_| states.is_empty()) {
        Some(reason) => Err(problem::unknown_build(pid, reason)),
        None => Ok((states, space)),
    }
}

fn finish(search: &mut Search) -> Vec<Found> {
    std::iter::from_fn(|| (!search.is_done()).then(|| search.step())).flatten().collect()
}
